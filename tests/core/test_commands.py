"""The six commands' exact keys, exit codes and care for files."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from labkit.measure import model as loading
from labkit.measure.shipping import saving
from tests import cases as builder
from tests.core import oracle
from tests.core.oracle import LEVELS
from tests.support import cli, python


def test_nodes(lab_graph):
    found = cli("nodes", lab_graph).json
    names = ["MatMul", "Add", "Add", "Relu", "Identity", "Mul"]
    assert found == {
        "nodes": [{"op_type": name, "domain": "", "name": ""} for name in names],
        "count": {"MatMul": 1, "Add": 2, "Relu": 1, "Identity": 1, "Mul": 1},
        "initializers": ["W", "b1", "b2", "g"],
    }
    assert cli("nodes", lab_graph, "--full").json["inputs"] == ["x"]


@pytest.mark.parametrize("word", ["ORT_ENABLE_BASIC", "basic", "Enable_Basic"])
def test_optimize(word, lab_graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = cli("optimize", lab_graph, word, "./out.ort").json
    graph = onnx.load("out.ort", format="protobuf").graph
    assert found == {
        "level": "ORT_ENABLE_BASIC",
        "out": "./out.ort",
        "nodes": [node.op_type for node in graph.node],
        "count": {"Gemm": 1, "Relu": 1, "Mul": 1},
        "initializers": sorted(tensor.name for tensor in graph.initializer),
    }


def test_levels_fusion_and_portable(lab_graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    levels = cli("levels", lab_graph).json
    assert list(levels) == LEVELS
    assert all(list(entry) == ["nodes", "count"] for entry in levels.values())
    assert [entry["nodes"] for entry in levels.values()] == [
        oracle.operators(lab_graph, v) for v in LEVELS
    ]
    assert cli("fusion", lab_graph).json["ORT_ENABLE_EXTENDED"] == {
        "removed": ["Add", "Identity", "MatMul", "Relu"],
        "added": ["FusedGemm"],
        "total": 2,
    }
    portable = cli("portable", lab_graph).json
    assert list(tmp_path.iterdir()) == [lab_graph]
    oracle.session(lab_graph, LEVELS[-1], "all.onnx")
    assert portable == {
        "nondefault_domains": ["com.microsoft"],
        "opset_domains": sorted(entry.domain for entry in onnx.load("all.onnx").opset_import),
        "checker": "ok",
        "portable": False,
    }


def test_equal_uses_the_stated_input(cases):
    path = cases / "int4_matmul.onnx"
    x = np.random.RandomState(7).standard_normal((3, 64)).astype(np.float32)
    runs = {level: oracle.session(path, level).run(None, {"x": x})[0] for level in LEVELS}
    found = cli("equal", path, 7, 3).json
    assert list(found) == ["seed", "rows", "levels", "max_abs_diff"]
    for level, y in runs.items():
        expected = {
            "sum": y.sum(),
            "max": abs(y).max(),
            "max_abs_diff": abs(y - runs[LEVELS[0]]).max(),
        }
        assert found["levels"][level] == pytest.approx(expected, abs=1e-4)
    assert found["max_abs_diff"] == max(e["max_abs_diff"] for e in found["levels"].values()) > 0.01


@pytest.mark.parametrize(
    "args",
    [
        [],
        ["swirl"],
        ["nodes"],
        ["optimize", "m", "fastest", "o"],
        ["equal", "m", "x", "2"],
        ["equal", "m", "1", "0"],
        ["report", "m", "--out", "o", "--lang", "xx"],
        ["ship", "m", "o", "--dim", "N"],
    ],
)
def test_usage_errors_exit_2(args):
    assert cli(*args).refusal(2)


def test_a_missing_file_a_folder_and_other_formats(tmp_path):
    assert "does not exist" in cli("nodes", tmp_path / "gone.onnx").refusal()
    assert "folder" in cli("nodes", tmp_path).refusal()
    for content, words in [
        (b"PK\x03\x04abc", "zip"),
        (b"hello\n", "not an ONNX"),
        (b"\x1c\0\0\0TFL3", "LiteRT"),
    ]:
        (tmp_path / "m.onnx").write_bytes(content)
        assert words in cli("nodes", tmp_path / "m.onnx").refusal()


@pytest.mark.parametrize("skimmed", [False, True])
def test_a_file_cut_anywhere_is_refused(skimmed, lab_graph, monkeypatch):
    if skimmed:
        monkeypatch.setattr(loading, "SKIM_BYTES", 0)
    whole = lab_graph.read_bytes()
    for size in range(1, len(whole)):
        lab_graph.write_bytes(whole[:size])
        assert "cut short" in cli("nodes", lab_graph).refusal()


@pytest.mark.parametrize("command", [["optimize", "all"], ["ship"]])
def test_no_output_lands_on_an_input(command, cases, tmp_path):
    for suffix in ("onnx", "data"):
        shutil.copy(cases / f"external_data.{suffix}", tmp_path)
    path, data = tmp_path / "external_data.onnx", tmp_path / "external_data.data"
    (tmp_path / "soft").symlink_to(path)
    os.link(path, tmp_path / "hard")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for out in (path, data, tmp_path / "soft", tmp_path / "hard"):
        assert "overwrite" in cli(command[0], path, *command[1:], out).refusal()
    assert "does not exist" in cli(command[0], path, *command[1:], tmp_path / "no" / "o").refusal()
    assert "folder" in cli(command[0], path, *command[1:], tmp_path).refusal()
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("command", [["optimize", "basic"], ["ship"]])
@pytest.mark.parametrize("too_big_for_one_file", [False, True])
def test_weights_travel_to_another_folder(
    command, too_big_for_one_file, cases, tmp_path, monkeypatch
):
    if too_big_for_one_file:
        monkeypatch.setattr(saving, "ONE_FILE_BYTES", 1000)
    path, feeds = cases / "external_data.onnx", {"x": np.ones((2, 64), np.float32)}
    (tmp_path / "a").mkdir()
    assert cli(command[0], path, *command[1:], tmp_path / "a" / "out.onnx").json
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert len(list(moved.iterdir())) == 1 + too_big_for_one_file
    got, expected = (
        oracle.session(file).run(None, feeds)[0] for file in (moved / "out.onnx", path)
    )
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_skimming_a_large_file_gives_the_same_outline(saved):
    weights = {"W": builder.normal(1100, 1000), "b": builder.normal(1000), "g": builder.normal(1)}
    text = f"g (float[N,1100] x) => (float[N,1000] y) {{ {builder.DENSE}  y = Mul(r, g) }}"
    built = builder.model(text, **weights)
    path = saved(built)
    assert path.stat().st_size > loading.SKIM_BYTES
    assert loading.load(path).outline == loading.load(built).outline != built
    assert loading.load(path).whole() == built


def test_data_that_is_short_or_outside_the_folder_is_refused(cases, tmp_path, saved):
    shutil.copy(cases / "external_data.onnx", tmp_path)
    (tmp_path / "external_data.data").write_bytes(b"short")
    assert "cut short" in cli("levels", tmp_path / "external_data.onnx").refusal()
    model = onnx.load(cases / "external_data.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.data"
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert "outside" in cli("levels", tmp_path / "m.onnx").refusal()


def test_limits_are_refused_at_once(lab_graph, saved, tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(loading.MAX_FILE_BYTES + 1)
    assert "external data" in cli("nodes", tmp_path / "huge.onnx").refusal()
    assert "limit" in cli("equal", lab_graph, 0, 10**12).refusal()
    assert "seed" in cli("equal", lab_graph, 2**32, 1).refusal()
    for depth, refused in (
        (loading.MAX_NESTING, False),
        (loading.MAX_NESTING + 1, True),
        (60, True),
    ):
        model = builder.lab()
        graph = model.graph
        for _ in range(depth):
            graph = graph.node.add(op_type="Loop").attribute.add(name="body").g
        graph.name = "innermost"
        (tmp_path / "deep.onnx").write_bytes(model.SerializeToString())
        ran = cli("nodes", tmp_path / "deep.onnx")
        assert "nests" in ran.refusal() if refused else ran.json


def test_a_real_process_is_quiet_and_light_in_any_locale(lab_graph, tmp_path):
    folder = tmp_path / "내 모델 folder"
    folder.mkdir()
    path = lab_graph.rename(folder / "그래프.onnx")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TMPDIR": str(folder)}
    ran = python(
        "-m", "labkit", "report", path, "--out", folder / "보고서", "--lang", "ko", env=env
    )
    assert (ran.code, ran.err) == (0, "")
    assert "그래프.onnx" in (folder / "보고서" / "opt_report.md").read_text(encoding="utf-8")
    ran = python("-X", "importtime", "-m", "labkit", "ship", path, folder / "나간.onnx", env=env)
    assert (ran.code, (folder / "나간.onnx").exists()) == (0, True)
    assert not any(heavy in ran.err for heavy in ("matplotlib", "ipywidgets", "IPython"))


def test_telemetry_is_off_before_the_runtime_loads():
    code = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY'); import labkit, sys; "
    ran = python(
        "-c", code + "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    assert ran.out == "1 False\n"


@pytest.mark.parametrize(
    ("kernel", "front_end", "is_advised"),
    [("7.7.1", "3.0.17", True), ("7.7.1", "1.1.11", False), ("8.1.9", "3.0.17", False)],
)
def test_doctor_names_the_front_end_of_ipywidgets_7(kernel, front_end, is_advised, tmp_path):
    for name, version in {"ipywidgets": kernel, "jupyterlab_widgets": front_end}.items():
        (folder := tmp_path / f"{name}-{version}.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n", encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert ("jupyterlab_widgets>=1.1.11,<2" in cli("doctor").out) == is_advised


def test_doctor_gives_a_fix_for_every_extra():
    found = cli("doctor", "--json").json
    assert found["environment"]["onnx"] == onnx.__version__
    assert "CPUExecutionProvider" in found["providers"]
    assert {"tract", "nbgrader"} <= {extra["name"] for extra in found["extras"]}
    table = cli("doctor").out
    for extra in found["extras"]:
        assert (extra["fix"] in table) == (not extra["present"]), extra


@pytest.mark.skipif(os.name == "nt", reason="it needs a pseudo-terminal")
def test_progress_goes_to_a_terminal_and_never_to_stdout(lab_graph):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "labkit", "passes", lab_graph]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, check=True)
    shown = os.read(ours, 2**16)
    os.close(ours)
    os.close(theirs)
    assert b"Optimising" in shown
    assert json.loads(done.stdout)["passes"]
