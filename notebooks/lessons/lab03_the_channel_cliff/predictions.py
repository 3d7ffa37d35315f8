"""The outcome of each prediction, measured afresh whenever it is revealed."""

import math
from collections.abc import Callable
from functools import partial

from labkit.course import Outcome, timed_outcome
from labkit.timing.timer import duration

from .figures.evidence import Evidence
from .figures.experiments import PAIR, UNSEEN
from .models.networks import network

CLIFF = 1.3  # the choices in lesson.toml state these limits in words


def _outcome(
    name: str, limits: dict[str, float], widths: tuple[int, int], evidence: Evidence
) -> Outcome:
    first, second = map(duration, evidence.result(name, afresh=True)["seconds"])
    ratio = evidence.ratio(name)
    mac_ratio = network(widths[1]).macs / network(widths[0]).macs
    sentence = (
        f"width {widths[1]} takes {ratio} the time of width {widths[0]}, for {mac_ratio:.2f}× the "
        f"MACs: {second} against {first}."
    )
    if evidence.recorded:
        sentence += f" {evidence.source(name)}."
    return timed_outcome(ratio, limits, sentence)


_CLIFF_OR_NOT = {"gone": CLIFF, "stays": math.inf}

PREDICTIONS: dict[str, Callable[..., Outcome]] = {
    "slowdown": partial(_outcome, "all", {"width": 1.09, "macs": CLIFF, "more": math.inf}, PAIR),
    "extended": partial(_outcome, "extended", _CLIFF_OR_NOT, PAIR),
    "disabled": partial(_outcome, "disabled", _CLIFF_OR_NOT, PAIR),
    "unseen": partial(
        _outcome, "unseen", {"faster": 0.98, "close": 1.02, "slower": math.inf}, UNSEEN
    ),
    "web": partial(_outcome, "web", _CLIFF_OR_NOT, PAIR),
}
