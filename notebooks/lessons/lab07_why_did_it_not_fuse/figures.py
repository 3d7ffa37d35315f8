"""The lab's pictures."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import onnx

from labkit.course import Card, LabkitError, Level, Study, for_show, load
from labkit.explain.why import why
from labkit.explain.why.results import Explanation
from labkit.timing.bench import Entry, time_entries
from labkit.timing.timer import Timing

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
        found = why(study, attention=False, what_if=False)
    except LabkitError as error:
        display(Card("Nothing to show yet", (str(error),)))
        return
    if len(model.graph.node) <= MAX_DRAWN_NODES:
        groups = dict.fromkeys(unfused_nodes(study, found), "did not fuse")
        panels = Panel(study, "The file", groups=groups), Panel(study, "What runs", Level.ALL)
        display(draw(*panels, colours={"did not fuse": "orange"}))
    display(found)


def unfused_nodes(study: Study, found: Explanation) -> list[int]:
    """The file's nodes that joined no other node of their missed pattern.

    A pattern can fuse in part, as when MatMul and Add become a Gemm and only the Relu is left.
    """
    origins = study.history.at(Level.ALL).origins
    unfused: list[int] = []
    for place in (place for miss in found.missed for place in miss.places):
        joined = (set(place).intersection(origin.sources) for origin in origins)
        unfused += sorted(set(place).difference(*(nodes for nodes in joined if len(nodes) > 1)))
    return unfused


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


def race(variants: Mapping[str, Collection[str]], seconds: float) -> tuple[list[int], Timing]:
    """For each set of repairs, how many nodes of the encoder run, and how long they take."""
    encoders = {name: models.encoder(repairs) for name, repairs in variants.items()}
    entries = {name: Entry(load(one), models.feeds_for(one)) for name, one in encoders.items()}
    return [len(models.operators(one)) for one in encoders.values()], time_entries(entries, seconds)


@for_show
def show_race() -> "StaticImage":
    """What each repair does to the number of nodes, and to the time."""
    from labkit.course import colour, plot

    counts, timing = race(VARIANTS, seconds=3)
    rows, ratios = range(len(counts)), [timing.ratio(name) for name in VARIANTS]
    alone, last = timing.ratio("Dense layers reshaped"), timing.ratio("All three", against="Both")
    dense = (
        f"Reshaping the dense layers, alone: {alone.value:.2f}× the time, {alone.verdict}.\n"
        f"After the other two repairs: {last.value:.2f}× the time of Both, {last.verdict}."
    )
    verdicts = ["", *(f"{ratio.value:.2f}×, {ratio.verdict}" for ratio in ratios[1:])]

    def paint(figure: "Figure") -> None:
        nodes, times = figure.subplots(1, 2, sharey=True, width_ratios=[2, 3])
        nodes.bar_label(nodes.barh(rows, counts, 0.6, color=colour("line")), padding=3)
        nodes.set_yticks(rows, list(VARIANTS))
        nodes.set(title="Nodes that run", xlim=(0, 1.15 * max(counts)))
        nodes.invert_yaxis()
        end = max(ratio.high for ratio in ratios)
        for row, ratio, verdict in zip(rows, ratios, verdicts, strict=True):
            times.barh(row, ratio.value, 0.6, color=colour("blue-tint"), edgecolor=colour("blue"))
            times.plot([ratio.low, ratio.high], [row, row], "|-", color=colour("ink"))
            times.text(end + 0.04, row, verdict, va="center")
        times.axvline(1, linestyle=":", color=colour("muted"))
        times.set(title="Time, with its 95% interval", xlim=(0, 1.75 * end), xticks=[0, 0.5, 1])
        figure.supxlabel(dense, fontsize="medium")

    results = zip(VARIANTS, counts, ratios, strict=True)
    sentence = "; ".join(f"{name}: {count} nodes, {ratio}" for name, count, ratio in results)
    return plot(paint, f"Nodes and time after each repair. {sentence}. {dense}", (8.5, 3.5))
