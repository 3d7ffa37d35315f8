"""The unoptimised answers, and the comparison of other answers with them, trial by trial."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx

from labkit.measure.inputs.probes import QUANTISERS
from labkit.measure.inputs.randomness import Randomness, randomness
from labkit.measure.inputs.search import Trial
from labkit.measure.inputs.spec import shapes
from labkit.measure.model import Model
from labkit.measure.model.graph import all_nodes, overridable
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.notes import Note, note
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict import distance
from labkit.measure.verdict.distance import Gap, Outputs, Tolerance
from labkit.measure.verdict.rounding import NoiseCache, Rounding

Answers = Sequence[Outputs]  # one set of outputs for each set of inputs
Results = Sequence[Outputs | SessionError]  # the same, where some may have failed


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
    """The inputs that `model` was run on, with its unoptimised outputs for each.

    `loaded` is its outline after the runtime has loaded it. `precision` replaces the tolerance of
    the model's own types; if it is `fixed`, no allowance is added for the model's noise.
    """

    model: Model
    loaded: onnx.ModelProto
    trials: Sequence[Trial]
    precision: Tolerance | None = None
    fixed: bool = False
    _noise: NoiseCache = field(default_factory=dict, repr=False)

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

    def subset(self, indices: Iterable[int]) -> "Baseline":
        """A baseline of the first trial and these, which is cheaper to check against."""
        return replace(self, trials=[self.trials[index] for index in sorted({0, *indices})])

    def usable_by(self, other: Model) -> "Baseline":
        """This baseline without the trials that override a default which `other` does not offer."""
        lacking = set(overridable(self.model.outline)) - set(overridable(other.outline))
        usable = [i for i, trial in enumerate(self.trials) if lacking.isdisjoint(trial.feeds)]
        return self if len(usable) == len(self.trials) else self.subset(usable)

    def examine(self, results: Results) -> Finding:
        """Compare the results with the baseline, trial by trial, skipping those that failed."""
        findings = (self._examine(index, outputs) for index, outputs in self.to_compare(results))
        first = next(findings, Finding(0, Gap("", 0, 0), self._rounding.precision))
        if first.differs or first.tolerance.too_wide:  # then the other trials can add nothing
            return first
        return next((finding for finding in findings if finding.differs), first)

    def to_compare(self, results: Results) -> Iterator[tuple[int, Outputs]]:
        """The first trial that ran, and each later one whose outputs moved at all, by index."""
        ran = [(i, got) for i, got in enumerate(results) if not isinstance(got, SessionError)]
        yield from ran[:1]
        for index, outputs in ran[1:]:
            if not distance.identical(self.trials[index].outputs, outputs):
                yield index, outputs

    def weigh(self, answers: Answers) -> tuple[Gap, Tolerance]:
        """The gap that `examine` finds, and the tolerance that applies to it."""
        finding = self.examine(answers)
        return finding.gap, finding.tolerance

    def agrees(self, answers: Answers) -> bool:
        return not self.examine(answers).differs

    def gaps(self, answers: Answers) -> list[Gap]:
        """Every gap on the first trial, unless only a later one shows a difference."""
        index = self.examine(answers).trial
        return distance.gaps(self.trials[index].outputs, answers[index])

    def deterministic_gaps(self, index: int, outputs: Outputs) -> list[Gap]:
        """The gaps on one trial, among the outputs that are not random."""
        trial = self.trials[index]
        deterministic = {
            n: value for n, value in trial.outputs.items() if n not in self._random.outputs
        }
        return distance.gaps(deterministic, outputs, finite_only=not trial.ordinary)

    def doubt(self, tolerance: Tolerance | None = None) -> Note | None:
        """Why matching answers, within this `tolerance` if one is given, would prove nothing."""
        if self._random.outputs:
            return note("random", operators=", ".join(self._random.operators))
        if tolerance and tolerance.too_wide:
            return tolerance.reason
        return note("no_values") if all(map(distance.has_no_finite_value, self.answers)) else None

    def _examine(self, index: int, outputs: Outputs) -> Finding:
        trial, gaps = self.trials[index], self.deterministic_gaps(index, outputs)
        tolerance = self._rounding.precision
        if not trial.ordinary:
            gaps = [gap for gap in gaps if not self._rounding.explains(trial, gap)]
        elif index == 0:
            tolerance = self._rounding.first_trial_tolerance(gaps)
        return Finding(index, distance.worst(gaps, tolerance.relative), tolerance)

    @cached_property
    def _rounding(self) -> Rounding:
        precision = self.precision or distance.tolerance_for(self.model.outline)
        return Rounding(self.model, self.trials, precision, self.fixed, self.quantises, self._noise)

    @cached_property
    def _random(self) -> Randomness:
        found = randomness(self.loaded)
        return replace(found, outputs=found.outputs - self.trials[0].repeatable)
