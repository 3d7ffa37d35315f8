"""The Yes or No that opens a section of the report. No other word of its prose is interpreted."""

import re
from collections.abc import Mapping
from typing import Any

from labkit.course import Level, Wrong

from .equal import WIDEST

YES, NO = ("yes", "예", "네", "はい"), ("no", "아니요", "아니오", "いいえ")


def opening_answer(section: str) -> bool | None:
    """Whether a section opens with Yes or with No. None if with neither, as "No problem" does."""
    found = re.match(r"[\W_]*([^\W_]+)(?![ -]?[^\W_])", section)
    word = found[1].casefold() if found else ""
    return word in YES if word in YES + NO else None


def check_opening(section: str, right: bool, question: str, given: str) -> None:
    if opening_answer(section) == (not right):
        message = f"The Markdown report begins a section with the wrong word on {question}."
        raise Wrong(message, given=given, expected="Yes" if right else "No", got=section)


def check_sameness(section: str, equal: Mapping[str, Any], given: str) -> None:
    """Check the third section's word, if every reasonable tolerance gives the same answer."""
    difference, largest = equal["max_abs_diff"], equal["levels"][Level.DISABLE_ALL]["max"]
    if difference == 0 or difference > WIDEST * largest:
        given += f", where `max_abs_diff` is {difference:.3g} and `max` is {largest:.3g}"
        check_opening(section, difference == 0, "whether the answers agree", given)
