"""Lab 3's sweep, in real JupyterLab."""

import re

from tests.browser.harness import expect


def test_the_slider_picks_out_another_width_and_leaves_a_picture_when_reopened(tab):
    name = tab.run(
        "from labkit.labs import lab03_the_channel_cliff as cliff",
        "cliff.show_sweep(cliff.Evidence(), extended=True)",
    )
    picture = tab.output(1).locator("img:visible")
    expect(picture).to_have_attribute(
        "alt", re.compile(r"17 against 16: MACs 1\.12×, time \S+ \(\S+ to ")
    )
    readout = tab.output(1).locator(".widget-readout")
    readout.fill("19")
    readout.press("Enter")
    expect(picture).to_have_attribute("alt", re.compile(r"Width 19 against 16: MACs 1\.36"))

    tab.reopen(name)
    picture = tab.output(1).locator("img:visible")
    expect(picture).to_have_attribute("alt", re.compile("Width 17 against 16"))
    expect(tab.output(1)).not_to_contain_text("Error displaying widget", use_inner_text=True)
