import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import labkit
from labkit.measure.model.graph import Graph
from labkit.views.netron import panes
from labkit.views.netron.panes import choose_panes
from tests import cases as build


def sent(pane):
    return onnx.ModelProto.FromString(pane.content()[0])


def operators(found):
    return [Graph.of(sent(pane)).op_types for pane in found]


def dense(width):
    text = f"g (float[N,{width}] x) => (float[N,{width}] y) {{ h = MatMul(x, W)  y = Add(h, b) }}"
    return build.model(text, W=build.normal(width, width), b=build.normal(width))


def test_a_path_a_proto_and_a_study_show_the_same_graph(tmp_path):
    model, path = build.lab(), tmp_path / "모델 1.onnx"
    onnx.save(model, path)
    for subject in (path, str(path), model, labkit.Study(path)):
        assert [sent(pane) for pane in choose_panes([subject], None)] == [model]


def test_every_level_and_pass_shows_what_the_study_measured():
    study = labkit.Study(build.lab())
    for stage in study.history.stages:
        assert operators(choose_panes([stage], None)) == [stage.graph.op_types]
        assert operators(choose_panes([study], stage.name)) == [stage.graph.op_types]
    source, extended = operators(choose_panes([study], (None, "extended")))
    assert (len(source), extended) == (6, ["FusedGemm", "Mul"])


def test_one_level_serves_two_models():
    assert operators(choose_panes([build.lab(), dense(8)], "basic")) == [
        ["Gemm", "Relu", "Mul"],
        ["Gemm"],
    ]


@pytest.mark.parametrize("level", [None, "basic"])
def test_a_small_model_keeps_its_weights_and_a_large_one_says_it_does_not(level, monkeypatch):
    model = dense(64)
    [pane] = choose_panes([model], level)
    weights = {tensor.name: tensor for tensor in sent(pane).graph.initializer}
    expected = numpy_helper.to_array(model.graph.initializer[0])
    assert np.array_equal(numpy_helper.to_array(weights["W"]), expected)
    assert "without" not in pane.state()["note"]

    monkeypatch.setattr(panes, "MAX_WEIGHT_VALUES", 64 * 64 - 1)
    state = pane.state()
    assert len(state["content"]) < expected.nbytes / 4
    assert "without the values" in state["note"]


def test_external_weights_are_sent_inside_the_model(cases):
    [pane] = choose_panes([cases / "external_data.onnx"], None)
    assert pane.content()[1]
    assert all(t.raw_data and not t.external_data for t in sent(pane).graph.initializer)


@pytest.mark.parametrize("level", [None, "basic"])
@pytest.mark.parametrize("later", [None, b"no model", dense(32).SerializeToString()])
def test_a_study_shows_what_it_measured_after_its_file_has_changed(tmp_path, level, later):
    path = tmp_path / "m.onnx"
    onnx.save(dense(64), path)
    [pane] = choose_panes([labkit.Study(path)], level)
    path.write_bytes(later) if later else path.unlink()
    assert pane.content() == (pane.model.outline.SerializeToString(), False)


@pytest.mark.parametrize(
    ("name", "level", "cause"),
    [
        ("no_such_file", None, "does not exist"),
        ("html_page", None, "is an HTML page"),
        ("unknown_operator", "basic", "unknown_operator.onnx"),
        ("constant_nodes", "fastest", "neither a level nor a pass.*ConstantFolding"),
        ("constant_nodes", 3, "neither a level nor a pass"),
        ("constant_nodes", ["basic"] * 3, "one graph or two"),
    ],
)
def test_bad_input_is_one_sentence_in_the_view(cases, capsys, name, level, cause):
    labkit.netron(cases / f"{name}.onnx", level=level)
    shown = capsys.readouterr()
    assert re.search(cause, shown.out)
    assert (shown.out.count("\n"), shown.err) == (1, "")


def test_a_model_that_the_runtime_refuses_can_still_be_looked_at(cases):
    path = cases / "unknown_operator.onnx"
    assert operators(choose_panes([path], None)) == [Graph.of(onnx.load(path)).op_types]


@pytest.mark.parametrize("height", [0, "tall", float("nan")])
def test_a_bad_height_is_refused(capsys, height):
    labkit.netron(build.lab(), height=height)
    assert "is not a height" in capsys.readouterr().out
