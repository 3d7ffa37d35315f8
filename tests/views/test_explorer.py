import json
import re
from collections import defaultdict

import nbformat
import numpy as np
import onnx
import pytest

import labkit
from labkit.measure.levels import Level
from labkit.measure.model.graph import all_nodes
from labkit.measure.passes.changes import Comparison
from labkit.views.explorer.frames import Frames
from tests import cases as build
from tests.faults import FAULTS
from tests.slow_models import SLOW
from tests.support import ROOT, light, nbconvert
from tests.views.support import elements, nasty_model, overlaps, places, titles, words

LOADABLE = [
    *("constant_nodes", "conv", "external_data", "fails_when_optimised", "fp16", "if_branch"),
    *("initializers_as_inputs", "int4_matmul", "layernorm_opset13", "local_function", "old_ir3"),
    *("nan_output", "rmsnorm", "second_output_differs", "sequence_output", "token_ids"),
]


def frames_of(study):
    return Frames(study).json()


def frames_for(model, **options):
    return frames_of(labkit.Study(model, **options))


def main(frame):
    return frame["graphs"][0]


def facts(frame):
    return {fact["name"]: fact["value"] for fact in frame["facts"]}


def test_each_fate_is_marked_by_a_word():
    before, after = main(frames_for(build.lab())["levels"][2])["pictures"]
    assert titles(before, "lk-fused") == ["MatMul", "Add", "Relu"]
    assert titles(before, "lk-folded") == ["Add"]
    assert titles(before, "lk-removed") == ["Identity"]
    tags = [tag.text for tag in elements(before, "lk-tag-text")]
    assert tags == ["fused", "folded", "fused", "fused", "removed"]
    assert titles(after, "lk-fused") == titles(after, "lk-vendor") == ["FusedGemm"]
    assert titles(after, "lk-stored") == ["b"]


def test_the_facts_follow_the_level():
    assert [list(facts(frame).values()) for frame in frames_for(build.lab())["levels"]] == [
        ["6 → 6", "baseline", "yes"],
        ["6 → 3", "same", "yes"],
        ["6 → 2", "same", "no"],
        ["6 → 2", "same", "no"],
    ]


@pytest.mark.parametrize("name", LOADABLE)
def test_a_node_has_one_place_in_every_picture(cases, name):
    study = labkit.Study(cases / f"{name}.onnx")
    whole = frames_of(study)
    json.dumps(whole, allow_nan=False)
    seen = defaultdict(set)
    for frame in whole["levels"] + whole["passes"]:
        for number, svg in zip(frame["stages"], main(frame)["pictures"], strict=True):
            nodes = study.history.stages[number].graph.nodes
            assert len(titles(svg)) - len(titles(svg, "lk-end")) == len(nodes)
            assert overlaps(svg) == []
            for key, place in places(svg).items():
                seen[key].add(place)
    assert {len(found) for found in seen.values()} == {1}


def accounted_for(study):
    history = study.history
    for level in Level:
        found = Comparison(history.stages[0], history.at(level))
        old = [*found.kept.values(), *(i for change in found.changes for i in change.before)]
        new = [*found.kept, *(i for change in found.changes for i in change.after)]
        assert sorted(old) == list(range(len(found.before.graph.nodes)))
        assert sorted(new) == list(range(len(found.after.graph.nodes)))


@pytest.mark.parametrize("name", LOADABLE)
def test_every_node_is_kept_or_in_one_change(cases, name):
    accounted_for(labkit.Study(cases / f"{name}.onnx", run=False))


def test_a_large_model_shows_each_kind_of_change_once_with_a_small_example():
    study = labkit.Study(light("resnet50"), run=False)
    accounted_for(study)
    whole = frames_of(study)
    first = main(whole["levels"][2])["rows"][0]
    assert first["text"] == "Conv + BatchNormalization + Relu became FusedConv"
    assert first["times"] == study.at("extended").graph.count["FusedConv"]
    assert titles(first["pictures"][0], "lk-fused") == ["Conv", "BatchNormalization", "Relu"]
    for row in (row for f in whole["levels"] + whole["passes"] for row in main(f)["rows"]):
        assert any(titles(svg, f"lk-{row['kind']}") for svg in row["pictures"]), row["text"]
        assert all(len(titles(svg)) < 15 and not overlaps(svg) for svg in row["pictures"])
    assert f"{first['text']}, {first['times']} times" in labkit.explore(study, "extended").alt


