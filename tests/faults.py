"""Small models on which a verdict, a blame or a shipped file is easy to get wrong.

Each comes with inputs that show the truth in plain ONNX Runtime. labkit is not given them.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.cases import model, one

RNG = np.random.RandomState(0)  # its own, so that importing this changes no other model


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def spelt_norm(source="x", axis=-1, square="Pow(d, two)"):
    """A layer normalisation of `source` without its scale and bias, ending in n."""
    return f"""mean = ReduceMean<axes=[{axis}]>({source})  d = Sub({source}, mean)  q = {square}
        v = ReduceMean<axes=[{axis}]>(q)  p = Add(v, eps)  spread = Sqrt(p)  n = Div(d, spread)"""


NORM = {"two": one(2), "eps": one(1e-5)}
ATTEND = """keys = Concat<axis=1>(past_key, k)  t = Transpose<perm=[0,2,1]>(keys)  s = MatMul(k, t)
    m = Unsqueeze(attention_mask, axis)  sm = Add(s, m)  p = Softmax(sm)  y = MatMul(p, keys)"""


def ints(*values):
    return np.array(values, np.int64)


def int8(*shape):
    return np.random.RandomState(0).randint(-127, 128, shape).astype(np.int8)


def pixels(*shape):
    return np.random.RandomState(0).randint(0, 256, shape).astype(np.float32)


def decoder(total, cache="past_length"):
    built = model(
        f"""g (float[batch,length,8] k, float[batch,{cache},8] past_key, float[batch,M] attention_mask)
            => (float[batch,length,8] y) {{ {ATTEND} }}""",
        axis=ints(1),
    )
    built.graph.input[2].type.tensor_type.shape.dim[1].dim_param = total  # older parsers cannot
    return built


def fused_embedding():
    built = model(
        """g (int32[B,T] input_ids, int32[B,T] token_type_ids) => (float[B,T,8] y) {
            y, kept = com.microsoft.EmbedLayerNormalization(input_ids, token_type_ids, words, places, kinds, w, b) }""",
        imports=', "com.microsoft": 1',
        words=normal(50, 8),
        places=normal(128, 8),
        kinds=normal(2, 8),
        w=normal(8),
        b=normal(8),
    )
    for index, name in enumerate(("ids", "segments")):  # names that give nothing away
        built.graph.input[index].name = built.graph.node[0].input[index] = name
    return built, {
        "ids": np.array([[3, 49, 7]], np.int32),
        "segments": np.array([[0, 0, 1]], np.int32),
    }


def sparse_external(folder):
    """Its weights are in sparse_external.data, which `ship` must refuse to write over."""
    built = model(
        "g (float[N,64] x) => (float[N,64] y) { a = MatMul(x, W)  b = Identity(a)  y = Relu(b) }"
    )
    values = numpy_helper.from_array(normal(400), "W")
    (folder / "sparse_external.data").write_bytes(values.raw_data)
    onnx.external_data_helper.set_external_data(
        values, "sparse_external.data", 0, len(values.raw_data)
    )
    values.ClearField("raw_data")
    places = numpy_helper.from_array(np.arange(400) * 10, "places")
    built.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [64, 64]))
    (folder / "sparse_external.onnx").write_bytes(built.SerializeToString())
    return folder / "sparse_external.onnx"


FAULTS = {  # name: (model, inputs)
    # One draw at one size misses these.
    "stale_batch": (
        model(
            """g (float[N,6] x) => (float[6] y) <float[4,6] r> {
            r = Relu(x)  shape = Shape(r)  rows = Gather(shape, zero)  count = Cast<to=1>(rows)
            total = ReduceSum<keepdims=0>(r, axis)  y = Div(total, count) }""",
            zero=one(0, np.int64),
            axis=ints(0),
        ),
        {"x": np.ones((1, 6), np.float32)},
    ),
    "negative_start": (
        model(
            """g (float[N,8] x, int64 start) => (float[N,K] y) {
            end = Add(start, three)  columns = Range(start, end, step)  y = Gather<axis=1>(x, columns) }""",
            three=one(3, np.int64),
            step=one(1, np.int64),
        ),
        {"x": normal(2, 8), "start": one(-2, np.int64)},
    ),
    "width_one": (
        model(
            f"g (float[N,C] x) => (float[N,16] y) {{ {spelt_norm()}  y = Mul(w, n) }}",
            w=normal(16),
            **NORM,
        ),
        {"x": normal(3, 1)},
    ),
    "saturates_on_pixels": (
        model(
            """g (float[N,16] x) => (float[N,4] y) {
            q = QuantizeLinear(x, sx, zx)  a = DequantizeLinear(q, sx, zx)
            b = DequantizeLinear(w, sw, zw)  y = MatMul(a, b) }""",
            sx=one(1),
            zx=one(0, np.uint8),
            sw=one(0.01),
            zw=one(0, np.int8),
            w=int8(16, 4),
        ),
        {"x": pixels(32, 16)},
    ),
    # The runtime crashes or refuses, and the cause must be named.
    "crashes_at_all": (
        model(
            """g (float16[N,1,8] x) => (float[1,N,3] y) {
            t = Transpose<perm=[1,0,2]>(x)  c = Cast<to=1>(t)  y = MatMul(c, w) }""",
            w=normal(8, 3),
        ),
        {"x": normal(2, 1, 8, dtype=np.float16)},
    ),
    "shape_from_input": (
        model(
            "g (float[2,2] x, int64[1,1] s) => (float[4] y) { shape = Reshape(s, flat)  y = Reshape(x, shape) }",
            opset=21,
            ir=10,
            flat=ints(1),
        ),
        {"x": normal(2, 2), "s": ints(4)[None]},
    ),
    "relu_clip_double": (
        model(
            """g (float[1,2,4,4] x) => (double[1,2,4,4] y) {
            c = Conv(x, w)  n = BatchNormalization(c, a, b, b, a)  d = Cast<to=11>(n)
            r = Relu(d)  y = Clip(r, low, high) }""",
            w=normal(2, 2, 1, 1),
            a=np.ones(2, np.float32),
            b=normal(2),
            low=one(-1, np.float64),
            high=one(1, np.float64),
        ),
        {"x": normal(1, 2, 4, 4)},
    ),
    "loses_an_axis": (
        model(
            "g (float[5,3] x, float[5,3] v) => (float[1,5,3] y) { r = Div(unit, x)  y = Mul(r, v) }",
            unit=np.ones((1, 1, 1), np.float32),
        ),
        {"x": normal(5, 3), "v": normal(5, 3)},
    ),
    # Healthy models that need particular inputs.
    "long_audio": (
        model(
            """g (float[B,C,T] x) => (float[B,4,U] y) {
            c = Conv<strides=[10]>(x, w)  y = MaxPool<kernel_shape=[3], strides=[3]>(c) }""",
            w=normal(4, 1, 251),
        ),
        {"x": normal(1, 1, 400)},
    ),
    "fused_embedding": fused_embedding(),
    "cache_with_mask": (
        decoder("past_length + length"),
        {
            "k": normal(1, 1, 8),
            "past_key": normal(1, 5, 8),
            "attention_mask": np.ones((1, 6), np.float32),
        },
    ),
    "speed_input": (
        model(
            """g (float[19] x, float[1] speed) => (float[S] y) {
            d = Div(frames, speed)  c = Max(d, least)  n = Cast<to=7>(c)
            q, s, z = DynamicQuantizeLinear(x)  r = DequantizeLinear(q, s, z)  y = Tile(r, n) }""",
            frames=np.array([100], np.float32),
            least=np.ones(1, np.float32),
        ),
        {"x": normal(19), "speed": np.ones(1, np.float32)},
    ),
    "noise_turned_off": (
        model(
            """g (float[4,8] x, float[1] scale) => (float[4,8] y) {
            r = RandomNormalLike(x)  n = Mul(r, scale)  a = Add(x, n)  b = Gemm(a, w)  y = Relu(b) }""",
            w=normal(8, 8),
        ),
        {"x": normal(4, 8), "scale": np.zeros(1, np.float32)},
    ),
    "one_row_only": (
        model(
            """g (float[N,6] x) => (float[N,6] y) {
            top = ReduceMax<axes=[1], keepdims=0>(x)  s = Reshape(top, scalar)  y = Div(x, s) }""",
            scalar=ints(),
        ),
        {"x": normal(1, 6)},
    ),
    # Shipping can make these worse.
    "half_precision": (
        model(
            "g (float16[N,256] x) => (float16[N,256] y) { a = MatMul(x, W)  b = Tanh(a)  y = MatMul(b, V) }",
            W=normal(256, 256, dtype=np.float16) / 16,
            V=normal(256, 256, dtype=np.float16) / 16,
        ),
        {"x": normal(2, 256, dtype=np.float16)},
    ),
    "constant_bloat": (
        model(
            """g (float[1,1024] x) => (float[1024,1024] y) {
            ones = ConstantOfShape<value=float[1]{1}>(size)  y = Add(x, ones) }""",
            size=ints(1024, 1024),
        ),
        {"x": normal(1, 1024)},
    ),
    "tied_weights": (
        model(
            """g (int64[N,T] ids) => (float[N,T,2000] y) {
            e = Gather(w, ids)  i = Identity(e)  t = Transpose<perm=[1,0]>(w)  y = MatMul(i, t) }""",
            w=normal(2000, 64),
        ),
        {"ids": ints(1, 1999)[None]},
    ),
    "needlessly_new_ir": (
        model("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset=13, ir=11),
        {"x": normal(2)},
    ),
    "named_axis_inside": (
        onnx.shape_inference.infer_shapes(
            model(
                "g (float[batch,3,8,8] x) => (float[batch,4,6,6] y) { c = Conv(x, w)  y = Relu(c) }",
                w=normal(4, 3, 3, 3),
            )
        ),
        {"x": normal(2, 3, 8, 8)},
    ),
}
