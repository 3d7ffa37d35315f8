"""The explorer in a real JupyterLab. The `tab` fixtures also fail a test for any outside request."""

import re
import shutil

import nbformat
import onnx

from tests import cases
from tests.browser.explorer import level, nodes
from tests.browser.harness import expect, netron_nodes
from tests.views.support import nasty_model


def explorer(tab, model=None, *more):
    onnx.save(model or cases.lab(), tab.server.folder / "explored.onnx")
    tab.name = tab.run("import labkit", "labkit.explore('explored.onnx')", *more)
    view = tab.output(1).locator(".lk-explorer")
    expect(view).to_be_visible()
    return view


def printed(tab, index):
    return tab.cells()[index]["outputs"][0]["text"]


def test_after_a_restart_each_control_works_or_says_to_run_its_cell(projector):
    tab, toggle = (
        projector,
        """
import ipywidgets
from labkit.views.live import show
show(ipywidgets.Button(description="Needs a kernel").add_class("lk-live"), labkit.draw("explored.onnx"))
""",
    )
    view = explorer(tab, None, toggle)
    expect(tab.output(1).locator("img")).to_be_hidden()
    assert view.bounding_box()["height"] < tab.notebook.bounding_box()["height"]
    expect(tab.output(2).get_by_role("button")).to_be_visible()
    tab.restart_kernel()
    expect(tab.output(2).get_by_role("button")).to_be_hidden()
    assert note(tab.output(2)) == "Run this cell to use its controls."

    level(view, "BASIC").click()
    expect(nodes(view)).to_have_text(["Gemm", "Relu", "Mul"])
    for name in ("Netron", "Time"):
        view.get_by_role("button", name=name).click()
        expect(view.get_by_role("alert")).to_contain_text("run this cell again")
        expect(view.get_by_role("button", name=name)).to_have_attribute("aria-pressed", "false")


def note(output):
    """What the style sheet writes under a still picture."""
    still = output.locator(".lk-still")
    expect(still).to_be_visible()
    return still.evaluate("still => getComputedStyle(still, '::after').content").strip('"')


def test_netron_and_the_times_follow_the_level_even_after_a_slow_start(tab):
    # anywidget's two seconds for a script to load are made to run out at once.
    tab.context.add_init_script(
        """const timeout = AbortSignal.timeout.bind(AbortSignal);
        AbortSignal.timeout = (wait) => timeout(wait === 2000 ? 0 : wait);"""
    )
    complaints = []
    tab.page.on("pageerror", lambda error: complaints.append(error.message))
    view = explorer(tab)
    size = view.bounding_box()["height"]
    view.get_by_role("button", name="Netron").click()
    expect(netron_nodes(view, 1)).to_contain_text(["FusedGemm", "Mul"])
    expect(netron_nodes(view, 0)).to_have_count(6)
    level(view, "BASIC").click()
    expect(netron_nodes(view, 1)).to_contain_text(["Gemm", "Relu", "Mul"])
    assert view.bounding_box()["height"] == size
    view.get_by_role("button", name="Netron").click()
    expect(view.locator("iframe")).to_have_count(0)
    view.get_by_role("button", name="Time").click()
    expect(view.locator(".lk-after .lk-tag-text")).to_have_text([re.compile(r"\d%")] * 3)
    level(view, "ALL").click()
    expect(view.locator(".lk-after .lk-tag-text")).to_have_text([re.compile(r"\d%")] * 2)
    assert "[anywidget] Failed to initialize model." in complaints  # so the time did run out


