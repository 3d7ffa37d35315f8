"""Tells from a roster's cells which columns hold the learners' names, and which hold ids.

A name may be spread over several columns, and other columns may hold a tutor's or a partner's name.
So each *field*, a set of up to three columns of words, is tried. The main field is the one in which
most of the names on the submissions are found.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from unicodedata import east_asian_width

from labkit.grading.gradebook.roster import Cells, Roster
from labkit.grading.gradebook.spelling import id_key, key, rotations, script, words

Field = tuple[int, ...]
Index = dict[str, set[int]]  # the rows that each key is found in

# The columns that Canvas, Blackboard and GitHub Classroom define for their own ids.
PLATFORM_HEADINGS = {"Canvas": "id", "Blackboard": "username", "GitHub": "githubusername"}
MAX_WORD_COLUMNS = 10


class Columns:
    """Indices of the roster's rows. `submitted` has the possible keys of each submission's name.

    Attributes:
        ids: The ids in each column that holds them. An address also counts without its domain.
        declared: Those columns that a platform defines for its ids.
        unique: Those columns in which no value repeats, as a mark would.
        has_names: Whether the main field is seen to hold names. A list may have ids alone.
        names: Whole names.
        cells: Whole names, and also a single word that fills the main field.
        parts: Each word of a name.
    """

    def __init__(self, roster: Roster, submitted: Sequence[set[str]]) -> None:
        self._columns = columns = roster.columns
        self.declared = {
            n for n, h in enumerate(roster.headings) if h in PLATFORM_HEADINGS.values()
        }
        self.ids = {
            n: _id_index(c) for n, c in enumerate(columns) if n in self.declared or _is_id(c)
        }
        self.unique = {n for n in self.ids if len({*columns[n].values()}) == len(columns[n])}
        worded = [n for n, cells in enumerate(columns) if _is_words(cells)][:MAX_WORD_COLUMNS]
        self._fields = {
            field: self._name_index(field)
            for size in (1, 2, 3)
            for field in combinations(worded, size)
            if size > 1 or field[0] not in self.ids
        }
        # In Moodle's worksheet the full name comes second. Teams' names would win a vote.
        full_name = (roster.headings.index("fullname") if "fullname" in roster.headings else 1,)
        is_known = roster.participants and full_name in self._fields
        self._main = full_name if is_known else self._main_field(submitted)
        self._participants = {row: "".join(each) for row, each in roster.participants.items()}
        self.names: Index = defaultdict(set)
        self.cells: Index = defaultdict(set)
        self.parts: Index = defaultdict(set)
        self.has_names = False
        if self._main:
            self._fill_indices()
            texts = self._texts(tuple(sorted(self._with_neighbours())))
            is_used = any(lookup(self.cells, keys) for keys in submitted)
            self.has_names = is_used or (_varies(texts) and _has_whole_names(texts))

    def label(self, row: int) -> str:
        """The learner's name and first id, as the roster has them."""
        own = self._with_neighbours() if self._main else set()
        name = " ".join(self._columns[n][row] for n in sorted(own) if row in self._columns[n])
        ids = (self._columns[n].get(row) for n in self.ids if n not in own)
        first = self._participants.get(row) or next(filter(None, ids), "")
        return f"{name} ({first})" if name and first else name or first or f"row {row + 1}"

    def words_of(self, row: int) -> set[str]:
        return {word for word, rows in self.parts.items() if row in rows}

    def _texts(self, field: Field) -> Cells:
        """The field's text in each row that fills all its columns."""
        cells = [self._columns[n] for n in field]
        rows = (row for row in cells[0] if all(row in each for each in cells))
        return {row: " ".join(each[row] for each in cells) for row in rows}

    def _name_index(self, field: Field) -> Index:
        index: Index = defaultdict(set)
        for row in self._texts(field):
            parts = [words(self._columns[n][row]) for n in field]
            for order in (parts, parts[::-1]):
                for name in rotations([word for part in order for word in part]):
                    index[name].add(row)
        return index

    def _main_field(self, submitted: Sequence[set[str]]) -> Field:
        def hits(index: Index) -> float:
            found = (lookup(index, keys) for keys in submitted)
            return sum(1 / len(rows) for rows in found if rows)

        def votes(field: Field) -> tuple[float, float, bool]:
            whole = hits(self._fields[field])
            by_part = 0 if whole or field[1:] else hits(_word_index(self._columns[field[0]]))
            return whole, by_part, _varies(self._texts(field))

        # Among equals, `max` takes the first: the fewest columns, and then the leftmost.
        best = max(self._fields, key=votes, default=())
        if not best:
            return best
        # A column of partners or tutors repeats names from other rows, and may win the vote.
        rivals = [best, *(field for field in self._fields if self._names_others(field, best))]
        return max(rivals, key=lambda field: (len({*self._texts(field).values()}), -field[0]))

    def _names_others(self, field: Field, other: Field) -> bool:
        """Whether a whole name in `field` is the name of a different row in `other`."""
        return not {*field} & {*other} and any(
            _is_whole_name(text) and row not in self._fields[other].get(key(text), {row})
            for row, text in self._texts(field).items()
        )

    def _with_neighbours(self) -> set[int]:
        """The main field's columns. If it is half a name, the other half is beside it."""
        if _has_whole_names(self._texts(self._main)):
            return {*self._main}
        beside = [n for n in (self._main[0] - 1, self._main[0] + 1) if (n,) in self._fields]
        halves = (n for n in beside if not _most(" " in c for c in self._columns[n].values()))
        return {*self._main, *(n for n in halves if _varies(self._columns[n]))}

    def _is_respelling(self, field: Field) -> bool:
        """Whether it has the main field's names in another form, such as in another script."""
        ours, theirs = self._texts(self._main), self._texts(field)
        pairs = [(ours[row], text) for row, text in theirs.items() if row in ours]
        return (
            not {*field} & {*self._main}
            and all(_varies(self._columns[n]) for n in field)
            and not self._names_others(field, self._main)
            and _most(script(a) != script(b) or {*words(a)} & {*words(b)} for a, b in pairs)
        )

    def _fill_indices(self) -> None:
        own = self._with_neighbours()
        for field, index in self._fields.items():
            is_own = {*field} <= own or self._is_respelling(field)
            if not is_own and not {*field} >= {*self._main}:
                continue
            texts = self._texts(field)
            for name, rows in index.items():
                whole = {row for row in rows if {*field} >= own or _is_whole_name(texts[row])}
                self.names[name] |= whole
                self.cells[name] |= rows if field == self._main else whole
            if is_own and len(field) == 1:
                for word, rows in _word_index(texts).items():
                    self.parts[word] |= rows


