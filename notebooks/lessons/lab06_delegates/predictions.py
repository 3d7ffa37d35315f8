"""The measured outcome of each prediction. A timing may come out any way, and is reported so."""

import math
from collections.abc import Callable

from labkit.backends.litert import LITERT
from labkit.course import Outcome, tally, timed_outcome
from labkit.course.timed import choice_for
from labkit.timing.timer import duration

from .figures.experiments import LoadResult, RaceResult, drift, placed

NOTICEABLE = 1.2  # the questions ask about a change of a fifth
CHANGE = {"faster": 1 / NOTICEABLE, "same": NOTICEABLE, "slower": math.inf}
UNDISTURBED = 0.9  # with less of the core than this, other programs decide the times


def _race_outcome(
    result: RaceResult, name: str, baseline: str, limits: dict[str, float], who: str
) -> Outcome:
    LITERT.require()
    ratio = result.timing.ratio(name, baseline)
    ours, theirs = (duration(result.timing.median(job)) for job in (name, baseline))
    return timed_outcome(ratio, limits, f"{who} took {ours} against {theirs}, a ratio of {ratio}.")


def speed(starts: RaceResult) -> Outcome:
    limits = {"much": 0.5, "some": 1 / NOTICEABLE, "none": math.inf}
    return _race_outcome(
        starts, "warm, XNNPACK on", "warm, XNNPACK off", limits, "With XNNPACK a warm run"
    )


def heat(load: LoadResult) -> Outcome:
    LITERT.require()
    first, last = drift(load.traces["XNNPACK on"])
    times = f"{duration(first / 1000)} at the start and {duration(last / 1000)} at the end"
    said = f"With XNNPACK the median run took {times}."
    if (share := load.had_core["XNNPACK on"]) < UNDISTURBED:
        said += (
            f" But it had the core only {share:.0%} of the time, so this says little about heat."
        )
    return Outcome(choice_for(last / first, CHANGE), said)


def leftovers(splits: RaceResult) -> Outcome:
    LITERT.require()
    kept = splits.timing.ratio("convolutions", "together")
    saved, least, most = (max(1 - end, 0) for end in (kept.value, kept.high, kept.low))
    said = (
        f"Taking the three operators out saved {saved:.0%} ({least:.0%} to {most:.0%}) of the time."
    )
    return timed_outcome(kept, {"most": 0.5, "some": 0.75, "little": math.inf}, said)


def seams(splits: RaceResult) -> Outcome:
    limits = {"same": NOTICEABLE, "slower": 2, "double": math.inf}
    return _race_outcome(splits, "scattered", "together", limits, "`scattered`")


def half(builds: RaceResult) -> Outcome:
    return _race_outcome(builds, "float16", "float32", CHANGE, "The float16 build")


def whole() -> Outcome:
    found = placed("int8")
    choice = "all" if not found.left else "split" if found.taken else "none"
    return Outcome(
        choice, f"XNNPACK took {found.summary}. Left: {tally(found.on_cpu) or 'nothing'}."
    )


def npu() -> Outcome:
    found = placed("float32", "vela")
    choice = "all" if not found.left else "some" if found.taken else "none"
    why = "".join(f" Its reason for the first: {why}." for why in list(found.reasons.values())[:1])
    return Outcome(
        choice, f"Vela took {len(found.taken)} of {len(found.graph.nodes)} operators.{why}"
    )


PREDICTIONS: dict[str, Callable[..., Outcome]] = {
    "speed": speed,
    "heat": heat,
    "leftovers": leftovers,
    "seams": seams,
    "half": half,
    "whole": whole,
    "npu": npu,
}
