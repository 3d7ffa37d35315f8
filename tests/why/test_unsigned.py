"""Changing int8 activations to uint8 keeps every output exactly, however the file is written."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from labkit.explain.why.unsigned import uint8
from tests.cases import list_weights_as_inputs, model

RNG = np.random.RandomState(0)
STORED = {
    "s": np.float32(0.02),
    "z": np.int8(-5),
    "zero": np.int8(0),
    "each": np.linspace(0.01, 0.03, 6, dtype=np.float32),
    "each_zero": np.arange(6, dtype=np.int8),
    "W": RNG.randint(-30, 30, (6, 6)).astype(np.int8),
    "table": RNG.randint(-128, 128, (100, 6)).astype(np.int8),
    "F": RNG.standard_normal((6, 6)).astype(np.float32) / 4,
    "rows": np.array([3, 99]),
    "yes": np.array(True),
}
START = "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)"
LAYER = """w = DequantizeLinear(W, s, zero)  m = MatMul(d, w)  mq = QuantizeLinear(m, s, z)
    md = DequantizeLinear(mq, s, z)  a = Add(md, d)"""
END = "aq = QuantizeLinear(a, s, z)  y = DequantizeLinear(aq, s, z)"
QDQ = f"{START}  {LAYER}  {END}"


def graph(text, head="(float[2,6] x) => (float[2,6] y)", **options):
    used = {name: value for name, value in STORED.items() if name in text.translate(WORDS).split()}
    return model(f"g {head} {{ {text} }}", **options, **used)


WORDS = str.maketrans("(),", "   ")
FUSED = {"QLinearMatMul", "QLinearAdd"}
# Name: (model, the quantised operators that it must then have).
MODELS = {
    "shared_zero_point": (graph(QDQ.replace("s, z)", "s, zero)")), FUSED),
    "per_channel_weights": (graph(QDQ.replace("(W, s, zero)", "<axis=1>(W, each)")), FUSED),
    "weights_quantised_in_the_graph": (
        graph(QDQ.replace("w = DequantizeLinear(W", "v = QuantizeLinear(F, s, zero)  w = DequantizeLinear(v")),
        FUSED,
    ),
    "output_dtype": (
        graph(
            QDQ.replace(", z)", ")").replace("= QuantizeLinear", "= QuantizeLinear<output_dtype=3>"),
            opset=21,
            ir=10,
        ),
        FUSED,
    ),
    "constant_node": (graph("k = Constant<value=int8{3}>()  " + QDQ.replace(", z)", ", k)")), FUSED),
    "computed_zero_point": (
        graph("c = Constant<value=int64{3}>()  k = Cast<to=3>(c)  " + QDQ.replace(", z)", ", k)")),
        FUSED,
    ),
    "per_axis_activations": (
        graph("q = QuantizeLinear(x, each, each_zero)  y = DequantizeLinear(q, each, each_zero)"),
        set(),
    ),
    "constant_operand": (
        graph(f"""{START}  t = DequantizeLinear(table, s, z)  g = Gather(t, rows)
            gq = QuantizeLinear(g, s, z)  gd = DequantizeLinear(gq, s, z)  a = Add(d, gd)  {END}"""),
        {"QLinearAdd"},
    ),
    "int8_input_and_output": (
        graph(
            f"d = DequantizeLinear(x, s, z)  {LAYER}  y = QuantizeLinear(a, s, z)",
            "(int8[2,6] x) => (int8[2,6] y)",
        ),
        FUSED,
    ),
    "other_reader_of_int8": (
        graph(QDQ.replace("d = DequantizeLinear(q", "n = Abs(q)  d = DequantizeLinear(n", 1)),
        FUSED,
    ),
    "operators": (
        graph("""q = QuantizeLinear(x, s, z)  t = Transpose(q)  u = Transpose(t)
            m = QLinearMatMul(u, s, z, W, s, zero, s, z)  y = DequantizeLinear(m, s, z)"""),
        {"QLinearMatMul"},
    ),
    "body": (
        graph(f"""q = QuantizeLinear(x, s, z)  y = If(yes) <
            then_branch = t () => (float[2,6] o) {{
                d = DequantizeLinear(q, s, z)  {LAYER}  {END.replace("y =", "o =")} }},
            else_branch = e () => (float[2,6] p) {{ p = Cast<to=1>(q) }} >"""),
        FUSED,
    ),
    "ir_3": (list_weights_as_inputs(graph(QDQ, opset=10, ir=3)), FUSED),
}  # fmt: skip


def run(built, level, save_to=None):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.optimized_model_filepath = str(save_to or "")
    session = ort.InferenceSession(built.SerializeToString(), options)
    x = np.random.RandomState(0).uniform(-3, 3, (2, 6)).astype(np.float32)  # some of it is clipped
    signed = session.get_inputs()[0].type == "tensor(int8)"
    return session.run(None, {"x": (x * 40).astype(np.int8) if signed else x})[0]


@pytest.mark.parametrize("name", MODELS)
def test_the_outputs_are_kept_and_the_operators_fuse(name, tmp_path):
    original, fused = MODELS[name]
    original = onnx.shape_inference.infer_shapes(original)  # so that there are types to go stale
    changed = onnx.ModelProto.FromString(original.SerializeToString())
    assert uint8(changed)
    onnx.checker.check_model(changed, full_check=True)
    assert changed.graph.input[0] == original.graph.input[0]
    assert changed.graph.output == original.graph.output
    unoptimised = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    np.testing.assert_array_equal(run(changed, unoptimised), run(original, unoptimised))
    weights = [[t for t in m.graph.initializer if t.name == "W"] for m in (original, changed)]
    assert weights[0] == weights[1]
    run(changed, ort.GraphOptimizationLevel.ORT_ENABLE_ALL, tmp_path / "all.onnx")
    operators = {node.op_type for node in onnx.load(tmp_path / "all.onnx").graph.node}
    assert {op for op in operators if op.startswith("QLinear")} == fused


@pytest.mark.parametrize(
    "built",
    [
        graph("w = DequantizeLinear(W, s, zero)  y = MatMul(x, w)"),
        graph(QDQ.replace(", z)", ")")),
        list_weights_as_inputs(graph(QDQ)),
    ],
    ids=["only_weights_are_int8", "already_uint8", "a_caller_may_feed_the_zero_point"],
)
def test_there_is_nothing_to_change(built):
    assert not uint8(built)
