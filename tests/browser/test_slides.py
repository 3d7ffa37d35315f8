from tests.browser.harness import PROJECTOR, expect
from tests.support import cli

# What on the current slide is outside the window, or is a picture that did not load.
SPOILT = """() => [...document.querySelectorAll(".now *")].filter((part) => {
    const { left, top, right, bottom } = part.getBoundingClientRect();
    const cut = left < 0 || top < 0 || right > innerWidth + 1 || bottom > innerHeight + 1;
    return cut || part.naturalWidth === 0;
}).map((part) => part.outerHTML.slice(0, 80))"""


def test_the_demo_runs_and_its_slides_work_offline_from_the_keyboard(browser, tmp_path):
    out = tmp_path / "demo.html"
    ran = cli("slides", out)
    assert (ran.code, ran.err) == (0, "")
    viewport = dict(zip(("width", "height"), PROJECTOR, strict=True))
    with browser.new_context(offline=True, viewport=viewport) as context:
        page, requests, complaints = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(out.as_uri())
        expect(page.get_by_role("heading", name="Six nodes to two")).to_be_visible()
        seen, place = [], None
        while place != page.evaluate("location.hash"):
            place = page.evaluate("location.hash")
            assert page.evaluate(SPOILT) == []
            seen += [image.get_attribute("alt") for image in page.locator(".now img").all()]
            page.keyboard.press("ArrowRight")
        expect(page.get_by_role("heading", name="What to do differently")).to_be_visible()
        expect(page.get_by_role("heading", name="Six nodes to two")).to_be_hidden()
    assert any("FusedGemm" in alt for alt in seen)
    assert [url for url in requests if not url.startswith("data:")] == [out.as_uri()]
    assert complaints == []
