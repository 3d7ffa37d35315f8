"""The playground: from the end of the pause to the new picture, against a warm `explore`."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Ratio
from labkit.play.menu import own_item
from labkit.play.puzzles import puzzles

ROUNDS = 9  # the first warms both sides up
# Shift+Enter ends the pause at once. The time runs until the picture is painted.
REDRAW = """(view, text) => new Promise((done) => {
    const box = view.querySelector("textarea");
    box.value = text;
    box.dispatchEvent(new Event("input"));
    const started = performance.now();
    new MutationObserver((changes, observer) => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    }).observe(view.querySelector(".lk-after"), {childList: true});
    box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", shiftKey: true}));
})"""
# `explore` gets only the kernel's part: its time has no messages and no painting.
EXPLORE = """
import time
model = graph.model
started = time.perf_counter()
labkit.explore(model).state()
print(1000 * (time.perf_counter() - started))
"""


def measure() -> Iterator[Ratio]:
    from tests.browser.harness import Tab, chromium, jupyterlab

    texts = {"dense layer": own_item().text, "layer norm": puzzles()["norm"].text}
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyterlab(Path(folder)) as server,
        chromium() as browser,
    ):
        tab = Tab(browser, server)
        tab.run("import labkit\ngraph = labkit.playground()\ngraph", EXPLORE)
        for name, text in texts.items():
            ours, theirs = [], []
            for turn in range(ROUNDS):
                view = tab.output(0).locator(".lk-playground")
                ours.append(view.evaluate(REDRAW, f"{text}# {turn}"))
                tab.run_cell(1)
                theirs.append(float(tab.cells()[1]["outputs"][-1]["text"]))
            times = statistics.median(ours[1:]), statistics.median(theirs[1:])
            yield Ratio(f"playground edit / explore, {name}", *times, at_most=2, unit="ms")
        tab.close()
