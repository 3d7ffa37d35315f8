"""A class list or a platform's gradebook export: reading it, and finding a submission's row."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from labkit import labs
from labkit.errors import LabkitError
from labkit.grading.collecting.filenames import stem
from labkit.grading.collecting.owners import Submission
from labkit.grading.collecting.platforms import Learner

# Patterns for headings, after `_key` has removed case, spaces and punctuation.
_PREFIX = "(student|learner|user|participant|sis|sisuser|sislogin|login)?"
_NAME = re.compile(rf"{_PREFIX}(full|display)?name|student|learner|이름|성명|氏名|名前")
_FIRST = re.compile(r"(first|given)(name)?|forename|名")
_LAST = re.compile(r"(last|family)(name)?|surname|姓")
_ID = re.compile(
    rf"{_PREFIX}(id|idnumber|number|no|email|emailaddress|login)|identifier|username|netid"
    "|github(username)?|학번|아이디|学籍番号|学生番号"
)
_FILLER = re.compile(r"\d+|(lab|hw|v|copy)\d*|homework|assignment|final|submission|workbook|late")


@dataclass(frozen=True)
class Person:
    """The learner in row `index`, with the keys that a submission may know them by.

    `partial` are a first or a last name alone.
    """

    index: int
    label: str
    ids: frozenset[str]
    names: frozenset[str]
    partial: frozenset[str]


@dataclass(frozen=True)
class Match:
    """The people who fit a submission. Two matches made for one reason have equal `evidence`."""

    people: Sequence[Person]
    evidence: object


@dataclass(frozen=True)
class Roster:
    """`rows` are the file's own, to be written back. `header` is a row's index, if it has one."""

    rows: Sequence[Sequence[str]]
    header: int | None
    delimiter: str
    encoding: str

    @staticmethod
    def read(path: Path) -> "Roster":
        content = path.read_bytes()
        encoding = json.detect_encoding(content)  # Blackboard's and Excel's tabs come as UTF-16
        try:
            text = content.decode(encoding)
            tables = {
                d: list(csv.reader(io.StringIO(text, newline=""), delimiter=d)) for d in ",;\t"
            }
        except (UnicodeDecodeError, csv.Error):
            raise LabkitError(
                f"{path} is not text in UTF-8, and its encoding is not recorded; save it from the "
                'spreadsheet as "CSV UTF-8".'
            ) from None
        delimiter = max(tables, key=lambda d: _delimiter_score(tables[d]))
        rows = tables[delimiter]
        if not any(map(_count_filled, rows)):
            raise LabkitError(f"{path} is empty; give a CSV file with a row for each learner.")
        return Roster(rows, _find_header(rows), delimiter, encoding)

    def with_header_for(self, submissions: Sequence[Submission]) -> "Roster":
        """If no heading was recognised, the first full row is one, unless it matches somebody."""
        if self.header is not None:
            return self
        first = next(
            n
            for n, row in enumerate(self.rows)
            if _count_filled(row) >= _min_header_cells(self.rows)
        )
        matched = {person.index for each in submissions for person in self.find(each).people}
        return self if any(index <= first for index in matched) else replace(self, header=first)

    @cached_property
    def headings(self) -> list[str]:
        return [] if self.header is None else list(map(_key, self.rows[self.header]))

    def cell(self, index: int, heading: str) -> str:
        return dict(zip(self.headings, self.rows[index], strict=False)).get(heading, "").strip()

    @cached_property
    def points_row(self) -> int | None:
        """Canvas has a row that gives each column's maximum."""
        found = (n for n, row in enumerate(self.rows) if "pointspossible" in map(_key, row))
        return next(found, None)

    @cached_property
    def people(self) -> list[Person]:
        start = 0 if self.header is None else self.header + 1
        found = (self._person(n) for n in range(start, len(self.rows)) if n != self.points_row)
        return [person for person in found if person.label]

    def find(self, submission: Submission) -> Match:
        """Everyone whom the submission may belong to.

        A platform's id is used if there is one. Otherwise the submission's own name is tried, and
        then the name of each folder above it, until one fits somebody.
        """
        if submission.learner:
            return Match(self._by_learner(submission.learner), submission.learner)
        for depth in range(len(submission.location), submission.given_depth, -1):
            by_id, named, by_partial_name = self._by_file_name(submission.location[depth - 1])
            if people := _intersection_or_all(by_id, named) or by_partial_name:
                return Match(people, "id" if by_id else submission.location[:depth])
        return Match([], None)

    def _by_learner(self, learner: Learner) -> list[Person]:
        is_canvas = self.points_row is not None or any(h.startswith("sis") for h in self.headings)
        # In the platform's own export its number decides, whatever the names are.
        if learner.platform == "Canvas" and is_canvas:
            return [p for p in self.people if _id(self.cell(p.index, "id")) == learner.id]
        if learner.platform == "Moodle" and learner.id and "maximumgrade" in self.headings:
            number = re.compile(rf"\D+{learner.id}")  # "Participant 12"
            return [p for p in self.people if number.fullmatch(self.cell(p.index, "identifier"))]
        named = [person for person in self.people if _key(learner.name) in person.names]
        by_id = [person for person in self.people if _id(learner.id) in person.ids]
        if learner.platform == "Moodle":  # its number is of one assignment, and in no other list
            return named
        if learner.platform == "Blackboard" and (by_id or "username" in self.headings):
            return by_id
        return _intersection_or_all(by_id, named)

    def _by_file_name(self, name: str) -> tuple[list[Person], list[Person], list[Person]]:
        """The people whom a file name fits: by id, by full name, and by a part of their name.

        The person's name must be the whole file name, apart from words such as `lab2`.
        """
        text = _normalise(stem(name))
        for lab in labs.names():
            text = text.replace(lab, " ")
        words = re.findall(r"[^\W_]+", text)
        keys = {_key(text), "".join(word for word in words if not _FILLER.fullmatch(word))}
        ids = {_id(text), *(_id(word) for word in words if len(word) >= 4 and not word.isalpha())}
        if any(heading.startswith("github") for heading in self.headings):
            # GitHub Classroom names a repository ASSIGNMENT-USERNAME, and both may hold dashes.
            suffixes = (_id(text.split("-", n)[-1]) for n in range(text.count("-") + 1))
            ids = {next((end for end in suffixes if any(end in p.ids for p in self.people)), "")}
        return (
            [person for person in self.people if ids & person.ids],
            [person for person in self.people if keys & person.names],
            [person for person in self.people if keys & (person.partial | person.ids)],
        )

    def _person(self, index: int) -> Person:
        row = [cell.strip() for cell in self.rows[index]]

        def cells_under(heading: re.Pattern[str]) -> list[str]:
            pairs = zip(self.headings, row, strict=False)
            return [cell for key, cell in pairs if cell and heading.fullmatch(key)]

        if any(map(_is_heading, self.headings)):
            ids, parts = cells_under(_ID), [*cells_under(_FIRST), *cells_under(_LAST)]
            names = [cell for cell in cells_under(_NAME) if cell not in ids]
            names += [" ".join(parts)] if parts else []
        else:  # any column may be the one
            ids = names = list(filter(None, row))
            names = [*names, *map(" ".join, pairwise(names))]
        words = [re.findall(r"[^\W_]+", _normalise(name)) for name in names]
        return Person(
            index,
            " ".join([*names[:1], *(f"({each})" for each in ids[:1] if each not in names[:1])]),
            frozenset(_id(part) for each in ids for part in (each, each.partition("@")[0])) - {""},
            frozenset(key for each in words for key in _rotations(each)),
            frozenset(_key(word) for each in words for word in each),
        )


