"""`compare`: two models, or two levels, with a plot of the error along the graph."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labkit.explain.compare import Divergence, divergence
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike
from labkit.measure.study import Study, as_study
from labkit.views.figure import colour, literal, plot
from labkit.views.static_image import ImageAndTable, StaticImage

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def compare(
    a: ModelLike | Study,
    b: ModelLike | Study | None = None,
    *,
    level: Level | str | None = None,
    tolerance: float | None = None,
) -> "PlottedDivergence":
    """Find where two models, or two levels of one, diverge: by output and by tensor.

    Args:
        a: A path, a `ModelProto`, or a `Study`, which chooses the inputs.
        b: A model with the same inputs and outputs. Without it, `a` unoptimised is compared with
            `a` at `level`.
        level: By default ORT_DISABLE_ALL for both of two models, and ORT_ENABLE_ALL for one.
        tolerance: The share of a tensor's magnitude that may differ, in place of labkit's own.
    """
    other = None if b is None else as_study(b).model
    chosen = None if level is None else Level.parse(level)
    return PlottedDivergence(**vars(divergence(as_study(a), other, chosen, tolerance)))


@dataclass(frozen=True, repr=False)
class PlottedDivergence(Divergence):
    """A divergence that shows its plot too."""

    def _repr_html_(self) -> str:
        return ImageAndTable(self.plot(), self.table())._repr_html_()

    def plot(self) -> StaticImage:
        """Each tensor's difference, in the order of running, against the tolerance."""
        shares = [gap.relative for gap in self.tensors]
        sizes = [share for share in (*shares, self.tolerance) if 0 < share < math.inf] or [1]
        # A log scale has no place for zero or infinity, so each gets a row at one end.
        floor = 10.0 ** (math.floor(math.log10(max(min(sizes), 1e-30))) - 1)
        ceiling = 10.0 ** (math.ceil(math.log10(min(max(sizes), 1e30))) + 1)
        heights = [min(max(share, floor), ceiling) for share in shares]
        places, first = range(1, len(shares) + 1), self.first

        def label(value: float, _: object) -> str:
            return "identical" if math.isclose(value, floor) else f"{value:.0e}"

        def paint(figure: "Figure") -> None:
            axes = figure.subplots()
            axes.set(yscale="log", ylim=(floor / 2, ceiling * 2), title="The error along the graph")
            axes.set(xlabel="Tensors, in the order of running", ylabel="Relative difference")
            decades = range(round(math.log10(floor)), round(math.log10(ceiling)) + 1)
            axes.set_yticks([10.0**power for power in decades[:: len(decades) // 8 + 1]])
            axes.yaxis.set_major_formatter(label)
            axes.minorticks_off()
            axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
            edge = max(self.tolerance, floor)
            axes.axhspan(floor / 2, edge, color=colour("green-tint"), linewidth=0)
            allowed = f"tolerance, {self.tolerance:g}"
            axes.axhline(edge, color=colour("green"), linestyle="--", label=allowed)
            size = 5 if len(shares) < 60 else 2.5
            axes.plot(places, heights, "o-", color=colour("blue"), markersize=size, linewidth=0.7)
            if first:
                at, named = (
                    self.tensors.index(first),
                    f"first to diverge: {literal(first.name, 48)}",
                )
                axes.plot(at + 1, heights[at], "X", color=colour("red"), ms=11, label=named)
            figure.legend(loc="outside lower left", ncols=2)

        return plot(paint, f"The error along the graph. {self.finding}", (7, 3.4))
