"""Matplotlib figures as static images, without pyplot's import time or its global state."""

import io
import logging
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from labkit.errors import one_line
from labkit.views.static_image import StaticImage
from labkit.views.theme import COLOURS, SERIES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def colour(name: str) -> str:
    """A colour of the theme, such as `blue` or `muted`. It changes by itself on a dark page."""
    return COLOURS[name][0]


def literal(text: object, limit: int = 60) -> str:
    """A name from a model, escaped so that matplotlib does not read `$` as mathematics."""
    return one_line(text, limit).replace("$", r"\$")


def plot(
    paint: "Callable[[Figure], object]", alt: str, size: tuple[float, float] = (7.5, 3.2)
) -> StaticImage:
    """The figure that `paint` draws, `size` inches large. `alt` says what it shows."""
    # Its first import may announce a font cache on stderr, which costs marks under nbgrader.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    import matplotlib.style
    from matplotlib.figure import Figure

    out = io.StringIO()
    with matplotlib.style.context(["default", _style()]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        figure = Figure(figsize=size, layout="constrained")
        paint(figure)
        figure.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    svg = out.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return StaticImage(svg.replace("</style>", _theme_rules() + "</style>", 1), alt)


def _style() -> dict[str, Any]:
    from cycler import cycler

    inked = ("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor")
    return {
        **dict.fromkeys((*inked, "patch.edgecolor", "hatch.color"), colour("ink")),
        **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), colour("line")),
        "axes.prop_cycle": cycler(color=[colour(name) for name in SERIES]),
        "axes.axisbelow": True,
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 11,
        "axes.titleweight": "bold",
        "figure.constrained_layout.h_pad": 0.1,
        "figure.constrained_layout.w_pad": 0.1,
        "font.size": 10,
        "grid.color": colour("rule"),
        "legend.frameon": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "labkit",
    }


def _theme_rules() -> str:
    """CSS that replaces each light colour of the theme with its dark one, on a dark page."""
    dark = "".join(
        f'[style*="{part}: {light}"],[{part}="{light}"]{{{part}:{other}!important}}'
        for light, other in [*COLOURS.values(), ("#000000", COLOURS["ink"][1])]
        for part in ("fill", "stroke")
    )
    # Black is SVG's default, so matplotlib writes no fill for it.
    return f"@media (prefers-color-scheme:dark){{svg{{fill:{COLOURS['ink'][1]}}}{dark}}}"