def _intersection_or_all(by_id: Sequence[Person], named: Sequence[Person]) -> list[Person]:
    """The people who fit by both id and name. If nobody does, those who fit by either."""
    return [person for person in by_id if person in named] or [*by_id, *named]


def _normalise(text: str) -> str:
    """Without case, width or Latin accents, which platforms drop from file names."""
    letters = re.sub("[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", letters).casefold()


def _key(text: str) -> str:
    return re.sub(r"[\W_]", "", _normalise(text))


def _id(text: str) -> str:
    """A spreadsheet drops a number's leading zeros, and may add `.0`."""
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", _normalise(text).strip())


def _rotations(words: Sequence[str]) -> Iterator[str]:
    """The family name may come first or last."""
    return ("".join([*words[n:], *words[:n]]) for n in range(len(words)))


def _is_heading(key: str) -> bool:
    return any(pattern.fullmatch(key) for pattern in (_NAME, _FIRST, _LAST, _ID))


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _min_header_cells(rows: Sequence[Sequence[str]]) -> int:
    """How many cells a header fills at least. A title above it fills one."""
    return min(2, median_low(filter(None, map(_count_filled, rows))))


def _find_header(rows: Sequence[Sequence[str]]) -> int | None:
    found = [n for n, row in enumerate(rows[:20]) if any(_is_heading(_key(cell)) for cell in row)]
    return next(
        (n for n in found if _count_filled(rows[n]) >= _min_header_cells(rows)),
        next(iter(found), None),
    )


def _delimiter_score(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The right delimiter shows the most headings, and then splits the most rows."""
    headings = max((sum(_is_heading(_key(cell)) for cell in row) for row in rows[:20]), default=0)
    return headings, sum(len(row) > 1 for row in rows)
