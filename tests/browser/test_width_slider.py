"""Lab 3's sweep, in real JupyterLab."""

import re

from tests.browser.harness import expect


def test_the_slider_picks_out_another_width(tab):
    tab.run(
        "from labkit.labs import lab03_the_channel_cliff as cliff",
        "cliff.show_sweep(cliff.Evidence(), extended=True)",
    )
    picture = tab.output(1).locator("img")
    expect(picture).to_have_attribute("alt", re.compile(r"Width 17 against 16: MACs 1\.12"))
    readout = tab.output(1).locator(".widget-readout")
    readout.fill("19")
    readout.press("Enter")
    expect(picture).to_have_attribute("alt", re.compile(r"Width 19 against 16: MACs 1\.36"))
