import json
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import labkit
from labkit.cli import main
from tests.cases import model
from tests.explain.test_compare import changed, differs_in_plain_runs, plain_run
from tests.faults import FAULTS
from tests.slow_models import UINT8, network, quantised
from tests.support import cli
from tests.untried import UNTRIED


def failed(*args):
    ran = cli("check", *args)
    found = json.loads(ran.out)
    assert (ran.code, ran.err, found["ok"]) == (3, "", False)
    return found


@pytest.fixture
def graph(tmp_path):
    cli("build", tmp_path / "graph.onnx")
    return tmp_path / "graph.onnx"


def test_the_file_is_judged_as_it_stands(graph, tmp_path):
    shipped, fused = tmp_path / "shipped.onnx", tmp_path / "fused.onnx"
    cli("ship", graph, shipped), cli("optimize", graph, "all", fused)
    assert not cli("portable", shipped).json["portable"]
    found = cli("check", shipped, "--against", graph).json
    assert (
        found.items() >= {"ok": True, "portable": True, "verdict": "same", "failures": []}.items()
    )
    assert "FusedGemm" in failed(fused)["failures"][0]
    allowed = cli("check", fused, "--allow-unportable").json
    assert (allowed["ok"], allowed["portable"]) == (True, False)


def test_a_lost_fusion_fails(graph):
    assert cli(
        "check", graph, "--expect", "FusedGemm=1", "--expect", "com.microsoft.FusedGemm=1"
    ).json["ok"]
    (failure,) = failed(graph, "--expect", "FusedGemm=2", "--expect", "FusedGemm=1")["failures"]
    assert "1 FusedGemm node, short of the 2" in failure


def test_other_answers_fail_unless_within_the_tolerance(graph, tmp_path):
    model = onnx.load(graph)
    onnx.save(changed(model, model.graph.initializer[0].name), other := tmp_path / "other.onnx")
    found = failed(graph, "--against", other)
    assert found["verdict"] == "different"
    assert "other.onnx" in found["failures"][0]
    assert cli("check", graph, "--against", other, "--tolerance", "1e6").json["ok"]


@pytest.mark.parametrize(
    ("name", "ok"),
    [("second_output_differs", False), ("fails_when_optimised", False), ("random_noise", True)],
)
def test_the_verdict_is_the_reports(cases, name, ok):
    study = labkit.Study(cases / f"{name}.onnx")
    found = labkit.check(study)
    assert (bool(found), found.verdict) == (ok, study.equality.verdict)
    assert found.failures or found.warnings


def test_a_tolerance_covers_the_levels_too(cases):
    assert cli("check", cases / "second_output_differs.onnx", "--tolerance", 1000).json["ok"]


def test_bad_input_is_not_a_failed_check(cases, graph):
    assert "empty" in cli("check", cases / "empty_file.onnx").refusal()
    assert "Swirl" in cli("check", cases / "unknown_operator.onnx").refusal()
    assert "OP=N" in cli("check", graph, "--expect", "FusedGemm").refusal(2)
    assert "from 0 up" in cli("check", graph, "--tolerance", "nan").refusal(2)


@pytest.mark.parametrize("name", ["relu_clip_double", "negative_start", "saturates_on_pixels"])
def test_the_reports_remedy_is_named_and_then_held(tmp_path, name):
    model, feeds = FAULTS[name]
    onnx.save(model, path := tmp_path / "model.onnx")
    np.savez(npz := tmp_path / "x.npz", **feeds)
    remedy = labkit.Study(path, inputs=npz).remedy
    found = json.loads(cli("check", path, "--inputs", npz).out)
    assert found["remedy"] == (remedy and remedy.json())
    assert found["ok"] == (remedy is None)  # only some CPUs saturate
    assert cli("check", path, "--inputs", npz, *found["flags"]).json["ok"]
    if remedy:
        assert labkit.check(path, config=remedy.config, disable=remedy.disabled)


def test_a_session_key_and_a_lower_level_are_held(cases):
    study = labkit.Study(cases / "int4_matmul.onnx", search=False)
    assert not labkit.check(study)
    assert labkit.check(study, level="basic", at_most={"MatMulNBits": 0})
    exact = {"session.qdq_matmulnbits_accuracy_level": "1"}
    found = labkit.check(study, config=exact, expect={"MatMulNBits": 1})
    assert (found.ok, found.warnings) == (True, ())


def test_the_flags_keep_the_settings_that_were_given(cases):
    study = labkit.Study(cases / "int4_matmul.onnx", search=False)
    found = labkit.check(study, disable=["GeluFusionL2"])
    assert found.flags[:4] == ["--level", "ORT_ENABLE_ALL", "--disable", "GeluFusionL2"]
    assert len(found.flags) > 4


