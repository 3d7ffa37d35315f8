"""Placing .tflite files with the real interpreter and the real compiler."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from labkit.labs.lab06_delegates import MODELS
from labkit.labs.lab06_delegates.models import random_network
from labkit.labs.lab06_delegates.models.tflite_writer import Layer, encode

from labkit.backends import litert
from labkit.errors import LabkitError
from tests.support import cli, python

pytestmark = pytest.mark.usefixtures("extra")
each_target = pytest.mark.parametrize("target", litert.TARGETS)


def rewritten(folder, name, change):
    from ai_edge_litert.tools import flatbuffer_utils

    model = flatbuffer_utils.read_model_from_bytearray(Path(MODELS[name]).read_bytes())
    change(model.subgraphs[0])
    path = folder / "changed.tflite"
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    return path


def test_the_same_share_in_other_partitions():
    together, scattered = (litert.place(Path(MODELS[n])) for n in ("together", "scattered"))
    assert together.share == scattered.share == 0.85
    assert together.partitions == (tuple(range(17)),)
    assert [len(part) for part in scattered.partitions] == [4, 4, 4, 5]
    assert [c.type.bytes for c in scattered.crossings] == [48 * 48 * 16 * 4] * 6


def test_each_backend_leaves_its_own_operators_of_one_file():
    path = Path(MODELS["int8"])
    xnnpack, vela = litert.place(path, "xnnpack"), litert.place(path, "vela")
    assert xnnpack.on_cpu == ["GELU"]
    assert vela.on_cpu == ["DEQUANTIZE", "SIN", "QUANTIZE"]
    assert vela.partitions == (tuple(range(7)), (10,))
    assert sorted(vela.reasons) == vela.left
    assert "XNNPACK" in xnnpack.backend
    assert "Ethos-U55-256" in vela.backend


def test_vela_takes_no_float32_and_says_why():
    found = litert.place(Path(MODELS["float32"]), "vela")
    assert (found.partitions, len(found.left)) == ((), 9)
    assert found.reasons[0].endswith("Float32")


@each_target
def test_tensors_need_no_names(target, tmp_path):
    def strip(graph):
        for number, tensor in enumerate(graph.tensors):
            tensor.name = None if number % 2 else b"same\xff"

    found = litert.place(rewritten(tmp_path, "int8", strip), target)
    assert (len(found.partitions), len(found.crossings)) == (2, 2)
    assert found.on_cpu == (["GELU"] if target == "xnnpack" else ["DEQUANTIZE", "SIN", "QUANTIZE"])


def test_operators_whose_results_are_unused(tmp_path):
    def cut(graph):
        graph.outputs = graph.operators[4].outputs

    path = rewritten(tmp_path, "int8", cut)
    assert litert.place(path, "xnnpack").on_cpu == ["GELU"]
    compiled = litert.place(path, "vela")
    assert compiled.partitions == (tuple(range(5)),)
    assert compiled.notes[0].startswith("Vela removed CONV_2D x2, MEAN")


def test_a_free_batch_axis_still_has_a_size(tmp_path):
    def free(graph):
        for number in {*graph.inputs, *(op.outputs[0] for op in graph.operators)}:
            graph.tensors[number].shapeSignature = [-1, *graph.tensors[number].shape[1:]]

    found = litert.place(rewritten(tmp_path, "int8", free))
    assert [c.type.bytes for c in found.crossings] == [32 * 32 * 48] * 2
    assert "free size" in found.notes[-1]


def test_a_custom_operator_is_named(tmp_path):
    network = random_network(np.random.default_rng(0))
    path = tmp_path / "custom.tflite"
    path.write_bytes(encode(replace(network, layers=[*network.layers, Layer("my.op")])))
    with pytest.raises(LabkitError, match=r"custom operator my\.op, which LiteRT does not have"):
        litert.place(path)
    assert litert.place(path, "vela").on_cpu[-1] == "my.op"


@each_target
def test_the_command_prints_only_its_answer_and_leaves_nothing(target, tmp_path):
    path = tmp_path / "내 모델.tflite"
    shutil.copy(MODELS["int8"], path)
    command = ["-m", "labkit", "place", path.name, "--target", target, "--json"]
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    found = python(*command, cwd=tmp_path, env=locale).json
    assert (found["target"], found["total"], len(found["partitions"])) == (target, 11, 2)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: b"<html>Not found</html>", "not a LiteRT model"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content[:8] + b"\xff" * 500, "damaged"),
    ],
)
def test_a_corrupt_file_gets_one_sentence(damage, words, tmp_path):
    path = tmp_path / "bad.tflite"
    path.write_bytes(damage(Path(MODELS["int8"]).read_bytes()))
    assert words in cli("place", path, "--target", "xnnpack").refusal()


@each_target
def test_a_well_formed_file_with_impossible_wiring_is_refused(target, tmp_path):
    def miswire(graph):
        graph.operators[0].inputs = [0, -1, -1]  # a convolution with no weights

    path = rewritten(tmp_path, "int8", miswire)
    assert "changed.tflite" in cli("place", path, "--target", target).refusal()


@each_target
def test_a_file_that_crashes_a_backend_does_not_crash_labkit(target, tmp_path):
    def stall(graph):
        graph.operators[0].builtinOptions.strideH = 0  # Vela 5.2 divides by it, in native code

    path = rewritten(tmp_path, "int8", stall)
    assert "cannot prepare" in cli("place", path, "--target", target).refusal()


def test_a_missing_file_a_folder_and_a_target_for_onnx(tmp_path):
    for path, target, words in [
        (tmp_path / "none.tflite", "xnnpack", "does not exist"),
        (tmp_path, "xnnpack", "is not a file"),
        (Path(MODELS["int8"]), "nnapi", "use xnnpack or vela"),
    ]:
        with pytest.raises(LabkitError, match=words):
            litert.place(path, target)
