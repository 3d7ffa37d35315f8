"""The measured outcome of each prediction. A timing may come out any way, and is reported so."""

from collections.abc import Callable

from labkit.backends.litert import LITERT
from labkit.course.lab import Outcome
from labkit.labs.lab06_delegates.figures.experiments import Raced, Sustained, drift, placed
from labkit.text import tally
from labkit.timing.timer import duration

__all__ = ["PREDICTIONS"]

NOTICEABLE = 1.2  # the questions ask about a change of a fifth
UNDISTURBED = 0.9  # with less of the core than this, other programs decide the times


def _band(ratio: float) -> str:
    return "slower" if ratio > NOTICEABLE else "faster" if ratio < 1 / NOTICEABLE else "same"


def _against(raced: Raced, name: str, baseline: str) -> tuple[float, str]:
    LITERT.require()
    ratio = raced.timing.ratio(name, baseline)
    times = (
        f"{duration(raced.timing.median(name))} against {duration(raced.timing.median(baseline))}"
    )
    return ratio.value, f"{times}, a ratio of {ratio}. The timer's verdict: {ratio.verdict}."


def speed(starts: Raced) -> Outcome:
    ratio, said = _against(starts, "warm, XNNPACK on", "warm, XNNPACK off")
    choice = "much" if ratio <= 0.5 else "some" if _band(ratio) == "faster" else "none"
    return Outcome(choice, f"With XNNPACK a warm run took {said}")


def heat(load: Sustained) -> Outcome:
    LITERT.require()
    first, last = drift(load.traces["XNNPACK on"])
    times = f"{duration(first / 1000)} at the start and {duration(last / 1000)} at the end"
    said = f"With XNNPACK the median run took {times}."
    if (share := load.had_core["XNNPACK on"]) < UNDISTURBED:
        said += (
            f" But it had the core only {share:.0%} of the time, so this says little about heat."
        )
    return Outcome(_band(last / first), said)


def leftovers(splits: Raced) -> Outcome:
    LITERT.require()
    share = max(1 - splits.timing.ratio("convolutions", "together").value, 0)
    choice = "little" if share < 0.25 else "some" if share < 0.5 else "most"
    return Outcome(choice, f"Taking the three operators out saved {share:.0%} of the time.")


def seams(splits: Raced) -> Outcome:
    ratio, said = _against(splits, "scattered", "together")
    choice = "double" if ratio >= 2 else "slower" if _band(ratio) == "slower" else "same"
    return Outcome(choice, f"`scattered` took {said}")


def half(builds: Raced) -> Outcome:
    ratio, said = _against(builds, "float16", "float32")
    return Outcome(_band(ratio), f"The float16 build took {said}")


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
