"""Grades on disk: one table for the class, and results and feedback for each submission."""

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
from labkit.grading.filenames import on_disk, spreadsheet_text
from labkit.text import strict_json

__all__ = ["Marks", "ResultsFolder", "Row"]

COLUMNS = ("submission", "lab", "score", "max_score", "lost", "graded")
Row = tuple[str, str, int, int, str, str]


@dataclass(frozen=True)
class Marks:
    """One lab of one submission. `source` is the file or folder that earned them."""

    lab: str
    verdicts: Sequence[CheckResult]
    source: str = ""
    notes: Sequence[str] = ()

    @property
    def score(self) -> int:
        return sum(map(bool, self.verdicts))

    @property
    def title(self) -> str:
        return labs.find(self.lab).title if self.lab else "No lab"

    def task(self, verdict: CheckResult) -> str:
        return labs.find(self.lab).task(verdict.exercise)


class ResultsFolder:
    """Writes each submission as soon as it is graded, so that an interruption loses none."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.seed = folder, seed
        self.table = folder / "grades.csv"
        self.rows: list[Row] = []
        files.make_folder(folder)
        files.check_output(self.table)

    def add(self, name: str, marks: Sequence[Marks], problems: Sequence[str]) -> None:
        home = self.folder / on_disk(name)
        files.make_folder(home)
        files.write(home / "results.json", strict_json(self._results(marks, problems), 1) + "\n")
        page = _page().render(
            name=name, labs=marks, problems=problems, seed=self.seed, version=__version__
        )
        files.write(home / "feedback.html", page)
        if not self.rows:  # an earlier run's table stays until this one has something to say
            files.write(self.table, _csv([COLUMNS]))
        rows = [
            (name, lab.lab, lab.score, len(lab.verdicts), _lost(lab), spreadsheet_text(lab.source))
            for lab in marks
        ]
        self.rows += rows
        with self.table.open("ab") as table:
            table.write(_csv(rows).encode(errors="replace"))

    def close(self) -> None:
        """Put the rows in order of name; they were added in order of finishing."""
        self.rows.sort(key=lambda row: (row[0].casefold(), row[1]))
        if self.rows:
            files.write(self.table, _csv([COLUMNS, *self.rows]))

    def _results(self, marks: Sequence[Marks], problems: Sequence[str]) -> dict[str, object]:
        found = results([verdict for lab in marks for verdict in lab.verdicts])
        tags = [lab.lab for lab in marks for _ in lab.verdicts]
        for test, tag in zip(cast(list[dict[str, object]], found["tests"]), tags, strict=True):
            test["tags"] = [tag]
        cast(dict[str, object], found["extra_data"]).update(seed=self.seed, labkit=__version__)
        notes = [*problems, *(note for lab in marks for note in lab.notes)]
        return found | {"output": "\n".join(notes), "output_format": "text"}


def _lost(marks: Marks) -> str:
    return " ".join(verdict.exercise for verdict in marks.verdicts if not verdict)


def _csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


@cache
def _page() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["prose"] = prose
    source = Path(__file__).with_name("feedback.html").read_text(encoding="utf-8")
    return environment.from_string(source, {"MARKS": MARKS})
