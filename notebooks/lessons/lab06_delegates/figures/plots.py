"""The lab's pictures of time and size."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from labkit.course import StaticImage, colour, plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


WINDOWS = 20  # points on a line; each summarises a window of consecutive runs


def bars(names: Sequence[str], panels: Mapping[str, Sequence[float]], alt: str) -> StaticImage:
    """A panel of bars for each quantity, with one bar for each of `names`."""

    def paint(figure: "Figure") -> None:
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        colours = [colour(name) for name in ("blue", "orange", "green", "purple")]
        for axes, (title, values) in zip(row, panels.items(), strict=True):
            drawn = axes.barh(names, values, color=colours, height=0.6)
            axes.bar_label(drawn, fmt="%.3g", padding=3)
            axes.set(title=title, xlim=(0, max(values) * 1.3 or 1), xticks=[])
            axes.spines["bottom"].set_visible(False)
        row[0].invert_yaxis()

    return plot(paint, alt, (8.5, 0.7 + 0.45 * len(names)))


def over_time(traces: Mapping[str, Sequence[float]]) -> StaticImage:
    """Plot each trace of milliseconds: its median, and a band up to its 95th percentile."""

    def paint(figure: "Figure") -> None:
        row = figure.subplots(1, len(traces), squeeze=False)[0]
        for axes, (name, times), ink in zip(row, traces.items(), ("blue", "orange"), strict=True):
            windows = np.array_split(np.asarray(times), min(WINDOWS, len(times)))
            seconds = np.cumsum([window.sum() for window in windows]) / 1000
            middle, slow = np.transpose([np.percentile(s, [50, 95]) for s in windows])
            axes.fill_between(
                seconds,
                middle,
                slow,
                color=colour(f"{ink}-tint"),
                label="up to the 95th percentile",
            )
            axes.plot(seconds, middle, color=colour(ink), label="median")
            axes.set(title=name, xlabel="seconds without a pause", ylabel="ms per run")
            axes.set_ylim(0, slow.max() * 1.4)
            axes.legend(loc="upper left", ncols=2, fontsize=9)

    return plot(paint, "The time of a run under sustained load, XNNPACK off and on.", (8.5, 3))
