"""Graphs that fuse, and graphs that would but for one thing or two."""

import numpy as np
import onnx

from labkit.course.builder import build, normal

DENSE = "h = MatMul(x, W)  z = Add(h, b)  y = Relu(z)"
CONV = "c = Conv(x, K)  y = BatchNormalization(c, s, m, m, s)"
CURVE = "d = Div(x, root)  e = Erf(d)  a = Add(e, unit)"
GELU = f"{CURVE}  p = Mul(x, a)  y = Mul(p, half)"
RMS = "q = Pow(x, two)  v = ReduceMean<axes=[-1]>(q)  p = Add(v, eps)  r = Sqrt(p)  n = Div(x, r)  y = Mul(n, g)"
NORM = """mean = ReduceMean<axes=[-1]>(x)  d = Sub(x, mean)  q = Pow(d, two)  v = ReduceMean<axes=[-1]>(q)
    p = Add(v, eps)  r = Sqrt(p)  n = Div(d, r)  t = Mul(n, g)  y = Add(t, o)"""
QDQ = """xq = QuantizeLinear(x, step, zp)  xd = DequantizeLinear(xq, step, zp)  w = DequantizeLinear(Wq, step)
    h = MatMul(xd, w)  hq = QuantizeLinear(h, step, zp)  y = DequantizeLinear(hq, step, zp)"""
DYNAMIC = """xq, xs, xz = DynamicQuantizeLinear(x)  i = MatMulInteger(xq, Wq, xz)  f = Cast<to=1>(i)
    both = Mul(xs, step)  y = Mul(f, both)"""
FOUR_BIT = "w = DequantizeLinear<axis=0, block_size=32>(Wq, step)  y = MatMul(x, w)"
TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "int32": np.int32}


def graph(text, *edits, x="N,6", y=None, kind="float", inputs="", outputs="", opset=17, **weights):
    """`text` with each pair of `edits` replaced. A tuple among `weights` is a shape."""
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new)
    rng = np.random.RandomState(0)
    given = {"W": (6, 5), "b": (5,), "g": (6,), "o": (6,), "K": (4, 3, 3, 3), "m": (4,)}
    given |= {"s": np.full(4, 0.7), "zero": 0.0, "half": 0.5, "unit": 1.0, "two": 2.0, "six": 6.0}
    given |= {"root": 2**0.5, "eps": 1e-5, "step": 0.05, "zp": np.uint8(128)}
    given |= {"Wq": rng.randint(-9, 9, (6, 5)).astype(np.int8)} | weights
    stored = {}
    for name, value in given.items():
        array = normal(rng, *value) if isinstance(value, tuple) else np.asarray(value)
        stored[name] = array.astype(TYPES[kind]) if array.dtype.kind == "f" else array
    if y is None:
        y = "1,4,6,6" if "Conv(" in text else x[:-1] + "5" if "(x, W" in text or "Wq" in text else x
    return build(
        f"g ({kind}[{x}] x{inputs}) => ({kind}[{y}] y{outputs})", text, stored, opset=opset
    )


def conv(*edits, **more):
    return graph(CONV, *edits, x="1,3,8,8", **more)


def four_bit(*edits, **more):
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    stored = {"Wq": np.ones((64, 5)).astype(int4), "step": np.full((2, 5), 0.1)}
    return graph(FOUR_BIT, *edits, x="N,64", y="N,5", opset=21, **stored, **more)


def then(activation):
    return ("y = Batch", "n = Batch", "m, s)", f"m, s)  y = {activation}")


FUSING = {
    "dense": graph(DENSE),
    "dense_bias_first": graph(DENSE, "(h, b)", "(b, h)"),
    "dense_around_identity": graph(DENSE, "z = Add(h", "i = Identity(h)  z = Add(i"),
    "dense_weights_are_inputs": graph(DENSE, inputs=", float[6,5] W"),
    "dense_bias_goes_to_gelu": graph(DENSE, "Relu", "Gelu", x="N,T,6", opset=20),
    "conv": conv(),
    "conv_relu": conv(*then("Relu(n)")),
    "conv_silu": conv(*then("Mul(n, e)"), "y = Mul", "e = Sigmoid(n)  y = Mul"),
    "gelu": graph(GELU),
    "norm": graph(NORM),
    "norm_opset13": graph(NORM, opset=13),
    "rms": graph(RMS),
    "qdq": graph(QDQ),
    "dynamic": graph(DYNAMIC),
    "four_bit": four_bit(),
}

