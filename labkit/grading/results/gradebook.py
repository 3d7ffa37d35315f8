"""`gradebook.csv`: the teacher's roster with the marks in it, ready to import."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError
from labkit.grading.collecting.filenames import escape_formulas
from labkit.grading.collecting.owners import Submission
from labkit.grading.results.output_folder import Row
from labkit.grading.results.roster import Match, Person, Roster

_NO_FORMULA = re.compile(r"[-+]?[\d\s.,%]*")  # a number, or Moodle's `-` for no grade
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")


class Gradebook:
    """Matches the submissions to the roster at once, so that a mistake shows before grading.

    Each lab gets a column. With `column`, or in Moodle's worksheet, that one gets the total.
    """

    def __init__(self, roster: Roster, submissions: Sequence[Submission], column: str | None):
        self.roster = roster = roster.with_header_for(submissions)
        self.column = self._find_column(column)
        self.work: dict[Person, list[tuple[Submission, Match]]] = defaultdict(list)
        self.unmatched: list[str] = []
        self.ambiguous: dict[str, Sequence[Person]] = {}
        for submission in submissions:
            match = roster.find(submission)
            people = match.people
            if len(people) == 1:
                self.work[people[0]].append((submission, match))
            elif people:
                self.ambiguous[submission.name] = people
            else:
                self.unmatched.append(submission.name)
        for person, matches in list(self.work.items()):
            if _may_be_namesakes(matches):
                self.ambiguous |= {each.name: [person] for each, _ in self.work.pop(person)}

    def write(
        self, path: Path, rows: Sequence[Row], plan: Mapping[str, Sequence[str]]
    ) -> list[str]:
        """Write the file, and return what the teacher should know about it."""
        scores: dict[Person, dict[str, int]] = defaultdict(dict)
        owners = {each.name: person for person, matches in self.work.items() for each, _ in matches}
        for row in rows:
            if row.lab and (person := owners.get(row.submission)):
                scores[person][row.lab] = max(row.score, scores[person].get(row.lab, 0))
        grid = [list(row) for row in self.roster.rows]
        max_points = {lab: len(exercises) for lab, exercises in plan.items()}
        summary = f"{path} has marks for {len(scores)} of {len(self.roster.people)} learners"
        if self.column is None:
            self._add_columns(grid, scores, max_points)
        else:
            summary += self._fill_column(grid, self.column, scores, sum(max_points.values()))
        text = io.StringIO()
        csv.writer(text, delimiter=self.roster.delimiter).writerows(
            [cell if _NO_FORMULA.fullmatch(cell) else escape_formulas(cell) for cell in row]
            for row in grid
        )
        # Without a byte-order mark, Excel reads a file in the machine's own code page.
        needs_bom = self.roster.encoding == "utf-8" and not text.getvalue().isascii()
        files.write(
            path, text.getvalue().encode("utf-8-sig" if needs_bom else self.roster.encoding)
        )
        return [f"{summary}.", *self._notes_on_blanks(scores)]

    def _find_column(self, wanted: str | None) -> int | None:
        roster = self.roster
        if wanted is None:
            is_worksheet = {"identifier", "grade", "maximumgrade"} <= set(roster.headings)
            return roster.headings.index("grade") if is_worksheet else None
        titles = [] if roster.header is None else [t.strip() for t in roster.rows[roster.header]]
        # Canvas and Blackboard follow a column's name with its number.
        pattern = re.compile(rf"{re.escape(wanted.strip())}( \(\d+\)| \[.*)?", re.IGNORECASE)
        found = [n for n, title in enumerate(titles) if pattern.fullmatch(title)]
        if len(found) != 1:
            raise LabkitError(
                f"The roster has no single column {wanted!r}; use one of {', '.join(titles)}."
            )
        return found[0]

    def _add_columns(
        self,
        grid: list[list[str]],
        scores: Mapping[Person, dict[str, int]],
        max_points: dict[str, int],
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
            for person, marks in scores.items():
                if lab in marks:
                    grid[person.index][column] = str(marks[lab])
        if roster.header is None:
            grid.insert(0, header)

    def _fill_column(
        self,
        grid: list[list[str]],
        column: int,
        scores: Mapping[Person, dict[str, int]],
        max_points: int,
    ) -> str:
        """Put each total in `column`, and say how, as the end of a sentence."""
        title = grid[self.roster.header or 0][column].strip()
        scaled = ""
        for person, marks in scores.items():
            maximum = self._maximum(person, column)
            points = float(maximum.replace(",", ".") or 0) or max_points
            mark = f"{round(sum(marks.values()) * points / max(max_points, 1), 2):g}"
            row = grid[person.index]
            row += [""] * (column + 1 - len(row))
            row[column] = mark.replace(".", ",") if "," in maximum else mark
            if points != max_points:
                scaled = f", scaled from {max_points} points to its {points:g}"
        return f", in the column {title}{scaled}"

    def _maximum(self, person: Person, column: int) -> str:
        """What the column is out of, as Canvas, Blackboard or Moodle gives it; "" if unknown."""
        roster = self.roster
        stated = roster.rows[roster.header or 0][column].partition("[Total Pts:")[2]
        if roster.points_row is not None:
            stated = "".join(roster.rows[roster.points_row][column : column + 1])
        number = _NUMBER.search(stated or roster.cell(person.index, "maximumgrade"))
        return number[0] if number else ""

    def _notes_on_blanks(self, scores: Mapping[Person, dict[str, int]]) -> Iterator[str]:
        ambiguous_people = {person for people in self.ambiguous.values() for person in people}
        absent = [
            p.label for p in self.roster.people if p not in scores and p not in ambiguous_people
        ]
        if absent:
            yield f"Handed in nothing, and left blank: {'; '.join(absent)}."
        if self.unmatched:
            yield f"Work that matched nobody in the roster: {'; '.join(self.unmatched)}."
        for name, people in self.ambiguous.items():
            whose = " or ".join(f"{person.label} in row {person.index + 1}" for person in people)
            rival = ", but so may another submission" if len(people) == 1 else ""
            yield f"{name} is ambiguous and was not entered: it may belong to {whose}{rival}."


def _may_be_namesakes(matches: Sequence[tuple[Submission, Match]]) -> bool:
    """Whether two submissions for one lab matched this person by different ids or folders."""
    return any(
        one.labs & other.labs and first.evidence != second.evidence
        for (one, first), (other, second) in combinations(matches, 2)
    )
