"""The explorer's own page, with no kernel and no network. A notebook runs the same script."""

import re

import pytest

import labkit
from labkit import files
from labkit.measure.passes.atlas import entries
from tests import cases as build
from tests.browser.explorer import FAULTS, level, nodes
from tests.browser.harness import expect
from tests.support import light
from tests.views.support import nasty_model


@pytest.fixture
def opened(offline, tmp_path):
    def open_page(model, **options):
        labkit.explore(model, **options).save(tmp_path / "page.html")
        offline.goto((tmp_path / "page.html").as_uri())
        return offline.locator(".lk-explorer")

    return open_page


def test_levels_and_passes_change_the_picture_and_move_no_node(opened):
    view = opened(build.lab())
    expect(nodes(view)).to_have_text(["FusedGemm", "Mul"])
    expect(view.get_by_role("button", name=re.compile("Netron|Time"))).to_have_count(0)
    mul = nodes(view).get_by_text("Mul", exact=True).last
    home = mul.bounding_box()
    level(view, "BASIC").click()
    expect(nodes(view)).to_have_text(["Gemm", "Relu", "Mul"])
    expect(view.locator(".lk-facts b")).to_have_text(["6 → 3", "same", "yes"])
    assert mul.bounding_box() == home

    stops = [stop.bounding_box() for stop in view.locator(".lk-stop").all()]
    mouse = view.page.mouse
    mouse.move(stops[0]["x"] + 10, stops[0]["y"] + 20)
    mouse.down()
    for stop, count in zip(stops, [6, 5, 4, 3, 2], strict=True):
        mouse.move(stop["x"] + stop["width"] * 0.9, stop["y"] + 20)
        expect(nodes(view)).to_have_count(count)
        assert mul.bounding_box() == home
    mouse.up()
    expect(view.locator(".lk-captions b")).to_have_text(["Before", "GemmActivationFusion"])


def test_selecting_tells_of_a_node_and_play_goes_through_the_passes(opened, offline):
    offline.clock.install()
    view = opened(build.lab())
    nodes(view).filter(has_text="FusedGemm").click()
    expect(nodes(view, "before", ".lk-selected")).to_have_text(["MatMul", "Add", "Relu"])
    expect(view.locator(".lk-says")).to_contain_text("MatMulAddFusion, then GemmActivationFusion")
    view.evaluate(
        """view => {
            const caption = view.querySelectorAll(".lk-captions b")[1];
            window.seen = [];
            const note = (changes) => seen.push(...changes.map((c) => c.addedNodes[0].data));
            new MutationObserver(note).observe(caption, {childList: true});
        }"""
    )
    view.get_by_label("Play the passes").click()
    offline.clock.run_for(20_000)
    expect(view.get_by_label("Play the passes")).to_be_visible()
    seen = offline.evaluate("seen")
    assert seen[0] == "The file"
    assert seen[-3:] == ["MatMulAddFusion", "GemmActivationFusion", "ORT_ENABLE_ALL"]


def test_a_large_model_shows_an_example_of_the_chosen_change(opened):
    view = opened(labkit.Study(light("resnet50"), run=False), level="extended")
    expect(nodes(view, "before", ".lk-fused")).to_have_text(["Conv", "BatchNormalization", "Relu"])
    row = re.compile(r"BatchNormalization became Conv, \d+ times")
    view.get_by_role("button", name=row).click()
    expect(nodes(view, "after", ".lk-fused")).to_have_text(["Conv"])
    assert view.evaluate(FAULTS) == []


def test_a_body_is_shown_first_if_that_is_where_the_changes_are(opened, cases):
    view = opened(cases / "if_branch.onnx")
    expect(nodes(view, "after", ".lk-fused")).to_have_text(["FusedGemm"])
    view.get_by_label("Graph", exact=True).select_option("Main graph")
    expect(nodes(view, "after", ".lk-replaced")).to_have_text(["If"])
    level(view, "DISABLE_ALL").click()
    expect(view.get_by_label("Graph", exact=True)).to_have_value("Main graph")


def test_it_fits_any_window_with_no_small_type_and_no_broken_name(opened, offline):
    offline.emulate_media(reduced_motion="reduce")
    view = opened(files.bundled("data") / "transformer_4bit.onnx")
    for width, height in [(360, 640), (700, 330), (700, 900), (930, 540), (1920, 1080)]:
        offline.set_viewport_size({"width": width, "height": height})
        level(view, "ALL").click()
        view.locator(".lk-rows button").first.click()
        assert view.evaluate(FAULTS) == [], (width, height)
        for key in ("Home", "ArrowRight"):
            view.get_by_role("slider").press(key)
        assert view.evaluate(FAULTS) == [], (width, height)


def test_names_stay_text(opened, offline):
    model = nasty_model()
    model.graph.name += "</title></script></noscript>'><img src=x>"
    view = opened(model)
    nodes(view).filter(has_text="FusedGemm").click()
    expect(view.locator(".lk-says")).to_contain_text('onerror="window.hit=1">&$x$')
    expect(view.locator(".lk-name")).to_contain_text("</script></noscript>'><img src=x>")
    expect(offline.locator("img")).to_have_count(0)
    assert offline.evaluate("window.hit") is None


def test_a_pass_leads_to_its_example(opened):
    view = opened(build.lab())
    nodes(view).filter(has_text="FusedGemm").click()
    link = view.locator(".lk-says").get_by_role("button", name="MatMulAddFusion")
    link.click()
    assert view.locator(".lk-example pre").text_content() == entries()["MatMulAddFusion"].text
    view.page.keyboard.press("Escape")
    expect(link).to_be_focused()
    view.locator(".lk-stop").last.click()
    view.get_by_role("button", name="See an example").click()
    expect(view.locator(".lk-example")).to_contain_text('playground("GemmActivationFusion")')