def test_the_pass_that_changes_the_answer_is_the_first_to_say_so(cases):
    study = labkit.Study(cases / "second_output_differs.onnx")
    different = [f for f in frames_of(study)["passes"] if facts(f)["Answers"] == "different"]
    assert different[0]["captions"][1] == study.equality.pass_name


def test_a_random_model_is_never_called_the_same(cases):
    assert facts(frames_for(cases / "random_noise.onnx")["levels"][3])["Answers"] == "undecided"


def test_a_model_that_cannot_be_fed_still_shows_its_structure():
    frame = frames_for(build.lab(), inputs={"x": np.zeros((2, 99), np.float32)})["levels"][2]
    assert facts(frame) == {"Nodes": "6 → 2", "Answers": "not run", "Portable": "no"}
    assert "FusedGemm" in titles(main(frame)["pictures"][1])


def test_a_level_that_fails_names_its_pass_and_claims_nothing(cases):
    study = labkit.Study(cases / "fails_when_optimised.onnx")
    loaded, basic, *_ = frames_of(study)["levels"]
    assert not loaded["problem"]
    assert study.history.failure.pass_name in basic["problem"]
    assert facts(basic) == {"Answers": "none", "Portable": "no file"}
    assert "no longer loads" in words(labkit.explore(study).svg)


def test_a_change_inside_a_body_is_told(cases):
    frame = frames_for(cases / "if_branch.onnx")["levels"][2]
    assert titles(main(frame)["pictures"][1], "lk-replaced") == ["If"]
    [body] = [graph for graph in frame["graphs"] if graph["name"] == frame["busiest"]]
    assert "then_branch" in body["name"]
    assert titles(body["pictures"][0], "lk-fused") == ["MatMul", "Add", "Relu"]
    assert titles(body["pictures"][1], "lk-fused") == ["FusedGemm"]
    assert "FusedGemm" in titles(labkit.explore(cases / "if_branch.onnx").svg)


def test_the_counts_include_every_body(cases):
    study = labkit.Study(cases / "if_branch.onnx")
    old, new = (len(list(all_nodes(m.outline))) for m in (study.model, study.at("all").require()))
    frame = frames_of(study)["levels"][3]
    assert old > new > len(study.at("all").graph.nodes)
    assert (facts(frame)["Nodes"], frame["nodes"]) == (f"{old} → {new}", new)
    assert f"The file, {old} nodes; ORT_ENABLE_ALL, {new} nodes" in labkit.explore(study).alt


def test_a_body_that_is_inlined_leaves_the_list_of_graphs():
    model = build.model(
        """g (float[N] x) => (float[N] y) {
            y = If(yes) <then_branch = a () => (float[N] t) { r = Relu(x)  t = Identity(r) },
                         else_branch = b () => (float[N] e) { e = Neg(x) }>
        }""",
        yes=np.array(True),
    )
    loaded, *_, top = frames_for(model)["levels"]
    assert (len(loaded["graphs"]), len(top["graphs"])) == (3, 1)
    assert "If" not in titles(main(top)["pictures"][1])


def test_time_is_measured_only_when_asked_for_and_lands_on_the_slow_node():
    model = build.model(
        "g (float[64,512] x) => (float[64,512] y) { n = Neg(x)  h = MatMul(n, W)  y = Add(h, b) }",
        W=build.normal(512, 512),
        b=build.normal(512),
    )
    study = labkit.Study(model)
    assert not any("time" in frame for frame in labkit.explore(study).state()["frames"]["levels"])
    layer = labkit.explore(study, profile=True).state()["frames"]["levels"][1]["time"]
    before, after = layer["pictures"]
    assert [row["text"].split(",")[0] for row in layer["rows"]] == ["Gemm", "Neg"]
    assert titles(after, "lk-hot")[-1] == "Gemm"
    marks = [box.get("data-marks") for box in elements(before, "lk-box")]
    assert marks == ["1", "0", "0", None, None]


def test_a_level_that_cannot_be_timed_says_why(cases):
    layer = Frames(labkit.Study(cases / "fails_when_optimised.onnx")).time(Level.ALL)
    assert (layer["rows"], layer["explanation"][:16]) == ([], "Not timed. After")


