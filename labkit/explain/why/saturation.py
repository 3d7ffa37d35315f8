"""How far integer kernels move a quantised model's outputs, by rounding or by saturating.

Without VNNI, x86 adds pairs of uint8 times int8 products in 16 bits, which can overflow. A session
key makes the runtime use slower kernels that cannot. Both kinds are exact when nothing overflows.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import numpy_helper

from labkit.explain.why.results import WORDING
from labkit.measure.levels import Level
from labkit.measure.model import Model, lacks_values
from labkit.measure.model.graph import all_tensors
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.verdict.baseline import Baseline
from labkit.measure.verdict.distance import Gap
from labkit.measure.verdict.rounding import QUANTISED_SHARE

KEY, VALUE = "session.x64quantprecision", "1"
NUDGE = 1e-3  # of a scale: enough to round a few values in each tensor the other way
NOISE_MARGIN = 3  # the noise is a single sample


@dataclass(frozen=True)
class Kernels:
    """`error` is how far the outputs are from the unoptimised ones, with the keys in `config`."""

    error: float
    sentence: str
    config: Mapping[str, str] = field(default_factory=dict)


def examine(baseline: Baseline, model: Model) -> Kernels:
    """Run `model` optimised with and without the key, to see whether its kernels saturate."""
    without, with_key = (_error(baseline, model, Level.ALL, keys) for keys in ({}, {KEY: VALUE}))
    if without <= with_key:
        return Kernels(without, WORDING["saturation"]["unseen"])
    seen = WORDING["saturation"]["seen"]
    sentence = seen.format(without=without, with_key=with_key, key=KEY, value=VALUE)
    return Kernels(with_key, sentence, {KEY: VALUE})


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
    noise = _error(baseline, baseline.model.edited(nudge), Level.DISABLE_ALL, {})
    return max(QUANTISED_SHARE, NOISE_MARGIN * noise if math.isfinite(noise) else 0)


def _error(baseline: Baseline, model: Model, level: Level, config: Mapping[str, str]) -> float:
    """The largest difference from the baseline, as a share of that output's largest magnitude."""
    answers = evaluate(model, level, (), config, baseline.feeds, save=False).answers
    if isinstance(answers, SessionError):
        raise answers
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
