"""What lab 1 asks a learner to press and to look for."""

import re

from tests.browser.harness import expect, netron_nodes


def test_the_toggle_redraws_the_graph_and_netron_shows_where_the_relu_went(tab):
    tab.open("01_six_nodes_to_two.ipynb")
    tab.run_all()
    assert tab.errors() == []
    output = tab.output("level_toggle(")
    toggle = output.locator(".lk-live")
    fused = output.get_by_alt_text(re.compile("FusedGemm")).filter(visible=True)
    toggle.get_by_role("button", name="EXTENDED").click()
    expect(fused).to_have_count(1)
    toggle.get_by_role("button", name="BASIC").click()
    expect(fused).to_have_count(0)
    for level, count in (("ORT_ENABLE_ALL", 2), ("ORT_ENABLE_BASIC", 3), ("ORT_DISABLE_ALL", 6)):
        toggle.get_by_role("button", name=level).click()
        drawn = re.compile(f"{level}: a graph of {count} nodes")
        expect(toggle.get_by_alt_text(drawn)).to_be_visible()

    output = tab.output("labkit.netron(")
    netron_nodes(output).get_by_text("FusedGemm").click()
    panel = output.locator("iframe").content_frame.locator("#sidebar")
    expect(panel).to_contain_text("com.microsoft")
    expect(panel).to_contain_text("Relu")
    for label in ("module", "activation"):
        expect(panel.locator(f"input[title='{label}']")).to_have_count(1)
    assert tab.errors() == []
