"""Two plots of a study: the operators at each level, and each level's error."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from labkit.errors import one_line
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike
from labkit.measure.model.graph import Graph
from labkit.measure.study import Study, as_study
from labkit.measure.verdict.distance import Gap
from labkit.text import tally
from labkit.views.figure import colour, literal, plot
from labkit.views.static_image import StaticImage
from labkit.views.wording import node_count, translate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MAX_ROWS = 18  # operators named; the rest share a row


def operators(model: ModelLike | Study, lang: str = "en") -> StaticImage:
    """How many nodes of each operator the file has, and each level. Vendors' are hatched."""
    study = as_study(model, run=False)
    graphs: dict[str, Graph | None] = {translate(lang, "file"): study.model.graph}
    graphs |= {v.name: None if study.at(v).error else study.at(v).graph for v in Level}
    nodes = {name: graph.nodes for name, graph in graphs.items() if graph}
    counts = {name: Counter(node.label for node in found) for name, found in nodes.items()}
    vendors = {node.label for found in nodes.values() for node in found if not node.standard}
    peak = Counter[str]()
    for count in counts.values():
        peak |= count
    named = sorted(peak, key=lambda label: (label not in vendors, -peak[label]))[:MAX_ROWS]
    named.sort(key=lambda label: (label in vendors, -peak[label]))
    rest = peak.keys() - named
    labels = [literal(label, 40) for label in named]
    bars = {name: [count[label] for label in named] for name, count in counts.items()}
    if rest:
        labels.append(translate(lang, "others"))
        for name, count in counts.items():
            bars[name].append(sum(count[label] for label in rest))
    most = max([1, *(size for sizes in bars.values() for size in sizes)])

    def paint(figure: "Figure") -> None:
        figure.suptitle(translate(lang, "operators"), x=0.012, ha="left", weight="bold", size=11)
        for axes, name in zip(figure.subplots(1, len(graphs), sharey=True), graphs, strict=True):
            size = node_count(len(nodes[name]), lang) if name in nodes else translate(lang, "fails")
            axes.set_title(f"{name}\n{size}", size=9.5, weight="normal")
            axes.set(xlim=(0, most * 1.45), ylim=(max(len(labels), 1) - 0.4, -0.6), xticks=[])
            axes.set_yticks(range(len(labels)), labels)
            axes.tick_params(length=0, labelsize=9.5)
            axes.spines["bottom"].set_visible(False)
            for row in range(0, len(labels), 2):
                axes.axhspan(row - 0.5, row + 0.5, color=colour("panel"), linewidth=0, zorder=0)
            for row, count in enumerate(bars.get(name, ())):
                if count:
                    _bar(axes, row, count, row < len(named) and named[row] in vendors)

    descriptions = [
        f"{name}: {one_line(tally(counts[name].elements()), 200)}"
        if name in counts
        else f"{name}: {translate(lang, 'fails')}"
        for name in graphs
    ]
    return plot(
        paint,
        ". ".join([translate(lang, "operators"), *descriptions]),
        (9, 1.15 + 0.25 * len(labels)),
    )


def _bar(axes: "Axes", row: int, count: int, vendor: bool) -> None:
    fill, edge = ("orange-tint", "orange") if vendor else ("blue", "blue")
    hatch = "////" if vendor else None
    bar = axes.barh(row, count, 0.62, color=colour(fill), edgecolor=colour(edge), hatch=hatch)
    axes.bar_label(bar, [f"{count:,}"], padding=3, size=9)


def errors(model: ModelLike | Study, lang: str = "en") -> StaticImage:
    """How far each level's answers are from the unoptimised ones, against the tolerance."""
    study = as_study(model)
    equality = study.equality
    allowed = equality.tolerance.relative
    limit = (
        translate(lang, "tolerance", share=f"{allowed:g}") if allowed else translate(lang, "exact")
    )
    gaps = [equality.levels.get(level) for level in Level]
    descriptions = [translate(lang, "baseline"), *(_gap_label(gap, lang) for gap in gaps[1:])]
    shares = [gap.relative for gap in gaps if gap and 0 < gap.relative < math.inf]
    shares += [allowed] if allowed else []
    low = 10.0 ** (math.floor(math.log10(max(min(shares, default=1), 1e-30))) - 2)
    high = 10.0 ** (math.ceil(math.log10(min(max(shares, default=1), 1e30))) + 2)
    title = translate(lang, "errors")
    title += f" ({translate(lang, 'undecided')})" if equality.verdict == "undecided" else ""

    def paint(figure: "Figure") -> None:
        axes = figure.subplots()
        axes.set(xscale="log", xlim=(low, high), ylim=(len(gaps) - 0.5, -0.6), title=title)
        axes.set_yticks(range(len(gaps)), [level.name for level in Level])
        axes.tick_params(axis="y", length=0, pad=9)
        axes.minorticks_off()
        # Plain exponents: mathtext's parser takes longer to start than the plot takes to draw.
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:.0e}")
        edge = allowed or low
        axes.axvspan(low, edge, color=colour("green-tint"), linewidth=0)
        axes.axvline(edge, color=colour("green"), linestyle="--")
        beside: dict[str, Any] = {"xytext": (8, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(limit, (edge, 0 if allowed else -0.4), color=colour("green"), **beside)
        for row, (gap, words) in enumerate(zip(gaps, descriptions, strict=True)):
            within_tolerance = gap is not None and gap.within(allowed)
            tone = colour("blue" if within_tolerance else "red")
            measurable = gap is not None and 0 < gap.relative < math.inf
            x = min(max(gap.relative, low), high) if gap and measurable else low
            axes.plot([low, x], [row, row], color=tone, linewidth=2)
            axes.plot(
                x, row, "o" if within_tolerance else "X", color=tone, markersize=8, clip_on=False
            )
            axes.annotate(words, (x, row), **beside)

    readings = [f"{level}: {words}" for level, words in zip(Level, descriptions, strict=True)]
    return plot(paint, ". ".join([title, limit, *readings]), (7.5, 2.3))


def _gap_label(gap: Gap | None, lang: str) -> str:
    if gap is None:
        return translate(lang, "fails")
    if not math.isfinite(gap.relative):
        return translate(lang, "mismatch")
    return f"{gap.relative:.2g}" if gap.relative else translate(lang, "identical")
