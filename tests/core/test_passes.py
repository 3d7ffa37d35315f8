"""The replay, and the tracing of nodes back to their source."""

import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit
from labkit.measure import study as studying
from labkit.measure.levels import Level
from labkit.measure.sessions import snapshot
from labkit.measure.sessions.machine import block_size, passes_at
from tests.cases import lab, list_weights_as_inputs, model, normal
from tests.core import oracle
from tests.support import cli


def traced(stage):
    return {
        node.op_type: origin.sources
        for node, origin in zip(stage.graph.nodes, stage.origins, strict=True)
    }


def test_lab_ones_passes(lab_graph):
    steps = cli("passes", lab_graph).json["passes"]
    assert [(s["name"], s["level"], s["removed"], s["added"], s["total"]) for s in steps] == [
        ("Level1_RuleBasedTransformer", "ORT_ENABLE_BASIC", ["Identity"], [], 5),
        ("ConstantFolding", "ORT_ENABLE_BASIC", ["Add"], [], 4),
        ("MatMulAddFusion", "ORT_ENABLE_BASIC", ["Add", "MatMul"], ["Gemm"], 3),
        ("GemmActivationFusion", "ORT_ENABLE_EXTENDED", ["Gemm", "Relu"], ["FusedGemm"], 2),
    ]
    assert [source["index"] for source in steps[-1]["rewrites"][0]["sources"]] == [0, 2, 3]
    assert "MatMul + Add became Gemm" in cli("passes", lab_graph, "--table").out


def test_misleading_node_names_change_nothing():
    built = lab()
    for node, name in zip(
        built.graph.node, ["Mul", "fused Relu", "y", "h", "Gemm", "MatMul"], strict=True
    ):
        node.name = name
    last = labkit.Study(built).history.at("all")
    assert traced(last) == {"FusedGemm": (0, 2, 3), "Mul": (5,)}
    assert [origin.made_by for origin in last.origins] == ["GemmActivationFusion", None]


def test_a_layout_change_keeps_each_convs_own_sources():
    text = """g (float[1,16,8,8] x) => (float[1,16,8,8] y) {
        a = Conv(x, K)  n = BatchNormalization(a, v, v, v, v)  r = Relu(n)
        b = Conv(r, L)  s = Add(b, r)  t = Relu(s)  y = Conv(t, M) }"""
    kernels = {name: normal(16, 16, 1, 1) for name in "KLM"}
    last = labkit.Study(model(text, v=abs(normal(16)), **kernels)).history.at("all")
    assert sorted(filter(None, (origin.sources for origin in last.origins))) == [
        (0, 1, 2),
        (3, 4, 5),
        (6,),
    ]
    assert ("ReorderOutput" in last.graph.op_types) == bool(block_size())


@pytest.mark.parametrize("old_ir", [False, True])
def test_a_pass_that_acts_twice_gets_the_credit_twice(old_ir):
    text = """g (float[1,4,8,8] x) => (float[1,4,8,8] y) {
        i = Identity(x)  K = Add(A, B)  c = Conv(i, K)  y = BatchNormalization(c, v, v, v, v) }"""
    built = model(text, A=normal(4, 4, 1, 1), B=normal(4, 4, 1, 1), v=abs(normal(4)))
    if old_ir:
        built.ir_version, built.opset_import[0].version = 3, 9
        list_weights_as_inputs(built)
    stages = [stage for stage in labkit.Study(built).history.passes if stage.level is Level.BASIC]
    assert all(stage.agrees for stage in stages)
    assert [(stage.name, stage.summary) for stage in stages] == [
        ("Level1_RuleBasedTransformer", [("Identity was removed", 1)]),
        ("ConstantFolding", [("Add became an initializer", 1)]),
        ("Level1_RuleBasedTransformer", [("Conv + BatchNormalization became Conv", 1)]),
    ]


def test_duplicates_are_removed_and_not_fused():
    text = "g (float[N,4] x) => (float[N,4] y) { a = Sin(x) b = Sin(x) c = Cos(a) d = Cos(b) y = Add(c, d) }"
    assert labkit.Study(model(text)).history.at("all").diff.added == []


@pytest.mark.parametrize(
    ("rows", "folded"),
    [
        ("N", ["Concat"]),  # ReshapeFusion stores [0, 2, 3], and never computes the rows
        ("4", ["Concat", "Gather", "Shape", "Unsqueeze"]),
    ],
)
def test_only_a_node_whose_result_is_known_becomes_an_initializer(rows, folded):
    text = f"""g (float[{rows},6] x) => (float[?,?,?] y) {{
        s = Shape(x)  n = Gather(s, zero)  u = Unsqueeze(n, first)
        c = Concat<axis = 0>(u, rest)  y = Reshape(x, c) }}"""
    built = model(text, zero=np.int64(0), first=np.int64([0]), rest=np.int64([2, 3]))
    operators = ["Shape", "Gather", "Unsqueeze", "Concat"]
    assert kinds(built) == {op: {"folded" if op in folded else "removed"} for op in operators}


def test_a_node_that_was_needed_only_for_its_shape_is_removed():
    text = """g (float[4,6] x, float[24] z) => (float[4,6] y) {
        t = Tanh(x)  s = Shape(t)  a = Abs(s)  y = Reshape(z, a) }"""
    assert kinds(model(text)) == {"Tanh": {"removed"}, "Shape": {"folded"}, "Abs": {"folded"}}


