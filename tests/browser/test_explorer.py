"""The explorer in a real JupyterLab. The `tab` fixtures also fail a test for any outside request."""

import re
import shutil

import nbformat
import onnx

from tests import cases
from tests.browser.harness import expect, netron_nodes
from tests.support import light
from tests.views.support import nasty_model

START = """
import labkit, onnxruntime
opened, real = [], onnxruntime.InferenceSession.__init__
def counting(*args, **options):
    opened.append(1)
    real(*args, **options)
onnxruntime.InferenceSession.__init__ = counting
"""


def explorer(tab, model=None, *more):
    onnx.save(model or cases.lab(), tab.server.folder / "explored.onnx")
    tab.name = tab.run(START, "labkit.explore('explored.onnx')", *more)
    view = tab.output(1).locator(".lk-explorer")
    expect(view).to_be_visible()
    return view


def nodes(view, side="after", look=""):
    return view.locator(f".lk-{side} .lk-box{look}:not(.lk-end) .lk-title")


def level(view, name):
    return view.get_by_role("button", name=re.compile(f"^{name} "))


def printed(tab, index):
    return tab.cells()[index]["outputs"][0]["text"]


def test_levels_and_passes_change_the_picture_and_open_no_session(any_tab):
    view = explorer(any_tab, None, "print(len(opened))")
    sessions = printed(any_tab, 2)
    expect(any_tab.output(1).locator("img")).to_be_hidden()
    expect(nodes(view)).to_have_text(["FusedGemm", "Mul"])

    def place():
        return view.evaluate(
            """view => {
                const mul = [...view.querySelectorAll(".lk-after .lk-title")]
                    .find((title) => title.textContent === "Mul");
                const [a, b] = [mul, view].map((element) => element.getBoundingClientRect());
                return [Math.round(a.x - b.x), Math.round(a.y - b.y)];
            }"""
        )

    home = place()
    level(view, "BASIC").click()
    expect(nodes(view)).to_have_text(["Gemm", "Relu", "Mul"])
    expect(view.locator(".lk-facts b")).to_have_text(["6 → 3", "same", "yes"])
    assert place() == home

    stops = [stop.bounding_box() for stop in view.locator(".lk-stop").all()]
    mouse = any_tab.page.mouse
    mouse.move(stops[0]["x"] + 10, stops[0]["y"] + 20)
    mouse.down()
    for stop, count in zip(stops, [6, 5, 4, 3, 2], strict=True):
        mouse.move(stop["x"] + stop["width"] * 0.9, stop["y"] + 20)
        expect(nodes(view)).to_have_count(count)
        assert place() == home
    mouse.up()
    expect(view.locator(".lk-captions b")).to_have_text(["Before", "GemmActivationFusion"])
    any_tab.run_cell(2)
    assert printed(any_tab, 2) == sessions != "0\n"


def test_selecting_netron_and_playing_survive_a_slow_start(tab):
    # anywidget's two seconds for a script to load are made to run out at once.
    tab.context.add_init_script(
        """const timeout = AbortSignal.timeout.bind(AbortSignal);
        AbortSignal.timeout = (wait) => timeout(wait === 2000 ? 0 : wait);"""
    )
    complaints = []
    tab.page.on("pageerror", lambda error: complaints.append(error.message))
    view = explorer(tab)
    nodes(view).filter(has_text="FusedGemm").click()
    expect(nodes(view, "before", ".lk-selected")).to_have_text(["MatMul", "Add", "Relu"])
    expect(view.locator(".lk-says")).to_contain_text("MatMulAddFusion, then GemmActivationFusion")

    view.get_by_role("button", name="Netron").click()
    expect(netron_nodes(tab.output(1), 1).filter(has_text="FusedGemm")).to_be_visible()
    expect(netron_nodes(tab.output(1), 0)).to_have_count(6)
    view.get_by_role("button", name="Netron").click()
    expect(tab.output(1).locator("iframe")).to_have_count(0)

    view.evaluate(
        """view => {
            const caption = view.querySelectorAll(".lk-captions b")[1];
            window.seen = [];
            new MutationObserver(() => seen.push(caption.textContent))
                .observe(caption, {childList: true});
        }"""
    )
    view.get_by_label("Play the passes").click()
    expect(view.get_by_label("Play the passes")).to_be_visible()
    seen = tab.page.evaluate("seen")
    assert seen[0] == "The file"
    assert seen[-3:] == ["MatMulAddFusion", "GemmActivationFusion", "ORT_ENABLE_ALL"]
    assert "[anywidget] Failed to initialize model." in complaints  # so the time did run out


def test_the_keyboard_reaches_everything(tab):
    view, keys = explorer(tab), tab.page.keyboard
    level(view, "ALL").focus()
    keys.press("ArrowLeft")
    keys.press("ArrowLeft")
    expect(level(view, "BASIC")).to_have_attribute("aria-pressed", "true")
    for key in ("Tab", "Tab", "Enter"):
        keys.press(key)
    expect(view).to_have_class(re.compile("lk-large"))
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


def test_a_large_model_shows_an_example_of_the_chosen_change(tab):
    view = explorer(tab, onnx.load(light("resnet50")))
    level(view, "EXTENDED").click()
    expect(nodes(view, "before", ".lk-fused")).to_have_text(["Conv", "BatchNormalization", "Relu"])
    view.get_by_role(
        "button", name=re.compile(r"BatchNormalization became Conv, \d+ times")
    ).click()
    expect(nodes(view, "after", ".lk-fused")).to_have_text(["Conv"])


def test_names_are_text_and_colours_follow_the_theme(tab):
    view = explorer(tab, nasty_model(), "labkit.explore('<img src=x onerror=hit=1>.onnx')")
    nodes(view).filter(has_text="FusedGemm").click()
    expect(view.locator(".lk-says")).to_contain_text('onerror="window.hit=1">&$x$')
    expect(view.locator("img, mjx-container")).to_have_count(0)
    expect(tab.output(2).get_by_alt_text(re.compile("<img .* does not exist"))).to_be_visible()
    assert tab.page.evaluate("window.hit") is None
    try:
        tab.theme("Dark")
        expect(view).to_have_css("background-color", "rgb(22, 25, 31)")
    finally:
        tab.theme("Light")
    expect(view).to_have_css("background-color", "rgb(255, 255, 255)")


def test_fifty_reruns_leak_nothing_and_a_reopened_notebook_shows_the_picture(tab):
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
    for _ in range(50):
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

    # Any edit outside Jupyter loses the signature, as coming from someone else does.
    copy = shutil.copy(tab.server.folder / tab.name, tab.server.folder / "untrusted.ipynb")
    notebook = nbformat.read(copy, 4)
    notebook.cells[0].source += "\n"
    nbformat.write(notebook, copy)
    tab.stop_kernel()
    tab.open("untrusted.ipynb")
    assert not tab.cells()[1]["metadata"]["trusted"]
    shows_the_picture()
