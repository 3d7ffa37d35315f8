"""Grades on disk: two tables for the class, and results and feedback for each submission."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

import jinja2

from labkit import __version__, files, labs
from labkit.course.card import prose
from labkit.course.result import MARKS, CheckResult, results
from labkit.grading.collecting.filenames import RESERVED, disk_name, escape_formulas
from labkit.grading.results.scoring import Marks
from labkit.text import strict_json

COLUMNS = ("submission", "lab", "score", "max_score", "lost", "graded", "note")


@dataclass(frozen=True)
class Row:
    """One lab of one submission. `graded` is the file that earned the score, if there was one.

    `lost` has the result of each exercise that failed.
    """

    submission: str
    lab: str
    exercises: Sequence[str]
    lost: Sequence[CheckResult]
    graded: str
    is_untouched: bool
    note: str

    @property
    def max_score(self) -> int:
        return len(self.exercises)

    @property
    def score(self) -> int:
        return self.max_score - len(self.lost)

    @property
    def lost_names(self) -> str:
        return " ".join(result.exercise for result in self.lost)

    def cells(self) -> tuple[object, ...]:
        texts = map(escape_formulas, (self.lost_names, self.graded, self.note))
        return (self.submission, self.lab, self.score, self.max_score, *texts)


class ResultsFolder:
    """Writes each submission as soon as it is graded, so that an interruption loses none.

    An earlier run's table stays until `finish`; meanwhile the rows go to `grades.partial.csv`.
    """

    def __init__(self, folder: Path, seed: int, inputs: Sequence[Path]) -> None:
        self.folder, self.seed = folder, seed
        self.table, self.partial = folder / "grades.csv", folder / "grades.partial.csv"
        self.rows: list[Row] = []
        files.make_folder(folder)
        for name in RESERVED:
            files.check_output(folder / name, inputs)
        self.table_in_progress = self.partial if self.table.exists() else self.table

    def add(self, name: str, marks: Sequence[Marks], problems: Sequence[str]) -> None:
        home = self.folder / disk_name(name)
        files.make_folder(home)
        files.write(
            home / "results.json", strict_json(self._results_json(marks, problems), 1) + "\n"
        )
        feedback = template("feedback.html").render(
            name=name, labs=marks, problems=problems, seed=self.seed
        )
        files.write(home / "feedback.html", feedback)
        if not self.rows:
            files.write(self.table_in_progress, _csv([COLUMNS]))
        rows = [_row(name, lab, problems) for lab in marks]
        self.rows += rows
        with self.table_in_progress.open("ab") as table:
            table.write(_csv(row.cells() for row in rows).encode(errors="replace"))

    def finish(self) -> None:
        """Put the rows in order of name; they were added in order of finishing."""
        self.rows.sort(key=lambda row: (row.submission.casefold(), row.lab))
        files.write(self.table, _csv([COLUMNS, *(row.cells() for row in self.rows)]))
        files.write(self.folder / "exercises.csv", _csv(_points_by_exercise(self.rows)))
        self.partial.unlink(missing_ok=True)

    def _results_json(self, marks: Sequence[Marks], problems: Sequence[str]) -> dict[str, object]:
        found = results([result for lab in marks for result in lab.results])
        checked = [(lab.lab, result) for lab in marks for result in lab.results]
        tests = cast(list[dict[str, object]], found["tests"])
        for test, (lab, result) in zip(tests, checked, strict=True):
            test["tags"] = [lab]
            test["extra_data"] = {"message": result.message, "got": result.feedback.got}
        cast(dict[str, object], found["extra_data"]).update(seed=self.seed, labkit=__version__)
        notes = [*problems, *(note for lab in marks for note in lab.notes)]
        return found | {"output": "\n".join(notes), "output_format": "text"}


def _row(name: str, marks: Marks, problems: Sequence[str]) -> Row:
    notes = (
        [f"The score saved in the notebook differs: {marks.differing_saved_score}."]
        if marks.differing_saved_score
        else []
    )
    if marks.is_untouched:
        notes.append("Untouched.")
    if not marks.source:
        notes += problems or ["Not handed in."]
    lost = [result for result in marks.results if not result]
    exercises = [result.exercise for result in marks.results]
    return Row(name, marks.lab, exercises, lost, marks.source, marks.is_untouched, " ".join(notes))


def _points_by_exercise(rows: Sequence[Row]) -> list[Sequence[object]]:
    """A row for each submission. Its cells are empty for a lab that it has no mark in."""
    points: dict[str, dict[str, int]] = {row.submission: {} for row in rows}
    headings: dict[str, int] = {}
    for row in sorted(rows, key=lambda row: row.lab):
        lost = {result.exercise for result in row.lost}
        earned = {f"{row.lab}/{name}": int(name not in lost) for name in row.exercises}
        points[row.submission] |= earned
        headings |= earned
    body = ([name, *(own.get(each, "") for each in headings)] for name, own in points.items())
    return [["submission", *headings], *body]


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


@cache
def template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["prose"] = prose
    environment.globals.update(MARKS=MARKS, version=__version__, find_lab=labs.find)
    return environment.get_template(name)
