import onnx
import pytest

import labkit
from labkit.views.graph.picture import Panel
from labkit.views.theme import COLOURS
from tests import cases as build
from tests.support import light, python
from tests.views.support import NASTY, elements, nasty_model, overlaps, titles, words


def test_a_path_a_proto_and_a_study_give_the_same_graph(tmp_path):
    model = build.lab()
    onnx.save(model, tmp_path / "모델 1.onnx")
    for given in (model, tmp_path / "모델 1.onnx", labkit.Study(model)):
        svg = labkit.draw(given).svg
        assert titles(svg) == ["MatMul", "Add", "Add", "Relu", "Identity", "Mul", "x", "y"]
        assert len(elements(svg, "lk-arrow")) == 7


def test_levels_stand_side_by_side_and_vendors_stand_out():
    image = labkit.draw(build.lab(), level=[None, "basic", "extended"])
    assert len(elements(image.svg, "lk-panel")) == 3
    assert titles(image.svg, "lk-vendor") == ["FusedGemm"]
    assert "ORT_ENABLE_EXTENDED: a graph of 2 nodes (com.microsoft.FusedGemm, Mul)" in image.alt


def test_groups_and_marked_tensors_are_named_as_well_as_coloured():
    panel = Panel(build.lab(), "Split", groups={0: "NPU", 2: "NPU", 3: "CPU"}, marked={"z"})
    svg = labkit.draw(panel, marked_as="crosses", colours={"CPU": "red"}).svg
    assert titles(svg, "lk-blue") == ["MatMul", "Add"]
    assert titles(svg, "lk-red") == ["Relu"]
    assert [tag.text for tag in elements(svg, "lk-tag-text")] == ["NPU", "NPU", "CPU"]
    assert [label.text for label in elements(svg, "lk-marked") if label.text] == ["z"]
    assert words(svg).split()[-3:] == ["NPU", "CPU", "crosses"]


@pytest.mark.parametrize("level", [None, "all"])
@pytest.mark.parametrize("alternate", [False, True])
def test_a_large_graph_is_abridged_and_loses_no_node(level, alternate):
    study = labkit.Study(light("resnet50"), run=False)
    count = len((study.at(level) if level else study.model).graph.nodes)
    groups = ["AB"[index % 2] for index in range(count)] if alternate else ()
    svg = labkit.draw(study, level=level, groups=groups).svg
    ends = len(titles(svg, "lk-end"))
    stacks = [int(title.split()[0]) for title in titles(svg, "lk-stack")]
    assert len(titles(svg)) - ends - len(stacks) + sum(stacks) == count
    assert len(titles(svg)) - ends <= 41
    assert ends == 2


def test_a_graph_that_cannot_run_is_still_drawn():
    loop = build.model("g (float[1] x) => (float[1] y) { a = Add(x, y)  y = Relu(a)  c = Neg(c) }")
    svg = labkit.draw(loop).svg
    assert titles(svg)[:3] == ["Add", "Relu", "Neg"]
    assert overlaps(svg) == []
    assert titles(labkit.draw(build.model("g (float[1] x) => (float[1] x) {}")).svg) == ["x", "x"]


def test_names_stay_text():
    image = labkit.draw(nasty_model(), groups=[NASTY], marked=["h" + NASTY], marked_as=NASTY)
    assert "<img src=x" in words(image.svg)
    assert "<img" not in image.svg
    assert image._repr_html_().count("<") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"level": "most"}, "is not a level"),
        ({"captions": ["a", "b"]}, "one caption for each"),
        ({"groups": {6: "NPU"}}, "has 6 nodes"),
        ({"groups": {"Relu": "NPU"}}, "by a node's index"),
        ({"colours": {"NPU": "pink"}}, "pink is not a colour"),
    ],
)
def test_a_wrong_argument_is_explained(options, cause):
    with pytest.raises(labkit.LabkitError, match=cause):
        labkit.draw(build.lab(), **options)


def test_a_picture_is_saved_only_as_svg(tmp_path):
    image = labkit.draw(build.lab())
    image.save(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text(encoding="utf-8") == image.svg
    with pytest.raises(labkit.LabkitError, match=r"end it with \.svg"):
        image.save(tmp_path / "graph.onnx")


def test_static_images_need_neither_widgets_nor_matplotlib(cases):
    code = "import labkit, sys; labkit.draw(sys.argv[1]); labkit.explore(sys.argv[1]); print(*sys.modules)"
    ran = python("-c", code, cases / "conv.onnx")
    assert "labkit.views.explorer.static_view" in ran.out.split()
    assert not {"matplotlib", "ipywidgets", "anywidget"} & set(ran.out.split())


@pytest.mark.parametrize("dark", [False, True])
def test_words_have_the_contrast_that_wcag_asks_for(dark):
    def luminance(name):
        parts = [part / 255 for part in bytes.fromhex(COLOURS[name][dark][1:])]
        linear = [p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts]
        return 0.05 + sum(w * p for w, p in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    hues = ["blue", "orange", "green", "purple", "red"]
    backs = ["paper", "panel", "card", "rule", *(f"{hue}-tint" for hue in hues)]
    pairs = [(text, back) for text in ("ink", "muted") for back in backs]
    pairs += [(hue, back) for hue in hues for back in ("paper", f"{hue}-tint")]
    for pair in pairs:
        low, high = sorted(map(luminance, pair))
        assert high / low >= 4.5, pair
