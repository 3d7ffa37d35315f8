"""Models that we did not write."""

import json
from collections import Counter

import onnx
import pytest

import labkit
from tests.core import oracle
from tests.core.oracle import LEVELS
from tests.support import cli, light

pytestmark = pytest.mark.slow

# Nodes at the first three levels, which do not depend on the CPU.
LIGHT = {
    "resnet50": [415, 123, 90],
    "densenet121": [1746, 491, 432],
    "squeezenet": [105, 65, 39],
    "inception_v1": [237, 138, 83],
    "inception_v2": [916, 168, 110],
    "shufflenet": [446, 154, 137],
    "alexnet": [40, 22, 15],
    "vgg19": [82, 44, 26],
    "zfnet512": [38, 22, 15],
}


def report_and_ship(path, folder):
    study, out = labkit.Study(path), folder / "shipped.onnx"
    labkit.write_report(study, folder)
    shipment = labkit.ship(study, out)
    assert (shipment.level, shipment.verdict) == ("ORT_ENABLE_BASIC", "same")
    onnx.checker.check_model(out)
    assert [value.name for value in oracle.session(out).get_inputs()] == list(
        study.model.graph.inputs
    )
    out.unlink()  # hundreds of megabytes, for some
    return json.loads((folder / "opt_report.json").read_bytes())


@pytest.mark.parametrize("name", LIGHT)
def test_the_onnx_wheels_models(name, tmp_path):
    found = report_and_ship(light(name), tmp_path)
    assert [len(found["levels"][level]["nodes"]) for level in LEVELS[:3]] == LIGHT[name]
    assert found["levels"][LEVELS[3]]["count"] == Counter(oracle.operators(light(name), LEVELS[3]))
    assert (found["equality"]["verdict"], found["portable"]) == ("same", False)


def test_resnets_fusions_are_traced():
    found = cli("passes", light("resnet50")).json["passes"]
    fused = next(step for step in found if step["name"] == "ConvActivationFusion")["rewrites"]
    sources = Counter(
        tuple(source["op_type"] for source in rewrite["sources"]) for rewrite in fused
    )
    assert sources == {("Conv", "BatchNormalization", "Relu"): 33}


def test_minilm_is_the_same(minilm, tmp_path):
    found = report_and_ship(minilm("model"), tmp_path)
    assert found["equality"]["verdict"] == "same"
    assert any("LayerNormalization" in reason for reason in found["reasons"])


def test_quantised_minilm_differs_from_extended(minilm, tmp_path):
    equality = report_and_ship(minilm("model_quantized"), tmp_path)["equality"]
    assert (equality["verdict"], equality["first_level"]) == ("different", "ORT_ENABLE_EXTENDED")
    assert equality["pass"]
