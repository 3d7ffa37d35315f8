"""The unoptimised answers, and how far others may be from them and still be the same."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from labkit.measure.inputs.probes import QUANTISERS
from labkit.measure.inputs.randomness import Randomness, randomness
from labkit.measure.inputs.search import Trial
from labkit.measure.inputs.spec import shapes
from labkit.measure.levels import Level
from labkit.measure.model import SMALL_BYTES, Model, load
from labkit.measure.model.graph import all_nodes, all_tensors
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.notes import Note, note
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict import distance
from labkit.measure.verdict.distance import Gap, Outputs, Tolerance

Answers = Sequence[Outputs]  # one set of outputs for each set of inputs
Results = Sequence[Outputs | SessionError]  # the same, where some may have failed

NOISE_MARGIN = 8  # how many times its own rounding noise a model may move and be the same
NOISE_CEILING = 1e-3  # on an ordinary draw, no difference above this share is called the same
MOST_NUDGED_BYTES = 2**30  # a larger model is not copied to see what its last bits are worth
TIPPED_SHARE = 0.02  # how far a few quantised values tipped to the next integer move an output


@dataclass(frozen=True)
class Finding:
    """The worst gap on the first trial that differs, or on the very first if none does."""

    trial: int
    gap: Gap
    tolerance: Tolerance

    @property
    def differs(self) -> bool:
        return not self.gap.within(self.tolerance.relative)


@dataclass(frozen=True, eq=False)
class Baseline:
    """The trials of `model`, and the measure of any other answers against them.

    `loaded` is its outline as the runtime holds it. `precision` replaces the tolerance of the
    model's own types; if it is `fixed`, nothing more is allowed for rounding.
    """

    model: Model
    loaded: onnx.ModelProto
    trials: Sequence[Trial]
    precision: Tolerance | None = None
    fixed: bool = False
    _noise: dict[Trial, list[Gap]] = field(default_factory=dict, repr=False)

    @property
    def feeds(self) -> list[Feeds]:
        return [trial.feeds for trial in self.trials]

    @property
    def answers(self) -> list[Outputs]:
        return [trial.outputs for trial in self.trials]

    @property
    def rows(self) -> int | None:
        """The first trial's size for the first input whose first axis the file leaves open."""
        fed = shapes(self.trials[0].feeds)
        for value in self.model.outline.graph.input:
            if fed.get(value.name) and value.type.HasField("tensor_type"):
                size = fed[value.name][0]
                if size and TensorType.of(value).axes[:1] != (size,):
                    return size
        return None

    @cached_property
    def quantises(self) -> bool:
        return any(node.op_type in QUANTISERS for node in all_nodes(self.loaded))

    def only(self, indices: Iterable[int]) -> "Baseline":
        """A baseline of the first trial and these, which is cheaper to check against."""
        return replace(self, trials=[self.trials[index] for index in sorted({0, *indices})])

    def examine(self, results: Results) -> Finding:
        """Weigh the results, trial by trial. Those that failed are passed over."""
        findings = (
            self._examine(index, outputs)
            for index, outputs in enumerate(results)
            if not isinstance(outputs, SessionError)
        )
        first = next(findings, Finding(0, Gap("", 0, 0), self._precision))
        if first.differs or first.tolerance.too_wide:  # then the other trials can add nothing
            return first
        return next((finding for finding in findings if finding.differs), first)

    def weigh(self, answers: Answers) -> tuple[Gap, Tolerance]:
        """The gap of `examine`, and the tolerance that it gets."""
        finding = self.examine(answers)
        return finding.gap, finding.tolerance

    def agrees(self, answers: Answers) -> bool:
        return not self.examine(answers).differs

    def gaps(self, answers: Answers) -> list[Gap]:
        """Every gap on the first trial, unless only a later one shows a difference."""
        index = self.examine(answers).trial
        return distance.gaps(self.trials[index].outputs, answers[index])

    def steady_gaps(self, index: int, outputs: Outputs) -> list[Gap]:
        """The gaps on one trial, among the outputs that are not random."""
        trial = self.trials[index]
        steady = {n: value for n, value in trial.outputs.items() if n not in self._random.outputs}
        return distance.gaps(steady, outputs, finite_only=not trial.ordinary)

    def doubt(self, *used: Tolerance) -> Note | None:
        """Why agreement, within the tolerances that were `used`, would prove nothing."""
        if self._random.outputs:
            return note("random", operators=", ".join(self._random.operators))
        if wide := [tolerance for tolerance in used if tolerance.too_wide]:
            return wide[0].reason
        return note("no_values") if all(map(distance.vacuous, self.answers)) else None

    def _examine(self, index: int, outputs: Outputs) -> Finding:
        gaps, tolerance = self.steady_gaps(index, outputs), self._precision
        if not self.trials[index].ordinary:
            gaps = [gap for gap in gaps if not self._is_rounding(index, gap)]
        elif index == 0 and not self.fixed and not self.quantises:
            past = [gap for gap in gaps if not gap.within(tolerance.relative)]
            if past and not any(gap.exact or math.isinf(gap.relative) for gap in past):
                tolerance = self._widened(past)
        return Finding(index, distance.worst(gaps, tolerance.relative), tolerance)

    def _is_rounding(self, index: int, gap: Gap) -> bool:
        """Whether rounding explains a gap on one of the search's unusual inputs.

        There an output can be one value that happens to be near 0, or lie on a cliff's edge.
        """
        share = self._precision.relative
        if gap.within(share):
            return True
        magnitude = max(gap.magnitude, distance.magnitude(self.trials[0].outputs[gap.output]))
        margin = 1 if self.fixed else NOISE_MARGIN
        if not gap.exact and gap.difference <= margin * share * magnitude:
            return True
        if self.fixed:
            return False
        if self.quantises and gap.difference <= self._tipped(gap.output, magnitude):
            return True
        noise = [g.difference for g in self._shaken(index) if g.output == gap.output]
        if gap.difference <= NOISE_MARGIN * max(noise, default=0):
            return True
        small = gap.within(NOISE_CEILING)
        return small and _explaining(self._last_bit_of_weights, [gap]) is not None

    def _tipped(self, output: str, magnitude: float) -> float:
        """How far an output moves when a last bit tips quantised values to the next integer."""
        values = [
            array.ravel()[: 2**16]
            for array in distance.arrays([trial.outputs[output] for trial in self.trials])
            if array.dtype.kind == "f" or (array.dtype.kind in "iu" and array.itemsize <= 2)
        ]
        if not values:
            return 0
        pooled = np.concatenate(values).astype(np.float64)
        steps = np.diff(np.unique(pooled[np.isfinite(pooled)]))
        return max(TIPPED_SHARE * magnitude, 1.5 * steps.min() if steps.size else 0)

    def _shaken(self, index: int) -> list[Gap]:
        """How far the unoptimised answers move when the inputs do, by a rounding error."""
        trial = self.trials[index]
        if trial not in self._noise:

            def shake(way: int) -> Feeds:
                def moved(array: Any, signs: Any) -> Any:
                    share = max(self._precision.relative, distance.precision_of(array.dtype)) / 4
                    return array * (1 + way * share * signs)

                return _nudged(trial.feeds, moved)

            self._noise[trial] = self._rerun(self.model, trial, [shake(1), shake(-1)])
        return self._noise[trial]

    def _widened(self, past: list[Gap]) -> Tolerance:
        """The first trial's tolerance, given the gaps that are `past` that of its type.

        A deep model magnifies rounding, so see what the last bit of its inputs is worth. Tokens
        have no last bit, so for a small gap the weights are asked too.
        """
        small = all(gap.within(NOISE_CEILING) for gap in past)
        noise = _explaining(self._last_bit_of_inputs, past)
        if noise is None and small:
            noise = _explaining(self._last_bit_of_weights, past)
            if noise is not None and noise > NOISE_CEILING:
                noise = None
        if noise is None:
            return self._precision
        if noise > NOISE_CEILING or not small:
            return Tolerance(NOISE_MARGIN * noise, note("swamped", noise=f"{noise:.2g}"), True)
        share = min(NOISE_MARGIN * noise, NOISE_CEILING)
        return Tolerance(share, note("sensitive", tolerance=f"{share:.2g}", noise=f"{noise:.2g}"))

    @cached_property
    def _last_bit_of_inputs(self) -> list[Gap]:
        return self._rerun(self.model, self.trials[0], [_nudged(self.trials[0].feeds, _next_float)])

    @cached_property
    def _last_bit_of_weights(self) -> list[Gap]:
        if self.model.stored_bytes > MOST_NUDGED_BYTES:
            return []
        proto = self.model.whole()
        for tensor in all_tensors(proto):
            # Smaller tensors may be exact by design, as an exponent or a scale of sizes is.
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.raw_data) > SMALL_BYTES:
                weights = {"values": onnx.numpy_helper.to_array(tensor)}
                tensor.raw_data = _nudged(weights, _next_float)["values"].tobytes()
        return self._rerun(load(proto), self.trials[0], [self.trials[0].feeds])

    def _rerun(self, model: Model, trial: Trial, feeds: list[Feeds]) -> list[Gap]:
        results = evaluate(model, Level.DISABLE_ALL, feeds=feeds, save=False).results
        ran = [outputs for outputs in results if not isinstance(outputs, SessionError)]
        finite = not trial.ordinary
        return [
            gap
            for outputs in ran
            for gap in distance.gaps(trial.outputs, outputs, finite_only=finite)
        ]

    @cached_property
    def _precision(self) -> Tolerance:
        return self.precision or distance.tolerance_for(self.model.outline)

    @cached_property
    def _random(self) -> Randomness:
        found = randomness(self.loaded)
        return replace(found, outputs=found.outputs - self.trials[0].repeatable)


def _explaining(moved: list[Gap], past: list[Gap]) -> float | None:
    """The largest noise in the outputs that are `past` the tolerance, if it explains them all."""
    noises = [
        max((each.relative for each in moved if each.output == gap.output), default=0)
        for gap in past
    ]
    explained = all(gap.within(NOISE_MARGIN * n) for gap, n in zip(past, noises, strict=True))
    return max(noises) if explained and math.isfinite(max(noises)) else None


def _next_float(array: Any, signs: Any) -> Any:
    return np.nextafter(array, (signs * np.inf).astype(array.dtype))


def _nudged(feeds: Feeds, move: Callable[[Any, Any], Any]) -> Feeds:
    """`feeds` with each float moved up or down by `move`, which gets a sign for each."""
    rng, nudged = np.random.RandomState(0), dict(feeds)
    for name, value in feeds.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            signs = np.asarray(rng.choice([-1.0, 1.0], value.shape))
            nudged[name] = np.asarray(move(value, signs)).astype(value.dtype)
    return nudged
