"""The lab's measurements. Each result is plain JSON, so that it can be recorded."""

from collections.abc import Callable, Collection
from dataclasses import astuple
from functools import partial
from typing import Any

from labkit.course import Level, load
from labkit.timing import layout, profiler
from labkit.timing.bench import Entry, time_entries

from ..models import rule
from ..models.networks import cnn, feeds, layers, network

PAIR = (16, 17)
UNSEEN = (47, 48)  # beyond the sweep, and 48 is a whole number of blocks of either size
WIDTHS = range(8, 37)
PROBED = range(1, 41)
PROFILED_RUNS = 100


def _entry(width: int, level: Level, target: str = "cpu", disabled: Collection[str] = ()) -> Entry:
    proto = cnn(width)
    return Entry(load(proto), feeds(proto), level, target, disabled)


def duel(
    seconds: float,
    widths: tuple[int, int] = PAIR,
    level: Level = Level.ALL,
    target: str = "cpu",
    disabled: Collection[str] = (),
) -> dict[str, Any]:
    """Time two widths against each other. `ratio` is the second one's time over the first's."""
    entries = {str(i): _entry(width, level, target, disabled) for i, width in enumerate(widths)}
    timing = time_entries(entries, seconds)
    return {
        "seconds": [timing.median(name) for name in entries],
        "ratio": list(astuple(timing.ratio("1"))),
    }


def sweep(seconds: float) -> list[dict[str, Any]]:
    """Time every width at both levels in one benchmark, so that any two points can be compared.

    A point has its seconds at each level. Under `ratios`, it has its time divided by that of
    `PAIR[0]` at the same level. Each figure is `[value, low, high]`, with a 95% interval.
    """
    levels = (Level.ALL, Level.EXTENDED)
    entries = {f"{width} {level}": _entry(width, level) for width in WIDTHS for level in levels}
    timing = time_entries(entries, 3 * seconds)
    # Each run is scaled by its own round, which takes the machine's drift out of the curve.
    unit = timing.median(timing.baseline)

    def point(width: int) -> dict[str, Any]:
        found: dict[str, Any] = {"width": width, "macs": network(width).macs, "ratios": {}}
        for level in levels:
            name = f"{width} {level}"
            found[level.value] = [unit * bound for bound in astuple(timing.ratio(name))]
            found["ratios"][level.value] = list(astuple(timing.ratio(name, f"{PAIR[0]} {level}")))
        return found

    return [point(width) for width in WIDTHS]


def graphs(_: float) -> dict[str, list[list[Any]]]:
    """For each width in `PAIR`, the nodes saved at ORT_ENABLE_ALL, without their weights."""
    saved = {str(width): rule.saved_at_all(cnn(width)) for width in PAIR}
    return {
        width: [[n.op_type, n.domain, n.name, [n.inputs[0]], list(n.outputs)] for n in graph.nodes]
        for width, graph in saved.items()
    }


def profile(_: float) -> dict[str, dict[str, float]]:
    """For each width in `PAIR`, the median microseconds by layer, reorders and the rest."""
    jobs = [(load(proto), feeds(proto)) for proto in map(cnn, PAIR)]
    profiles = profiler.record(jobs, Level.ALL, PROFILED_RUNS)
    return {str(width): _by_layer(runs, width) for width, runs in zip(PAIR, profiles, strict=True)}


def _by_layer(runs: list[profiler.Kernel], width: int) -> dict[str, float]:
    totals = dict.fromkeys([*(name for name, _, _ in layers(width)), "reorders", "the rest"], 0.0)
    for kernel in profiler.medians(runs):
        name = rule.layer_name(kernel.name)
        other = "reorders" if kernel.op_type.startswith("Reorder") else "the rest"
        totals[name if name in totals else other] += kernel.microseconds
    return totals


def probe(_: float) -> dict[str, list[int]]:
    found = {op_type: rule.measured_blocked(op_type, PROBED) for op_type in rule.OPERATORS}
    return {"tried": list(PROBED), **found}


# Each takes a time budget: the seconds to spend on timing one pair of models.
EXPERIMENTS: dict[str, Callable[[float], Any]] = {
    "all": duel,
    "extended": partial(duel, level=Level.EXTENDED),
    "disabled": partial(duel, disabled=[layout.PASS]),
    "web": partial(duel, target="web"),
    "unseen": partial(duel, widths=UNSEEN),
    "sweep": sweep,
    "graphs": graphs,
    "profile": profile,
    "probe": probe,
}
