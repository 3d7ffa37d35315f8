"""Each hard model through every command."""

from collections import Counter

import numpy as np
import onnx
import pytest

import labkit
from labkit.measure.model.graph import all_nodes
from labkit.measure.sessions.machine import block_size
from labkit.measure.verdict.remedy import RULES
from tests.core import oracle
from tests.core.oracle import LEVELS
from tests.support import cli

BASIC, EXTENDED = LEVELS[1:3]
# Model: (verdict, first level that differs, a word from why it is not portable at ALL).
RIGHT = {
    "constant_nodes": ("same", None, "com.microsoft"),
    "initializers_as_inputs": ("same", None, "com.microsoft"),
    "old_ir3": ("same", None, "com.microsoft"),
    "fp16": ("same", None, "com.microsoft"),
    "conv": ("same", None, "CPU" if block_size() else "com.microsoft"),
    "if_branch": ("same", None, "com.microsoft"),
    "layernorm_opset13": ("same", None, "opset 17"),
    "rmsnorm": ("same", None, "no ONNX opset"),
    "local_function": ("same", None, "com.microsoft"),
    "external_data": ("same", None, "com.microsoft"),
    "token_ids": ("same", None, None),
    "sequence_output": ("same", None, None),
    "nan_output": ("same", None, None),
    "random_noise": ("undecided", None, None),
    "second_output_differs": ("different", BASIC, None),
    "int4_matmul": ("different", EXTENDED, "com.microsoft"),
}
REFUSALS = {
    "empty_file": ["empty"],
    "truncated": ["cut short or corrupt"],
    "html_page": ["HTML page", "download"],
    "lfs_pointer": ["Git LFS pointer", "git lfs pull"],
    "external_data_missing": ["external_data_missing.data"],
    "ir_too_new": ["IR version 99", "up to"],
    "opset_too_new": [f"opset {onnx.defs.onnx_opset_version() + 5}", "up to"],
    "unknown_operator": ["Swirl", "com.example"],
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_report_is_right(name, cases, report):
    path, (verdict, first_level, why_not) = cases / f"{name}.onnx", RIGHT[name]
    found = report(path)
    for level in LEVELS:
        assert found["levels"][level]["nodes"] == oracle.operators(path, level)
    if name == "fp16" and "FusedGemm" not in oracle.operators(path, LEVELS[-1]):
        why_not = None  # older runtimes do not fuse it
    equality = found["equality"]
    assert (equality["verdict"], equality["first_level"]) == (verdict, first_level)
    assert (equality["pass"] is not None) == (verdict == "different")
    assert found["portable"] == (why_not is None) == (found["reasons"] == [])
    assert why_not is None or why_not in " ".join(found["reasons"])
    assert "local" not in found["nondefault_domains"]
    assert cli("portable", path).json["portable"] == found["portable"]
    assert cli("equal", path, 0, 4).json["max_abs_diff"] == pytest.approx(equality["max_abs_diff"])


@pytest.mark.parametrize("name", RIGHT)
def test_the_passes_add_up_to_the_last_level(name, cases):
    path = cases / f"{name}.onnx"
    count = Counter(oracle.operators(path, LEVELS[0]))
    for step in cli("passes", path).json["passes"]:
        count.subtract(step["removed"])
        count.update(step["added"])
        assert min(count.values()) >= 0
        assert count.total() == step["total"]
    assert +count == Counter(oracle.operators(path, LEVELS[-1]))


@pytest.mark.parametrize("name", [*RIGHT, "fails_when_optimised"])
def test_the_shipped_file_is_portable_and_agrees(name, cases, tmp_path):
    path, out = cases / f"{name}.onnx", tmp_path / "shipped.onnx"
    said = cli("ship", path, out).json
    assert said["verdict"] == ("undecided" if name == "random_noise" else "same")
    assert list(tmp_path.iterdir()) == [out]
    onnx.checker.check_model(out, full_check=True)
    shipped = onnx.load(out)
    assert {node.domain for node in all_nodes(shipped)} == {""}
    assert [entry.domain for entry in shipped.opset_import] == [""]
    source, copy = oracle.session(path), oracle.session(out)
    for ends in ("get_inputs", "get_outputs"):
        ours, theirs = (
            [(v.name, v.type, v.shape) for v in getattr(s, ends)()] for s in (source, copy)
        )
        assert ours == theirs
    if name != "random_noise":
        feeds = labkit.Study(path, seed=5).baseline.feeds[0]
        for expected, got in zip(source.run(None, feeds), copy.run(None, feeds), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-2 if name == "fp16" else 1e-4)


@pytest.mark.parametrize(
    ("name", "culprit"),
    [
        ("second_output_differs", "DoubleQDQPairsRemover"),
        ("int4_matmul", "QDQSelectorActionTransformer"),
    ],
)
def test_the_guilty_pass_is_named(name, culprit, cases, report):
    assert report(cases / f"{name}.onnx")["equality"]["pass"] == culprit


def test_failing_only_when_optimised_is_a_finding(cases, report, tmp_path):
    path = cases / "fails_when_optimised.onnx"
    found = report(path)
    assert "error" not in found["levels"][LEVELS[0]]
    for level in LEVELS[1:]:
        assert found["levels"][level]["pass"] == "Level1_RuleBasedTransformer"
        assert found["levels"][level]["error"]
    assert (found["equality"]["verdict"], found["portable"]) == ("undecided", False)
    assert cli("passes", path).json["failure"]["pass"] == "Level1_RuleBasedTransformer"
    for command in (["levels"], ["fusion"], ["equal", 0, 2], ["optimize", "basic", tmp_path / "o"]):
        assert BASIC in cli(command[0], path, *command[1:]).refusal()
    assert "ORT_ENABLE_ALL" in cli("portable", path).refusal()
    cli("ship", path, tmp_path / "shipped.onnx")
    assert oracle.session(tmp_path / "shipped.onnx", "ORT_ENABLE_ALL").get_outputs()


@pytest.mark.parametrize("block", [8, 16])
def test_a_file_saved_for_a_cpu(block, cases, report, tmp_path):
    path = cases / f"saved_block{block}.onnx"
    assert "source" in cli("ship", path, tmp_path / "out.onnx").refusal()
    assert list(tmp_path.iterdir()) == []
    if block_size() is None:
        assert "tied to a CPU" in cli("report", path, "--out", tmp_path).refusal()
        return
    assert "already tied to a CPU" in report(path)["reasons"][0]
    onnx.checker.check_model(path)
    feeds = {"x": np.random.RandomState(0).standard_normal((1, 16, 8, 8)).astype(np.float32)}
    right, got = (oracle.session(file).run(None, feeds)[0] for file in (cases / "conv.onnx", path))
    assert np.allclose(got, right, atol=1e-3) == (block == block_size())


@pytest.mark.parametrize("name", REFUSALS)
def test_each_refusal_names_its_cause(name, cases, tmp_path):
    out = tmp_path / "out"
    commands = [["levels"], ["fusion"], ["portable"], ["passes"], ["equal", 0, 2], ["ship", out]]
    for command, *rest in [*commands, ["optimize", "all", out], ["report", "--out", out]]:
        said = cli(command, cases / f"{name}.onnx", *rest).refusal()
        assert all(words in said for words in REFUSALS[name]), said
        assert list(tmp_path.iterdir()) == []


def test_nodes_lists_an_operator_that_the_runtime_lacks(cases):
    listed = cli("nodes", cases / "unknown_operator.onnx").json["nodes"]
    assert listed == [{"op_type": "Swirl", "domain": "com.example", "name": ""}]


def test_ship_says_each_thing_it_gave_up_once(cases, tmp_path):
    said = cli("ship", cases / "fails_when_optimised.onnx", tmp_path / "out.onnx").json
    (rule,), (skipped,) = said["disabled_passes"], said["gave_up"]
    assert rule in RULES["Level1_RuleBasedTransformer"] and rule in skipped
    (unportable,) = cli("ship", cases / "constant_nodes.onnx", tmp_path / "out.onnx").json[
        "gave_up"
    ]
    assert unportable.startswith(f"ORT_ENABLE_ALL, {EXTENDED}: ")