OVER_CHANNELS = {"x": "N,6,T", "g": (1, 6, 1), "o": (1, 6, 1)}
BETWEEN_TRANSPOSES = f"""u = Transpose<perm=[0,2,1]>(x)  {NORM.replace("(x", "(u").replace("y =", "k =")}
    y = Transpose<perm=[0,2,1]>(k)"""
TANH = "c = Pow(x, three)  k = Mul(c, bend)  i = Add(x, k)  d = Mul(i, slope)  e = Tanh(d)"
AXES_AS_INPUT = ("<axes=[-1]>(x)", "(x, axes)", "<axes=[-1]>(q)", "(q, axes)")
LN, RMS_LN = "LayerNormalization", "SimplifiedLayerNormalization"

# Name: (model, causes, what it would become, whether --fix can do it).
# fmt: off
MISSES = {
    "middle_is_an_output": (graph(DENSE, outputs=", float[N,5] z"), "graph_output", "FusedGemm", False),
    "output_through_identity": (graph(DENSE + "  k = Identity(h)", outputs=", float[N,5] k"), "graph_output", "FusedGemm", False),
    "middle_is_read_twice": (graph(DENSE + "  k = Neg(h)", outputs=", float[N,5] k"), "second_reader", "FusedGemm", False),
    "three_axes": (graph(DENSE, x="N,T,6"), "shape", "FusedGemm", True),
    "three_fixed_axes": (graph(DENSE, x="2,3,6"), "shape", "FusedGemm", True),
    "four_axes_at_opset9": (graph(DENSE, x="N,T,U,6", opset=9), "shape", "FusedGemm", True),
    "three_axes_no_activation": (graph(DENSE, "z = Add(h, b)  y = Relu(z)", "y = Add(h, b)", x="N,T,6"), "shape", "Gemm", True),
    "scalar_bias": (graph(DENSE, b=0.5), "shape", "FusedGemm", True),
    "scalar_bias_and_three_axes": (graph(DENSE, x="N,T,6", b=(1,)), "shape", "FusedGemm", True),
    "bias_adds_an_axis": (graph(DENSE, y="1,N,5", b=(1, 1, 5)), "shape", "FusedGemm", False),
    "float64": (graph(DENSE, kind="double"), "type", "FusedGemm", False),
    "int32": (graph(DENSE, kind="int32"), "type", "FusedGemm", False),
    "float64_and_an_output": (graph(DENSE, kind="double", outputs=", double[N,5] z"), "graph_output type", "FusedGemm", False),
    "bias_by_sum": (graph(DENSE, "Add", "Sum"), "spelling", "FusedGemm", True),
    "bias_subtracted": (graph(DENSE, "Add", "Sub"), "spelling", "FusedGemm", True),
    "bias_after_gemm": (graph(DENSE, "MatMul", "Gemm"), "spelling", "FusedGemm", True),
    "relu_by_max": (graph(DENSE, "Relu(z)", "Max(zero, z)"), "spelling", "FusedGemm", True),
    "scale_before_bias": (graph(DENSE, "z = Add(h", "k = Mul(h, g)  z = Add(k", g=(5,)), "order", "FusedGemm", True),
    "scale_before_tanh": (graph(DENSE, "y = Relu(z)", "k = Mul(z, g)  y = Tanh(k)", g=(5,)), "order", "FusedGemm", True),
    "reshape_before_relu": (graph(DENSE, "y = Relu(z)", "k = Reshape(z, to)  y = Relu(k)", y="N,1,5", to=np.array([-1, 1, 5])), "order", "FusedGemm", True),
    "reshape_before_bias": (graph(DENSE, "z = Add(h", "k = Unsqueeze(h, to)  z = Add(k", y="N,1,5", to=np.array([1])), "order", "FusedGemm", True),
    "dense_relu6": (graph(DENSE, "Relu(z)", "Clip(z, zero, six)"), "activation", "FusedGemm", False),
    "weights_are_inputs": (conv(inputs=", float[4,3,3,3] K"), "overridable", "Conv", False),
    "statistics_are_inputs": (conv(*then("Relu(n)"), inputs=", float[4] s"), "overridable", "FusedConv", False),
    "weights_are_only_inputs": (conv("(x, K)", "(x, fed)", inputs=", float[4,3,3,3] fed"), "overridable", "Conv", False),
    "clip_bound_is_an_input": (conv(*then("Clip(n, zero, six)"), inputs=", float six"), "overridable", "FusedConv", False),
    "conv_is_an_output": (conv(outputs=", float[1,4,6,6] c"), "graph_output", "Conv", False),
    "conv_has_a_skip": (conv(*then("Add(r, n)"), "y = Add", "r = Relu(n)  y = Add"), "second_reader", "FusedConv", False),
    "conv_elu": (conv(*then("Elu(n)")), "activation", "FusedConv", False),
    "rounded_root": (graph(GELU, root=1.41), "constant", "Gelu", False),
    "rounded_half": (graph(GELU, half=0.499), "constant", "Gelu", False),
    "times_instead_of_over": (graph(GELU, "Div", "Mul", root=2**-0.5), "spelling", "Gelu", True),
    "times_a_rounded_root": (graph(GELU, "Div", "Mul", root=0.7), "spelling", "Gelu", False),
    "computed_reciprocal": (graph(GELU, "d = Div(x, root)", "c = Constant<value=float{0.5}>()  k = Sqrt(c)  d = Mul(k, x)"), "spelling", "Gelu", True),
    "half_on_the_gate": (graph(f"{CURVE}  p = Mul(half, a)  y = Mul(x, p)"), "spelling", "Gelu", True),
    "halved_by_div": (graph(GELU, "Mul(p, half)", "Div(p, two)"), "spelling", "Gelu", True),
    "root_has_axes": (graph(GELU, root=np.full((1, 1), 2**0.5)), "shape", "Gelu", True),
    "root_is_an_input": (graph(GELU, inputs=", float root"), "overridable", "Gelu", False),
    "erf_is_an_output": (graph(GELU, outputs=", float[N,6] e"), "graph_output", "Gelu", False),
    "gelu_float16": (graph(GELU, kind="float16"), "type", "Gelu", False),
    "gelu_by_tanh": (graph(GELU, "d = Div(x, root)  e = Erf(d)", TANH, three=3.0, bend=0.044715, slope=0.7978846), "spelling graph_output", "FastGelu", True),
    "squared_by_mul": (graph(NORM, "Pow(d, two)", "Mul(d, d)"), "spelling", LN, True),
    "times_reciprocal": (graph(NORM, "n = Div(d, r)", "k = Reciprocal(r)  n = Mul(d, k)"), "spelling", LN, True),
    "power_of_minus_half": (graph(NORM, "Sqrt(p)", "Pow(p, half)", "Div(d, r)", "Mul(d, r)", half=-0.5), "spelling", LN, True),
    "two_slips": (graph(NORM, "Pow(d, two)", "Mul(d, d)", "Sqrt(p)", "Pow(p, half)"), "spelling", LN, True),
    "no_bias": (graph(NORM, "t = Mul(n, g)  y = Add(t, o)", "y = Mul(n, g)"), "spelling", LN, True),
    "no_scale_or_bias": (graph(NORM, "n = Div(d, r)  t = Mul(n, g)  y = Add(t, o)", "y = Div(d, r)"), "spelling", LN, True),
    "epsilon_outside": (graph(NORM, "p = Add(v, eps)  r = Sqrt(p)", "p = Sqrt(v)  r = Add(p, eps)"), "spelling", LN, False),
    "epsilon_is_an_input": (graph(NORM, inputs=", float eps"), "overridable", LN, False),
    "scale_has_axes": (graph(NORM, g=(1, 6), o=(1, 6)), "shape", LN, True),
    "scalar_scale": (graph(NORM, g=2.0), "shape", LN, True),
    "mean_is_an_output": (graph(NORM, outputs=", float[N,1] mean"), "graph_output", LN, False),
    "spread_is_read_twice": (graph(NORM + "  k = Log(r)", outputs=", float[N,1] k"), "second_reader", LN, False),
    "norm_float64": (graph(NORM, kind="double"), "type", LN, False),
    "over_channels": (graph(NORM, "[-1]", "[1]", **OVER_CHANNELS), "axis", LN, True),
    "over_channels_of_an_image": (graph(NORM, "[-1]", "[1]", x="N,6,H,V", g=(6, 1, 1), o=(6, 1, 1)), "axis", LN, True),
    "over_channels_at_opset18": (graph(NORM, *AXES_AS_INPUT, opset=18, axes=np.array([1]), **OVER_CHANNELS), "axis", LN, True),
    "over_channels_at_opset13": (graph(NORM, "[-1]", "[1]", opset=13, **OVER_CHANNELS), "axis", LN, True),
    "over_two_axes": (graph(NORM, "[-1]", "[-2,-1]", x="N,3,6", g=(3, 6), o=(3, 6)), "axis", LN, True),
    "between_transposes": (graph(BETWEEN_TRANSPOSES, x="N,6,T", opset=15), "axis", LN, True),
    "rms_squared_by_mul": (graph(RMS, "Pow(x, two)", "Mul(x, x)"), "spelling", RMS_LN, True),
    "rms_times_reciprocal": (graph(RMS, "n = Div(x, r)", "k = Reciprocal(r)  n = Mul(x, k)"), "spelling", RMS_LN, True),
    "rms_over_channels": (graph(RMS, "[-1]", "[1]", **OVER_CHANNELS), "axis", RMS_LN, True),
    "over_rows_with_a_scale_for_columns": (graph(NORM, "[-1]", "[1]", x="N,6,6"), "axis", LN, False),
    "qdq_int16": (graph(QDQ, zp=np.int16(0), opset=21), "type", "QLinearMatMul", False),
    "qdq_int16_with_fused_weights": (graph(QDQ, "(Wq, step)", "(Wq, ws, wz)", zp=np.int16(0), ws=np.full(5, 0.05), wz=np.zeros(5, np.int8), Wq=np.ones((64, 5), np.int8), x="N,64", y="N,5", opset=21), "type", "QLinearMatMul", False),
    "rms_float64": (graph(RMS, kind="double"), "type", RMS_LN, False),
    "qdq_middle_is_an_output": (graph(QDQ, outputs=", float[N,5] h"), "graph_output", "QLinearMatMul", False),
    "qdq_float_weights": (graph(QDQ, "w = DequantizeLinear(Wq, step)", "w = Neg(W)", y="N,5"), "type", "QLinearMatMul", False),
    "qdq_relu_inside": (graph(QDQ, "hq = QuantizeLinear(h", "k = Relu(h)  hq = QuantizeLinear(k"), "activation", "QLinearMatMul", False),
    "four_bit_weights_are_an_output": (four_bit(outputs=", float[64,5] w"), "graph_output", "MatMulNBits", False),
    "four_bit_scale_is_an_input": (four_bit(inputs=", float[2,5] step"), "overridable", "MatMulNBits", False),
    "four_bit_before_relu": (four_bit("y = MatMul(x, w)", "h = MatMul(x, w)  r = Relu(h)  y = Neg(r)"), "activation", "MatMulNBits", False),
    "scales_one_by_one": (graph(DYNAMIC, "both = Mul(xs, step)  y = Mul(f, both)", "k = Mul(f, xs)  y = Mul(k, step)"), "spelling", "DynamicQuantizeMatMul", True),
}
# fmt: on
FIXABLE = [name for name, (*_, fixable) in MISSES.items() if fixable]


def assert_explained(name, explanation):
    _, causes, becomes, fixable = MISSES[name]
    (miss,) = explanation.missed
    got = (miss.count, miss.cause, miss.causes, miss.becomes, miss.fixable)
    assert got == (1, causes.split()[0], tuple(causes.split()), (becomes,), fixable), miss
    assert miss.sentence.endswith(f"it becomes one {becomes}."), miss