def test_the_keyboard_reaches_everything_and_the_notebook_keeps_its_shortcuts(tab):
    view, keys = explorer(tab, None, "1"), tab.page.keyboard
    level(view, "ALL").focus()
    keys.press("ArrowLeft")
    keys.press("ArrowLeft")
    expect(level(view, "BASIC")).to_have_attribute("aria-pressed", "true")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        keys.press(key)
    expect(view).to_have_class(re.compile("lk-large"))
    keys.press("Space")
    expect(view).not_to_have_class(re.compile("lk-large"))
    for key in ("Tab", "Tab", "End"):
        keys.press(key)
    expect(nodes(view)).to_have_text(["FusedGemm", "Mul"])
    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    expect(nodes(view, "before", ".lk-selected")).to_have_text(["Gemm", "Relu"])
    keys.press("ArrowDown")
    expect(nodes(view, "after", ".lk-selected")).to_have_text(["Mul"])
    keys.press("Escape")
    expect(view.locator(".lk-selected")).to_have_count(0)

    for part in (".lk-levels button", ".lk-stop", ".lk-after .lk-box[data-says]", ".lk-facts"):
        runs = tab.cell(1).locator(".jp-InputPrompt")
        before = runs.inner_text()
        view.locator(part).first.click()
        keys.press("Shift+Enter")
        expect(runs).not_to_have_text(re.compile(rf"{re.escape(before)}|\*"))


def test_notebook_7_on_a_server_without_labkit_has_both_views(plain_tab):
    view = explorer(plain_tab, None, "labkit.netron('explored.onnx', level='extended')")
    level(view, "BASIC").click()
    expect(nodes(view)).to_have_text(["Gemm", "Relu", "Mul"])
    assert view.bounding_box()["height"] < plain_tab.notebook.bounding_box()["height"]
    expect(netron_nodes(plain_tab.output(2))).to_contain_text(["FusedGemm", "Mul"])


def test_names_are_text_and_colours_follow_the_theme(tab):
    view = explorer(tab, nasty_model(), "labkit.explore('<img src=x onerror=hit=1>.onnx')")
    nodes(view).filter(has_text="FusedGemm").click()
    expect(view.locator(".lk-says")).to_contain_text('onerror="window.hit=1">&$x$')
    expect(view.locator("img, mjx-container")).to_have_count(0)
    expect(tab.output(2).get_by_alt_text(re.compile("<img .* does not exist"))).to_be_visible()
    assert tab.page.evaluate("window.hit") is None
    with tab.dark_theme():
        expect(view).to_have_css("background-color", "rgb(22, 25, 31)")
    expect(view).to_have_css("background-color", "rgb(255, 255, 255)")


def test_reruns_leak_nothing_and_a_reopened_notebook_shows_the_picture(tab):
    census = """
import gc, os, psutil, tempfile, threading, ipywidgets
tempfile.tempdir = os.path.abspath("explorer-scratch")
os.makedirs(tempfile.tempdir, exist_ok=True)
gc.collect()
widgets = sum(isinstance(found, ipywidgets.Widget) for found in gc.get_objects())
ports = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
print(widgets, threading.active_count(), len(ports), os.listdir(tempfile.tempdir))
"""
    explorer(tab, None, census)
    first = printed(tab, 2)
    for _ in range(10):
        tab.run_cell(1)
    tab.run_cell(2)
    assert printed(tab, 2) == first

    def shows_the_picture():
        picture = tab.output(1).get_by_alt_text(re.compile("Relu became FusedGemm"))
        expect(picture).to_be_visible()
        expect(picture).not_to_have_js_property("naturalWidth", 0)
        assert tab.output(1).inner_text().strip() == ""

    with tab.page.expect_console_message(lambda message: "model not found" in message.text):
        tab.reopen(tab.name)
    shows_the_picture()
    assert note(tab.output(1)) == "Run this cell to use its controls."

    # Any edit outside Jupyter loses the signature, as coming from someone else does.
    copy = shutil.copy(tab.server.folder / tab.name, tab.server.folder / "untrusted.ipynb")
    notebook = nbformat.read(copy, 4)
    notebook.cells[0].source += "\n"
    nbformat.write(notebook, copy)
    tab.stop_kernel()
    tab.open("untrusted.ipynb")
    assert not tab.cells()[1]["metadata"]["trusted"]
    shows_the_picture()
