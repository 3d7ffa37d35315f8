"""A click on one of Netron's nodes is not lost. The page has only the frame, and no kernel."""

import pytest

from labkit.views.netron.panes import choose_panes
from labkit.views.netron.program import pack_netron
from labkit.views.theme import asset
from tests import cases
from tests.browser.harness import expect, netron_nodes

PAGE = f"""<!doctype html>
<style>{asset("netron/frame.css")}</style>
<script>{asset("dom.js", "netron/frame.js")}</script>
<body class="lk-viewer" style="--height: 240px">"""
SHOW = """async () => {
    const [program, content] = await Promise.all(
        ["program", "model"].map(async (name) => (await fetch(name)).arrayBuffer()),
    );
    document.body.append(netronView({ program, panes: [{ title: "", note: "", content }] }));
}"""
# Netron lays a graph out in a worker. This holds its request back until `startLayout` is called.
HOLD_LAYOUT = """const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (message) {
    top.startLayout = () => post.call(this, message);
};"""


@pytest.fixture
def page(browser):
    """Netron's worker cannot start in a file's page, so Playwright stands in for a server."""
    [pane] = choose_panes([cases.lab()], "extended")
    bodies = {"program": pack_netron([pane.model.outline]), "model": pane.state()["content"]}
    with browser.new_context(offline=True) as context:
        context.route("**/page", lambda route: route.fulfill(body=PAGE, content_type="text/html"))
        for name, body in bodies.items():
            context.route(f"**/{name}", lambda route, _, body=body: route.fulfill(body=body))
        yield context.new_page()


def show_netron(page):
    """Returns the FusedGemm node and the panel of properties."""
    page.goto("http://netron.test/page")
    page.evaluate(SHOW)
    sidebar = page.locator("iframe").content_frame.locator("#sidebar")
    return netron_nodes(page).get_by_text("FusedGemm"), sidebar


def press_and_move(node, distance):
    node.hover()
    box, mouse = node.bounding_box(), node.page.mouse
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    mouse.down()
    mouse.move(x, y - distance, steps=distance)
    mouse.up()


def test_no_node_can_be_clicked_before_the_graph_is_laid_out(page):
    page.add_init_script(HOLD_LAYOUT)
    node, sidebar = show_netron(page)
    page.wait_for_function("Boolean(window.startLayout)")
    assert node.count() == 1
    assert not node.is_visible()
    page.evaluate("startLayout()")
    node.click()
    expect(sidebar).to_contain_text("com.microsoft")


def test_a_click_may_move_a_little_and_a_drag_scrolls_without_selecting(page):
    node, sidebar = show_netron(page)
    node.hover()
    top = node.bounding_box()["y"]
    press_and_move(node, 20)
    assert node.bounding_box()["y"] == pytest.approx(top - 20, abs=1)
    assert "com.microsoft" not in sidebar.text_content()

    press_and_move(node, 3)
    assert "com.microsoft" in sidebar.text_content()
