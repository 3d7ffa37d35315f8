"""`class.html`: how the class did, and what to go over tomorrow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from labkit import files, labs
from labkit.course.result import Feedback
from labkit.grading.results.output_folder import Row, template

MAX_HARDEST = 3  # exercises of each lab


@dataclass(frozen=True)
class Mistake:
    """The `submissions` that got this message and cause. `example` is what the first one saw."""

    message: str
    cause: str
    example: Sequence[tuple[str, str]]
    submissions: list[str]


@dataclass(frozen=True)
class ExerciseSummary:
    """`mistakes` are the commonest first."""

    name: str
    task: str
    passed: int
    mistakes: Sequence[Mistake]
    not_attempted: Sequence[str]

    @property
    def wrong(self) -> int:
        return sum(len(mistake.submissions) for mistake in self.mistakes)


@dataclass(frozen=True)
class LabSummary:
    """The figures cover only `started`: the rows with work on this lab that is not untouched."""

    name: str
    rows: Sequence[Row]
    started: Sequence[Row]

    @property
    def histogram(self) -> list[int]:
        """How many got each score, from 0 up."""
        counts = Counter(row.score for row in self.started)
        return [counts[score] for score in range(self.rows[0].max_score + 1)]

    @property
    def median(self) -> float:
        return median(row.score for row in self.started)

    @property
    def exercises(self) -> list[ExerciseSummary]:
        return [self._exercise(name) for name in self.rows[0].exercises]

    @property
    def hardest(self) -> list[ExerciseSummary]:
        failed = [each for each in self.exercises if each.passed < len(self.started)]
        return sorted(failed, key=lambda each: (each.passed, -each.wrong))[:MAX_HARDEST]

    def _exercise(self, name: str) -> ExerciseSummary:
        lost = [(row.submission, r) for row in self.started for r in row.lost if r.exercise == name]
        by_key: dict[tuple[str, str], Mistake] = {}
        for submission, result in lost:
            if result.status == "wrong":
                seen = result.feedback
                example = Feedback(
                    seen.given, seen.expected, seen.got, evidence=seen.evidence
                ).lines
                key = (result.message, seen.cause or seen.error)
                by_key.setdefault(key, Mistake(*key, example, [])).submissions.append(submission)
        mistakes = sorted(by_key.values(), key=lambda mistake: -len(mistake.submissions))
        blank = [submission for submission, result in lost if result.status != "wrong"]
        task = labs.find(self.name).task(name)
        return ExerciseSummary(name, task, len(self.started) - len(lost), mistakes, blank)


def write_overview(
    path: Path,
    rows: Sequence[Row],
    notes: Sequence[str],
    ignored: Sequence[str],
    unmatched: Sequence[str],
    seed: int,
) -> None:
    summaries = []
    for lab in sorted({row.lab for row in rows} - {""}):
        own = [row for row in rows if row.lab == lab]
        summaries.append(LabSummary(lab, own, [r for r in own if r.graded and not r.is_untouched]))
    text = template("class.html").render(
        labs=summaries,
        no_lab=[row for row in rows if not row.lab],
        count=len({row.submission for row in rows}),
        notes=notes,
        ignored=ignored,
        unmatched=unmatched,
        seed=seed,
    )
    files.write(path, text)
