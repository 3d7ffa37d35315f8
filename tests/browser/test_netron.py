"""Netron in a real JupyterLab. The `tab` fixtures also fail a test for any outside request."""

import json
import re

import onnx

from tests import cases
from tests.browser.harness import expect, netron_nodes

HOSTILE = "<img src=x onerror=alert(1)>$x$"


def start(tab):
    """Put lab 1's graph beside the notebook, and return a first cell."""
    onnx.save(cases.lab(), tab.server.folder / "lab.onnx")
    return "import labkit"


def test_two_views_show_two_models_with_no_dialog(tab):
    tab.run(start(tab), "labkit.netron('lab.onnx', level=('source', 'extended'))")
    output = tab.output(1)
    before, after = netron_nodes(output, 0), netron_nodes(output, 1)
    expect(after.filter(has_text="FusedGemm")).to_be_visible()
    expect(before.filter(has_text="MatMul")).to_be_visible()
    assert (before.count(), after.count()) == (6, 2)
    assert before.filter(has_text="FusedGemm").count() == 0
    for frame in output.locator("iframe").all():
        expect(frame.content_frame.locator("#message")).to_be_hidden()
    expect(output.locator("img")).to_be_hidden()
    assert tab.page.evaluate("document.activeElement.tagName") != "IFRAME"
    assert [url for url in tab.requests if "netron" in url] == []


def test_a_node_shows_its_weights_and_its_name_as_text_in_either_theme(tab):
    model = cases.model(
        "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, W) }",
        W=cases.normal(64, 64) * 0 + 0.625,
    )
    model.graph.name = model.graph.node[0].name = HOSTILE
    onnx.save(model, tab.server.folder / "named.onnx")
    tab.run("import labkit, onnx", "labkit.netron(onnx.load('named.onnx'), level='basic')")
    output = tab.output(1)
    frame = output.locator("iframe").content_frame
    expect(output.locator("figcaption")).to_contain_text(HOSTILE)
    netron_nodes(output).click()
    expect(frame.locator("#sidebar")).to_contain_text(HOSTILE)
    assert frame.locator("img").count() == output.locator("figure img").count() == 0
    frame.locator("#sidebar-closebutton").click()
    frame.locator(".node-argument").first.click()
    expect(frame.locator("#sidebar")).to_contain_text("0.625")

    expect(frame.locator("html")).not_to_have_css("color-scheme", "dark")
    with tab.dark_theme():
        expect(frame.locator("html")).to_have_css("color-scheme", "dark")


def test_reruns_leak_nothing_and_a_reopened_notebook_shows_the_picture(tab):
    census = """
import gc, os, psutil, tempfile, threading, ipywidgets
tempfile.tempdir = tempfile.mkdtemp(dir=os.getcwd())
def census():
    gc.collect()
    widgets = sum(isinstance(found, ipywidgets.Widget) for found in gc.get_objects())
    ports = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    print([widgets, threading.active_count(), len(ports), len(os.listdir(tempfile.tempdir))])
"""
    view = "labkit.netron('lab.onnx', level='extended')"
    name = tab.run(start(tab) + census, view, "census()")
    first = tab.cells()[2]["outputs"][0]["text"]
    for _ in range(10):
        tab.run_cell(1)
    tab.run_cell(2)
    assert tab.cells()[2]["outputs"][0]["text"] == first
    assert json.loads(first)[0] == 2  # the view and its layout
    expect(netron_nodes(tab.output(1))).to_have_count(2)

    with tab.page.expect_console_message(lambda message: "model not found" in message.text):
        tab.reopen(name)
    expect(tab.output(1).get_by_alt_text(re.compile("FusedGemm"))).to_be_visible()
    expect(tab.output(1).get_by_text("model not found")).to_be_hidden()


def test_if_netron_cannot_start_the_view_says_so_and_keeps_the_picture(tab):
    lacking = "\nfrom labkit.views.netron import program\nprogram.MODULES = ('browser', 'view')"
    tab.run(start(tab) + lacking, "labkit.netron('lab.onnx')")
    expect(tab.output(1).get_by_text("Netron could not start")).to_be_visible()
    expect(tab.output(1).locator("img")).to_be_visible()
