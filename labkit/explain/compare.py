"""Where two models, or two levels of one, diverge: output by output and tensor by tensor."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from labkit import worker
from labkit.errors import LabkitError, one_line
from labkit.explain.matching import match_levels, match_tensors
from labkit.explain.quantised import dequantised
from labkit.explain.renaming import restored, stages_up_to
from labkit.explain.tensors import Optimised
from labkit.measure.inputs.randomness import randomness
from labkit.measure.inputs.spec import describe_inputs, shapes
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.graph import Graph, reachable
from labkit.measure.sessions.evaluation import evaluate, in_worker
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.study import Study
from labkit.measure.verdict.agreement import Agreement, agreement, check_interfaces
from labkit.measure.verdict.decision import Verdict
from labkit.measure.verdict.distance import MASK_FILL, PRECISIONS, arrays, gaps, worst
from labkit.text import Displayed, Table, plural

HALF_MASK_FILL = -1e4  # the least extreme value that float16 models use for minus infinity
MAX_ROWS = 8  # tensors in the table, from just before the first that diverges
JUMP = 5  # the first later tensor that differs this many times as much as those is shown too
LEGEND = (
    "Relative is the difference divided by the tensor's largest absolute value. Cosine is 1 if the "
    "two differ only by a factor. For a classifier, Top-1 is the share of rows with the same "
    "argmax."
)
UNUSUAL = (
    "Figures here are from one of the search's later sets of inputs, which may have extreme "
    "values; give `--inputs` to compare on real data."
)

Side = tuple[Model, Path, list[Graph]]  # the arguments of `Optimised.read`


@dataclass(frozen=True)
class OutputGap:
    """`top1` is the share of rows whose argmax along the last axis is the same on both sides."""

    name: str
    max_abs_diff: float
    relative: float
    cosine: float | None
    top1: float | None


@dataclass(frozen=True)
class TensorGap:
    """A tensor of the first model and the `node` that makes it, against its `counterpart`."""

    name: str
    op_type: str
    node: str
    counterpart: str
    max_abs_diff: float
    relative: float
    cosine: float | None


@dataclass(frozen=True)
class DefaultSessions:
    """What two models give at ORT_ENABLE_ALL. There are no `outputs` if either fails there."""

    verdict: Verdict
    reason: str
    outputs: tuple[OutputGap, ...]
    unusual_inputs: bool = False


@dataclass(frozen=True, repr=False)
class Divergence(Displayed):
    """The figures are those of one trial: the first that shows a difference, or else the first.

    `tensors` are those that both sides have, in the order of running, out of the first side's
    `total`. A `relative` difference is a share of that tensor's largest magnitude.
    `unusual_inputs` says that the trial is not one of the search's first, ordinary draws.

    If tensors just before `first` could not be compared, the divergence may begin at any of them.
    `after` then has the nearest tensors upstream that agree, or the model's inputs.
    """

    sides: tuple[str, str]
    verdict: Verdict
    reason: str
    tolerance: float
    inputs: dict[str, list[int]]
    outputs: tuple[OutputGap, ...]
    tensors: tuple[TensorGap, ...]
    total: int
    after: tuple[str, ...] = ()
    default_sessions: DefaultSessions | None = None
    unusual_inputs: bool = False

    @property
    def first(self) -> TensorGap | None:
        """The first tensor past the tolerance."""
        return next((gap for gap in self.tensors if gap.relative > self.tolerance), None)

    @property
    def finding(self) -> str:
        first, limit = self.first, f"the tolerance of {self.tolerance:g}"
        if not self.tensors:
            return "No tensor could be compared."
        if first is None and self.verdict == "different":
            return f"No tensor that both have moves past {limit}, so there is none to name."
        if first is None:
            return f"No compared tensor moves past {limit}."
        producer = f"{first.op_type} {first.node}".rstrip()
        found = f"They diverge at {first.name}, the first tensor past {limit}; {producer} makes it."
        if self.after:
            last, *others = self.after
            paths = f", nor those on {plural(len(others), 'other path')} to it" if others else ""
            found = (
                f"They diverge between {last} and {first.name}, the first tensor past {limit}; "
                f"the tensors in between could not be compared{paths}."
            )
        return f"{found} The outputs still agree." if self.verdict == "same" else found

    def table(self) -> Table:
        first = self.first
        start = max(self.tensors.index(first) - 2, 0) if first else len(self.tensors)
        rows = [_output_row(gap, "output") for gap in self.outputs]
        title, notes = f"{' against '.join(self.sides)}: {self.verdict}", [self.reason]
        if default := self.default_sessions:
            rows += [_output_row(gap, "output, default sessions") for gap in default.outputs]
            title += f"; in default sessions: {default.verdict}"
            notes.append(f"Default sessions use {Level.ALL}. {default.reason}")
            if default.verdict == "different":
                notes[-1] += " `--level all` compares their tensors."
        shown = self.tensors[start : start + MAX_ROWS]
        rows += [
            (gap.name, gap.op_type, *_format_gap(gap), "", "<- first to diverge" * (gap is first))
            for gap in shown
        ]
        # In a quantised model the first to diverge is often rounding, and the fault comes later.
        limit = JUMP * max((gap.relative for gap in shown), default=0)
        if jump := next((g for g in self.tensors[start + MAX_ROWS :] if g.relative > limit), None):
            rows.append((jump.name, jump.op_type, *_format_gap(jump), "", "<- later, and larger"))
        if self.unusual_inputs or (default and default.unusual_inputs):
            notes.append(UNUSUAL)
        fed = one_line(describe_inputs(self.inputs), 120)
        matched = f"Compared {len(self.tensors):,} of {plural(self.total, 'tensor')}"
        return Table(
            ["Tensor", "Made by", "Largest difference", "Relative", "Cosine", "Top-1", ""],
            rows,
            title,
            [*notes, f"{matched}, on {fed or 'no inputs'}.", self.finding, LEGEND],
        )

    def as_json(self) -> dict[str, Any]:
        first = self.first
        between = [self.after[0], first.name] if first and self.after else None
        return {"schema": 1, **asdict(self), "first": first and first.name, "between": between}


def _output_row(gap: OutputGap, made_by: str) -> tuple[str, ...]:
    top1 = "" if gap.top1 is None else f"{gap.top1:.0%}"
    return gap.name, made_by, *_format_gap(gap), top1, ""


def _format_gap(gap: OutputGap | TensorGap) -> tuple[str, str, str]:
    cosine = "" if gap.cosine is None else f"{gap.cosine:.6f}"
    return f"{gap.max_abs_diff:.3g}", f"{gap.relative:.3g}", cosine


def divergence(
    study: Study, other: Model | None, level: Level | None, tolerance: float | None
) -> Divergence:
    """Two models at `level`, or with no `other`, the study's unoptimised model against `level`."""
    model = study.model
    level = level or (Level.DISABLE_ALL if other else Level.ALL)
    if other is None:
        sides = f"{model.name} at {Level.DISABLE_ALL}", str(level)
    else:
        sides = model.name, f"{other.name}, both at {level}"
    with worker.scratch() as folder:
        found, both = _open_sides(study, other, level, tolerance, folder)
        noise = randomness(study.baseline.loaded)
        repeats = noise.outputs <= study.baseline.trials[0].repeatable  # seen to be deterministic
        random = frozenset() if repeats else noise.tensors
        job = _tensor_gaps, both, other is not None, found.feeds, random
        tensors, total = in_worker(f"Comparing the tensors of {model.name}", *job)
    default = _default_sessions(study, other, tolerance) if other and level != Level.ALL else None
    # Outputs that are all integers must match exactly, but the floats behind them need not.
    if tolerance is None:
        tolerance = found.tolerance.relative or PRECISIONS[onnx.TensorProto.FLOAT][-1]
    figures = tolerance, shapes(found.feeds), _output_gaps(found), tensors, total
    result = Divergence(sides, found.verdict, str(found.reason), *figures, default_sessions=default)
    return replace(
        result, after=_last_agreeing(model.graph, result), unusual_inputs=_unusual(found)
    )


