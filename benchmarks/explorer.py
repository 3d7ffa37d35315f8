"""The explorer: a level toggle against a bare ipywidgets one, and opening a large model."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

import labkit
from benchmarks.harness import Ratio, python, side_by_side
from labkit.report.document import Report
from tests import cases
from tests.support import light

BARE = """
import ipywidgets
ready = {level: labkit.draw("lab.onnx", level=level).svg for level in ("BASIC", "EXTENDED")}
toggle, picture = ipywidgets.ToggleButtons(options=list(ready)), ipywidgets.HTML(ready["BASIC"])
toggle.observe(lambda change: setattr(picture, "value", ready[change.new]), "value")
ipywidgets.VBox([toggle, picture])
"""
# From the click until the frame with the new picture has been painted.
REDRAW = """(output, level) => new Promise((done) => {
    const buttons = [...output.querySelectorAll("button")];
    const started = performance.now();
    new MutationObserver((changes, observer) => {
        const added = changes.flatMap((change) => [...change.addedNodes]);
        if (!added.some((node) => node.nodeName === "svg")) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    }).observe(output, {childList: true, subtree: true});
    buttons.find((button) => button.textContent.startsWith(level)).click();
})"""
OPEN = """
import sys, labkit
from labkit.views.explorer.widget import Explorer
Explorer(labkit.explore(sys.argv[1]))
"""


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _opening(Path(folder))
        yield _toggling(Path(folder))


def _opening(folder: Path) -> Iterator[Ratio]:
    from labkit.views.explorer.widget import Explorer

    model = light("densenet121")
    times = side_by_side(
        lambda: python("-c", OPEN, model),
        lambda: python("-m", "labkit", "report", model, "--out", folder),
        rounds=3,
    )
    yield Ratio("explore densenet121 / its report, each in a new process", *times, at_most=2)

    def explore() -> None:
        Explorer(labkit.explore(model)).close()

    times = side_by_side(explore, lambda: Report(labkit.Study(model)).write(folder), rounds=3)
    yield Ratio("explore densenet121 / its report, with everything imported", *times)


def _toggling(folder: Path) -> Ratio:
    from tests.browser.harness import Tab, chromium, jupyterlab

    with jupyterlab(folder / "lab") as server, chromium() as browser:
        onnx.save(cases.lab(), server.folder / "lab.onnx")
        tab = Tab(browser, server)
        tab.run("import labkit", "labkit.explore('lab.onnx', 'basic')", BARE)
        times: dict[int, list[float]] = {1: [], 2: []}
        for level in ["EXTENDED", "BASIC"] * 10:
            for cell, found in times.items():
                output = tab.output(cell)
                output.get_by_role("button", name=level).first.wait_for()
                found.append(output.evaluate(REDRAW, level))
        tab.close()
    ours, bare = (statistics.median(found[2:]) for found in times.values())
    return Ratio("explorer level toggle / bare ipywidgets toggle", ours, bare, at_most=2, unit="ms")
