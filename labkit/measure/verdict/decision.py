"""The one place that decides between `same`, `different` and `undecided`.

The report, `compare`, `check`, `why --fix`, `ship` and `--verify` only put a `Decision` into words.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from labkit.measure.notes import Note
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.verdict.baseline import Baseline, Finding, Results

Verdict = Literal["same", "different", "undecided"]


@dataclass(frozen=True, eq=False)
class Decision:
    """The verdict on one session. One that is `undecided` has either an `error` or a `doubt`.

    `trial` is the set of inputs that shows the difference or the error, if one does.
    """

    verdict: Verdict
    finding: Finding
    trial: int | None = None
    error: SessionError | None = None
    doubt: Note | None = None

    @property
    def faultless(self) -> bool:
        """Whether everything ran and no difference was seen, which is less than being `same`."""
        return self.verdict != "different" and self.error is None


def decide(baseline: Baseline, results: Results | SessionError) -> Decision:
    """Judge a session by its results on the baseline's trials, or by its failure to load.

    Random outputs are never compared. So a random model is `different` if one of its other
    outputs moves, and otherwise `undecided`, even where the random values happen to match.
    """
    if isinstance(results, SessionError):
        return Decision("undecided", baseline.examine([]), error=results)
    finding = baseline.examine(results)
    if finding.differs:
        return Decision("different", finding, finding.trial)
    for trial, result in enumerate(results):
        if isinstance(result, SessionError):
            return Decision("undecided", finding, trial, error=result)
    if doubt := baseline.doubt(finding.tolerance):
        return Decision("undecided", finding, doubt=doubt)
    return Decision("same", finding)


def overall(decisions: Collection[Decision]) -> Decision:
    """The decision that stands for several sessions of one baseline.

    It is the first difference, or else the first error, or else the one with the widest tolerance.
    """
    faults = [each for each in decisions if each.verdict == "different"]
    faults += [each for each in decisions if each.error]
    return faults[0] if faults else max(decisions, key=lambda each: each.finding.tolerance.relative)
