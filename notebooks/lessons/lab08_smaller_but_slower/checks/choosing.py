"""The check of the final choice. Its variants are made up, so nothing here is timed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from labkit.course import Work, require_equal, require_type

from .support import unambiguous


class Variant(NamedTuple):
    """The fields of a measured variant that the exercise names."""

    name: str
    size: int
    error: float
    time: float


def choose(work: Work, seed: int) -> str:
    rng = np.random.RandomState(seed)
    size, error = 100 * int(rng.randint(6, 9)), int(rng.randint(4, 8)) / 100
    # Each usual mistake picks another of these.
    kinds = {
        "best": (size - 100, round(error - 0.01, 2), 0.5),
        "too large": (size + 100, 0.02, 0.4),
        "too wrong": (400, round(error + 0.01, 2), 0.3),
        "smallest": (300, 0.02, 0.8),
        "most exact": (400, 0.01, 0.7),
        "slowest": (400, 0.02, 0.9),
    }
    names = rng.permutation(list("ABCDEF")).tolist()
    variants = [Variant(name, *kind) for name, kind in zip(names, kinds.values(), strict=True)]
    best = variants[0]
    cases = [
        (variants[1:4] + variants[:1] + variants[4:], size, error),
        (variants[::-1], best.size, best.error),  # a variant that is at both limits is allowed
        (variants, size, 0.01),
        (variants, 200, error),
    ]
    for listed, max_size, max_error in cases:
        rows = ", ".join(f"{v.name} ({v.size}, {v.error}, {v.time})" for v in listed)
        given = (
            f"max_size={max_size}, max_error={max_error}, and variants (size, error, time): {rows}"
        )
        got = work.call("choose", list(listed), max_size, max_error, given=given)
        require_type(got, str | None, "choose", "a variant's name, or None")
        allowed = [v for v in listed if v.size <= max_size and v.error <= max_error]
        inside = [v for v in listed if v.size < max_size and v.error < max_error]
        mistakes = {
            "That variant is larger than `max_size`.": _first(
                [v for v in listed if v.size > max_size and v.error <= max_error]
            ),
            "That variant's error is above `max_error`.": _first(
                [v for v in listed if v.error > max_error and v.size <= max_size]
            ),
            "That is the slowest variant that is allowed.": _first(allowed, lambda v: -v.time),
            "A variant that is exactly at a limit is allowed.": _first(inside),
        }
        require_equal(
            _first(allowed),
            got,
            "That is not the fastest variant within both limits.",
            given=given,
            mistakes={cause: name for cause, name in unambiguous(mistakes).items() if name},
        )
    return "It picks the fastest variant within both limits, and None when there is none."


def _first(
    variants: Sequence[Variant], key: Callable[[Variant], float] = lambda v: v.time
) -> str | None:
    """The name of the variant with the lowest `key`, which by default is the fastest."""
    return min(variants, key=key).name if variants else None
