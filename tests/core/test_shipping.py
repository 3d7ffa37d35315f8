"""A shipped file is never worse than its source: in size, in types, or in who can open it."""

import json
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import labkit
from labkit.cli import main
from labkit.measure.model.graph import all_nodes, all_tensors
from tests.cases import CASES, DENSE, model, one
from tests.core import oracle
from tests.faults import FAULTS, ints, normal

# Each body makes `big` from `x`. What follows it is there to be folded and fused.
HARMLESS = "k = Add(b, b)  i = Identity(x)  h = MatMul(i, W)  z = Add(h, k)"
ONES = "ConstantOfShape<value=float[1]{1}>"
GROWING = {
    "a chain": f"o = {ONES}(size)  t = Trilu(o)  m = Mul(t, two)  big = Add(x, m)",
    "a size that is folded first": f"s = Shape(x)  n = Mul(s, tall)  o = {ONES}(n)  big = Add(x, o)",
    "a broadcast": "m = Mul(column, row)  big = Add(x, m)",
    "tiles": "m = Tile(row, tall)  big = Add(x, m)",
    "a weight and its transpose": "t = Transpose(tied)  a = MatMul(x, tied)  big = MatMul(a, t)",
    "an output": f"big = {ONES}(size)",
    "a body": f"""s = ReduceSum<keepdims=0>(x)  c = Greater(s, two)  big = If(c) <
        then_branch = t () => (float[300,300] u) {{ o = {ONES}(size)  u = Add(x, o) }},
        else_branch = e () => (float[300,300] v) {{ v = Expand(x, size) }}>""",
    "a function": "big = local.Bloat(x, size)",
}
FUNCTION = f"""<domain: "local", opset_import: ["": 17]>
    Bloat (x, size) => (big) {{ o = {ONES}(size)  big = Add(x, o) }}"""


def shipped(built, saved, feeds):
    """The shipped model and the shipment, once plain ONNX Runtime has found the file right."""
    path = saved(built)
    shipment = labkit.ship(path, path.with_name("shipped.onnx"))
    onnx.checker.check_model(shipment.out, full_check=True)
    assert oracle.right(path, shipment.out, feeds, "ORT_DISABLE_ALL")
    assert shipment.out.stat().st_size <= 1.1 * path.stat().st_size + 64_000
    assert b"labkit" not in shipment.out.read_bytes()
    return onnx.load(shipment.out), shipment


def operators(built):
    return [node.op_type for node in all_nodes(built)]


@pytest.mark.parametrize("name", GROWING)
def test_only_the_fold_that_grows_is_given_up(name, saved):
    body = GROWING[name]
    weights = {"size": ints(300, 300), "tall": ints(300, 1), "two": one(2), "row": normal(1, 300)}
    weights |= {"column": normal(300, 1), "tied": normal(300, 200)}
    built = model(
        f"g (float[1,300] x) => (float[A,300] big, float[1,4] z) {{ {body}  {HARMLESS} }}"
        + (FUNCTION if "local" in body else ""),
        imports=', "local": 1',
        W=normal(300, 4),
        b=normal(4),
        **{key: value for key, value in weights.items() if key in body},
    )
    found, shipment = shipped(built, saved, {"x": normal(1, 300)})
    assert "Gemm" in operators(found) and "Identity" not in operators(found)
    assert "Shape" not in operators(found)
    assert "k" not in {name for node in found.graph.node for name in node.output}
    assert "--allow-growth" in str(shipment.gave_up[-1])


def test_a_large_fold_that_adds_nothing_is_kept_beside_one_that_does(saved):
    text = f"""g (float[1,300] x) => (float[300,300] y) {{
        t = Transpose(W)  h = MatMul(x, t)  o = {ONES}(size)  y = Add(h, o) }}"""
    built = model(text, W=normal(300, 300), size=ints(300, 300))
    found, _ = shipped(built, saved, {"x": normal(1, 300)})
    assert sorted(operators(found)) == ["Add", "ConstantOfShape", "MatMul"]


def test_a_shared_weight_is_not_copied_into_each_fusion(saved):
    layers = " ".join(
        f"c{n} = Conv({x}, {w})  {y} = BatchNormalization(c{n}, g{n}, g{n}, g{n}, g{n})"
        for n, (x, w, y) in enumerate([("x", "K", "p"), ("p", "K", "q"), ("q", "own", "y")])
    )
    gains = {f"g{n}": np.abs(normal(200)) + 1 for n in range(3)}
    text = f"g (float[1,200,2,2] x) => (float[1,4,2,2] y) {{ {layers} }}"
    gains["g2"] = gains["g2"][:4]
    built = model(text, K=normal(200, 200, 1, 1), own=normal(4, 200, 1, 1), **gains)
    found, _ = shipped(built, saved, {"x": normal(1, 200, 2, 2)})
    assert operators(found).count("BatchNormalization") == 2


@pytest.mark.parametrize("external", [False, True])
def test_float16_gets_the_rewrites_and_no_casts(external, saved, tmp_path):
    text = f"g (float16[N,64] x) => (float16[N,32] y) {{ {DENSE}  i = Identity(r)  y = Tanh(i) }}"
    built = model(text, W=normal(64, 32, dtype=np.float16) / 8, b=normal(32, dtype=np.float16))
    if external:
        onnx.external_data_helper.convert_model_to_external_data(built, location="weights.data")
    found, _ = shipped(built, saved, {"x": normal(2, 64, dtype=np.float16)})
    assert operators(found) == ["Gemm", "Relu", "Tanh"]
    assert {tensor.data_type for tensor in all_tensors(found)} == {TensorProto.FLOAT16}


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_a_narrow_weight_that_is_cast_stays_narrow(dtype, saved):
    text = "g (float[N,8] x) => (float[N,8] y) { w = Cast<to=1>(W)  i = Identity(x)  y = MatMul(i, w) }"
    found, _ = shipped(model(text, W=(9 * normal(8, 8)).astype(dtype)), saved, {"x": normal(2, 8)})
    assert sorted(operators(found)) == ["Cast", "MatMul"]
    assert [onnx.numpy_helper.to_array(w).dtype for w in found.graph.initializer] == [dtype]


