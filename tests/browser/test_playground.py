"""The playground in JupyterLab, at 1280 by 720 with the side bar open."""

from labkit.play.puzzles import puzzles
from tests.browser.explorer import FAULTS, level, nodes
from tests.browser.harness import expect

NASTY = "<img src=x onerror=alert(1)>"


def replace(view, old, new):
    """Select the last `old` in the text box, and type over it."""
    box = view.locator("textarea")
    start = box.input_value().rindex(old)
    box.evaluate(
        "(box, at) => (box.focus(), box.setSelectionRange(...at))", [start, start + len(old)]
    )
    view.page.keyboard.type(new)


def test_a_learner_types_mends_a_mistake_and_solves_a_puzzle(projector):
    tab = projector
    tab.run(
        "import labkit\ngraph = labkit.playground()\ngraph", "print(graph.model.graph.node[-1])"
    )
    view = tab.output(0).locator(".lk-playground")
    box, mistake = view.locator("textarea"), view.locator(".lk-mistake")
    expect(nodes(view)).to_have_text(["FusedGemm"])
    view.evaluate("view => view.scrollIntoView()")
    assert view.evaluate(FAULTS) == []

    # A line and its node highlight each other, and a pass can be switched off.
    nodes(view, "before").filter(has_text="Identity").click()
    expect(view.locator(".lk-line-selected")).to_have_text(["same = Identity(product)"])
    replace(view, "Relu", "")
    box.press("Control+z")
    expect(nodes(view, "after", ".lk-selected")).to_have_text(["FusedGemm"])
    view.get_by_label("GemmActivationFusion").uncheck()
    expect(nodes(view)).to_have_text(["Gemm", "Relu"])
    view.get_by_label("GemmActivationFusion").check()
    expect(nodes(view)).to_have_text(["FusedGemm"])

    # The letters of this mistake are also JupyterLab's keys to add and delete cells.
    level(view, "BASIC").click()
    replace(view, "Relu", "abdd")
    expect(mistake).to_contain_text("no operator abdd")
    expect(view.locator(".lk-wrong")).to_have_text("y = abdd(shifted)")
    expect(nodes(view)).to_have_text(["Gemm", "Relu"])
    replace(view, "abdd", "Abs")
    expect(nodes(view)).to_have_text(["Gemm", "Abs"])
    expect(mistake).to_be_hidden()
    expect(level(view, "BASIC")).to_have_attribute("aria-pressed", "true")
    tab.run_cell(1)
    expect(tab.output(1)).to_contain_text('op_type: "Abs"')
    assert len(tab.cells()) == 2
    tab.cell(0)

    own = box.input_value().replace("(y)", f'("{NASTY}")').replace("y = ", f'"{NASTY}" = ')
    box.fill(own)
    expect(view.locator(".lk-after")).to_contain_text("<img")
    expect(view.locator("img")).to_have_count(0)
    view.get_by_role("button", name="Copy").click()
    copied = {}
    exec(view.locator(".lk-cell").text_content(), copied)
    assert copied["graph"].text == own
    view.get_by_role("button", name="Close").click()

    first = next(iter(puzzles().values()))
    view.get_by_role("button", name="Try a puzzle").click()
    expect(view.locator(".lk-verdict")).to_contain_text("Not yet")
    box.fill(first.solution)
    expect(view.locator(".lk-verdict")).to_contain_text("Solved")

    # A pass leads to its example. What is typed while there is no kernel is not lost either.
    nodes(view).click()
    view.locator(".lk-says").get_by_role("button", name="MatMulAddFusion").click()
    expect(view.locator(".lk-verdict")).to_contain_text("MatMulAddFusion changes this graph")
    tab.restart_kernel()
    box.fill("# half a thought")
    expect(mistake).to_contain_text("The kernel has stopped")
    tab.run_cell(0)
    expect(mistake).to_contain_text("A graph starts with")
    expect(box).to_have_value("# half a thought")
    expect(view.locator("option", has_text="✓")).to_have_text([f"✓ 1. {first.title}"])
    view.locator(".lk-menu").select_option(label="Your graph")
    expect(box).to_have_value(own)
    view.get_by_role("button", name="Reset").click()
    expect(nodes(view)).to_have_text(["FusedGemm"])
    view.get_by_role("button", name="Undo").click()
    expect(box).to_have_value(own)
    assert tab.errors() == []
