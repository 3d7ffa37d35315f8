"""Reads a class list or a platform's gradebook export. No heading has to be in English."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median_low

from labkit import labs
from labkit.errors import LabkitError
from labkit.grading.gradebook.spelling import key

Cells = dict[int, str]  # the filled cells of one column, by the index of the row

_PARTICIPANT = re.compile(r"(\D+)(\d+)")  # Moodle's "Participant 12", in the site's language
_DIGIT_OR_AT = re.compile(r"[\d@]")


@dataclass(frozen=True)
class Match:
    """The `rows` that fit a submission. They own it only if the match `is_sure`.

    Two matches that were made for one reason have equal `evidence`.
    """

    rows: Collection[int] = ()
    is_sure: bool = False
    evidence: Hashable = None


@dataclass(frozen=True)
class Roster:
    """`rows` are the file's own, to be written back. `header` is a row's index, if it has one.

    `header_is_guessed` is true if the cells do not show whether that row is a learner's.
    """

    rows: Sequence[Sequence[str]]
    delimiter: str
    encoding: str
    header: int | None
    header_is_guessed: bool

    @staticmethod
    def read(path: Path) -> "Roster":
        content = path.read_bytes()
        encoding = json.detect_encoding(content)  # Blackboard's and Excel's tabs come as UTF-16
        try:
            text = content.decode(encoding)
            tables = {
                d: list(csv.reader(io.StringIO(text, newline=""), delimiter=d)) for d in "\t;,"
            }
        except (UnicodeDecodeError, csv.Error):
            raise LabkitError(
                f"{path} is not text in UTF-8, and its encoding is not recorded; save it from the "
                'spreadsheet as "CSV UTF-8".'
            ) from None
        split_rows = {d: sum(len(row) > 1 for row in rows) for d, rows in tables.items()}
        delimiter = max(tables, key=split_rows.__getitem__) if any(split_rows.values()) else ","
        rows = tables[delimiter]
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        if not any(filled):
            raise LabkitError(f"{path} is empty; give a CSV file with a row for each learner.")
        # A title above the table fills few cells.
        first = next(n for n, count in enumerate(filled) if count > _usual(filled) / 2)
        evidence = _evidence_of_header(rows[first], rows[first + 1 :])
        return Roster(rows, delimiter, encoding, first if evidence >= 0 else None, evidence == 0)

    @cached_property
    def titles(self) -> list[str]:
        return [] if self.header is None else [cell.strip() for cell in self.rows[self.header]]

    @cached_property
    def headings(self) -> list[str]:
        return list(map(key, self.titles))

    @cached_property
    def points_row(self) -> int | None:
        """Canvas has a row that gives each column's maximum, below which the learners begin."""
        found = (n for n, row in enumerate(self.rows[:9]) if "pointspossible" in map(key, row))
        return next(found, None)

    @cached_property
    def learners(self) -> list[int]:
        """The indices of the learners' rows."""
        start = max((n + 1 for n in (self.header, self.points_row) if n is not None), default=0)
        return [n for n in range(start, len(self.rows)) if any(map(key, self.rows[n]))]

    @cached_property
    def columns(self) -> list[Cells]:
        """The learners' cells. A column of marks from an earlier run counts as empty."""
        ours = {n for n, title in enumerate(self.titles) if title in labs.names()}
        columns: list[Cells] = [{} for _ in range(max(map(len, self.rows)))]
        for index in self.learners:
            for n, cell in enumerate(self.rows[index]):
                if n not in ours and any(map(str.isalnum, cell)):
                    columns[n][index] = cell.strip()
        return columns

    @cached_property
    def participants(self) -> dict[int, tuple[str, str]]:
        """In Moodle's grading worksheet, each row's word for a participant, and their number."""
        is_english = "identifier" in self.headings
        cells = self.columns[self.headings.index("identifier") if is_english else 0]
        found = {row: (m[1], m[2]) for row, c in cells.items() if (m := _PARTICIPANT.fullmatch(c))}
        is_uniform = len({word for word, _ in found.values()}) == 1 and len(found) > len(cells) / 2
        return found if is_uniform and (is_english or self._grade_columns(found)) else {}

    @cached_property
    def moodle_columns(self) -> tuple[int, int] | None:
        """In Moodle's grading worksheet, the columns of the grade and of its maximum."""
        return self._grade_columns(self.participants)

    def _grade_columns(self, rows: Collection[int]) -> tuple[int, int] | None:
        """In every language, the grade comes just before a maximum that all the rows share."""
        if {"identifier", "grade", "maximumgrade"} <= {*self.headings}:
            return self.headings.index("grade"), self.headings.index("maximumgrade")
        for n in range(2, len(self.titles) - 1):
            grades, maxima = ({self.columns[c].get(row, "") for row in rows} for c in (n, n + 1))
            is_maximum = len(maxima) == 1 and re.fullmatch(r"\d+[.,]00", min(maxima))
            if is_maximum and not any(map(str.isalpha, "".join(grades))):
                return n, n + 1
        return None


def _usual(counts: Sequence[int]) -> int:
    return median_low(filter(None, counts))


def _evidence_of_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> int:
    """Above 0 if `first` holds headings, and below 0 if it is like the rest.

    A heading looks like a name. So only numbers, ids, addresses and repeated values can tell.
    """
    evidence = 0
    for n, cell in enumerate(first):
        below = [row[n] for row in rest if n < len(row) and key(row[n]) and row != first]
        shapes = Counter(map(_shape, below))
        usual = max(shapes, key=shapes.__getitem__, default="")
        if key(cell) and _DIGIT_OR_AT.search(usual):
            evidence += (not _DIGIT_OR_AT.search(cell)) - (_shape(cell) == usual)
        else:
            evidence -= cell in below
    return evidence


def _shape(cell: str) -> str:
    """`@` for an address, `a9` for `s1234`, and `9` for a number."""
    return "@" if "@" in cell else re.sub(r"\d+", "9", re.sub(r"\D+", "a", key(cell)))