def test_a_shape_that_an_earlier_fold_fixes_is_folded_too():
    text = """g (float[4,6] x, float[24] z) => (float[?,?] y) {
        s = Shape(x)  a = Abs(s)  r = Reshape(z, a)  t = Shape(r)  b = Abs(t)  y = Expand(r, b) }"""
    found = kinds(model(text))
    assert (found["Shape"], found["Abs"]) == ({"folded"}, {"folded"})


def kinds(built):
    """For each operator, what happened to its nodes."""
    found = defaultdict(set)
    for stage in labkit.Study(built).history.passes:
        for rewrite in stage.diff.rewrites:
            for index in rewrite.before:
                found[stage.diff.before.nodes[index].op_type].add(rewrite.kind)
    return found


def test_without_the_log_the_levels_stand_in(cases, lab_graph, monkeypatch):
    monkeypatch.setattr(snapshot, "PASS_LINE", re.compile("(a wording) that no runtime (uses)"))
    passes_at.cache_clear()
    try:
        found = cli("passes", lab_graph).json
        equality = labkit.Study(cases / "int4_matmul.onnx").equality
    finally:
        passes_at.cache_clear()
    assert [(s["name"], s["total"]) for s in found["passes"]] == [
        (Level.BASIC, 3),
        (Level.EXTENDED, 2),
    ]
    assert "levels stand in for the passes" in found["warnings"][0]
    assert (equality.first_level, equality.pass_name) == (Level.EXTENDED, None)


def test_each_level_is_opened_once(lab_graph, monkeypatch):
    opened, real = Counter(), studying.opened

    def counting(source, level, **options):
        opened[source.name, level] += 1
        return real(source, level, **options)

    monkeypatch.setattr(studying, "opened", counting)
    study = labkit.Study(lab_graph)
    labkit.write_report(study, lab_graph.parent)
    assert "FusedGemm" in study._repr_html_()
    assert [opened[lab_graph.name, level] for level in Level] == [1, 1, 1, 1]


LAYERS = {
    "dense": "{o}h = MatMul({i}, {o}W)  {o} = Add({o}h, {o}b)",
    "folded": "{o}c = Add({o}b, {o}b)  {o} = Mul({i}, {o}c)",
    "relu": "{o} = Relu({i})",
    "identity": "{o} = Identity({i})",
    "dropout": "{o} = Dropout({i})",
    "silu": "{o}s = Sigmoid({i})  {o} = Mul({i}, {o}s)",
    "skip": "{o} = Add({i}, {earlier})",
    "twins": "{o}a = Tanh({i})  {o}c = Tanh({i})  {o} = Add({o}a, {o}c)",
    "transposes": "{o}t = Transpose({i})  {o}n = Neg({o}t)  {o} = Transpose({o}n)",
    "conv": "{o}r = Reshape({i}, image)  {o}c = Conv({o}r, {o}K)  {o}a = Relu({o}c)  {o} = Reshape({o}a, rows)",
    "requantised": """{o}q = QuantizeLinear({i}, coarse, zp)  {o}d = DequantizeLinear({o}q, coarse, zp)
        {o}r = QuantizeLinear({o}d, fine, zp)  {o} = DequantizeLinear({o}r, fine, zp)""",
}


@st.composite
def graphs(draw):
    kinds = draw(st.lists(st.sampled_from(list(LAYERS)), min_size=1, max_size=7))
    rng = np.random.RandomState(draw(st.integers(0, 999)))
    weights = {"image": np.array([-1, 4, 2, 2]), "rows": np.array([-1, 16]), "zp": np.uint8(128)}
    weights |= {"coarse": np.float32(0.25), "fine": np.float32(0.03)}
    names, lines = ["x"], []
    for index, kind in enumerate(kinds):
        out = f"t{index}_"
        lines.append(LAYERS[kind].format(i=names[-1], o=out, earlier=draw(st.sampled_from(names))))
        for part, shape in (("W", (16, 16)), ("b", (16,)), ("K", (4, 4, 1, 1))):
            weights[out + part] = (rng.standard_normal(shape) / 3).astype(np.float32)
        names.append(out)
    body = "  ".join(lines)
    used = {name: value for name, value in weights.items() if re.search(rf"\b{name}\b", body)}
    return model(f"g (float[N,16] x) => (float[N,16] {names[-1]}) {{ {body} }}", **used)


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(graphs())
def test_replay_ends_at_all_and_the_shipped_file_is_safe(built):
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder) / "model.onnx", Path(folder) / "out.onnx"
        onnx.save(built, path)
        study = labkit.Study(path)
        for level in Level:
            assert study.history.at(level).graph.count == Counter(oracle.operators(path, level))
        for stage in study.history.stages:
            change = stage.diff
            old = [*change.kept.values(), *(i for r in change.rewrites for i in r.before)]
            new = [*change.kept, *(i for r in change.rewrites for i in r.after)]
            assert sorted(old) == list(range(len(change.before.nodes)))
            assert sorted(new) == list(range(len(stage.origins)))

        labkit.ship(study, out)
        onnx.checker.check_model(out, full_check=True)
        assert {node.domain for node in onnx.load(out).graph.node} == {""}
        feeds = study.baseline.feeds[0]
        expected, got = (oracle.session(file).run(None, feeds)[0] for file in (path, out))
        assert got == pytest.approx(expected, abs=1e-4 * float(abs(expected).max()))