@pytest.mark.parametrize(
    ("opset", "kind"), [(7, "FLOAT16"), (7, "INT8"), (13, "BFLOAT16"), (21, "FLOAT8E4M3FN")]
)
def test_a_weight_is_held_back_at_any_opset_and_of_any_type(opset, kind, saved):
    built = model(
        """g (float[N,200] x) => (float[N,200] y) {
        w = Cast<to=1>(W)  i = Identity(x)  p = MatMul(i, w)  k = Add(b, b)  y = Add(p, k) }""",
        opset=opset,
        ir=10,
        b=normal(200),
    )
    values = (9 * normal(200 * 200)).round().tolist()
    values = list(map(int, values)) if kind == "INT8" else values
    weight = onnx.helper.make_tensor("W", getattr(TensorProto, kind), [200, 200], values)
    built.graph.initializer.append(weight)
    found, shipment = shipped(built, saved, {"x": normal(2, 200)})
    assert (operators(found), shipment.disabled) == (["Cast", "Gemm"], ())
    assert weight.data_type in {tensor.data_type for tensor in found.graph.initializer}


def test_an_opset_too_old_for_a_barrier_is_not_blamed_on_the_model(saved):
    text = "g (float[200,200] x) => (float[200,200] y) { i = Identity(x)  t = Transpose(W)  p = MatMul(i, t)  y = MatMul(p, W) }"
    built = model(text, opset=4, ir=4, W=normal(200, 200))
    found, shipment = shipped(built, saved, {"x": normal(200, 200)})
    assert "Identity" not in operators(found)
    assert shipment.disabled == ("ConstantFolding",)
    assert "fails" not in repr(shipment)


def test_a_stale_output_shape_is_left_out(saved):
    text = """g (float[N,6] x) => (float[4,6] r, int64[2] y) { r = Relu(x)  y = Shape(r) }"""
    _, shipment = shipped(model(text), saved, {"x": normal(7, 6)})
    assert (shipment.remedy, shipment.disabled, len(shipment.warnings)) == (None, (), 1)


def test_more_nodes_are_put_down_to_what_added_them(saved):
    text = """g (uint8[N,4] x) => (float[N,4] y) {
        d = DequantizeLinear(x, s)  a = Sin(d)  b = Cos(d)  y = Add(a, b) }"""
    found, shipment = shipped(model(text, s=one(0.1)), saved, {"x": np.ones((1, 4), np.uint8)})
    assert operators(found).count("DequantizeLinear") == 2
    assert str(shipment.warnings[0]).endswith("4, from the pass EnsureUniqueDQForNodeUnit.")

    text = """g (uint8[2,4] x) => (float[4,2] y) {
        d = DequantizeLinear(x, s, z)  t = Reshape(d, shape)  i = Sin(t)  g = Gemm(i, W)  y = Relu(g) }"""
    built = model(text, s=one(0.1), z=one(9, np.uint8), shape=ints(4, 2), W=normal(2, 2))
    found, shipment = shipped(built, saved, {"x": np.ones((2, 4), np.uint8)})
    assert len(found.graph.node) > 5
    assert str(shipment.warnings[0]).endswith("from the pass QDQPropagationTransformer.")

    _, shipment = shipped(CASES["local_function"](), saved, {"x": normal(2, 6)})
    assert "spelling out Dense" in str(shipment.warnings[0])


@pytest.mark.parametrize(
    ("opset", "ir", "lowest"), [(11, 10, 6), (17, 10, 8), (21, 10, 10), (17, 7, 7)]
)
def test_the_ir_version_follows_the_opset(opset, ir, lowest, saved):
    built = model("g (float[2] x) => (float[2] y) { y = Sin(x) }", opset=opset, ir=ir)
    assert shipped(built, saved, {"x": normal(2)})[0].ir_version == lowest


def test_the_ir_version_allows_for_a_newer_type(saved):
    text = "g (float[N,2] x) => (float[N,2] y) { w = com.microsoft.DequantizeLinear(Q, s)  y = Mul(x, w) }"
    built = model(text, opset=13, ir=11, imports=', "com.microsoft": 1', s=one(0.5))
    built.graph.initializer.append(onnx.helper.make_tensor("Q", TensorProto.INT4, [2], [3, -2]))
    assert shipped(built, saved, {"x": normal(1, 2)})[0].ir_version == 10


def test_the_inputs_file_is_not_written_over(lab_graph, tmp_path):
    np.savez(tmp_path / "in.npz", x=normal(1, 6))
    with pytest.raises(labkit.LabkitError, match="overwrite"):
        labkit.ship(labkit.Study(lab_graph, inputs=tmp_path / "in.npz"), tmp_path / "in.npz")


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_gets_the_remedy_first_and_it_can_be_pasted(
    terminal, saved, tmp_path, capsys, monkeypatch
):
    path, out = saved(FAULTS["relu_clip_double"][0]), tmp_path / "two  spaces.onnx"
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    assert main(["ship", str(path), str(out)]) == 0
    printed = capsys.readouterr()
    remedy = json.loads(printed.out)["remedy"]
    assert ("Shipped model.onnx" in printed.err) == bool(printed.err) == terminal
    if terminal and remedy:
        pasted = {}
        exec(printed.err.split("\n\n")[1], pasted)
        assert pasted["session"].get_inputs()[0].name == "x"
