"""Comparing a learner's JSON with the reference, and pointing at the first difference."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from labkit.course import Wrong

# What each known mistake would give, for the keys that it affects, paired with its cause.
Mistakes = Iterable[tuple[Any, str]]

ROUNDING = 1e-5  # allowed both absolutely, and as a share of the magnitudes involved


@dataclass(frozen=True, repr=False)
class Approx:
    """A number that may differ by rounding."""

    value: float
    magnitude: float

    def __repr__(self) -> str:
        return f"{self.value:.7g}"

    def matches(self, got: object) -> bool:
        if isinstance(got, bool) or not isinstance(got, int | float):
            return False
        allowed = ROUNDING * (1 + self.magnitude)
        return self.value - allowed <= got <= self.value + allowed


class AnyOrder(list[str]):
    """Names that may come in any order."""

    def matches(self, got: object) -> bool:
        return isinstance(got, list) and sorted(map(repr, got)) == sorted(map(repr, self))


@dataclass(frozen=True)
class Mismatch:
    """One place where two JSON values differ. `path` is the keys and indices that lead to it."""

    path: tuple[str | int, ...]
    expected: Any
    got: Any

    @property
    def key(self) -> str:
        """The innermost key of the path."""
        return next((part for part in reversed(self.path) if isinstance(part, str)), "")

    def wrong(
        self, given: str, cause: str = "", reminder: str = "", whole: str = "result"
    ) -> Wrong:
        place = whole + "".join(f'["{p}"]' if isinstance(p, str) else f"[{p}]" for p in self.path)
        expected, got = self.expected, self.got
        expected = list(expected) if isinstance(expected, AnyOrder) else expected
        if isinstance(expected, dict) and isinstance(got, dict) and self.key != "count":
            message = f"`{place}` should have exactly these keys."
            return Wrong(message, given=given, expected=list(expected), got=list(got))
        if isinstance(expected, str) or isinstance(got, str):
            expected, got = repr(expected), repr(got)
        message = f"`{place}` is not what was measured."
        return Wrong(
            message, given=given, expected=expected, got=got, cause=cause, reminder=reminder
        )


def mismatch(expected: Any, got: Any) -> Mismatch | None:
    return next(_mismatches(expected, got, ()), None)


def require_match(
    expected: Any, got: Any, given: str, mistakes: Mistakes, rules: dict[str, str]
) -> None:
    """Raise `Wrong` unless they match.

    Args:
        expected: The reference's result.
        got: The learner's.
        given: The input, in words.
        mistakes: They are read only after a mismatch, so a generator may be slow to make them.
        rules: What the task asks for, by key. It is shown if no mistake gives the learner's result.
    """
    if found := mismatch(expected, got):
        for mistake, cause in mistakes:
            with suppress(LookupError, TypeError):
                reduce(getitem, found.path, mistake)  # skips one that lacks the wrong key
                if _is_part_of(mistake, got):
                    raise found.wrong(given, cause)
        raise found.wrong(given, reminder=rules.get(found.key, ""))


def _is_part_of(mistake: Any, got: Any) -> bool:
    if isinstance(mistake, dict):
        return all(_is_part_of(value, got[key]) for key, value in mistake.items())
    return mismatch(mistake, got) is None


def _mismatches(expected: Any, got: Any, path: tuple[str | int, ...]) -> Iterator[Mismatch]:
    here = Mismatch(path, expected, got)
    if isinstance(expected, Approx | AnyOrder):
        if not expected.matches(got):
            yield here
    elif isinstance(expected, dict) and isinstance(got, dict) and expected.keys() == got.keys():
        if here.key == "count":  # easier to read whole
            if expected != got:
                yield here
        else:
            for key in expected:
                yield from _mismatches(expected[key], got[key], (*path, key))
    elif expected != got or isinstance(expected, bool) != isinstance(got, bool):
        records = isinstance(expected, list) and all(isinstance(e, dict) for e in expected)
        if records and isinstance(got, list) and len(got) == len(expected):
            for index, pair in enumerate(zip(expected, got, strict=True)):
                yield from _mismatches(*pair, (*path, index))
        yield here
