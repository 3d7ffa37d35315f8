"""Faults that show only on inputs that are easy to leave untried."""

import numpy as np

from tests.cases import model, one

RNG = np.random.RandomState(0)  # its own, so that importing this changes no other model


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


# From BASIC this loses its negative values, and from EXTENDED a transposed matrix times a vector is wrong.
ZEROED = "d = DequantizeLinear(x, s)  r = Transpose<perm=[0,2,1]>(d)  {} = Sigmoid(r)"
TRANSPOSED = "t = Transpose(a)  m = MatMul(t, v)"

UNTRIED = {
    "optional_left_out": model(
        f"""g (int8[N,3,4] x, optional(float[N,4,3]) cache) => (float[N,4,3] y) {{
            has = OptionalHasElement(cache)
            y = If(has) <then_branch = kept () => (float[N,4,3] c) {{ c = OptionalGetElement(cache) }},
                         else_branch = made () => (float[N,4,3] m) <float s = {{0.1}}> {{ {ZEROED.format("m")} }}> }}""",
        opset=19,
        ir=9,
    ),
    "sequence_of_small_tensors": model(
        f"""g (seq(float[4,4]) many, float[4] w) => (seq(float[4]) y) {{
            y = SequenceMap(many, w) <body = each (float[4,4] a, float[4] v) => (float[4] m) {{ {TRANSPOSED} }}> }}"""
    ),
    "one_label": model(
        f"g (float[3,3] a, float[3] v) => (int64 y) {{ {TRANSPOSED}  y = ArgMax<keepdims=0>(m) }}"
    ),
    "renamed_tensor": model(
        f"g (int8[N,3,4] x) => (float[N,4,3] y) {{ {ZEROED.format('y')} }}",
        opset=19,
        ir=9,
        s=one(0.1),
    ),
    "half_before_expand": model(
        "g (float[N,64] x) => (float[N,64] y) { w = Cast<to=1>(W)  i = Identity(x)  p = MatMul(i, w)  a = Add(p, b)  y = Relu(a) }",
        opset=7,
        ir=4,
        W=normal(64, 64, dtype=np.float16),
        b=normal(64),
    ),
    "empty_axis": model(
        "g (float[B,T,16] x) => (float[B,T,8] y) { p = MatMul(x, W)  a = Add(p, b)  y = Relu(a) }",
        opset=13,
        ir=7,
        W=normal(16, 8),
        b=normal(8),
    ),
}
