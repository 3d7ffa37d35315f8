"""Finds the roster's row for each submission. When in doubt, the work gets no owner."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from labkit.errors import LabkitError
from labkit.grading.collecting.owners import Submission
from labkit.grading.gradebook.by_file_name import ByFileName, bare_name, name_keys, possible_keys
from labkit.grading.gradebook.by_platform import ByPlatform
from labkit.grading.gradebook.columns import Columns, lookup
from labkit.grading.gradebook.roster import Match, Roster
from labkit.grading.gradebook.spelling import id_key, key

MAX_NEAREST = 3


class Matcher:
    """Matches against one roster. It needs all the submissions, to tell what the columns hold."""

    def __init__(self, roster: Roster, submissions: Sequence[Submission]) -> None:
        self.roster = roster
        learners = [each.learner for each in submissions if each.learner]
        names = [bare_name(each.location[-1]) for each in submissions if not each.learner]
        self.columns = Columns(
            roster, [{key(each.name)} for each in learners] + possible_keys(names)
        )
        self._by_platform = ByPlatform(roster, self.columns, learners)
        self._by_file_name = ByFileName(roster, self.columns, names)

    def find(self, submission: Submission) -> Match:
        """Go by the platform's names, or else by the file's name and then each folder above it."""
        if submission.learner:
            return self._by_platform.find(submission.learner)
        for depth in range(len(submission.location), submission.given_depth, -1):
            match = self._by_file_name.find(submission.location[:depth])
            if match.rows:
                return match
        return Match()

    def nearest(self, submission: Submission) -> list[int]:
        """The rows whose names or ids are spelt most like the submission's, the nearest first."""
        learner = submission.learner
        text = (learner.name or learner.id) if learner else bare_name(submission.location[-1])
        indices = [self.columns.names, self.columns.parts, *self.columns.ids.values()]
        known = sorted({each for index in indices for each in index})
        close = get_close_matches(min(name_keys(text) or {""}, key=len), known, 20, cutoff=0.5)
        rows = (row for each in close for index in indices for row in sorted(index.get(each, ())))
        return list(dict.fromkeys(rows))[:MAX_NEAREST]

    def row_named(self, text: str) -> int:
        """The row that the teacher means by `row 5`, or by a cell or a name that one row has."""
        if number := re.fullmatch(r"row *(\d+)", text.strip(), re.IGNORECASE):
            rows = {int(number[1]) - 1} & {*self.roster.learners}
        else:
            cells = (each for column in self.roster.columns for each in column.items())
            rows = {row for row, cell in cells if id_key(cell) == id_key(text)}
            rows = lookup(self.columns.names, [key(text)]) or rows
        if len(rows) != 1:
            raise LabkitError(
                f"{text!r} fits {len(rows) or 'no'} learners in the roster; give --match an id, a "
                "whole name, or the row's number in a spreadsheet, such as 'row 5'."
            )
        return rows.pop()
