"""What lab 1 asks a learner to press and to look for."""

import re

from tests.browser.harness import expect, netron_nodes

START = """import labkit
from labkit.labs import lab01_six_nodes_to_two as lesson
MODEL = lesson.working_graph()"""


def test_the_toggle_redraws_the_graph_and_netron_shows_where_the_relu_went(tab):
    tab.run(START, "lesson.level_toggle(MODEL)", "labkit.netron(MODEL, level='extended')")
    toggle = tab.output(1).locator(".lk-live")
    for level, count in (("ORT_ENABLE_BASIC", 3), ("ORT_ENABLE_ALL", 2), ("ORT_DISABLE_ALL", 6)):
        toggle.get_by_role("button", name=level).click()
        drawn = re.compile(f"{level}: a graph of {count} nodes")
        expect(toggle.get_by_alt_text(drawn)).to_be_visible()

    netron_nodes(tab.output(2)).get_by_text("FusedGemm").click()
    panel = tab.output(2).locator("iframe").content_frame.locator("#sidebar")
    expect(panel).to_contain_text("com.microsoft")
    expect(panel).to_contain_text("Relu")
    for label in ("module", "activation"):
        expect(panel.locator(f"input[title='{label}']")).to_have_count(1)
    assert tab.errors() == []