def test_a_near_miss_is_marked_from_extended_with_its_cause():
    model = build.model(
        "g (float[N,6] x) => (float[N,5] y, float[N,5] z) { h = MatMul(x, W)  z = Add(h, b)  y = Relu(z) }",
        W=build.normal(6, 5),
        b=build.normal(5),
    )
    view, [miss] = labkit.explore(model), labkit.why(model).missed
    layers = [main(frame) for frame in view.state()["frames"]["levels"]]
    assert [titles(layer["pictures"][1], "lk-missed") for layer in layers] == [
        [],
        [],
        ["Relu"],
        ["Relu"],
    ]
    assert [row["kind"] for row in layers[3]["rows"]] == ["fused", "missed"]
    [relu] = elements(layers[3]["pictures"][1], "lk-missed")
    assert relu.get("data-says") == miss.sentence
    assert miss.sentence in words(view.svg)
    assert "missed" not in words(labkit.explore(build.lab()).svg)


def missed_rows(study):
    rows = main(labkit.explore(study).state()["frames"]["levels"][2])["rows"]
    return [row for row in rows if row["kind"] == "missed"]


@pytest.mark.slow
def test_what_has_no_fusion_to_miss_is_not_marked():
    study = labkit.Study(SLOW["integer_convs"](), run=False)
    assert [miss.pattern for miss in labkit.why(study).missed] == ["integer_conv"]
    assert missed_rows(study) == []


@pytest.mark.slow
def test_a_whole_model_cause_has_a_row_for_each_operator_that_it_stops():
    study = labkit.Study(SLOW["signed_activations"](), run=False)
    rows = missed_rows(study)
    assert {row["detail"] for row in rows} <= {miss.sentence for miss in labkit.why(study).missed}
    convs = sum(row["times"] for row in rows if "Conv" in row["text"])
    assert convs == sum(op in ("Conv", "FusedConv") for op in study.at("extended").graph.op_types)


def test_unfused_attention_points_to_why():
    [row] = missed_rows(labkit.Study(ROOT / "data" / "transformer.onnx", run=False))
    assert row["detail"].startswith("1 attention block")
    assert "`labkit why MODEL`" in row["detail"]


@pytest.mark.parametrize("name", ["stale_batch", "width_one", "loses_an_axis", "crashes_at_all"])
def test_no_level_is_called_the_same_against_the_verdict(name):
    study = labkit.Study(FAULTS[name][0])
    for level, frame in zip(Level, frames_of(study)["levels"], strict=True):
        answers = next(fact for fact in frame["facts"] if fact["name"] == "Answers")
        error = study.error(level)
        assert frame["fails"] == bool(error)
        if error:
            assert answers["value"] in ("none", "fails")
            assert error in frame["problem"] + answers["detail"]
        elif level is not Level.DISABLE_ALL:
            agrees = study.baseline.agrees(study.answers(level))
            assert answers["value"] == ("same" if agrees else "different")


def test_without_verdicts_nothing_is_said_of_answers_or_portability():
    view = labkit.explore(build.lab(), verdicts=False)
    assert not re.search("portable|answers", view.svg + json.dumps(view.state()), re.IGNORECASE)


@pytest.mark.parametrize("name", ["html_page", "truncated", "absent", "unknown_operator"])
def test_a_bad_model_gives_its_sentence_in_the_view(cases, name):
    with pytest.raises(labkit.LabkitError) as refusal:
        labkit.Study(cases / f"{name}.onnx").at("all")
    view = labkit.explore(cases / f"{name}.onnx")
    assert words(view.svg).startswith(str(refusal.value))
    assert ("Swirl" in titles(view.svg)) == (name == "unknown_operator")


def test_names_stay_text():
    study = labkit.Study(nasty_model())
    for svg in (labkit.explore(study).svg, *main(frames_of(study)["levels"][2])["pictures"]):
        assert "<img" not in svg
        assert any('onerror="' in box.get("data-says", "") for box in elements(svg, "lk-box"))


@pytest.mark.slow
def test_nbconvert_gets_a_picture_and_no_widget(tmp_path):
    onnx.save(build.lab(), tmp_path / "lab.onnx")
    cell = nbformat.v4.new_code_cell("import labkit\nlabkit.explore('lab.onnx')")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "one.ipynb")
    assert nbconvert(tmp_path / "one.ipynb").code == 0
    notebook = nbformat.read(tmp_path / "one.ipynb", 4)
    [output] = notebook.cells[0].outputs
    assert set(output.data) == {"text/html", "image/svg+xml", "text/plain"}
    assert "FusedGemm" in titles(output.data["image/svg+xml"])
    assert "widgets" not in notebook.metadata
