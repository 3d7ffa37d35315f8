"""The verdict on whether optimising changed a model's answers."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from labkit.errors import LabkitError
from labkit.measure.inputs.axes import shared_axes
from labkit.measure.inputs.spec import describe_inputs, shapes
from labkit.measure.levels import Level
from labkit.measure.model import Outline
from labkit.measure.model.graph import overridable
from labkit.measure.notes import Note, note
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict import distance
from labkit.measure.verdict.baseline import Baseline, Results
from labkit.measure.verdict.decision import Verdict, decide, overall
from labkit.measure.verdict.distance import Gap, Tolerance
from labkit.text import Displayed, Table


@dataclass(frozen=True, repr=False)
class Equality(Displayed):
    """Whether the levels agree. `levels` has the worst gap at each level that ran.

    `witness` is the set of inputs that shows a difference or a failure, and `trial` is its index
    among the sets that were run. `tried` describes those sets, and `limits` what they leave out.
    """

    verdict: Verdict
    reason: Note
    tolerance: Tolerance
    levels: Mapping[Level, Gap]
    max_abs_diff: float
    first_level: Level | None = None
    pass_name: str | None = None
    warnings: tuple[Note, ...] = ()
    tried: tuple[Note, ...] = ()
    trial: int | None = None
    witness: Feeds | None = field(default=None, compare=False)
    limits: tuple[Note, ...] = ()

    def table(self) -> Table:
        rows = [
            (level, f"{g.difference:.3g}", f"{g.relative:.3g}") for level, g in self.levels.items()
        ]
        blame = [f"It first appears after {self.pass_name}."] if self.pass_name else []
        tried = [" ".join(map(str, notes)) for notes in (self.tried, self.limits) if notes]
        which = (
            ", with the figures of the first set of inputs"
            if self.trial is None and len(self.tried) > 1
            else ""
        )
        return Table(
            ["Level", "Largest difference", "Share of the output's magnitude"],
            rows,
            f"Outputs: {self.verdict}{which}",
            list(
                dict.fromkeys([self.reason, *blame, *tried, self.tolerance.reason, *self.warnings])
            ),
        )


def judge(
    baseline: Baseline,
    results: Mapping[Level, Results | SessionError],
    blame: Callable[[Level], str | None],
) -> Equality:
    """Judge every level. `blame` names the pass at fault, and is called only if a level differs."""
    decisions = {level: decide(baseline, got) for level, got in results.items()}
    loaded = {level: got for level, got in results.items() if not isinstance(got, SessionError)}
    findings = {level: each.finding for level, each in decisions.items() if not each.error}
    largest = 0.0
    for level, finding in findings.items():
        if not isinstance(outputs := loaded[level][finding.trial], SessionError):
            gaps = distance.gaps(baseline.answers[finding.trial], outputs)
            largest = max([largest, *(gap.difference for gap in gaps)])
    decision = overall(decisions.values())
    level = next(level for level in decisions if decisions[level] is decision)
    tolerance = max((finding.tolerance for finding in findings.values()), key=lambda t: t.relative)
    equality = Equality(
        decision.verdict,
        note("identical"),
        tolerance,
        {level: finding.gap for level, finding in findings.items()},
        largest,
        tried=tuple(_trial_notes(baseline, decision.trial)),
        trial=decision.trial,
        witness=None if decision.trial is None else baseline.feeds[decision.trial],
        limits=tuple(_limit_notes(baseline)),
    )
    if decision.verdict == "different":
        magnified = baseline.quantises and baseline.trials[decision.finding.trial].ordinary
        return replace(
            equality,
            reason=_difference_note(decision.finding.gap, level),
            first_level=level,
            pass_name=blame(level),
            warnings=(note("magnified"),) if magnified else (),
        )
    if decision.error:
        return replace(equality, reason=note("fails", level=level, error=decision.error.cause))
    if decision.doubt:
        return replace(equality, reason=decision.doubt)
    gap = _largest_gap(baseline, loaded.values(), tolerance)
    if gap.difference and (gap.exact or math.isinf(gap.relative)):
        equality = replace(equality, reason=note("rounding_tie", output=gap.output))
    elif gap.difference:
        key = "rounding" if gap.within(tolerance.relative) else "rounding_magnified"
        equality = replace(equality, reason=note(key, relative=f"{gap.relative:.2g}"))
    return replace(equality, warnings=tuple(_uniform_output_warnings(baseline)))


def verdict_without_inputs(model: Outline, error: LabkitError) -> Equality:
    """The verdict on a model that accepts no input that we can make."""
    reason = note("no_input", error=error)
    return Equality("undecided", reason, distance.tolerance_for(model.outline), {}, 0.0)


def _largest_gap(baseline: Baseline, sessions: Iterable[Results], tolerance: Tolerance) -> Gap:
    """The worst gap of any session on any trial."""
    gaps = [
        gap
        for results in sessions
        for index, outputs in baseline.to_compare(results)
        if outputs is not baseline.trials[index].outputs
        for gap in baseline.deterministic_gaps(index, outputs)
    ]
    return distance.worst(gaps, tolerance.relative)


def _difference_note(gap: Gap, level: Level) -> Note:
    if gap.shapes:
        before, after = gap.shapes
        return note("reshaped", output=gap.output, before=before, after=after, level=level)
    return note(
        "differs" if math.isfinite(gap.difference) else "mismatch",
        output=gap.output,
        difference=f"{gap.difference:.3g}",
        magnitude=f"{gap.magnitude:.3g}",
        level=level,
    )


def _trial_notes(baseline: Baseline, witness: int | None) -> Iterator[Note]:
    purposes = Counter(trial.purpose for trial in baseline.trials[1:])
    yield note("tried_many", count=len(baseline.trials)) if purposes else note("tried_one")
    for purpose, count in purposes.items():
        yield note(f"tried_{purpose}", count=count)
    if witness:  # the report describes the first trial anyway
        feeds = baseline.feeds[witness]
        inputs = describe_inputs(shapes(feeds), feeds, limit=6)
        yield note("shown_by", number=witness + 1, inputs=inputs)


def _limit_notes(baseline: Baseline) -> Iterator[Note]:
    """What the search left untried. With one trial, `tried_one` already says that it is all."""
    if len(baseline.trials) == 1:
        return
    yield note("untried")
    model = baseline.model
    declared, needed = model.outline.graph.input, set(model.graph.inputs)
    shared = shared_axes(value.type for value in declared if value.name in needed)
    if named := [axis for axis in shared if not axis.startswith("#")]:
        yield note("untried_named_axes", axes=describe_inputs(dict.fromkeys(named), limit=6))
    if len(named) < len(shared):
        yield note("untried_unnamed_axes")
    fed = {name for feeds in baseline.feeds for name in feeds}
    if defaults := [name for name in overridable(model.outline) if name not in fed]:
        yield note("untried_defaults", names=describe_inputs(dict.fromkeys(defaults), limit=6))


def _uniform_output_warnings(baseline: Baseline) -> Iterator[Note]:
    for name, value in baseline.trials[0].outputs.items():
        is_floats = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 1
        if is_floats and (value == value.flat[0]).all():
            yield note("uniform", output=name)
