"""The verdict on whether optimising changed a model's answers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import onnx

from labkit.measure import compare
from labkit.measure.compare import Gap, Outputs, Tolerance
from labkit.measure.graph import Graph, all_nodes, subgraphs
from labkit.measure.levels import Level
from labkit.measure.notes import Note, note
from labkit.measure.runtime import Feeds, Refusal
from labkit.measure.trials import QUANTISERS
from labkit.text import Displayed, Table

__all__ = ["Answers", "Baseline", "Equality", "Verdict", "judge"]

Verdict = Literal["same", "different", "undecided"]
Answers = Sequence[Outputs]  # one set of outputs for each set of inputs

RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
RANDOM |= {"Multinomial", "Bernoulli"}
# These round to a grid or choose, so one bit of input can move an output by a whole step.
STEPPED = {*QUANTISERS, "Round", "Floor", "Ceil", "Sign", "TopK"}
NOISE_MARGIN = 8  # how many times its own rounding noise a model may move and be the same
NOISE_CEILING = 1e-3  # no float32 difference above this share is ever put down to rounding


@dataclass(frozen=True, eq=False)
class Baseline:
    """The unoptimised answers, and the measure of any others against them.

    `rerun` opens the unoptimised model again; only a borderline difference calls for that.
    """

    source: onnx.ModelProto
    loaded: onnx.ModelProto
    feeds: Sequence[Feeds]
    answers: Answers
    rerun: Callable[[Feeds], Outputs]

    @cached_property
    def randomness(self) -> tuple[list[str], set[str]]:
        """The model's random operators, and the tensors that depend on them."""
        graph = Graph.of(self.loaded)
        off = {t.name for t in self.loaded.graph.initializer if _is_false(t)}
        operators, tainted = set(), set[str]()
        for proto, node in zip(self.loaded.graph.node, graph.nodes, strict=True):
            found = _random_operators(proto, off)
            operators |= found
            if found or not tainted.isdisjoint(node.inputs):
                tainted.update(filter(None, node.outputs))
        return sorted(operators), tainted

    def gaps(self, answers: Answers) -> list[Gap]:
        """The gaps on the first set of inputs, unless only a later set shows a difference."""
        sets = [compare.gaps(*pair) for pair in zip(self.answers, answers, strict=False)]
        return next((gaps for gaps in sets if not _within(*self._weigh(gaps))), sets[0])

    def weigh(self, answers: Answers) -> tuple[Gap, Tolerance]:
        """The worst gap among the outputs that are not random, and the tolerance it gets."""
        return self._weigh(self.gaps(answers))

    def _weigh(self, gaps: list[Gap]) -> tuple[Gap, Tolerance]:
        steady = [gap for gap in gaps if gap.output not in self.randomness[1]]
        tolerance = self._precision
        gap = compare.worst(steady, tolerance.relative)
        if not gap.within(tolerance.relative) and gap.within(NOISE_CEILING):
            tolerance = self._measured
        return compare.worst(steady, tolerance.relative), tolerance

    def agrees(self, answers: Answers) -> bool:
        return _within(*self.weigh(answers))

    def doubt(self) -> Note | None:
        """Why agreement would prove nothing, if it would not."""
        if self.randomness[0]:
            return note("random", operators=", ".join(self.randomness[0]))
        return note("no_values") if all(map(compare.vacuous, self.answers)) else None

    @cached_property
    def _precision(self) -> Tolerance:
        return compare.tolerance_for(self.source)

    @cached_property
    def _measured(self) -> Tolerance:
        """A deep model magnifies rounding, so see what the last bit of its inputs is worth."""
        if any(node.op_type in STEPPED for node in all_nodes(self.loaded)):
            return self._precision
        rng = np.random.RandomState(0)
        nudged = dict(self.feeds[0])
        for name, value in nudged.items():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                way = rng.choice([-np.inf, np.inf], value.shape).astype(value.dtype)
                nudged[name] = np.asarray(np.nextafter(value, way))
        try:
            moved = compare.gaps(self.answers[0], self.rerun(nudged))
        except Refusal:
            return self._precision
        noise = max((g.relative for g in moved if g.output not in self.randomness[1]), default=0)
        share = float(f"{min(NOISE_MARGIN * noise, NOISE_CEILING):.2g}")
        if share <= self._precision.relative or noise > NOISE_CEILING:
            return self._precision
        return Tolerance(share, note("sensitive", tolerance=f"{share:g}", noise=f"{noise:.2g}"))


