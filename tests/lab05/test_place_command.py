"""`labkit place`, on real models, hard cases and bad input."""

import shutil
import sys
import xml.etree.ElementTree as ET

import onnx
import pytest
from labkit.labs.lab05_falling_back_to_the_cpu import models

from labkit.backends.webgpu import WEBGPU
from tests.support import cli, light, python, require

REFUSED = {
    "empty_file": "is empty",
    "truncated": "cut short",
    "html_page": "HTML page",
    "lfs_pointer": "Git LFS",
    "external_data_missing": "external_data_missing.data",
    "ir_too_new": "IR version",
    "opset_too_new": "opset",
    "unknown_operator": "Swirl",
}


@pytest.fixture(params=["nnapi", "coreml", "webgpu"])
def target(request):
    if request.param == "webgpu":
        require(WEBGPU)
    return request.param


@pytest.fixture
def detector(tmp_path):
    onnx.save(models.detector(), path := tmp_path / "검출 model.onnx")
    return path


def consistent(result):
    places = {i: number for number, part in enumerate(result["partitions"]) for i in part}
    assert [node["partition"] for node in result["nodes"]] == [
        places.get(i) for i in range(result["total"])
    ]
    assert result["taken"] + sum(result["cpu"].values()) == result["total"]
    for crossing in result["crossings"]:
        assert (crossing["source"] in places) == (crossing["to"] == "cpu")
        assert all((i in places) != (crossing["to"] == "cpu") for i in crossing["readers"])
    return result


def test_every_hard_case_is_placed_or_refused_in_one_sentence(cases, target):
    for path in sorted(cases.glob("*.onnx")):
        ran = cli("place", path, "--target", target, "--json")
        if path.stem in REFUSED:
            assert REFUSED[path.stem] in ran.refusal()
        else:
            assert consistent(ran.json)["total"] > 0, path.name


def test_a_model_that_fails_when_optimised_is_placed_as_it_is(cases):
    result = cli("place", cases / "fails_when_optimised.onnx", "--json").json
    assert "was not simplified" in result["notes"][-1]


def test_resnet50_is_split_at_each_sum(target, tmp_path):
    svg = tmp_path / "resnet.svg"
    ran = cli("place", light("resnet50"), "--target", target, "--json", "--picture", svg)
    result = consistent(ran.json)
    assert result["cpu"] == {"Sum": 16}
    assert len(result["partitions"]) == 17
    assert all(crossing["bytes"] for crossing in result["crossings"])
    assert f"17 partitions on {target}" in " ".join(ET.parse(svg).getroot().itertext())


@pytest.mark.slow
def test_minilm(minilm, target):
    sizes = ["--dim", "batch_size=1", "--dim", "sequence_length=16"]
    result = consistent(cli("place", minilm(), "--target", target, "--json", *sizes).json)
    assert result["taken"] > 0.9 * result["total"]
    if target == "nnapi":  # one GELU in each of its six layers
        assert (result["cpu"], len(result["partitions"])) == ({"Erf": 6}, 7)


def test_open_sizes_come_with_the_flags_that_fix_them(minilm):
    ran = cli("place", minilm())
    assert "--dim batch_size=N --dim sequence_length=N" in ran.out
    assert len(ran.out.splitlines()) < 35


def test_the_default_is_a_table_that_names_the_backend(detector):
    ran = cli("place", detector)
    assert (ran.code, ran.err) == (0, "")
    assert "on nnapi: 6 of 10 nodes in 1 partition" in ran.out
    assert "NNAPI check" in ran.out


def test_the_level_decides_whether_shapes_are_folded(tmp_path):
    onnx.save(models.flatten(), path := tmp_path / "flatten.onnx")
    assert cli("place", path, "--dim", "batch=1", "--json").json["cpu"] == {}
    unfolded = cli("place", path, "--dim", "batch=1", "--level", "disable", "--json").json
    assert "Shape" in unfolded["cpu"]


def test_any_installed_provider_is_a_target(detector):
    result = cli("place", detector, "--target", "CPUExecutionProvider", "--json").json
    assert (result["target"], result["taken"], result["crossings"]) == ("cpu", 0, [])


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--target", "npu"], 2, "not a target"),
        (["--target", "cuda"], 1, "pip install onnxruntime-gpu"),
        (["--target", "vela"], 1, ".tflite"),
        (["--level", "all"], 2, "--level"),
        (["--dim", "rows=2"], 1, "no axis named rows"),
        (["--picture", "out.png"], 2, ".svg"),
        (["--picture", "no/such/folder.svg"], 1, "does not exist"),
    ],
)
def test_bad_flags(detector, flags, code, words):
    assert words in cli("place", detector, *flags).refusal(code)


def test_the_picture_never_overwrites_the_model(detector):
    model = shutil.copy(detector, detector.with_suffix(".svg"))
    assert "overwrite an input" in cli("place", model, "--picture", model).refusal()
    assert model.read_bytes() == detector.read_bytes()


def test_content_decides_the_format_and_the_extension_only_for_a_corrupt_file(detector):
    misnamed = shutil.copy(detector, detector.with_suffix(".tflite"))
    assert cli("place", misnamed, "--json").json["target"] == "nnapi"
    misnamed.write_bytes(b"not a model at all")
    assert "not a LiteRT model" in cli("place", misnamed).refusal()
    detector.write_bytes(b"\0\0\0\0TFL3")
    assert "is a LiteRT model" in cli("place", detector, "--target", "nnapi").refusal()


def test_json_needs_neither_plots_nor_pytorch(detector):
    code = (
        "import sys; from labkit.cli import main; main(['place', sys.argv[1], '--json']); "
        "assert not {'torch', 'matplotlib', 'ipywidgets'} & set(sys.modules)"
    )
    assert python("-c", code, detector).json["schema"] == 1


def test_the_driver_says_nothing_on_stderr(detector):
    require(WEBGPU)
    ran = python("-m", "labkit", "place", detector, "--target", "webgpu", "--json")
    assert "NonMaxSuppression" in ran.json["cpu"]


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does WebGPU go through Vulkan")
def test_a_missing_driver_gets_the_command_that_installs_one(detector, tmp_path):
    require(WEBGPU)
    env = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    ran = python("-m", "labkit", "place", detector, "--target", "webgpu", env=env)
    assert "mesa-lavapipe" in ran.refusal()


def test_asking_whether_webgpu_works_leaves_this_process_fit_to_fork():
    require(WEBGPU)
    code = """
import sys, psutil
from labkit.backends.webgpu import MODULE, WEBGPU
threads = psutil.Process().num_threads()
assert WEBGPU.present()
assert MODULE not in sys.modules and psutil.Process().num_threads() <= threads
"""
    ran = python("-c", code)
    assert (ran.code, ran.err) == (0, "")
