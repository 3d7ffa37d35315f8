"""How far integer kernels move a quantised model's outputs, by rounding or by saturating.

Without VNNI, x86 adds pairs of uint8 times int8 products in 16 bits, which can overflow. A session
key makes the runtime use slower kernels that cannot. Both kinds are exact when nothing overflows.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import numpy_helper

from labkit.explain.why.results import WORDING
from labkit.measure.levels import Level
from labkit.measure.model import Model, lacks_values
from labkit.measure.model.graph import all_tensors
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.verdict.baseline import Answers, Baseline
from labkit.measure.verdict.distance import Gap
from labkit.measure.verdict.rounding import QUANTISED_SHARE

CONFIG = {"session.x64quantprecision": "1"}
NUDGE = 1e-3  # of a scale: enough to round a few values in each tensor the other way
NOISE_MARGIN = 3  # the noise is a single sample
MAX_USEFUL_ALLOWANCE = 0.25  # above this, a wrong output could pass as rounding


@dataclass(frozen=True)
class Kernels:
    """How far the optimised outputs are from the unoptimised ones, without and with the key.

    `allowed` is how far rounding alone may move them. `saturate` is whether the key changes any
    output; the two errors cannot tell that, because rounding can hide the overflow.
    """

    without: float
    with_key: float
    allowed: float
    saturate: bool

    @property
    def error(self) -> float:
        return self.with_key if self.saturate else self.without

    @property
    def wrong(self) -> bool:
        return self.error > self.allowed

    @property
    def config(self) -> Mapping[str, str]:
        return CONFIG if self.saturate else {}

    @property
    def sentence(self) -> str:
        case = "wrong" if self.wrong else "seen" if self.saturate else "unseen"
        return str(WORDING["saturation"][case]).format(**vars(self), error=self.error)


def examine(baseline: Baseline, model: Model, allowed: float) -> Kernels:
    """Run `model` optimised with and without the key, to see whether its kernels saturate."""
    plain, keyed = (_answers(baseline, model, Level.ALL, keys) for keys in ({}, CONFIG))
    trials = [replace(t, outputs=got) for t, got in zip(baseline.trials, keyed, strict=True)]
    saturate = largest_error(replace(baseline, trials=trials), plain) > 0
    errors = largest_error(baseline, plain), largest_error(baseline, keyed)
    return Kernels(*errors, allowed, saturate)


def rounding_allowance(baseline: Baseline) -> float:
    """The error that rounding explains in a quantised model.

    A fused kernel rounds a few values to the next integer, and later layers magnify that. So the
    unoptimised model is run with its scales moved slightly, to see how much they magnify it.
    """

    def nudge(proto: onnx.ModelProto) -> None:
        for tensor in all_tensors(proto):
            scalar = tensor.data_type == onnx.TensorProto.FLOAT and math.prod(tensor.dims) == 1
            if scalar and tensor.name in scales and not lacks_values(tensor):
                moved = numpy_helper.to_array(tensor) * np.float32(1 + NUDGE)
                tensor.CopyFrom(numpy_helper.from_array(np.asarray(moved), tensor.name))

    scales = {n.input[1] for n in baseline.loaded.graph.node if n.op_type == "QuantizeLinear"}
    nudged = _answers(baseline, baseline.model.edited(nudge), Level.DISABLE_ALL, {})
    noise = largest_error(baseline, nudged)
    return max(QUANTISED_SHARE, NOISE_MARGIN * noise if math.isfinite(noise) else 0)


def _answers(baseline: Baseline, model: Model, level: Level, config: Mapping[str, str]) -> Answers:
    baseline = baseline.usable_by(model)
    answers = evaluate(model, level, (), config, baseline.feeds, save=False).answers
    if isinstance(answers, SessionError):
        raise answers
    return answers


def largest_error(baseline: Baseline, answers: Answers) -> float:
    """The largest difference from the baseline, as a share of that output's largest magnitude."""
    by_output = defaultdict(list)
    for trial, outputs in enumerate(answers):
        # A changed model may lack some of the outputs.
        for gap in baseline.deterministic_gaps(trial, {**baseline.answers[trial], **outputs}):
            by_output[gap.output].append(gap)
    worst = (
        Gap(name, max(g.difference for g in gaps), max(g.magnitude for g in gaps))
        for name, gaps in by_output.items()
    )
    return max((gap.relative for gap in worst), default=0)
