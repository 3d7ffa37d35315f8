"""The lab's static figures. Each says where its numbers come from."""

import statistics
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import onnx

from labkit.backends.web import WEB
from labkit.course import Level, StaticImage, build, colour, for_show, load, plot
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.runtime import open_session
from labkit.timing.layout import PASS, Layouts, layout_of
from labkit.timing.timer import stopwatch, thread_clock
from labkit.views.figure import literal
from labkit.views.graph.picture import Panel, draw

from ..models import rule
from ..models.networks import cnn, feeds, network
from .evidence import Evidence
from .experiments import PAIR

if TYPE_CHECKING:
    from matplotlib.figure import Figure


LAYOUT_COLOURS = {"blocked": "blue", "plain": "orange", "reorder": "red"}
RUNS = 400
DRIFT = 0.6  # how much slower the simulated laptop is by its last run


def footnote(figure: "Figure", text: str) -> None:
    figure.supxlabel(literal(text, 140), x=0.01, ha="left", fontsize=9, color=colour("muted"))


@for_show
def show_drift() -> StaticImage:
    """One model timed against itself in two orders, on a clock that drifts."""
    proto = cnn(PAIR[0])
    session = open_session(load(proto), Level.ALL, threads=1)
    watch = stopwatch(partial(session.run, None, feeds(proto)), thread_clock())
    watch(20)
    real = np.random.default_rng(0).permutation(watch(RUNS))  # shuffled, to remove real drift
    times = [1000 * t * (1 + DRIFT * i / len(real)) for i, t in enumerate(real)]
    orders = {
        "All of A, then all of B": "A" * (RUNS // 2) + "B" * (RUNS // 2),
        "Taking turns, ABBA": "AAAAABBBBBBBBBBAAAAA" * (RUNS // 20),
    }
    runs = {
        title: {job: [i for i, turn in enumerate(order) if turn == job] for job in "AB"}
        for title, order in orders.items()
    }

    titles = []
    for title, jobs in runs.items():
        a, b = (statistics.median(times[i] for i in jobs[job]) for job in "AB")
        titles.append(f"{title}: B ÷ A = {b / a:.2f}")

    def paint(figure: "Figure") -> None:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, title, jobs in zip(panels, titles, runs.values(), strict=True):
            for (job, places), marker in zip(jobs.items(), "o^", strict=True):
                axes.plot(places, [times[i] for i in places], marker, ms=2.5, label=job)
            axes.set(title=title, xlabel="Run", ylim=(0, 1.8 * statistics.median(times)))
        panels[0].set_ylabel("Milliseconds")
        panels[0].legend(loc="lower right", ncols=2, markerscale=2.5)
        footnote(figure, f"Real runs of one model, stretched by a simulated drift of {DRIFT:.0%}")

    return plot(paint, f"One model against itself as the machine slows. {'. '.join(titles)}.")


def _saved_model(evidence: Evidence, width: int) -> onnx.ModelProto:
    nodes = [
        onnx.helper.make_node(op_type, inputs, outputs, name, domain=domain)
        for op_type, domain, name, inputs, outputs in evidence.result("graphs")[str(width)]
    ]
    return build("saved (x) => (y)", nodes)


@for_show
def show_graphs(evidence: Evidence) -> StaticImage:
    """The two graphs saved at ORT_ENABLE_ALL, coloured by layout."""
    panels = []
    for width in PAIR:
        model = _saved_model(evidence, width)
        groups = [layout_of(node) for node in Graph.of(model).nodes]
        caption = f"Width {width}{' (recorded)' if evidence.recorded else ''}"
        panels.append(Panel(model, caption, groups=groups))
    return draw(*panels, colours=LAYOUT_COLOURS)


@for_show
def show_profile(evidence: Evidence) -> StaticImage:
    """Where the time goes in each of the two, layer by layer."""
    profiles = evidence.result("profile", afresh=True)
    narrow, wide = (profiles[str(width)] for width in PAIR)
    saved = Graph.of(_saved_model(evidence, PAIR[1]))
    kinds = {rule.layer_name(node.name): layout_of(node) for node in saved.nodes}
    extra = {name: wide[name] - narrow[name] for name in wide}
    plain = sum(more for name, more in extra.items() if kinds.get(name) == "plain")
    title = (
        f"Width {PAIR[1]} against {PAIR[0]}: {sum(extra.values()):+.0f} µs in all, "
        f"{plain:+.0f} in plain layers, "
        f"{extra['reorders']:+.0f} in reorders"
    )
    kinds["reorders"] = "reorder"

    def paint(figure: "Figure") -> None:
        axes, names = figure.subplots(), list(wide)
        left = [i - 0.2 for i in range(len(names))]
        axes.bar(left, list(narrow.values()), 0.38, color=colour("line"), label=f"width {PAIR[0]}")
        for kind, ink in (LAYOUT_COLOURS | {"other": "purple"}).items():
            chosen = [name for name in names if kinds.get(name, "other") == kind]
            places, heights = [names.index(n) + 0.2 for n in chosen], [wide[n] for n in chosen]
            axes.bar(places, heights, 0.38, color=colour(ink), label=f"width {PAIR[1]}, {kind}")
        axes.set(title=title, ylabel="Median microseconds")
        axes.set_xticks(range(len(names)), names)
        axes.grid(axis="y")
        axes.legend(loc="upper right")
        footnote(figure, f"{evidence.source()}. Width {PAIR[1]} has {Layouts.of(saved)}.")

    return plot(paint, f"{title}. {evidence.source()}.", (8, 3.6))


@for_show
def show_probe(evidence: Evidence) -> StaticImage:
    """Whether the optimiser converts a lone layer, for each number of input channels."""
    found = evidence.result("probe")
    title = f"Filled where the layer is converted to NCHWc; the block size is {evidence.block}"

    def paint(figure: "Figure") -> None:
        axes = figure.subplots()
        for row, op in enumerate(rule.OPERATORS):
            for count in found["tried"]:
                on = count in found[op]
                fill, ink = ("blue", "paper") if on else ("panel", "muted")
                axes.bar(count, 0.8, 0.9, row - 0.4, color=colour(fill))
                axes.text(count, row, count, ha="center", va="center", size=8, color=colour(ink))
        axes.set_yticks(range(len(rule.OPERATORS)), rule.OPERATORS)
        axes.set(title=title, xlabel="Input channels", xticks=[], ylim=(1.5, -0.5), xmargin=0.005)
        axes.spines[:].set_visible(False)
        footnote(figure, evidence.source())

    lists = "; ".join(f"{op} at {', '.join(map(str, found[op]))}" for op in rule.OPERATORS)
    alt = f"Converted with blocks of {evidence.block}: {lists}. {evidence.source()}."
    return plot(paint, alt, (9.5, 1.9))


@for_show
def show_targets(evidence: Evidence) -> StaticImage:
    """The same two models under every setting that the lab tried."""
    labels = {"all": "CPU, ALL", "extended": "CPU, EXTENDED", "disabled": f"CPU, ALL, no {PASS}"}
    if evidence.recorded:
        labels = {name: f"{label} (recorded)" for name, label in labels.items()}
    if WEB.present():
        labels["web"] = "WebAssembly, ALL (here)" if evidence.recorded else "WebAssembly, ALL"
    ratios = {label: evidence.ratio(name) for name, label in labels.items()}
    mac_ratio = network(PAIR[1]).macs / network(PAIR[0]).macs
    title = f"Time of width {PAIR[1]} over width {PAIR[0]}"

    def paint(figure: "Figure") -> None:
        axes = figure.subplots()
        for row, ratio in enumerate(ratios.values()):
            axes.barh(row, ratio.value, 0.6, color=colour("blue-tint"), edgecolor=colour("blue"))
            axes.plot([ratio.low, ratio.high], [row, row], "|-", color=colour("ink"))
            axes.text(max(ratio.high, mac_ratio) + 0.04, row, str(ratio), va="center")
        axes.axvline(mac_ratio, ls="--", color=colour("orange"))
        axes.set_yticks(range(len(ratios)), list(ratios))
        axes.invert_yaxis()
        axes.set(title=title, xlim=(0, 1.55 * max(mac_ratio, *(r.high for r in ratios.values()))))
        footnote(figure, f"{evidence.source()}. Dashed: the ratio of the MACs, {mac_ratio:.2f}.")

    said = "; ".join(f"{label}: {ratio}" for label, ratio in ratios.items())
    return plot(paint, f"{title}. {said}. {evidence.source()}.", (8, 2.7))
