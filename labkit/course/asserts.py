"""The assertions that checks share. Each raises `Wrong` with what it saw."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from numbers import Real
from types import UnionType
from typing import Any, NamedTuple

import numpy as np
import onnx

from labkit.course.exercise import Exercise, attempt
from labkit.course.values import with_type
from labkit.course.work import NOT_SHOWN, Work, Wrong
from labkit.errors import InputError
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.verdict.distance import Gap, arrays, gaps, worst
from labkit.text import plural

Check = Callable[[Work, int], str]


def require_type(value: Any, expected: type | UnionType, function: str, wanted: str) -> Any:
    """Return `value`, which the learner's `function` returned, if it has the `expected` type.

    `wanted` is that type in words, such as "a list of op types".
    """
    if not isinstance(value, expected):
        raise Wrong(f"`{function}` should return {wanted}.", got=with_type(value))
    return value


def require_model(value: object, function: str) -> onnx.ModelProto:
    """Return `value`, which the learner's `function` returned, if it is an ONNX model."""
    model: onnx.ModelProto = require_type(value, onnx.ModelProto, function, "an `onnx.ModelProto`")
    return model


@contextmanager
def require_runs(what: str, *, given: object = NOT_SHOWN, reminder: str = "") -> Iterator[None]:
    """Fail the check if a model cannot be read, loaded or run inside the `with` block.

        with require_runs("the changed model", given=given):
            outputs = run_model(changed, feeds)

    Args:
        what: The model, in words that follow "ONNX Runtime cannot run".
        given: The input, in words.
        reminder: What the task asks for.
    """
    try:
        yield
    except InputError as error:
        text = error.cause if isinstance(error, SessionError) else str(error)
        message = f"ONNX Runtime cannot run {what}."
        raise Wrong(message, given=given, got=text, reminder=reminder) from None


def require_equal(
    expected: Any,
    got: Any,
    message: str,
    *,
    given: object = NOT_SHOWN,
    reminder: str = "",
    mistakes: Mapping[str, Any] | None = None,
    tolerance: float = 0,
) -> None:
    """Fail the check with `message`, unless `got` equals `expected`.

    The card shows the first place where nested lists and dicts differ, and folds the rest away.
    This is for plain values, such as numbers, names, lists and dicts. Arrays go to `require_same`.

    Args:
        given: The input, in words.
        reminder: What the task asks for.
        mistakes: The value that each usual mistake gives, by its cause. The cause is shown only
            if `got` equals that value.
        tolerance: For two numbers, the relative difference up to which they count as equal.
    """
    if _equal(expected, got, tolerance):
        return
    causes = (cause for cause, value in (mistakes or {}).items() if _equal(value, got, tolerance))
    place, wanted, found = _first_difference(expected, got)
    raise Wrong(
        f"{message} The first difference is at `{place}`." if place else message,
        given=given,
        expected=wanted,
        got=found,
        cause=next(causes, ""),
        reminder=reminder,
        more={"All expected": expected, "All you gave": got} if place else "",
    )


def _equal(expected: Any, got: Any, tolerance: float = 0) -> bool:
    try:
        return (
            math.isclose(got, expected, rel_tol=tolerance) if tolerance else bool(got == expected)
        )
    except (TypeError, ValueError):  # not a number, or an array with no single truth value
        return False


def _first_difference(expected: Any, got: Any, place: str = "") -> tuple[str, object, object]:
    """The subscripts that lead to the first difference, and what each side has there."""
    for kind in (dict, list, tuple):
        if isinstance(expected, kind) and isinstance(got, kind):
            left, right = (
                x if isinstance(x, dict) else dict(enumerate(x)) for x in (expected, got)
            )
            for key in {**left, **right}:
                inner = place + (f'["{key}"]' if isinstance(key, str) else f"[{key!r}]")
                if key not in left or key not in right:
                    return inner, left.get(key, "nothing there"), right.get(key, "nothing there")
                if not _equal(left[key], right[key]):
                    return _first_difference(left[key], right[key], inner)
    if type(expected) is type(got) or all(isinstance(x, Real | None) for x in (expected, got)):
        return place, expected, got
    return place, with_type(expected), with_type(got)


