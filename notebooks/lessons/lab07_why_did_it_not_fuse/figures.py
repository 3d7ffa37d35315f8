"""The lab's pictures."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import onnx

from labkit.course import Card, LabkitError, Level, Study, for_show, load
from labkit.explain.why import why
from labkit.timing.bench import Entry, time_entries
from labkit.timing.timer import Ratio

from . import models

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from labkit.course import StaticImage


MAX_DRAWN_NODES = 12  # a model with more nodes gets only the table
VARIANTS = {
    "As it came": (),
    "Layer norms repaired": ("norms",),
    "GELUs repaired": ("gelus",),
    "Both": ("norms", "gelus"),
    "Dense layers reshaped": ("dense",),
    "All three": models.REPAIRS,
}


@for_show
def examine(model: object) -> None:
    """Show a model beside what the runtime makes of it, and what `labkit.why` says.

    Args:
        model: What `lab.run` returned: a model, or a card on why there is none yet.
    """
    from IPython.display import display

    from labkit.views.graph.picture import Panel, draw

    if not isinstance(model, onnx.ModelProto):
        not_a_model = Card("Nothing to show yet", ("Your function should return a model.",))
        display(model if isinstance(model, Card) else not_a_model)
        return
    try:
        study = Study(model, run=False)
        found = why(study, attention=False)
    except LabkitError as error:
        display(Card("Nothing to show yet", (str(error),)))
        return
    if len(model.graph.node) <= MAX_DRAWN_NODES:
        groups = {i: "did not fuse" for miss in found.missed for at in miss.places for i in at}
        panels = Panel(study, "The file", groups=groups), Panel(study, "What runs", Level.ALL)
        display(draw(*panels, colours={"did not fuse": "orange"}))
    display(found)


@for_show
def show_norm() -> "StaticImage":
    """One of the encoder's layer norms, and what the runtime would make of it with Pow."""
    return _show_pattern("norms", "y_square", "With Pow, once optimised")


@for_show
def show_gelu() -> "StaticImage":
    """One of the encoder's GELUs, and what the runtime would make of it with Div."""
    return _show_pattern("gelus", "y_shrunk", "With Div, once optimised")


def _show_pattern(part: str, culprit: str, caption: str) -> "StaticImage":
    from labkit.views.graph.picture import Panel, draw

    model = models.single_pattern(part, repaired=False)
    groups = {models.node_outputs(model).index(culprit): "change this"}
    repaired = Study(models.single_pattern(part, repaired=True), run=False)
    panels = Panel(model, "As it came", groups=groups), Panel(repaired, caption, Level.ALL)
    return draw(*panels, colours={"change this": "orange"})


def race(variants: Mapping[str, Collection[str]], seconds: float) -> dict[str, tuple[int, Ratio]]:
    """For each set of repairs, the encoder's nodes once fused, and its time over the first's."""
    encoders = {name: models.encoder(repairs) for name, repairs in variants.items()}
    entries = {name: Entry(load(one), models.feeds_for(one)) for name, one in encoders.items()}
    timing = time_entries(entries, seconds)
    return {
        name: (len(models.operators(one)), timing.ratio(name)) for name, one in encoders.items()
    }


@for_show
def show_race() -> "StaticImage":
    """What each repair does to the number of nodes, and to the time."""
    from labkit.course import colour, plot

    results = race(VARIANTS, seconds=3)
    rows = range(len(results))
    counts, ratios = zip(*results.values(), strict=True)
    verdicts = ["", *(f"{ratio.value:.2f}×, {ratio.verdict}" for ratio in ratios[1:])]

    def paint(figure: "Figure") -> None:
        nodes, times = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
        nodes.bar_label(nodes.barh(rows, counts, 0.6, color=colour("line")), padding=3)
        nodes.set_yticks(rows, list(results))
        nodes.set(title="Nodes that run", xlim=(0, 1.15 * max(counts)))
        nodes.invert_yaxis()
        end = max(ratio.high for ratio in ratios)
        for row, ratio, verdict in zip(rows, ratios, verdicts, strict=True):
            times.barh(row, ratio.value, 0.6, color=colour("blue-tint"), edgecolor=colour("blue"))
            times.plot([ratio.low, ratio.high], [row, row], "|-", color=colour("ink"))
            times.text(end + 0.04, row, verdict, va="center")
        times.axvline(1, linestyle=":", color=colour("muted"))
        times.set(title="Time, with its 95% interval", xlim=(0, 1.75 * end), xticks=[0, 0.5, 1])

    sentence = "; ".join(f"{name}: {n} nodes, {ratio}" for name, (n, ratio) in results.items())
    return plot(paint, f"Nodes and time after each repair. {sentence}.", (8.5, 3.1))
