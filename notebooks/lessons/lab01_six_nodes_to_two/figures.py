"""The figures that the notebook shows between exercises, and the model files behind them."""

import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx

from labkit import files
from labkit.course import Card, LabkitError, Level, Study, Table, Work, for_show
from labkit.course.damage import protect
from labkit.errors import one_line
from labkit.kernel import is_interactive
from labkit.measure.sessions.runtime import captured_log
from labkit.measure.shipping.saving import save_optimised

from . import models
from .checks.graph import build_learner_graph, require_valid_graph, why_unsuitable
from .checks.unaided import run_guarded
from .predictions import ROWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from labkit.course import StaticImage


SCRATCH = "lab01_files"
EXAMPLES: dict[str, Callable[[], onnx.ModelProto]] = {
    "wide_layer": models.wide_layer,
    "small_convnet": models.small_convnet,
    "float32": lambda: models.variants()[0],
    "int8": lambda: models.variants()[1],
}


def example(name: str) -> str:
    """Write one of the lesson's models to `lab01_files`, and give its path.

    Args:
        name: "wide_layer", "small_convnet", "float32" or "int8".
    """
    if name not in EXAMPLES:
        raise LabkitError(f"There is no example {name!r}; use one of {', '.join(EXAMPLES)}.")
    return _save(name, EXAMPLES[name]().SerializeToString())


def working_graph() -> str:
    """The path of the graph for the later steps: the learner's if it fuses, else the reference."""

    def examine(work: Work) -> tuple[bytes, str]:
        content = build_learner_graph(work).SerializeToString()
        return content, why_unsuitable(require_valid_graph(content))

    own, _ = run_guarded(examine, sys._getframe(1).f_globals)
    if own and not own[1]:
        path = _save("graph", own[0])
        _show(Card("Going on with your graph", (f"It is saved as `{path}`.",)))
        return path
    path = _save("reference", models.six_nodes().SerializeToString())
    why = (
        f"Yours is valid and keeps its point, but would hide what comes next. {own[1]}"
        if own
        else "When yours passes its check, run this cell again to go on with your own."
    )
    _show(Card("Going on with the workbook's graph", (f"It is saved as `{path}`. {why}",)))
    return path


@contextmanager
def runtime_log() -> Iterator[None]:
    """Show what ONNX Runtime logs meanwhile. Left alone, it would go to standard error."""
    with captured_log() as log:
        yield
    lines = [re.sub(r"^.*?\[\w:onnxruntime.*?\] ", "", line) for line in log.text.splitlines()]
    said = tuple(filter(None, lines)) or ("Nothing, on this machine.",)
    _show(Card("ONNX Runtime logged", said, "#c98a00"))


@for_show
def level_toggle(path: str) -> None:
    """Draw the model at `path`, with a button for each level. A batch run draws all four."""
    from labkit.views.graph.picture import draw

    study = Study(path, run=False)
    image = draw(study, level=list(Level))
    if not is_interactive():
        _show(image)
        return
    import ipywidgets

    from labkit.views.live import show

    buttons = ipywidgets.ToggleButtons(
        options=[level.value for level in Level], style={"button_width": "auto"}
    )
    picture = ipywidgets.HTML()

    def redraw(change: object = None) -> None:
        captions = ["The file", buttons.value]
        picture.value = draw(study, level=[None, buttons.value], captions=captions)._repr_html_()

    buttons.observe(redraw, "value")
    redraw()
    show(ipywidgets.VBox([buttons, picture]).add_class("lk-live"), image)


@for_show
def rounding_plot(path: str) -> "StaticImage":
    """Plot how far ALL moves each number that the model at `path` gives, against its size."""
    from labkit.course import colour, plot

    study = Study(path, rows=ROWS, search=False)
    before, after = (study.answers(level)[0]["y"] for level in (Level.DISABLE_ALL, Level.ALL))
    moved = before != after
    size, gap = np.abs(before[moved]), np.abs(before - after)[moved]
    failed = ~np.isclose(after, before)[moved]
    largest = float(np.abs(before).max())

    def paint(figure: "Figure") -> None:
        axes = figure.subplots()
        span = np.geomspace(size.min(initial=0.1) / 2 or 1e-3, largest * 1.5)
        dots: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0}
        axes.loglog(
            size[~failed], gap[~failed], ".", alpha=0.35, label="a number that moved", **dots
        )
        label = f"fails np.allclose ({failed.sum()} numbers)"
        axes.loglog(size[failed], gap[failed], "o", color=colour("red"), label=label, **dots)
        label = "what np.allclose allows"
        axes.loglog(span, 1e-8 + 1e-5 * span, "--", color=colour("red"), label=label)
        label = "1e-7 of the largest output"
        axes.axhline(largest * 1e-7, color=colour("green"), label=label)
        # Plain labels, because typesetting powers of ten takes longer than all the rest.
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.set(xlabel="Size of the number", ylabel="How far it moved")
        axes.set_title("Near zero, rounding is large beside the number itself")
        axes.legend(loc="upper left")

    alt = (
        f"{moved.sum():,} numbers moved, by at most {gap.max(initial=0):.2g}; "
        f"{failed.sum()} of them fail np.allclose."
    )
    return plot(paint, alt, (7.5, 3.6))


@for_show
def second_opinions(path: str) -> Table:
    """What each other runtime here makes of the model at `path`, saved at BASIC and at ALL."""
    from labkit.backends import web
    from labkit.backends.verify import verify

    study, levels = Study(path, search=False), (Level.BASIC, Level.ALL)
    with web.shared_worker(), tempfile.TemporaryDirectory(prefix="labkit-") as folder:
        saved = [Path(folder) / f"{level}.onnx" for level in levels]
        for level, out in zip(levels, saved, strict=True):
            save_optimised(study.model, level, out)
        basic, top = (verify(out, study) for out in saved)
    rows = [
        [pair[0].runtime]
        + [
            f"refuses: {one_line(o.message, 70)}" if o.result == "refuses" else o.result
            for o in pair
        ]
        for pair in zip(basic.opinions, top.opinions, strict=True)
    ]
    header = ["Runtime", *(f"Saved at {level}" for level in levels)]
    return replace(top.table(), header=header, rows=rows, title="")


def _save(name: str, content: bytes) -> str:
    files.make_folder(Path(SCRATCH))
    files.write(Path(SCRATCH, f"{name}.onnx"), content)
    protect(Path(SCRATCH, f"{name}.onnx"))
    return f"{SCRATCH}/{name}.onnx"


def _show(value: object) -> None:
    from IPython.display import display

    display(value)
