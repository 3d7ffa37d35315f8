"""Models that lose real time, and graphs whose missed fusion is easy to misread."""

import logging
import tempfile
from contextlib import contextmanager

import numpy as np
import onnx
from onnxruntime import quantization

from tests.cases import list_weights_as_inputs, model, one

RNG = np.random.RandomState(0)  # its own, so that importing this changes no other model


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def network(activation="Relu", depthwise=False, width=64, blocks=4):
    """Residual blocks on a 56x56 image: two 3x3 Convs each, or MobileNet's three."""
    RNG.seed(0)  # so that a network does not depend on which one was built before it
    lines, weights = [], {}

    def conv(name, source, into, out, side, group=1):
        reads = into // group * side * side
        weights[f"{name}_w"], weights[f"{name}_b"] = (
            normal(out, into // group, side, side) / reads**0.5,
            normal(out) / 10,
        )
        lines.append(
            f"{name} = Conv<pads={[side // 2] * 4}, group={group}>({source}, {name}_w, {name}_b)"
        )

    conv("stem", "x", 3, width, 3)
    lines.append(f"h0 = {activation}(stem)")
    for i in range(blocks):
        if depthwise:
            conv(f"e{i}", f"h{i}", width, 4 * width, 1)
            lines.append(f"f{i} = {activation}(e{i})")
        conv(
            f"a{i}",
            *(
                (f"f{i}", 4 * width, 4 * width, 3, 4 * width)
                if depthwise
                else (f"h{i}", width, width, 3)
            ),
        )
        lines.append(f"r{i} = {activation}(a{i})")
        conv(f"b{i}", f"r{i}", *((4 * width, width, 1) if depthwise else (width, width, 3)))
        lines.append(f"h{i + 1} = Add(h{i}, b{i})")
    body = "  ".join(lines) + f"  p = GlobalAveragePool(h{blocks})  y = Flatten(p)"
    return model(f"g (float[1,3,56,56] x) => (float[1,{width}] y) {{ {body} }}", **weights)


class Draws(quantization.CalibrationDataReader):
    def __init__(self, built):
        shape = [axis.dim_value for axis in built.graph.input[0].type.tensor_type.shape.dim]
        self.left = [{"x": normal(*shape)} for _ in range(4)]

    def get_next(self):
        return self.left.pop() if self.left else None


@contextmanager
def quiet():
    """The quantiser logs advice, and some tests require an empty stderr."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def quantised(built, dynamic=False, **options):
    with tempfile.TemporaryDirectory() as folder, quiet():
        onnx.save(built, source := f"{folder}/source.onnx")
        if dynamic:
            quantization.quantize_dynamic(source, out := f"{folder}/out.onnx", **options)
        else:
            quantization.quantize_static(
                source, out := f"{folder}/out.onnx", Draws(built), **options
            )
        return onnx.load(out)


def exposed(built, op_type):
    shaped = {
        value.name: value for value in onnx.shape_inference.infer_shapes(built).graph.value_info
    }
    built.graph.output.extend(
        shaped[node.output[0]] for node in built.graph.node if node.op_type == op_type
    )
    return built


UINT8 = quantization.QuantType.QUInt8
MOBILE = {"depthwise": True, "width": 32}
SLOW = {
    "signed_activations": lambda: quantised(network(), reduce_range=True),
    "signed_and_saturating": lambda: quantised(network()),
    "float_islands": lambda: quantised(
        network("HardSwish", **MOBILE), activation_type=UINT8, reduce_range=True
    ),
    "integer_convs": lambda: quantised(network(**MOBILE), dynamic=True, weight_type=UINT8),
    "weights_listed_as_inputs": lambda: list_weights_as_inputs(network(**MOBILE)),
    "debugging_outputs": lambda: exposed(network(**MOBILE), "Conv"),
    "healthy_float": lambda: network(),
    "healthy_quantised": lambda: quantised(network(), activation_type=UINT8, reduce_range=True),
}

NORM = {"g": normal(16), "b": normal(16), "mu": normal(16), "var": 1 + abs(normal(16))}
MISREAD = {  # name: (model, what it would become, or None if nothing is missed)
    "gate_after_integer_matmul": (
        model(
            """g (float[N,16] x, float[N,8] gate) => (float[N,8] y) {
            q, scale, zero = DynamicQuantizeLinear(x)  both = Mul(scale, ws)  p = MatMulInteger(q, W, zero, wz)
            f = Cast<to=1>(p)  up = Mul(f, both)  y = Mul(gate, up) }""",
            ws=one(0.01),
            wz=one(0, np.int8),
            W=(normal(16, 8) * 15).astype(np.int8),
        ),
        None,
    ),
    "tanh_gelu_cubed_by_mul": (
        model(
            """g (float[N,16] z) => (float[N,16] o) {
            x = Sin(z)  square = Mul(x, x)  cube = Mul(x, square)  bent = Mul(k, cube)  s = Add(x, bent)  i = Mul(root, s)
            t = Tanh(i)  gate = Add(unit, t)  p = Mul(x, half)  y = Mul(p, gate)  o = Cos(y) }""",
            k=one(0.044715),
            root=one((2 / np.pi) ** 0.5),
            unit=one(1),
            half=one(0.5),
        ),
        "FastGelu",
    ),
    "skip_norm_broadcast": (
        model(
            "g (float[N,4,16] x) => (float[N,4,16] y) { s = Add(x, position)  y = LayerNormalization(s, g, b) }",
            position=normal(4, 16),
            g=NORM["g"],
            b=NORM["b"],
        ),
        "SkipLayerNormalization",
    ),
    "sigmoid_is_an_output": (
        model(
            "g (float[N,16] z) => (float[N,16] y, float[N,16] s) { x = Sin(z)  s = Sigmoid(x)  m = Mul(x, s)  y = Cos(m) }"
        ),
        "QuickGelu",
    ),
    "scale_written_first": (
        model(
            """g (float[N,3,8,8] x) => (float[N,5,6,6] y) { c = Conv(x, W)  m = Mul(g, c)  a = Add(m, b)  y = Relu(a) }""",
            W=normal(5, 3, 3, 3),
            g=normal(5, 1, 1),
            b=normal(5, 1, 1),
        ),
        "FusedConv",
    ),
    "weight_with_a_leading_one": (
        model(
            "g (float[1,32,10] x) => (float[1,32,16] y) { m = MatMul(x, W)  y = Add(m, b) }",
            W=normal(1, 10, 16),
            b=NORM["b"],
        ),
        "Gemm",
    ),
    "flatten_before_batch_norm": (
        model(
            "g (float[N,4,8] x) => (float[M,16] y) { m = MatMul(x, W)  f = Flatten<axis=2>(m)  y = BatchNormalization(f, g, b, mu, var) }",
            W=normal(8, 16),
            **NORM,
        ),
        "Gemm",
    ),
}