def _within(gap: Gap, tolerance: Tolerance) -> bool:
    return gap.within(tolerance.relative)


def _is_false(tensor: onnx.TensorProto) -> bool:
    return tensor.data_type == onnx.TensorProto.BOOL and not (
        any(tensor.raw_data) or any(tensor.int32_data)
    )


def _random_operators(node: onnx.NodeProto, off: set[str]) -> set[str]:
    training = node.op_type == "Dropout" and len(node.input) > 2 and node.input[2] not in {"", *off}
    found = {node.op_type} if training or node.op_type in RANDOM else set()
    for body in subgraphs(node):
        inner_off = off | {tensor.name for tensor in body.initializer if _is_false(tensor)}
        for inner in body.node:
            found |= _random_operators(inner, inner_off)
    return found


@dataclass(frozen=True, repr=False)
class Equality(Displayed):
    """Whether the levels agree. `levels` has the worst gap at each level that ran."""

    verdict: Verdict
    reason: Note
    tolerance: Tolerance
    levels: Mapping[Level, Gap]
    max_abs_diff: float
    first_level: Level | None = None
    pass_name: str | None = None
    warnings: tuple[Note, ...] = ()

    def table(self) -> Table:
        rows = [
            (level, f"{g.difference:.3g}", f"{g.relative:.3g}") for level, g in self.levels.items()
        ]
        blame = [f"The pass behind it is {self.pass_name}."] if self.pass_name else []
        return Table(
            ["Level", "Largest difference", "Share of the output's magnitude"],
            rows,
            f"Answers: {self.verdict}",
            [self.reason, *blame, self.tolerance.reason, *self.warnings],
        )


def judge(
    baseline: Baseline,
    results: Mapping[Level, Answers | Refusal],
    blame: Callable[[Level], str | None],
) -> Equality:
    """Weigh every level. `blame` names a level's guilty pass, and is asked only if one differs."""
    ran = {level: got for level, got in results.items() if not isinstance(got, Refusal)}
    weighed = {level: baseline.weigh(answers) for level, answers in ran.items()}
    levels = {level: gap for level, (gap, _) in weighed.items()}
    tolerance = max((allowed for _, allowed in weighed.values()), key=lambda t: t.relative)
    largest = max((g.difference for got in ran.values() for g in baseline.gaps(got)), default=0.0)
    for level, gap in levels.items():
        if not gap.within(tolerance.relative):
            reason = note(
                "differs" if math.isfinite(gap.difference) else "mismatch",
                output=gap.output,
                difference=f"{gap.difference:.3g}",
                magnitude=f"{gap.magnitude:.3g}",
                level=level,
            )
            quantises = any(node.op_type in QUANTISERS for node in all_nodes(baseline.loaded))
            remarks = (note("magnified"),) if quantises else ()
            culprit = blame(level)
            return Equality(
                "different", reason, tolerance, levels, largest, level, culprit, remarks
            )
    doubts = [
        note("fails", level=level, error=got.cause)
        for level, got in results.items()
        if isinstance(got, Refusal)
    ]
    if doubt := (doubts[0] if doubts else baseline.doubt()):
        return Equality("undecided", doubt, tolerance, levels, largest)
    share = max(gap.relative for gap in levels.values())
    reason = note("rounding", relative=f"{share:.2g}") if share else note("identical")
    uniform = tuple(
        note("uniform", output=name)
        for name, value in baseline.answers[0].items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 1
        if (value == value.flat[0]).all()
    )
    return Equality("same", reason, tolerance, levels, largest, warnings=uniform)
