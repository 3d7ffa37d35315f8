"""The assertions that checks share. Each raises `Wrong` with what it saw."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from types import UnionType
from typing import Any, NamedTuple

import numpy as np

from labkit.course.exercise import Exercise, attempt
from labkit.course.work import Work, Wrong
from labkit.measure.verdict.distance import Gap, arrays, gaps, worst
from labkit.text import plural

Check = Callable[[Work, int], str]


def require_type(value: Any, kind: type | UnionType, function: str, wanted: str) -> Any:
    """Return `value`, which `function` returned, if it is a `kind`. `wanted` says so in words."""
    if not isinstance(value, kind):
        cause = "A missing `return`." if value is None else ""
        raise Wrong(f"`{function}` should return {wanted}.", got=type(value).__name__, cause=cause)
    return value


def gap_between(expected: Any, got: Any) -> Gap:
    """The largest relative difference between two arrays, or two lists of arrays pair by pair."""
    return worst(gaps({"output": expected}, {"output": got}), tolerance=0)


def matching_cause(got: Any, slips: Mapping[str, Any], tolerance: float = 0) -> str:
    """The cause of the first slip that gives the same number or arrays as `got`, if one does."""
    return next(
        (cause for cause, slip in slips.items() if gap_between(slip, got).relative <= tolerance), ""
    )


def require_same(
    expected: Any,
    got: Any,
    tolerance: float,
    *,
    given: str,
    reminder: str = "",
    slips: Mapping[str, Any] | None = None,
) -> Gap:
    """Return the gap between two sets of answers, if it is within the tolerance.

    Args:
        expected: The right answers: an array, or a list of arrays, one for each run.
        got: The learner's answers, in the same form.
        tolerance: The share of an array's largest magnitude by which it may move.
        given: The input, in words.
        reminder: What the task asks for.
        slips: The answers that each usual mistake gives, by its cause.
    """
    gap = gap_between(expected, got)
    if gap.within(tolerance):
        return gap
    message = "The answers changed."
    wanted: object = f"A difference of at most {tolerance * 100:g}% of the largest output"
    found: object = (
        f"A difference of {gap.difference:.3g}, where the largest is {gap.magnitude:.3g}"
    )
    right, theirs = ([array.shape for array in arrays(side)] for side in (expected, got))
    if right != theirs:
        message = "The result has another shape."
        pairs = (pair for pair in zip(right, theirs, strict=False) if pair[0] != pair[1])
        wanted, found = next(pairs, (plural(len(right), "array"), plural(len(theirs), "array")))
    elif math.isinf(gap.difference):
        has_nan = any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays(got))
        found = f"{'NaN' if has_nan else 'Infinity'} in place of a number"
    cause = matching_cause(got, slips or {}, tolerance)
    reminder = "" if cause else reminder
    raise Wrong(message, given=given, expected=wanted, got=found, cause=cause, reminder=reminder)


def builds_on(check: Check, *earlier: Exercise) -> Check:
    """`check`, whose failures also name the first of the `earlier` exercises that fails.

    An answer that calls an earlier one fails for that one's slip, however right it is itself.
    """

    @wraps(check)
    def checked(work: Work, seed: int) -> str:
        try:
            return check(work, seed)
        except Wrong as error:
            for exercise in earlier:
                if attempt(exercise, work.namespace, seed).status == "wrong":
                    advice = "If this answer builds on it, put that right first."
                    said = f'`lab.check("{exercise.name}")` does not pass yet. {advice}'
                    error.feedback = replace(error.feedback, notes=(("Earlier step", said),))
                    break
            raise

    return checked


class Call(NamedTuple):
    """The arguments of one call. Those of a method start with its object."""

    args: tuple[Any, ...]
    keywords: dict[str, Any]


@contextmanager
def calls_to(owner: object, method: str) -> Iterator[list[Call]]:
    """A list that gets each call of `owner.method` meanwhile. The calls still happen."""
    from unittest.mock import patch

    original, calls = getattr(owner, method), []

    def noted(*args: Any, **keywords: Any) -> Any:
        calls.append(Call(args, keywords))
        return original(*args, **keywords)

    with patch.object(owner, method, noted):
        yield calls