def gap_between(expected: Any, got: Any) -> Gap:
    """The largest relative difference between two arrays, or two lists of arrays pair by pair."""
    return worst(gaps({"output": expected}, {"output": got}), tolerance=0)


def matching_cause(got: Any, mistakes: Mapping[str, Any], tolerance: float = 0) -> str:
    """The cause of the first mistake that gives the same number or arrays as `got`, or "".

    `mistakes` holds the result that each usual mistake gives, by its cause.
    """
    for cause, result in mistakes.items():
        if gap_between(result, got).relative <= tolerance:
            return cause
    return ""


def require_same(
    expected: Any,
    got: Any,
    tolerance: float,
    *,
    given: str,
    reminder: str = "",
    mistakes: Mapping[str, Any] | None = None,
) -> Gap:
    """Return the gap between two sets of answers, if it is within the tolerance.

    Args:
        expected: The right answers: an array, or a list of arrays, one for each run.
        got: The learner's answers, in the same form.
        tolerance: The share of an array's largest magnitude by which it may move.
        given: The input, in words.
        reminder: What the task asks for.
        mistakes: The answers that each usual mistake gives, by its cause.
    """
    gap = gap_between(expected, got)
    if gap.within(tolerance):
        return gap
    message = "The answers changed."
    wanted: object = f"A difference of at most {tolerance * 100:g}% of the largest output"
    found: object = (
        f"A difference of {gap.difference:.3g}, where the largest is {gap.magnitude:.3g}"
    )
    expected_shapes, got_shapes = (
        [array.shape for array in arrays(side)] for side in (expected, got)
    )
    if expected_shapes != got_shapes:
        message = "The result has another shape."
        pairs = zip(expected_shapes, got_shapes, strict=False)
        counts = plural(len(expected_shapes), "array"), plural(len(got_shapes), "array")
        wanted, found = next((pair for pair in pairs if pair[0] != pair[1]), counts)
    elif math.isinf(gap.difference):
        has_nan = any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays(got))
        found = f"{'NaN' if has_nan else 'Infinity'} in place of a number"
    cause = matching_cause(got, mistakes or {}, tolerance)
    reminder = "" if cause else reminder
    raise Wrong(message, given=given, expected=wanted, got=found, cause=cause, reminder=reminder)


def builds_on(check: Check, *earlier: Exercise) -> Check:
    """Wrap `check` so that a failure also names the first of the `earlier` exercises that fails.

    A right answer still fails if it calls a wrong function from an earlier exercise.
    """

    @wraps(check)
    def checked(work: Work, seed: int) -> str:
        try:
            return check(work, seed)
        except Wrong as error:
            for exercise in earlier:
                if attempt(exercise, work.namespace, seed).status == "wrong":
                    advice = "If this answer builds on it, put that right first."
                    note = f'`lab.check("{exercise.name}")` does not pass yet. {advice}'
                    error.feedback = replace(error.feedback, notes=(("Earlier step", note),))
                    break
            raise

    return checked


class Call(NamedTuple):
    """The arguments of one call. Those of a method start with its object."""

    args: tuple[Any, ...]
    keywords: dict[str, Any]


@contextmanager
def calls_to(owner: object, method: str) -> Iterator[list[Call]]:
    """Record each call of `owner.method` inside the `with` block. The calls still happen."""
    from unittest.mock import patch

    original, calls = getattr(owner, method), []

    def recording(*args: Any, **keywords: Any) -> Any:
        calls.append(Call(args, keywords))
        return original(*args, **keywords)

    with patch.object(owner, method, recording):
        yield calls
