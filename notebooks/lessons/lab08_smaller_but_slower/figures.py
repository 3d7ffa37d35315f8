"""The lab's pictures and tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import onnx

import labkit
from labkit.course import Level, StaticImage, Table, colour, for_show, plot

from . import measuring, models, saturation
from .measuring import Measured
from .models import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# For each field of a variant that a chart can show: the chart's title, and a bar's label.
COLUMNS: dict[str, tuple[str, Callable[[Measured], str]]] = {
    "size": ("Size\nof the file", lambda one: f"{one.size / 1000:.0f} kB"),
    "nodes": ("Nodes\nat ALL", lambda one: str(one.nodes)),
    "unoptimised_error": ("Error\nat DISABLE_ALL", lambda one: f"{one.unoptimised_error:.1%}"),
    "error": ("Error\nat ALL", lambda one: f"{one.error:.1%}"),
    "time": ("Time\nat ALL", lambda one: f"{one.time:.2f}×"),
}


@for_show
def show(measured: Sequence[Measured], *columns: str) -> StaticImage:
    """A bar chart of the variants for each of the `columns`, which are keys of `COLUMNS`."""
    rows = range(len(measured))

    def paint(figure: "Figure") -> None:
        charts = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
        for chart, column in zip(charts, columns, strict=True):
            title, label = COLUMNS[column]
            values = ends = [getattr(one, column) for one in measured]
            chart.barh(rows, values, 0.6, color=colour("blue-tint"), edgecolor=colour("blue"))
            if column == "time":
                ends = _draw_intervals(chart, measured)
            longest = max(ends)
            if column.endswith("error"):  # the two errors are drawn to one scale
                longest = max(max(one.error, one.unoptimised_error) for one in measured)
            for row, end, one in zip(rows, ends, measured, strict=True):
                chart.text(end + 0.03 * longest, row, label(one), va="center")
            chart.set(title=title, xlim=(0, 1.35 * longest), xticks=[])
            chart.spines["bottom"].set_visible(False)
        charts[0].set_yticks(rows, [one.name for one in measured])
        charts[0].invert_yaxis()
        if "time" in columns:
            note = f"Times are on one thread, relative to {measured[0].name}, with 95% intervals."
            figure.supxlabel(note, fontsize="small", color=colour("muted"))

    described = (
        f"{title}: {'; '.join(f'{one.name} {label(one)}' for one in measured)}."
        for title, label in (COLUMNS[column] for column in columns)
    )
    return plot(paint, " ".join(described).replace("\n", " "), (8.5, 1.2 + 0.4 * len(measured)))


def _draw_intervals(chart: "Axes", measured: Sequence[Measured]) -> list[float]:
    """Draw the interval of each time but the baseline's, and return where each one ends."""
    for row, one in enumerate(measured[1:], 1):
        chart.plot([one.ratio.low, one.ratio.high], [row, row], "|-", color=colour("ink"))
    return [one.ratio.high for one in measured]


@for_show
def show_float_nodes(model: onnx.ModelProto) -> StaticImage:
    """What x86-64 makes of a quantised model, with the nodes that run in float marked."""
    saved = measuring.optimised(model, measuring.X86_RULE, Level.EXTENDED)
    integer = (i for i, node in enumerate(saved.graph.node) if node.op_type.startswith("QLinear"))
    groups = dict.fromkeys(integer, "integer")
    groups |= dict.fromkeys(models.float_nodes(saved), "float")
    return labkit.draw(
        saved,
        captions=["At EXTENDED, under the rule of x86-64"],
        groups=groups,
        colours={"float": "orange", "integer": "green"},
    )


@for_show
def show_one_sum(
    model: onnx.ModelProto, image: Array, dot: Callable[[Array, Array], Any] | None = None
) -> Table:
    """One dot product of the network's first Conv: exact, by the learner's `dot`, and measured."""
    operands = saturation.first_conv_operands(model, image)
    exact = int(saturation.pair_sums(*operands).sum())
    clipped = int((dot or saturation.saturating_dot)(*(each.copy() for each in operands)))
    measured = saturation.dot_on_this_cpu(*operands)
    rows = [
        ("Exact arithmetic", f"{exact:,}"),
        ("Your saturating_dot" if dot else "The workbook's saturating_dot", f"{clipped:,}"),
        ("The runtime's MatMulInteger, on this CPU", f"{measured:,}"),
    ]
    findings = {
        clipped: "This CPU saturates: it gets the same wrong sum as the numpy function.",
        exact: "This CPU gets the exact sum. One that saturates gets the sum in the second row.",
    }
    finding = findings.get(measured, "This CPU gets neither sum, so its kernel works another way.")
    return Table(["Computed by", "Sum"], rows, "One filter on one window of the image", [finding])


@for_show
def show_saturation(
    source: onnx.ModelProto, variants: Mapping[str, onnx.ModelProto], images: Sequence[Array]
) -> StaticImage:
    """For each variant with uint8 activations, its pair sums, and its error with and without them.

    Args:
        source: The float model.
    """
    expected = measuring.outputs(source, images)
    simulated = {name: saturation.simulate(model, images) for name, model in variants.items()}
    errors = {
        name: {
            "DISABLE_ALL": measuring.relative_error(expected, measuring.outputs(model, images)),
            "ALL, on this CPU": measuring.relative_error(
                expected, measuring.outputs(model, images, Level.ALL)
            ),
            "No VNNI, simulated": measuring.relative_error(expected, simulated[name].outputs),
        }
        for name, model in variants.items()
    }
    largest = max(error for found in errors.values() for error in found.values())

    def paint(figure: "Figure") -> None:
        charts = figure.subplots(len(variants), 2, squeeze=False)
        for name, (sums, bars) in zip(variants, charts, strict=True):
            _draw_pair_sums(sums, name, simulated[name])
            tints = [colour(tint) for tint in ("blue-tint", "blue-tint", "orange-tint")]
            edges = [colour(edge) for edge in ("blue", "blue", "orange")]
            drawn = bars.barh(*zip(*errors[name].items(), strict=True), 0.6, color=tints, ec=edges)
            bars.bar_label(drawn, fmt="{:.1%}", padding=3)
            bars.set(title="Error", xlim=(0, 1.25 * largest), xticks=[])
            bars.spines["bottom"].set_visible(False)
            bars.invert_yaxis()

    described = (
        f"The error of {name}: {'; '.join(f'{how} {error:.1%}' for how, error in found.items())}."
        for name, found in errors.items()
    )
    return plot(paint, " ".join(described), (8.5, 2.3 * len(variants)))


def _draw_pair_sums(chart: "Axes", name: str, simulated: saturation.Simulated) -> None:
    if not simulated.counts.any():
        chart.set(title=f"{name}: no 16-bit sums", xticks=[], yticks=[])
        chart.text(
            0.5, 0.5, "The kernel for uint8 weights\nadds in 32 bits.", ha="center", va="center"
        )
        return
    limits = saturation.LOWEST, saturation.HIGHEST
    chart.stairs(simulated.counts, saturation.EDGES, fill=True, color=colour("line"))
    outside = simulated.counts * saturation.CLIPPED
    chart.stairs(outside, saturation.EDGES, fill=True, color=colour("orange"))
    for limit in limits:
        chart.axvline(limit, linestyle=":", color=colour("ink"))
    share = f"{simulated.clipped_share:.2%}" if simulated.clipped_share else "none"
    chart.set(
        title=f"{name}: {share} clipped",
        xlabel="Sum of a pair of products",
        ylabel="Pairs",
        xticks=[limits[0], 0, limits[1]],
        yscale="log",
        ylim=(1, None),
    )
