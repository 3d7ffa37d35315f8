"""`--verify`."""

import numpy as np
import onnx
import pytest

import labkit
from labkit.backends.runtimes import RUNTIMES
from labkit.backends.verify import verify
from labkit.course import build
from tests.faults import FAULTS
from tests.support import cli, python, require


def results(found):
    return {opinion["runtime"]: opinion["result"] for opinion in found["verify"]}


def test_the_fused_file_is_refused_with_the_runtimes_own_words(cases):
    found = cli("portable", cases / "constant_nodes.onnx", "--verify").json
    assert "FusedGemm" in found["verify"][0]["message"]
    assert set(results(found)) | set(found["not_installed"]) == set(RUNTIMES)
    require(*(runtime.need for runtime in RUNTIMES.values()))
    assert results(found) == {
        "onnx.reference": "refuses",
        "tract": "refuses",
        "OpenVINO": "agrees",
        "onnxruntime-web": "agrees",
    }


def test_the_shipped_file_agrees_everywhere(cases, tmp_path):
    ran = python("-m", "labkit", "ship", cases / "conv.onnx", tmp_path / "내 파일.onnx", "--verify")
    assert set(results(ran.json).values()) == {"agrees"}


@pytest.mark.parametrize(
    ("file", "source", "result"),
    [
        ("token_ids", "token_ids", "agrees"),
        ("external_data", "external_data", "agrees"),
        ("constant_nodes", "initializers_as_inputs", "differs"),
    ],
)
def test_each_runtime_is_compared_with_the_source(file, source, result, cases):
    found = verify(cases / f"{file}.onnx", labkit.Study(cases / f"{source}.onnx"))
    assert {opinion.result for opinion in found.opinions} == {result}, found


def test_a_named_axis_inside_the_file_is_no_refusal(tmp_path):
    require(RUNTIMES["tract"].need)
    import tract

    (built, feeds), path = FAULTS["named_axis_inside"], tmp_path / "model.onnx"
    onnx.save(built, path)
    assert tract.onnx().load(path).into_model().into_runnable().run([feeds["x"]])
    assert results(cli("ship", path, tmp_path / "out.onnx", "--verify").json)["tract"] == "agrees"


def test_a_random_model_never_agrees(cases):
    assert verify(cases / "random_noise.onnx").opinions[0].result == "undecided"


def test_openvino_is_imported_without_its_telemetry(cases):
    require(RUNTIMES["OpenVINO"].need)
    code = (
        "import sys; from labkit.backends.verify import verify; verify(sys.argv[1]);"
        "print('openvino' in sys.modules, 'openvino_telemetry' in sys.modules)"
    )
    assert python("-c", code, cases / "conv.onnx").out == "True False\n"


def test_a_runtime_that_gave_only_nan_is_not_said_to_agree():
    """The search finds inputs with finite results, but a second runtime gets only the first."""
    study = labkit.Study(
        build("g (float[N,4] x) => (float[N,4] y)", "s = Sub(x, c)  y = Log(s)", {"c": 6.0})
    )
    assert np.isnan(study.baseline.answers[0]["y"]).all()
    assert {opinion.result for opinion in verify(study.model, study).opinions} == {"undecided"}
