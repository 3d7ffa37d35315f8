"""`gradebook.csv`: the teacher's roster with the marks in it, ready to import."""

import csv
import io
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError
from labkit.grading.collecting.owners import Submission
from labkit.grading.gradebook.matching import Matcher
from labkit.grading.gradebook.roster import Match, Roster
from labkit.grading.results.output_folder import Row

MAX_CANDIDATES = 5  # rows named for one submission
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_BY_TEACHER = "teacher"

Scores = Mapping[int, dict[str, int]]  # by the roster's row, and then by lab


class Gradebook:
    """Matches the submissions to the roster at once, so that a mistake shows before grading.

    Each lab gets a column. With `column`, or in Moodle's worksheet, that one gets the total.
    `settled` are the teacher's own matches: a submission's name, and a learner or "" for nobody.
    """

    def __init__(
        self,
        roster: Roster,
        submissions: Sequence[Submission],
        column: str | None = None,
        settled: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.submissions = {each.name: each for each in submissions}
        self.matcher = _matcher(roster, submissions)
        self.roster = self.matcher.roster
        self.column = self._find_column(column)
        self.matches = {each.name: self.matcher.find(each) for each in submissions}
        self.matches |= self._settle(settled)
        self.matches |= {
            name: replace(self.matches[name], is_sure=False) for name in self._rivals()
        }

    def write(
        self, path: Path, rows: Sequence[Row], plan: Mapping[str, Sequence[str]]
    ) -> list[str]:
        """Write the file, and return what the teacher should know about it."""
        scores: dict[int, dict[str, int]] = defaultdict(dict)
        for row in rows:
            match = self.matches[row.submission]
            for owner in match.rows if row.lab and match.is_sure else ():
                scores[owner][row.lab] = max(row.score, scores[owner].get(row.lab, 0))
        grid = [list(row) for row in self.roster.rows]
        max_points = {lab: len(exercises) for lab, exercises in plan.items()}
        summary = f"{path} has marks for {len(scores)} of {len(self.roster.learners)} learners"
        if self.column is None:
            self._add_columns(grid, scores, max_points)
        else:
            summary += self._fill_column(grid, self.column, scores, sum(max_points.values()))
        text = io.StringIO()
        csv.writer(text, delimiter=self.roster.delimiter).writerows(grid)
        # No byte-order mark is added: Canvas's importer would take it for a part of `LastName`.
        files.write(path, text.getvalue().encode(self.roster.encoding))
        notes = [f"{summary}."]
        if self.roster.header is not None and self.roster.header_is_guessed:
            titles = ", ".join(filter(None, self.roster.titles))
            notes.append(
                f"The roster's row {self.roster.header + 1} was read as headings: {titles}."
            )
        if blank := [row for row in self.roster.learners if row not in scores]:
            is_complete = all(match.is_sure for match in self.matches.values())
            why = "Handed in nothing" if is_complete else "Matched to no work"
            labels = "; ".join(map(self.matcher.columns.label, blank))
            notes.append(f"{why}, and left blank: {labels}.")
        return notes

    def unmatched(self) -> list[str]:
        """A headline, a line for each submission that was not entered, and what to do; or []."""
        names = [name for name, match in self.matches.items() if not match.is_sure]
        if not names:
            return []
        example = shlex.quote(f"{names[0]}=row N")
        return [
            f"Not in gradebook.csv: the marks of {len(names)} of {len(self.matches)} submissions.",
            *(f"{name}: {self._why_unmatched(name)}." for name in names),
            f"To enter each, grade again with --match={example}, where N is its owner's row.",
        ]

    def _why_unmatched(self, name: str) -> str:
        if rows := sorted(self.matches[name].rows):
            return f"its owner is uncertain, and may be {self._describe(rows)}"
        nearest = self._describe(self.matcher.nearest(self.submissions[name]))
        return f"it fits nobody; the nearest is {nearest}" if nearest else "it fits nobody"

    def _describe(self, rows: Sequence[int]) -> str:
        named = [f"{self.matcher.columns.label(n)} in row {n + 1}" for n in rows[:MAX_CANDIDATES]]
        return " or ".join([*named, *(["others"] if rows[MAX_CANDIDATES:] else [])])

    def _settle(self, settled: Iterable[tuple[str, str]]) -> dict[str, Match]:
        owners: dict[str, set[int]] = defaultdict(set)
        for name, learner in settled:
            if name not in self.submissions:
                raise LabkitError(
                    f"No submission is named {name!r}; give --match a name from the first column "
                    "of grades.csv."
                )
            owners[name] |= {self.matcher.row_named(learner)} if learner else set()
        return {name: Match(rows, True, _BY_TEACHER) for name, rows in owners.items()}

    def _rivals(self) -> set[str]:
        """Work on one lab that fits one row for different reasons, and so may be a namesake's."""
        claims: dict[tuple[int, str], dict[str, object]] = defaultdict(dict)
        unreadable: dict[int, list[str]] = defaultdict(list)  # their 0 must not stand in its place
        for name, match in self.matches.items():
            for row in match.rows if match.is_sure else ():
                for lab in self.submissions[name].labs:
                    claims[row, lab][name] = match.evidence
                if not self.submissions[name].labs:
                    unreadable[row].append(name)
        return {
            name
            for (row, _), evidence in claims.items()
            if len({*evidence.values()}) > 1
            for name in (*evidence, *unreadable[row])
            if self.matches[name].evidence != _BY_TEACHER
        }

    def _find_column(self, wanted: str | None) -> int | None:
        if wanted is None:
            learners = (each.learner for each in self.submissions.values())
            is_moodle = any(learner and learner.platform == "Moodle" for learner in learners)
            is_worksheet = is_moodle or "maximumgrade" in self.roster.headings
            columns = self.roster.moodle_columns
            return columns[0] if columns and is_worksheet else None
        titles = self.roster.titles
        # Canvas and Blackboard follow a column's name with its number.
        pattern = re.compile(rf"{re.escape(wanted.strip())}( \(\d+\)| \[.*)?", re.IGNORECASE)
        found = [n for n, title in enumerate(titles) if pattern.fullmatch(title)]
        if len(found) != 1:
            advice = f"use one of {', '.join(titles)}" if titles else "give it a row of headings"
            raise LabkitError(f"The roster has no single column {wanted!r}; {advice}.")
        return found[0]

    def _add_columns(
        self, grid: list[list[str]], scores: Scores, max_points: dict[str, int]
    ) -> None:
        roster = self.roster
        header = [] if roster.header is None else grid[roster.header]
        table = [header, *(row for row in grid[roster.header or 0 :] if any(row))]
        width = max(map(len, table))
        for lab, points in max_points.items():
            column = header.index(lab) if lab in header else width  # if we added it before
            width = max(width, column + 1)
            for row in table:
                row += [""] * (width - len(row))
            header[column] = lab
            if roster.points_row is not None:
                grid[roster.points_row][column] = str(points)
            for owner, marks in scores.items():
                if lab in marks:
                    grid[owner][column] = str(marks[lab])
        if roster.header is None:
            grid.insert(0, header)

    def _fill_column(
        self, grid: list[list[str]], column: int, scores: Scores, max_points: int
    ) -> str:
        """Put each total in `column`, and say how, as the end of a sentence."""
        title = grid[self.roster.header or 0][column].strip()
        scaled = ""
        for owner, marks in scores.items():
            maximum = self._maximum(owner, column)
            points = float(maximum.replace(",", ".") or 0) or max_points
            mark = f"{round(sum(marks.values()) * points / max(max_points, 1), 2):g}"
            row = grid[owner]
            row += [""] * (column + 1 - len(row))
            row[column] = mark.replace(".", ",") if "," in maximum else mark
            if points != max_points:
                scaled = f", scaled from {max_points} points to its {points:g}"
        return f", in the column {title}{scaled}"

    def _maximum(self, owner: int, column: int) -> str:
        """What the column is out of, as Canvas, Blackboard or Moodle gives it; "" if unknown."""
        roster = self.roster
        stated = roster.rows[roster.header or 0][column].partition("[Total Pts:")[2]
        if roster.points_row is not None:
            stated = "".join(roster.rows[roster.points_row][column : column + 1])
        if roster.moodle_columns and column == roster.moodle_columns[0]:
            stated = roster.columns[roster.moodle_columns[1]].get(owner, "")
        number = _NUMBER.search(stated)
        return number[0] if number else ""


def _matcher(roster: Roster, submissions: Sequence[Submission]) -> Matcher:
    """A first row that was only guessed to hold headings is a learner's if any work fits it."""
    if roster.header is not None and roster.header_is_guessed:
        matcher = Matcher(replace(roster, header=None), submissions)
        if any(row <= roster.header for each in submissions for row in matcher.find(each).rows):
            return matcher
    return Matcher(roster, submissions)
