"""Time against MACs for every width, with a slider that picks one out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from labkit.course import Level, StaticImage, colour, for_show, plot
from labkit.kernel import is_interactive
from labkit.timing.timer import Ratio
from labkit.views import live

from .evidence import Evidence
from .experiments import PAIR
from .stills import footnote

if TYPE_CHECKING:
    from matplotlib.figure import Figure


STYLES = {Level.ALL: ("blue", "o-"), Level.EXTENDED: ("orange", "s--")}


@for_show
def show_sweep(evidence: Evidence, extended: bool = False) -> None:
    """The sweep at ORT_ENABLE_ALL, and at ORT_ENABLE_EXTENDED too if asked."""
    from IPython.display import display

    levels = list(STYLES) if extended else [Level.ALL]
    evidence.result("sweep", afresh=not extended)  # the second picture adds to the first
    first = picture(evidence, levels, PAIR[1])
    if not is_interactive():
        display(first)
        return
    import ipywidgets

    widths = [point["width"] for point in evidence.result("sweep")]
    slider = ipywidgets.IntSlider(
        PAIR[1], min=widths[0], max=widths[-1], description="Width", layout={"width": "36em"}
    )
    slider.continuous_update = False
    view = ipywidgets.HTML(first._repr_html_())

    def move(change: Any) -> None:
        view.value = picture(evidence, levels, change.new)._repr_html_()

    slider.observe(move, "value")
    live.show(ipywidgets.VBox([slider, view]).add_class("lk-live"), first)


def picture(evidence: Evidence, levels: Sequence[Level], width: int) -> StaticImage:
    points = {point["width"]: point for point in evidence.result("sweep")}
    base, chosen = points[PAIR[0]], points[width]
    work = f"Width {width} against {PAIR[0]}: MACs {chosen['macs'] / base['macs']:.2f}×"
    times = " and ".join(f"{Ratio(*chosen['ratios'][at])} at {at.name}" for at in levels)
    title = f"{work}\nTime {times}"

    def place(point: dict[str, Any], level: Level) -> tuple[float, float]:
        return point["macs"] / 1e6, point[level][0] * 1e3

    def paint(figure: "Figure") -> None:
        axes = figure.subplots()
        for level in levels:
            ink, style = STYLES[level]
            line = zip(*(place(point, level) for point in points.values()), strict=True)
            axes.plot(*line, style, ms=4, lw=1.2, color=colour(ink), label=level.value)
            for point in points.values():
                bounds = [1e3 * bound for bound in point[level][1:]]
                axes.vlines(point["macs"] / 1e6, *bounds, color=colour(ink), alpha=0.5)
            axes.plot(*place(chosen, level), "o", ms=12, mfc="none", mec=colour("ink"), mew=1.5)
        for size in (size for size in points if size % 4 == 0):
            spot = place(points[size], Level.ALL)
            axes.annotate(str(size), spot, (9, -13), textcoords="offset points", ha="center")
        axes.set(title=title, xlabel="Millions of MACs", ylabel="Milliseconds")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.grid()
        axes.legend(loc="upper left")
        footnote(
            figure,
            (
                f"{evidence.source()}. Numbers are widths; brackets and upright "
                "lines are 95% intervals."
            ),
        )

    return plot(paint, f"{work}, time {times}. {evidence.source()}.", (8, 4.2))
