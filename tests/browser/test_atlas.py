"""The atlas's page, with no network."""

from tests.browser.harness import expect
from tests.support import cli


def test_searching_narrows_the_page_and_a_link_undoes_it(offline, tmp_path):
    assert cli("atlas", tmp_path / "atlas.html").code == 0
    offline.goto((tmp_path / "atlas.html").as_uri())
    assert offline.evaluate("document.documentElement.scrollWidth <= innerWidth")
    search, shown = offline.get_by_role("searchbox"), offline.locator("article:visible")
    search.fill("<b>nothing")
    expect(offline.get_by_role("status")).to_have_text("No entry has all of these words.")
    search.fill("batchnormalization  convbn")
    expect(shown.locator("h2")).to_have_text(["ConvBNFusion"])
    expect(offline.locator("nav a:visible")).to_have_text(["ConvBNFusion"])
    expect(shown.get_by_role("img")).to_have_accessible_name(
        "Before: Conv, BatchNormalization. After: Conv."
    )
    shown.get_by_role("link").click()
    expect(offline.locator("#Level1_RuleBasedTransformer")).to_be_in_viewport()