def test_an_operator_that_should_be_gone_fails(graph):
    assert cli("check", graph, "--at-most", "MatMul=0", "--at-most", "Conv=0").json["ok"]
    flags = "--at-most", "MatMul=5", "--at-most", "MatMul=0", "--disable", "MatMulAddFusion"
    (failure,) = failed(graph, *flags)["failures"]
    assert "1 MatMul node, more than the 0" in failure
    (warning,) = cli("check", graph, "--expect", "MatMul=0").json["warnings"]
    assert "--at-most MatMul=0" in warning


def test_a_misspelt_name_is_not_ignored(graph):
    assert "FuseReluClip?" in cli("check", graph, "--disable", "FuseReluClipp").refusal()
    assert "MatMul?" in cli("check", graph, "--at-most", "Matmul=0").refusal()
    assert "KEY=VALUE" in cli("check", graph, "--config", "session.x64quantprecision").refusal(2)
    keys = {"session.x64quantprecison": "1", "session.disable_prepacking": "1"}
    (warning,) = labkit.check(graph, config=keys).warnings
    assert "did you mean session.x64quantprecision?" in warning


def test_compare_and_profile_take_the_same_settings(cases, graph):
    wrong, exact = cases / "int4_matmul.onnx", "session.qdq_matmulnbits_accuracy_level=1"
    assert cli("compare", wrong, "--json").json["verdict"] == "different"
    assert cli("compare", wrong, "--config", exact, "--json").json["verdict"] == "same"
    off = ["--disable", "GemmActivationFusion"]
    assert "FusedGemm" in cli("profile", graph, "--json").json["operators"]
    assert "FusedGemm" not in cli("profile", graph, *off, "--json").json["operators"]


def test_a_terminal_gets_the_remedy_first(cases, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["check", str(cases / "fails_when_optimised.onnx")]) == 3
    out, err = capsys.readouterr()
    flags = " ".join(json.loads(out)["flags"])
    assert err.index("InferenceSession") < err.index(flags) < err.index("At ORT_ENABLE_BASIC")


@pytest.mark.parametrize("name", ["renamed_tensor", "one_label"])
def test_the_session_that_passes_is_right_in_plain_onnxruntime(name):
    model = UNTRIED[name]
    feeds = {"x": np.arange(-12, 12, dtype=np.int8).reshape(2, 3, 4)}
    if name == "one_label":  # the label is 2 with the transpose, and 0 without
        feeds = {"a": np.eye(3, k=2, dtype=np.float32), "v": np.ones(3, np.float32)}
    study = labkit.Study(model, inputs=feeds)
    found = labkit.check(study)
    assert found.ok != differs_in_plain_runs(model, feeds)
    off = found.remedy.disabled if found.remedy else ()
    assert labkit.check(study, disable=off)
    session = ort.InferenceSession(model.SerializeToString(), disabled_optimizers=off)
    np.testing.assert_allclose(session.run(None, feeds)[0], plain_run(model, feeds), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"activation_type": UINT8}], ids=["int8", "uint8"])
def test_convs_left_in_float_are_counted_as_plain_onnxruntime_leaves_them(tmp_path, options):
    model = quantised(network(width=8, blocks=2), reduce_range=True, **options)
    settings = ort.SessionOptions()
    settings.optimized_model_filepath, settings.log_severity_level = str(tmp_path / "a.onnx"), 3
    ort.InferenceSession(model.SerializeToString(), settings)
    left = [node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node].count("Conv")
    study = labkit.Study(model, search=False)
    assert labkit.check(study, tolerance=1, at_most={"Conv": left}, expect={"Conv": left})
    assert labkit.check(study, tolerance=1, at_most={"Conv": 0}).ok == (left == 0)


def test_a_remedy_that_gives_up_integer_kernels_comes_with_its_price():
    text = """g (float[64,32] x) => (float[64,32] y) {
        q = QuantizeLinear(x, step, middle)  d = DequantizeLinear(q, step, middle)  s = Softmax(d)
        p = QuantizeLinear(s, fine, zero)  y = DequantizeLinear(p, fine, zero) }"""
    scales = {"step": np.float32(0.03), "fine": np.float32(0.001)}
    built = model(text, middle=np.uint8(128), zero=np.uint8(0), **scales)
    found = labkit.check(built)
    assert found.remedy.disabled
    (warning,) = found.warnings
    assert "slower" in warning
    assert "--tolerance" in warning
    assert labkit.check(built, disable=found.remedy.disabled).warnings == ()
