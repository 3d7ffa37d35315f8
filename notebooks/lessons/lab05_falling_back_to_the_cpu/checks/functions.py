"""Checks of the small functions that the fixes rest on: ranges, drift and merged axes."""

import math
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from labkit.course import Work, Wrong, require_equal, require_type

from .. import models
from ..models import running


def fits(work: Work, seed: int) -> str:
    rng = np.random.RandomState(seed)
    top, some = 2**31 - 1, int(rng.randint(1, 10**6))
    cases: list[tuple[list[Any], type, bool]] = [
        ([some, -some, 0], np.int32, True),
        ([some, top + some], np.int32, False),
        ([-top - 1 - some, some], np.int32, False),
        ([-top - 1, top], np.int32, True),
        ([0, top + 1], np.int32, False),
        ([0, 2**15 + some], np.int16, False),
        ([0.1, rng.rand(), -1e30], np.float32, True),
        ([rng.rand(), 1e39 * some], np.float32, False),
        ([-1e39 * some, 1.0], np.float32, False),
        ([0.5, 7e4 + some], np.float16, False),
    ]
    for values, dtype, expected in cases:
        whole = np.issubdtype(dtype, np.integer)
        array = np.array(values, np.int64 if whole else np.float64)
        limits = np.iinfo(dtype) if whole else np.finfo(dtype)
        given = f"{values}, np.{dtype.__name__}, whose range is {limits.min} to {limits.max}"
        got = work.call("fits", array, dtype, given=given)
        require_type(got, bool | np.bool_, "fits", "one True or False")
        require_equal(expected, got, "That is the wrong verdict.", given=given)
    return f"Right about all {len(cases)} arrays, the ends of the range included."


def drift(work: Work, seed: int) -> str:
    original = models.activations(seed)
    for op_type in ("Neg", "Tanh", "Relu6"):
        changed, given = models.activations(seed, [op_type] * 3), running.feeds(original, seed)
        before, after = (
            running.run_stages([model], [given])[0]["y"] for model in (original, changed)
        )
        difference, size = np.abs(before - after), np.abs(before).max()
        one_sided = min((before - after).max(), (after - before).max())
        # Negating both models' outputs must change nothing, which a missing `abs` would fail.
        for sign in (1, -1):
            pair = [models.scaled(model, sign) for model in (original, changed)]
            about = f"the activations model, and a copy with {op_type} for each activation"
            got = work.call("drift", *pair, dict(given), given=about)
            require_type(got, Real, "drift", "one number")
            expected = float(difference.max() / size)
            mistakes = {
                "It is not divided by the largest output.": difference.max(),
                "It is the mean difference, not the largest.": difference.mean() / size,
                "It is divided by the changed output.": difference.max() / np.abs(after).max(),
                "It is a percentage, not a ratio.": expected * 100,
                "The difference is taken without `abs`.": one_sided / size,
                "The largest output is taken without `abs`.": difference.max()
                / (sign * before).max(),
            }
            message = "That is another ratio."
            require_equal(expected, got, message, given=about, mistakes=mistakes, tolerance=1e-3)
    return "Your ratio matches ours for three changed models."


def merge_axes(work: Work, seed: int) -> str:
    rng = np.random.RandomState(seed)
    cases = [
        ([2, 3, 4], [0, 1, 2]),
        ([2, 1, 3, 4], [3, 0, 2, 1]),  # neighbours only once the 1 is gone
        ([2, 3, 4, 5, 6], [3, 4, 0, 2, 1]),  # not its own inverse
        ([1, 2, 4, 3, 4, 5], [0, 1, 3, 2, 4, 5]),
    ]
    for rank in (5, 5, 6, 6, 6):
        cases.append(([2, *rng.randint(1, 5, rank - 1).tolist()], rng.permutation(rank).tolist()))
    for shape, perm in cases:
        given = f"shape={shape}, perm={perm}"
        got = work.call("merge_axes", list(shape), list(perm), given=given)
        require_type(got, tuple | list | np.ndarray, "merge_axes", "two lists: `shape, perm`")
        try:
            new_shape, new_perm = (list(part) for part in got)
            whole = all(isinstance(number, Integral) for number in new_shape + new_perm)
        except (TypeError, ValueError):
            whole = False
        if not whole:
            raise Wrong("Return two lists of integers: `shape, perm`.", given=given, got=got)
        data = np.arange(math.prod(shape))
        if math.prod(new_shape) != data.size or sorted(new_perm) != list(range(len(new_shape))):
            raise Wrong("That is not a transpose of this tensor.", given=given, got=got)
        moved = data.reshape(shape).transpose(perm).ravel()
        if not np.array_equal(data.reshape(new_shape).transpose(new_perm).ravel(), moved):
            raise Wrong("The elements end in another order.", given=given, got=got)
        kept = [axis for axis, size in enumerate(shape) if size > 1]
        order = [kept.index(axis) for axis in perm if axis in kept]
        fewest = 1 + sum(after != before + 1 for before, after in pairwise(order))
        if len(new_shape) > fewest:
            message = f"The order is right, but a rank of {fewest} is enough."
            raise Wrong(message, given=given, got=got)
    return f"The same order, with the fewest axes, for {len(cases)} transposes."
