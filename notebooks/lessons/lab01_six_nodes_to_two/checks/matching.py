"""Comparing a learner's JSON with the reference, allowing for rounding and for order."""

from collections.abc import Iterable
from typing import Any, Self

from labkit.course import Wrong, require_equal

# Each known mistake: its cause, and the keys of the right result that it changes.
Mistakes = Iterable[tuple[str, dict[Any, Any]]]

ROUNDING = 1e-5  # allowed both absolutely, and as a share of the magnitudes involved


class Number(float):
    """A number that equals any other within rounding. `magnitude` is that of its terms."""

    allowed: float

    def __new__(cls, value: float, magnitude: float) -> Self:
        number = super().__new__(cls, f"{value:.9g}")
        number.allowed = ROUNDING * (1 + magnitude)
        return number

    def __eq__(self, got: Any) -> bool:
        return type(got) in (int, float) and self - self.allowed <= got <= self + self.allowed


class AnyOrder(list[str]):
    """A list that equals any other with the same names."""

    def __eq__(self, got: object) -> bool:
        return isinstance(got, list) and sorted(map(repr, got)) == sorted(map(repr, self))


def require_match(
    expected: dict[str, Any], got: Any, message: str, given: str, mistakes: Mistakes = ()
) -> None:
    """Raise `Wrong` unless they match. Name a mistake only if it gives the whole of `got`.

    `mistakes` is read only after a mismatch, so a generator may be slow to make them.
    """
    if got != expected:
        cause = next((cause for cause, change in mistakes if got == expected | change), "")
        require_equal(expected, got, message, given=given, mistakes={cause: got})
    if not isinstance(portable := got.get("portable", True), bool):  # in Python, 0 == False
        raise Wrong('`["portable"]` should be True or False.', given=given, got=portable)


def require_plain(value: object, function: str, given: str, place: str = "") -> None:
    """Raise `Wrong` at the first part of a function's result that JSON cannot hold."""
    if isinstance(value, dict | list | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            require_plain(part, function, given, f"{place}[{key!r}]".replace("'", '"'))
    elif not isinstance(value, str | int | float | None):
        raise Wrong(
            f"`{function}` returns a value at `{place}` that JSON cannot hold.",
            given=given,
            expected="a plain `dict`, `list`, `str`, `int`, `float` or `bool`",
            got=f"a `{type(value).__name__}`",
            more={"The value": value},
        )