def lookup(index: Index, keys: Iterable[str]) -> set[int]:
    return {row for each in keys for row in index.get(each, ())}


def _most(tests: Iterable[object]) -> bool:
    results = list(map(bool, tests))
    return sum(results) > len(results) / 2


def _varies(cells: Cells) -> bool:
    """Whether most rows have a value of their own, which a section or a status does not."""
    return len({*cells.values()}) > len(cells) / 2


def _is_code(cell: str) -> bool:
    return "@" in cell or (any(map(str.isdigit, cell)) and " " not in cell)


def _is_id(cells: Cells) -> bool:
    """Whether the column holds numbers, addresses or usernames."""
    values = cells.values()
    if _most(_is_code(cell) or key(cell).isdigit() for cell in values):
        return _varies(cells) or len(cells) == 2
    return len({*values}) == len(values) and _most(c.islower() and " " not in c for c in values)


def _is_words(cells: Cells) -> bool:
    values = cells.values()
    is_letter_code = len({*values}) < len(values) and all(
        len(cell) == 1 and cell.isascii() for cell in values
    )
    return not is_letter_code and _most(script(cell) and not _is_code(cell) for cell in values)


def _is_whole_name(text: str) -> bool:
    """Chinese, Japanese and Korean names have no space, and usually three characters or more."""
    return len(words(text)) > 1 or sum(east_asian_width(c) == "W" for c in text) > 2


def _has_whole_names(cells: Cells) -> bool:
    return _most(map(_is_whole_name, cells.values()))


def _word_index(cells: Cells) -> Index:
    index: Index = defaultdict(set)
    for row, cell in cells.items():
        for word in words(cell):
            index[word].add(row)
    return index


def _id_index(cells: Cells) -> Index:
    index: Index = defaultdict(set)
    for row, cell in cells.items():
        for text in {cell, cell.partition("@")[0]} - {""}:
            index[id_key(text)].add(row)
    return index
