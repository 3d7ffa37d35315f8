"""The outcome of a prediction about a time, which is known only to within its interval."""

from collections.abc import Mapping

from labkit.course.lab import Outcome
from labkit.timing.timer import Ratio


def choice_for(ratio: float, limits: Mapping[str, float]) -> str:
    """`limits` gives each choice, in rising order, the ratio that it goes up to."""
    return next(choice for choice, limit in limits.items() if ratio <= limit)


def timed_outcome(ratio: Ratio, limits: Mapping[str, float], sentence: str) -> Outcome:
    """The choice that `ratio` falls in, with a warning if its interval reaches into another."""
    if choice_for(ratio.low, limits) != choice_for(ratio.high, limits):
        sentence += " The interval spans two answers, so another run may fall the other way."
    return Outcome(choice_for(ratio.value, limits), sentence)