def _open_sides(
    study: Study, other: Model | None, level: Level, tolerance: float | None, folder: Path
) -> tuple[Agreement, list[Side]]:
    """Compare the outputs, and keep in `folder` the optimised files that those sessions made."""
    model, levels = study.model, [level] if other else [Level.DISABLE_ALL, level]
    check_interfaces(model, other or model)  # before the search, which can take long
    paths, other_path = {at: folder / f"{at}.onnx" for at in levels}, folder / "other.onnx"
    study.measure(levels, save_to=paths)
    found = agreement(study, other, level=level, tolerance=tolerance, save_to=other_path)
    if found.got is None:
        raise LabkitError(
            f"{(other or model).name} fails at {level} ({found.error}), so there is nothing to "
            "compare; `labkit report` says why."
        )
    sides = []
    for at in levels:
        if not paths[at].exists():  # the study had measured this level already
            evaluate(model, at, save_to=paths[at]).snapshot.require()
        stages = stages_up_to(model, study.at(at), study.at(Level.DISABLE_ALL))
        sides.append((model, paths[at], stages))
    if other:
        sides.append((other, other_path, stages_up_to(other, found.snapshot)))
    return found, sides


def _default_sessions(study: Study, other: Model, tolerance: float | None) -> DefaultSessions:
    try:
        found = agreement(study, other, level=Level.ALL, tolerance=tolerance)
    except SessionError as error:  # the first model fails there
        return DefaultSessions("undecided", str(error), ())
    return DefaultSessions(found.verdict, str(found.reason), _output_gaps(found), _unusual(found))


def _unusual(found: Agreement) -> bool:
    return not found.baseline.trials[found.trial].ordinary


