import json

import onnx
import pytest

import labkit
from tests.explain.test_compare import changed
from tests.support import cli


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
