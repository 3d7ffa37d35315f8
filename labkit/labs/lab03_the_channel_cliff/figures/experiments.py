"""The lab's measurements. Each result is plain JSON, so that it can be recorded."""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime as ort

from labkit.labs.lab03_the_channel_cliff.models import rule
from labkit.labs.lab03_the_channel_cliff.models.networks import cnn, feeds, layers, network
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.runtime import Session, open_session, run
from labkit.timing import layout
from labkit.timing.bench import Entry, time_entries

__all__ = ["EXPERIMENTS", "PAIR", "UNSEEN", "WIDTHS", "duel", "kernel_events"]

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
    """The second width's time over the first's."""
    entries = {str(i): _entry(width, level, target, disabled) for i, width in enumerate(widths)}
    timing = time_entries(entries, seconds)
    ratio = timing.ratio("1")
    return {
        "seconds": [timing.median(name) for name in entries],
        "ratio": [ratio.value, ratio.low, ratio.high],
    }


def sweep(seconds: float) -> list[dict[str, Any]]:
    """Every width at both levels in one race, so that any two points can be compared.

    A level's seconds come with the two ends of their interval.
    """
    levels = (Level.ALL, Level.EXTENDED)
    entries = {f"{width} {level}": _entry(width, level) for width in WIDTHS for level in levels}
    timing = time_entries(entries, 3 * seconds)
    # Each run is scaled by its own round, which takes the machine's drift out of the curve.
    unit = timing.median(timing.baseline)
    points = [{"width": width, "macs": network(width).macs} for width in WIDTHS]

    def seconds_at(width: int, level: Level) -> list[float]:
        ratio = timing.ratio(f"{width} {level}")
        return [unit * ratio.value, unit * ratio.low, unit * ratio.high]

    return [point | {at.value: seconds_at(point["width"], at) for at in levels} for point in points]


def graphs(_: float) -> dict[str, list[list[Any]]]:
    """For each of the pair, the nodes saved at ORT_ENABLE_ALL, without their weights."""
    saved = {str(width): rule.saved_at_all(cnn(width)) for width in PAIR}
    return {
        width: [[n.op_type, n.domain, n.name, [n.inputs[0]], list(n.outputs)] for n in graph.nodes]
        for width, graph in saved.items()
    }


def profile(_: float) -> dict[str, dict[str, float]]:
    """For each of the pair, the median microseconds of each layer, the reorders and the rest."""
    entries = [_entry(width, Level.ALL) for width in PAIR]
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        sessions = [_profiling(e, Path(folder) / str(i)) for i, e in enumerate(entries)]
        for _turn in range(PROFILED_RUNS // 5):
            for session, entry in zip(sessions, entries, strict=True):
                for _run in range(5):
                    run(session, entry.feeds)
        traces = [json.loads(Path(session.end_profiling()).read_bytes()) for session in sessions]
    return {str(width): _by_layer(trace, width) for width, trace in zip(PAIR, traces, strict=True)}


def _profiling(entry: Entry, prefix: Path) -> Session:
    def configure(options: ort.SessionOptions) -> None:
        options.enable_profiling = True
        options.profile_file_prefix = str(prefix)

    return open_session(entry.model, entry.level, threads=1, configure=configure)


def kernel_events(trace: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [event for event in trace if event["name"].endswith("_kernel_time")]


def _by_layer(trace: list[dict[str, Any]], width: int) -> dict[str, float]:
    nodes: dict[tuple[str, str], list[float]] = defaultdict(list)
    for event in kernel_events(trace):
        name = rule.layer_name(event["name"].removesuffix("_kernel_time"))
        nodes[name, event["args"]["op_name"]].append(event["dur"])
    totals = dict.fromkeys([*(name for name, _, _ in layers(width)), "reorders", "the rest"], 0.0)
    for (name, op_type), times in nodes.items():
        other = "reorders" if op_type.startswith("Reorder") else "the rest"
        totals[name if name in totals else other] += statistics.median(times)
    return totals


def probe(_: float) -> dict[str, list[int]]:
    found = {op_type: rule.measured_blocked(op_type, PROBED) for op_type in rule.OPERATORS}
    return {"tried": list(PROBED), **found}


# Each takes the seconds that a race of two may last.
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
