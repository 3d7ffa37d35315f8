"""`class.html`: how the class did, and what to go over tomorrow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from labkit import files, labs
from labkit.course.result import CheckResult
from labkit.grading.results import Row, page

__all__ = ["write_overview"]

TO_GO_OVER = 3  # exercises of each lab


@dataclass(frozen=True)
class ExerciseSummary:
    """`mistakes` are the commonest first, each with the submissions that made it."""

    name: str
    task: str
    passed: int
    mistakes: Sequence[tuple[CheckResult, Sequence[str]]]
    not_attempted: Sequence[str]

    @property
    def wrong(self) -> int:
        return sum(len(names) for _, names in self.mistakes)


@dataclass(frozen=True)
class LabSummary:
    """The figures are about `worked`: the rows with work on this lab that could be run."""

    name: str
    rows: Sequence[Row]
    worked: Sequence[Row]

    @property
    def spread(self) -> list[int]:
        """How many got each score, from 0 up."""
        counts = Counter(row.score for row in self.worked)
        return [counts[score] for score in range(self.rows[0].max_score + 1)]

    @property
    def median(self) -> float:
        return median(row.score for row in self.worked)

    @property
    def exercises(self) -> list[ExerciseSummary]:
        return [self._exercise(name) for name in self.rows[0].exercises]

    @property
    def hardest(self) -> list[ExerciseSummary]:
        failed = [each for each in self.exercises if each.passed < len(self.worked)]
        return sorted(failed, key=lambda each: (each.passed, -each.wrong))[:TO_GO_OVER]

    def _exercise(self, name: str) -> ExerciseSummary:
        made: dict[CheckResult, list[str]] = defaultdict(list)
        blank: list[str] = []
        for row in self.worked:
            for result in row.lost:
                if result.exercise == name:
                    (made[result] if result.status == "wrong" else blank).append(row.submission)
        passed = len(self.worked) - len(blank) - sum(map(len, made.values()))
        mistakes = sorted(made.items(), key=lambda each: -len(each[1]))
        return ExerciseSummary(name, labs.find(self.name).task(name), passed, mistakes, blank)


def write_overview(
    path: Path, rows: Sequence[Row], notes: Sequence[str], ignored: Sequence[str], seed: int
) -> None:
    summaries = []
    for lab in sorted({row.lab for row in rows} - {""}):
        own = [row for row in rows if row.lab == lab]
        summaries.append(LabSummary(lab, own, [r for r in own if r.graded and not r.is_untouched]))
    text = page("class.html").render(
        labs=summaries,
        no_lab=[row for row in rows if not row.lab],
        count=len({row.submission for row in rows}),
        notes=notes,
        ignored=ignored,
        seed=seed,
    )
    files.write(path, text)