def _last_agreeing(file: Graph, found: Divergence) -> tuple[str, ...]:
    """The value of `Divergence.after`, the latest tensor first."""
    if found.first is None:
        return ()
    compared = [*file.inputs, *(gap.name for gap in found.tensors)]
    ends, first = set(compared) - {found.first.name}, found.first.name

    def upstream(name: str) -> list[str]:
        if name in ends or name not in file.producers:
            return []
        return [n for n in file.nodes[file.producers[name]].inputs if n not in file.constants]

    not_compared = set(reachable([first], upstream)) - ends - {first}
    starts = {start for name in not_compared for start in upstream(name)}
    return tuple(name for name in reversed(compared) if name in starts)


def _tensor_gaps(
    sides: Sequence[Side], two_files: bool, feeds: Feeds, random: frozenset[str]
) -> tuple[tuple[TensorGap, ...], int]:
    first, second = (Optimised.read(*side) for side in sides)
    pairs = match_tensors(first, second) if two_files else match_levels(first, second)
    pairs = {
        name: pairs[name]
        for name, source_name in first.names.items()
        if name in pairs and random.isdisjoint([name, source_name])
    }
    ours, theirs = first.values(list(pairs), feeds), second.values(list(pairs.values()), feeds)
    found = {}
    for (name, counterpart), a, b in zip(pairs.items(), ours, theirs, strict=True):
        source_name = first.names[name]
        other_name = second.names[counterpart] if two_files else source_name
        a = _without_padding(a, b) if name in first.blocked else a
        b = _without_padding(b, a) if counterpart in second.blocked else b
        if two_files and _is_float(a) != _is_float(b):
            a = dequantised(first.source.graph, source_name, a)
            b = dequantised(second.source.graph, other_name, b)
        if (name, counterpart) != (source_name, other_name) and (b := restored(b, a)) is None:
            continue
        # Between two files, inner tensors of different shapes or types were wrongly matched.
        inner = name not in first.graph.outputs
        if two_files and inner and _shapes_and_dtypes(a) != _shapes_and_dtypes(b):
            continue
        if two_files and _comparable_numbers(a, b) and a.dtype.kind == "f":
            # Each model fills its masks with the lowest number of its own type, so ignore those.
            masked = (np.minimum(a, b) < -np.float32(MASK_FILL)) & (
                np.maximum(a, b) <= HALF_MASK_FILL
            )
            a, b = np.where(masked, 0, a), np.where(masked, 0, b)
        node, gap = first.producer(name), worst(gaps({source_name: a}, {source_name: b}), 0)
        sizes = gap.difference, gap.relative, _cosine(a, b)
        found[source_name] = TensorGap(source_name, node.op_type, node.name, other_name, *sizes)
    return tuple(found.values()), len(first.by_source_name)


def _without_padding(blocked: Any, like: Any) -> Any:
    """Drop the channels that NCHWc added. `like` has the true size, though in any layout."""
    if np.ndim(blocked) < 2 or not blocked.size:
        return blocked
    return blocked[:, : np.size(like) * blocked.shape[1] // blocked.size]


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _shapes_and_dtypes(value: Any) -> list[tuple[tuple[int, ...], str]]:
    return [(array.shape, array.dtype.kind) for array in arrays(value)]


def _output_gaps(found: Agreement) -> tuple[OutputGap, ...]:
    got = found.got
    return tuple(_output_gap(name, a, got[name]) for name, a in found.expected.items() if got)


def _output_gap(name: str, a: Any, b: Any) -> OutputGap:
    gap = worst(gaps({name: a}, {name: b}), 0)
    top1 = None
    if _comparable_numbers(a, b) and a.dtype.kind == "f" and a.ndim and a.shape[-1] > 1:
        top1 = float(np.mean(a.argmax(-1) == b.argmax(-1)))
    return OutputGap(name, gap.difference, gap.relative, _cosine(a, b), top1)


def _comparable_numbers(a: Any, b: Any) -> bool:
    """Whether both are arrays of numbers, of one shape and not empty."""
    numeric = all(isinstance(x, np.ndarray) and x.dtype.kind in "fiub" for x in (a, b))
    return numeric and a.shape == b.shape and a.size > 0


def _cosine(a: Any, b: Any) -> float | None:
    """Over the places where both are finite. A tensor of zeros has no direction."""
    if not _comparable_numbers(a, b):
        return None
    finite = np.isfinite(a) & np.isfinite(b)
    a, b = a[finite], b[finite]
    with np.errstate(over="ignore", invalid="ignore"):
        ab, aa, bb = (np.einsum("i,i", x, y, dtype=np.float64) for x, y in ((a, b), (a, a), (b, b)))
        cosine = ab / np.sqrt(aa) / np.sqrt(bb) if aa and bb else np.nan
    return float(np.clip(cosine, -1, 1)) if np.isfinite(cosine) else None
