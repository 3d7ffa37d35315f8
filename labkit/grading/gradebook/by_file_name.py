"""Matches work by the name that a learner gave to a file or a folder."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

from labkit import labs
from labkit.grading.collecting.filenames import stem
from labkit.grading.gradebook.columns import Columns, Index, lookup
from labkit.grading.gradebook.roster import Match, Roster
from labkit.grading.gradebook.spelling import id_key, key, normalise, words

MIN_ID = 4  # characters of an id inside a longer name; a shorter number may be the lab's
# Words that learners add to a file's name. In other languages, those that the class shares count.
_FILLER = re.compile(r"\d+|(lab|hw|v|copy)\d*|homework|assignment|final|submission|workbook|late")
_YEAR = re.compile(r"20[23]\d")


class ByFileName:
    """`names` are the bare names of all the files, which show what a column holds."""

    def __init__(self, roster: Roster, columns: Columns, names: Sequence[str]) -> None:
        self.roster, self.columns, self._names = roster, columns, names
        self._shared = _shared_words(names) - columns.parts.keys()

    def find(self, location: tuple[str, ...]) -> Match:
        text, columns = bare_name(location[-1]), self.columns
        keys = name_keys(text)
        named = lookup(columns.names, keys) or lookup(
            columns.names, [_without_task(text, self._shared)]
        )
        by_part = {
            row
            for row in lookup(columns.parts, keys)
            if {*filter(str.isdigit, columns.words_of(row))} <= {*words(text)}
        }
        if by_login := self._by_github_login(text):
            return Match(by_login, len(by_login) == 1, "id")
        if by_id := self._by_id(text, named):
            others = named or self._named_in(text, by_id)
            agreed = by_id & others if others else by_id
            return Match(agreed or by_id | others, len(agreed) == 1, "id")
        rows = named or by_part.union(*(lookup(index, keys) for index in self._logins))
        return Match(rows, len(rows) == 1, location)

    def _by_github_login(self, text: str) -> set[int]:
        """GitHub Classroom names a repository ASSIGNMENT-USERNAME, and both may hold dashes."""
        headings = enumerate(self.roster.headings)
        columns = [self.roster.columns[n] for n, each in headings if each.startswith("github")]
        for n in range(text.count("-") + 1):
            end = text.split("-", n)[-1]
            if rows := {r for cells in columns for r, c in cells.items() if normalise(c) == end}:
                return rows
        return set()

    @cached_property
    def _logins(self) -> list[Index]:
        """The ids that are not plain numbers."""
        ids = self.columns.ids.values()
        return [{k: rows for k, rows in index.items() if not k.isdigit()} for index in ids]

    def _by_id(self, text: str, named: set[int]) -> set[int]:
        """The rows with an id that is in `text`, from the columns that fit most submissions."""
        if text.isdigit() and len(id_key(text)) < MIN_ID:
            return self._by_short_number(id_key(text))
        found = {}
        for n, index in self.columns.ids.items():
            rows = lookup(index, _id_keys(text))
            rows |= lookup(index, filter(_YEAR.fullmatch, words(text))) & named
            # The start of an address such as ann@example.edu is only a part of a name.
            if rows and not (text.isalpha() and "@" in self.roster.columns[n][min(rows)]):
                found[n] = rows
        best = max((self._id_votes[n] for n in found), default=None)
        return {row for n, rows in found.items() if self._id_votes[n] == best for row in rows}

    def _by_short_number(self, number: str) -> set[int]:
        """A mark may equal it by chance, so all the best columns without a repeat must agree."""
        votes = {n: self._id_votes[n] for n in self.columns.unique}
        best = [n for n in votes if votes[n] == max(votes.values())]
        found = [lookup(self.columns.ids[n], [number]) for n in best]
        is_credible = best and (votes[best[0]] > (1, False) or best[0] == min(votes))
        return set.intersection(*found) if is_credible else set()

    @cached_property
    def _id_votes(self) -> dict[int, tuple[int, bool]]:
        """How many submissions each column of ids fits, and whether a platform defines it."""
        submitted = list(map(_id_keys, self._names))
        return {
            n: (sum(bool(lookup(index, keys)) for keys in submitted), n in self.columns.declared)
            for n, index in self.columns.ids.items()
        }

    def _named_in(self, text: str, by_id: set[int]) -> set[int]:
        """The rows with a word of `text` in their name, which the rows `by_id` do not have."""
        found = (lookup(self.columns.parts, [w]) for w in words(text) if not _FILLER.fullmatch(w))
        return {row for rows in found if not rows & by_id for row in rows}


def bare_name(file_name: str) -> str:
    """A file's name without its extension and the name of a lab."""
    text = normalise(stem(file_name))
    for lab in labs.names():
        text = text.replace(lab, " ")
    return text.strip(" _-")


def name_keys(text: str) -> set[str]:
    """The learner's name must be the whole of the file's name, apart from words such as `lab2`."""
    kept = [word for word in words(text) if word.isdigit() or not _FILLER.fullmatch(word)]
    return {key(text), "".join(kept), "".join(filterfalse(str.isdigit, kept))} - {""}


def _id_keys(text: str) -> set[str]:
    return {id_key(text), *map(id_key, _id_words(text))}


def _id_words(text: str) -> Iterator[str]:
    has_name = not all(map(_FILLER.fullmatch, words(text)))
    for word in words(text):
        is_year = has_name and _YEAR.fullmatch(word)
        if len(word) >= MIN_ID and any(map(str.isdigit, word)) and not is_year:
            yield word


def possible_keys(names: Sequence[str]) -> list[set[str]]:
    """For each file, every key that a roster may know its owner's name by."""
    shared = _shared_words(names)
    return [name_keys(name) | {_without_task(name, shared)} for name in names]


def _shared_words(names: Sequence[str]) -> set[str]:
    counts = Counter(word for name in names for word in {*words(name)})
    return {word for word, count in counts.items() if count > 1 and count >= len(names) / 2}


def _without_task(text: str, shared: set[str]) -> str:
    """The key without the words that name the task, such as `tp2` or what the class shares."""
    kept = (word for word in words(text) if word not in shared and not _FILLER.fullmatch(word))
    return "".join(word for word in kept if not re.fullmatch(r"\D+\d\d?", word))
