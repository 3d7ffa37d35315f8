"""The demo as a teacher gives it: at 1280x720, with the file browser open, by keyboard."""

import re

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from labkit import files
from tests.browser.explorer import FAULTS, nodes
from tests.browser.harness import click_in_sight, expect, netron_nodes

DEMO = nbformat.read(files.bundled("notebooks") / "demo.ipynb", 4).cells
METADATA = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}

# The cells that can be seen, once none is running and each is wholly inside the notebook's window.
SETTLED = """(last) => {
    const view = document.querySelector(".jp-WindowedPanel-outer").getBoundingClientRect();
    const cells = [...document.querySelectorAll(".jp-Cell")].filter((cell) => getComputedStyle(cell).opacity > 0);
    const whole = (part) => {
        const { left, top, right, bottom } = part.getBoundingClientRect();
        const inside = left >= view.left - 1 && top >= view.top - 1 && right <= view.right + 1 && bottom <= view.bottom + 1;
        return !part.checkVisibility() || (inside && part.naturalWidth !== 0);
    };
    const ready = (cell) =>
        !cell.querySelector(".jp-InputPrompt")?.textContent.includes("*") &&
        (!cell.querySelector(".lk-still") || cell.querySelector(".lk-live")) &&
        [cell, ...cell.querySelectorAll("img, table, p, pre, li, iframe")].every(whole);
    const shown = cells.map((cell) => Number(cell.dataset.windowedListIndex));
    return shown.at(-1) === last && cells.every(ready) && shown;
}"""
# A value in Netron's properties, once it is in sight, whole, and not under anything else.
READ = """([frame, name]) => {
    const inside = frame.contentDocument;
    const item = inside.querySelector(`input[title="${name}"]`)?.closest(".sidebar-item");
    const value = item?.querySelector(".sidebar-item-value-line");
    if (!value || value.scrollWidth > value.clientWidth) return false;
    const { left, right, bottom } = value.getBoundingClientRect();
    const clear = [left + 3, right - 30].every((x) => value.contains(inside.elementFromPoint(x, bottom - 2)));
    return clear && value.textContent;
}"""


def steps():
    """For each press of the key, the cells that should be on the screen."""
    for last in range(1, len(DEMO)):
        if last + 1 == len(DEMO) or DEMO[last + 1].cell_type == "markdown":
            first = max(i for i in range(1, last + 1) if DEMO[i].source.startswith("#"))
            yield list(range(first, last + 1))


def settled(page, last):
    return page.wait_for_function(SETTLED, arg=last, polling=100).json_value()


def test_one_key_shows_each_step_whole_and_the_graph_can_be_edited(projector):
    tab, page = projector, projector.page
    found = set(tab.server.folder.rglob("*"))
    tab.open("demo.ipynb")
    expect(page.locator(".jp-DirListing")).to_be_visible()
    expect(tab.notebook.get_by_alt_text("Press Shift+Enter")).to_be_in_viewport()
    expect(page.locator(".jp-Notebook:focus-within")).to_have_count(1)

    def press(key, cells):
        page.keyboard.press(key)
        assert settled(page, cells[-1]) == cells

    asked, before = [], None
    for cells in steps():
        press("Shift+Enter", cells)
        shown, source = tab.notebook.locator(".lk-shown"), DEMO[cells[-1]].source
        if "> **Ask the room" in source:
            asked.append(shown.locator("blockquote").inner_text())
            press("PageUp", before)
            press("PageDown", cells)
        if len(asked) < 3:
            assert "portable" not in " ".join(shown.all_inner_texts()).lower()
        if source.startswith("labkit.explore"):
            nodes(shown).filter(has_text="FusedGemm").click()
            expect(shown.locator(".lk-says")).to_contain_text("GemmActivationFusion")
            assert shown.locator(".lk-explorer").evaluate(FAULTS) == []
            for box in shown.locator(".lk-box").all():
                expect(box).to_be_in_viewport(ratio=0.99)
        if source.startswith("labkit.netron"):
            click_in_sight(netron_nodes(shown, 1).get_by_text("FusedGemm"))
            frame = shown.locator("iframe").last.element_handle()
            for name, value in (("module", "com.microsoft"), ("activation", "Relu")):
                assert value in page.wait_for_function(READ, arg=[frame, name]).json_value()
        if "labkit.playground" in source:
            box = shown.get_by_label("The graph as text")
            expect(shown.locator(".lk-playground")).to_be_in_viewport(ratio=0.99)
            expect(nodes(shown)).to_contain_text(["FusedGemm"])
            box.fill(box.input_value().partition("Relu")[0])
            page.keyboard.type("Abs(shifted)\n}")
            expect(nodes(shown)).to_have_text(["Gemm", "Abs"])
            expect(shown.locator(".lk-facts")).to_contain_text(re.compile(r"Portable\s*yes"))
        before = cells
    assert len(asked) == 3
    assert tab.errors() == []
    left = set(tab.server.folder.rglob("*")) - found
    kept = {path.name for path in left if ".ipynb_checkpoints" not in path.parts}
    assert kept <= {".progress", "playground.json"}  # what was typed

    page.get_by_label("Stop presenting").click()
    expect(tab.cell(1)).to_have_css("opacity", "1")


def test_a_clicker_edits_nothing_and_a_restart_loses_nothing(projector):
    tab, page = projector, projector.page
    cells = [
        new_code_cell("from labkit.views.presenter import present\n\na = 1\npresent()"),
        *(new_markdown_cell("# One"), new_code_cell("b = a + 1")),
        new_markdown_cell("# Two"),
        new_code_cell("import ipywidgets\n\nipywidgets.Button(description=f'b is {b}')"),
        *(new_markdown_cell("# Three"), new_code_cell("print('The sum is', a + b)")),
    ]
    nbformat.write(new_notebook(cells=cells, metadata=METADATA), tab.server.folder / "talk.ipynb")
    tab.open("talk.ipynb")
    expect(page.locator(".jp-Notebook:focus-within")).to_have_count(1)
    shown = tab.notebook.locator(".lk-shown")
    for key, last in (("Shift+Enter", 2), ("PageDown", 4)):
        page.keyboard.press(key)
        settled(page, last)

    for target in (shown.get_by_role("heading"), shown.get_by_role("button", name="b is 2")):
        target.dblclick()
        for key in [*"b.addxvmy1", "F5", "Escape", "Enter", "Alt+Enter", "Control+Shift+ArrowUp"]:
            page.keyboard.press(key)
    assert settled(page, 4) == [3, 4]
    expect(tab.notebook).to_have_class(re.compile("jp-mod-commandMode"))

    tab.restart_kernel()
    tab.command("notebook:clear-all-cell-outputs")
    page.keyboard.press("PageDown")
    expect(shown.last).to_contain_text("The sum is 3")
    assert settled(page, 6) == [5, 6]

    page.get_by_label("Stop presenting").click()
    tab.restart_kernel()
    tab.output(0).get_by_role("button", name="Present").click()
    settled(page, 2)
    page.keyboard.press("PageDown")
    expect(shown.get_by_role("button", name="b is 2")).to_be_visible()
    settled(page, 4)
    assert tab.errors() == []
    assert [(c["cell_type"], c["source"]) for c in tab.cells()] == [
        (cell.cell_type, cell.source) for cell in cells
    ]
