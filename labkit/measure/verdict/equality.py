"""The verdict on whether optimising changed a model's answers."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from labkit.errors import LabkitError
from labkit.measure.inputs.spec import shapes
from labkit.measure.levels import Level
from labkit.measure.model import Outline
from labkit.measure.notes import Note, note
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict import distance
from labkit.measure.verdict.baseline import Baseline, Finding, Results
from labkit.measure.verdict.distance import Gap, Tolerance
from labkit.text import Displayed, Table

Verdict = Literal["same", "different", "undecided"]


@dataclass(frozen=True, repr=False)
class Equality(Displayed):
    """Whether the levels agree. `levels` has the worst gap at each level that ran.

    `witness` is the set of inputs that shows a difference or a failure, and `trial` its place
    among those that were run. `tried` says what those were.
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

    def table(self) -> Table:
        rows = [
            (level, f"{g.difference:.3g}", f"{g.relative:.3g}") for level, g in self.levels.items()
        ]
        blame = [f"It first appears after {self.pass_name}."] if self.pass_name else []
        tried = [" ".join(map(str, self.tried))] if self.tried else []
        which = (
            ", with the figures of the first set of inputs"
            if self.trial is None and len(self.tried) > 1
            else ""
        )
        return Table(
            ["Level", "Largest difference", "Share of the output's magnitude"],
            rows,
            f"Answers: {self.verdict}{which}",
            list(
                dict.fromkeys([self.reason, *blame, *tried, self.tolerance.reason, *self.warnings])
            ),
        )


def judge(
    baseline: Baseline,
    results: Mapping[Level, Results | SessionError],
    blame: Callable[[Level], str | None],
) -> Equality:
    """Weigh every level. `blame` names a level's guilty pass, and is asked only if one differs."""
    loaded = {level: got for level, got in results.items() if not isinstance(got, SessionError)}
    failures = {level: found for level, got in results.items() if (found := first_error(got))}
    findings = {level: baseline.examine(got) for level, got in loaded.items()}
    findings = {level: f for level, f in findings.items() if f.differs or level not in failures}
    largest = 0.0
    for level, finding in findings.items():
        if not isinstance(outputs := loaded[level][finding.trial], SessionError):
            gaps = distance.gaps(baseline.answers[finding.trial], outputs)
            largest = max([largest, *(gap.difference for gap in gaps)])
    measured = Equality(
        "same",
        note("identical"),
        max((finding.tolerance for finding in findings.values()), key=lambda t: t.relative),
        {level: finding.gap for level, finding in findings.items()},
        largest,
        tried=tuple(_tried(baseline)),
    )
    for level, finding in findings.items():
        if finding.differs:
            ordinary = baseline.trials[finding.trial].ordinary
            return replace(
                _shown_by(measured, baseline, finding.trial),
                verdict="different",
                reason=_difference(finding, level),
                first_level=level,
                pass_name=blame(level),
                warnings=(note("magnified"),) if baseline.quantises and ordinary else (),
            )
    for level, (trial, refusal) in failures.items():
        reason = note("fails", level=level, error=refusal.cause)
        return replace(_shown_by(measured, baseline, trial), verdict="undecided", reason=reason)
    if doubt := baseline.doubt(measured.tolerance):
        return replace(measured, verdict="undecided", reason=doubt)
    share = max(
        (
            gap.relative
            for got in loaded.values()
            for index, outputs in enumerate(got)
            if not isinstance(outputs, SessionError)
            and outputs is not baseline.trials[index].outputs
            for gap in baseline.steady_gaps(index, outputs)
        ),
        default=0,
    )
    if share:
        key = "rounding" if share <= measured.tolerance.relative else "rounding_magnified"
        measured = replace(measured, reason=note(key, relative=f"{share:.2g}"))
    return replace(measured, warnings=tuple(_uniform(baseline)))


def unrun(model: Outline, error: LabkitError) -> Equality:
    """The verdict on a model that accepts no input that we can make."""
    reason = note("no_input", error=error)
    return Equality("undecided", reason, distance.tolerance_for(model.outline), {}, 0.0)


def first_error(results: Results | SessionError) -> tuple[int | None, SessionError] | None:
    """The first trial that failed, or None for it if the model did not even load, and why."""
    if isinstance(results, SessionError):
        return None, results
    return next(((i, got) for i, got in enumerate(results) if isinstance(got, SessionError)), None)


def _difference(finding: Finding, level: Level) -> Note:
    gap = finding.gap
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


def _shown_by(equality: Equality, baseline: Baseline, trial: int | None) -> Equality:
    if trial is None:
        return equality
    feeds, tried = baseline.trials[trial].feeds, equality.tried
    if trial > 0:
        tried += (note("shown_by", number=trial + 1, inputs=_described(feeds)),)
    return replace(equality, trial=trial, witness=feeds, tried=tried)


def _described(feeds: Feeds) -> str:
    """`x [1, 6], start = -1`: each input's shape, or its value if it has only one."""
    words = [
        f"{name} = {np.ravel(feeds[name])[0]}" if shape in ([], [1]) else f"{name} {shape}"
        for name, shape in shapes(feeds).items()
    ]
    return ", ".join([*words[:6], "..."] if len(words) > 6 else words)


def _tried(baseline: Baseline) -> Iterator[Note]:
    purposes = Counter(trial.purpose for trial in baseline.trials[1:])
    yield note("tried_many", count=len(baseline.trials)) if purposes else note("tried_one")
    for purpose, count in purposes.items():
        yield note(f"tried_{purpose}", count=count)


def _uniform(baseline: Baseline) -> Iterator[Note]:
    for name, value in baseline.trials[0].outputs.items():
        is_floats = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 1
        if is_floats and (value == value.flat[0]).all():
            yield note("uniform", output=name)
