"""Matches work from Canvas, Moodle or Blackboard. An id is no match if the name disagrees."""

from collections.abc import Sequence
from functools import cached_property

from labkit.grading.collecting.platforms import Learner
from labkit.grading.gradebook.columns import PLATFORM_HEADINGS, Columns, Index, lookup
from labkit.grading.gradebook.roster import Match, Roster
from labkit.grading.gradebook.spelling import id_key, key, script, words


class ByPlatform:
    """`learners` are everyone in the downloads, whose names show what a column holds."""

    def __init__(self, roster: Roster, columns: Columns, learners: Sequence[Learner]) -> None:
        self.roster, self.columns, self._learners = roster, columns, learners

    def find(self, learner: Learner) -> Match:
        is_moodle = learner.platform == "Moodle"
        return self._by_moodle_name(learner) if is_moodle else self._by_id(learner)

    @cached_property
    def _teams(self) -> dict[int, str]:
        """Each row's team, if the worksheet is of team work: its column has the folders' names."""
        roster = self.roster
        if "group" in roster.headings:
            return roster.columns[roster.headings.index("group")]
        names = {key(each.name) for each in self._learners if each.platform == "Moodle"}
        found = [len(names & {*map(key, cells.values())}) for cells in roster.columns]
        # The full name comes second, and the team shortly before the grade. A tie goes to the team.
        best = max(
            range((roster.moodle_columns or (0, 0))[0] - 1, 0, -1), key=found.__getitem__, default=1
        )
        return roster.columns[best] if best != 1 and found[best] else {}

    def _by_moodle_name(self, learner: Learner) -> Match:
        # A team's number is the group's, and says nothing about the participant of that number.
        members = {row: team for row, team in self._teams.items() if key(team) == key(learner.name)}
        if members:
            exact = {row: team for row, team in members.items() if team == learner.name}
            members = exact or members
            return Match(members.keys(), len({*members.values()}) == 1, learner)
        # In any list but the worksheet, the number means nothing: it belongs to one assignment.
        if not (learner.id and self.roster.participants):
            named = self._named(learner)
            return Match(named, len(named) == 1, learner)
        name = {*words(learner.name)}
        for row, (word, number) in self.roster.participants.items():
            if number != learner.id:
                continue
            # A site may add a username to the name. Anonymous marking has "Participant" alone.
            listed = self.columns.words_of(row)
            if row in self._named(learner) or name == {*words(word)} or (listed and listed <= name):
                return Match({row}, True, learner)
        return Match()

    def _by_id(self, learner: Learner) -> Match:
        named = self._named(learner)
        headings = self.roster.headings
        heading = PLATFORM_HEADINGS[learner.platform]
        is_export = heading in headings and (
            learner.platform == "Blackboard"
            or self.roster.points_row is not None
            or any(each.startswith("sis") for each in headings)
        )
        if is_export:
            indices = [self.columns.ids[headings.index(heading)]]
        elif learner.platform == "Canvas" and self.columns.has_names:
            indices = self._canvas_ids
        else:
            indices = list(self.columns.ids.values())
        by_id = {row for index in indices for row in index.get(id_key(learner.id), ())}
        if not by_id:
            return Match(named, len(named) == 1 and not is_export, learner)
        agreed = by_id & named if named else {r for r in by_id if self._may_be(r, learner.name)}
        return Match(agreed or by_id | named, len(agreed) == 1, learner)

    def _named(self, learner: Learner) -> set[int]:
        name = [key(learner.name)]
        usernames = (row for index in self.columns.ids.values() for row in lookup(index, name))
        return lookup(self.columns.cells, name) or (
            set() if self.columns.has_names else {*usernames}
        )

    @cached_property
    def _canvas_ids(self) -> list[Index]:
        """The columns that hold Canvas's ids, and not other numbers: a name confirms one."""
        return [
            index
            for n, index in self.columns.ids.items()
            if self.roster.headings[n : n + 1] == [PLATFORM_HEADINGS["Canvas"]]
            or any(lookup(index, [each.id]) & self._named(each) for each in self._learners)
        ]

    def _may_be(self, row: int, name: str) -> bool:
        """Whether a name has a part of the row's name, or cannot be compared with it."""
        parts = [word for word in self.columns.words_of(row) if script(word) == script(name) != ""]
        return not (parts and self.columns.has_names) or any(
            key(name).startswith(part) or key(name).endswith(part) or part in words(name)
            for part in parts
            if len(part) > 1 or not part.isascii()
        )
