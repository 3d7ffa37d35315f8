"""The assertions that checks share. Each raises `Wrong` with what it saw."""

import math
from types import UnionType
from typing import Any

import numpy as np

from labkit.course.work import Wrong
from labkit.measure.compare import Gap, arrays, gaps, worst
from labkit.text import plural

__all__ = ["gap_between", "require_same", "require_type"]


def require_type(value: Any, kind: type | UnionType, function: str, wanted: str) -> Any:
    """Return `value`, which `function` returned, if it is a `kind`. `wanted` says so in words."""
    if not isinstance(value, kind):
        cause = "A missing `return`." if value is None else ""
        raise Wrong(f"`{function}` should return {wanted}.", got=type(value).__name__, cause=cause)
    return value


def gap_between(expected: Any, got: Any) -> Gap:
    """The largest relative difference between two arrays, or two lists of arrays pair by pair."""
    return worst(gaps({"output": expected}, {"output": got}), tolerance=0)


def require_same(
    expected: Any,
    got: Any,
    tolerance: float,
    *,
    given: str,
    cause: str = "",
    shape_cause: str = "",
    nan_cause: str = "",
) -> Gap:
    """Return the gap between two sets of answers, if it is within the tolerance.

    Args:
        expected: The right answers: an array, or a list of arrays, one for each run.
        got: The learner's answers, in the same form.
        tolerance: The share of an array's largest magnitude by which it may move.
        given: The input, in words.
        cause: The likely cause of other numbers.
        shape_cause: The likely cause of another shape.
        nan_cause: The likely cause of NaN or infinity in place of a number.
    """
    gap = gap_between(expected, got)
    if gap.within(tolerance):
        return gap
    right, theirs = ([array.shape for array in arrays(side)] for side in (expected, got))
    if right != theirs:
        pairs = (pair for pair in zip(right, theirs, strict=False) if pair[0] != pair[1])
        wanted, found = next(pairs, (plural(len(right), "array"), plural(len(theirs), "array")))
        message = "The result has another shape."
        raise Wrong(message, given=given, expected=wanted, got=found, cause=shape_cause)
    if math.isinf(gap.difference):
        has_nan = any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays(got))
        found, cause = f"{'NaN' if has_nan else 'Infinity'} in place of a number", nan_cause
    else:
        found = f"A difference of {gap.difference:.3g}, where the largest is {gap.magnitude:.3g}"
    limit = f"A difference of at most {tolerance * 100:g}% of the largest output"
    raise Wrong("The answers changed.", given=given, expected=limit, got=found, cause=cause)
