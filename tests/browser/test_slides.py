from tests.browser.explorer import FAULTS, level, nodes
from tests.browser.harness import expect
from tests.support import cli

# What on the current slide is outside the window, or is a picture that did not load.
SPOILT = """() => [...document.querySelectorAll(".now *")].filter((part) => {
    const { left, top, right, bottom } = part.getBoundingClientRect();
    const cut = left < 0 || top < 0 || right > innerWidth + 1 || bottom > innerHeight + 1;
    return cut || part.naturalWidth === 0;
}).map((part) => part.outerHTML.slice(0, 80))"""


def test_the_demo_runs_and_its_slides_work_offline_from_the_keyboard(offline, tmp_path):
    page, out = offline, tmp_path / "demo.html"
    ran = cli("slides", out)
    assert (ran.code, ran.err) == (0, "")
    page.goto(out.as_uri())
    expect(page.get_by_role("heading", name="Six nodes to two")).to_be_visible()
    said, explorers, place = "", 0, None
    while place != page.evaluate("location.hash"):
        place = page.evaluate("location.hash")
        assert page.evaluate(SPOILT) == []
        said += page.locator(".now").inner_text()
        said += "".join(image.get_attribute("alt") for image in page.locator(".now img").all())
        for view in page.locator(".now .lk-explorer").all():
            explorers += 1
            assert view.evaluate(FAULTS) == []
            assert view.bounding_box()["height"] > 560
            level(view, "BASIC").click()
            expect(nodes(view)).to_have_text(["Gemm", "Relu", "Mul"])
            view.get_by_label("Full screen").click()
            expect(page.locator(":fullscreen")).to_have_count(1)
        page.keyboard.press("ArrowRight")
        expect(page.locator(":fullscreen")).to_have_count(0)
    expect(page.get_by_role("heading", name="What to do differently")).to_be_visible()
    expect(page.get_by_role("heading", name="Six nodes to two")).to_be_hidden()
    assert explorers == 1
    assert "y = Relu(shifted)" in said  # the playground's text, beside its picture
    assert said.index("FusedGemm") < said.index("Will another") < said.lower().index("portable")


def test_without_scripts_as_in_jupyterlab_every_slide_shows_and_a_note_says_why(browser, tmp_path):
    assert cli("slides", tmp_path / "demo.html", "--saved").code == 0
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "demo.html").as_uri())
        assert "Trust HTML" in page.locator(".notice").inner_text()
        for name in ("Six nodes to two", "What to do differently"):
            expect(page.get_by_role("heading", name=name)).to_be_visible()
        expect(page.locator("noscript img")).to_be_visible()
