"""Lab 2's models: real architectures at toy size, with random weights."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit import files
from labkit.course import build, normal
from labkit.course.damage import protect

Rng = np.random.RandomState
Weights = dict[str, NDArray[Any]]


def example(name: str) -> str:
    """The path of a model that comes with the workbook, such as `transformer`."""
    path = files.bundled("data") / f"{name}.onnx"
    if path.is_file():
        protect(path)
    return str(path)


def save_with_random_name(folder: Path, rng: Rng, model: onnx.ModelProto) -> str:
    """Save the model and return its path. An answer cannot tell the cases apart by file name."""
    path = folder / f"model_{rng.randint(10**9)}.onnx"
    onnx.save(model, path)
    return str(path)


def _scalars(**values: float) -> Weights:
    return {name: np.array(value, np.float32) for name, value in values.items()}


def _four_bit(rng: Rng, name: str, rows: int, columns: int) -> tuple[str, Weights]:
    """A weight stored as 4-bit integers, with one scale for each block of 32."""
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    weights = {
        f"{name}_q": rng.randint(-8, 8, (rows, columns)).astype(int4),
        f"{name}_scale": rng.uniform(0.02, 0.06, (rows // 32, columns)).astype(np.float32),
    }
    return f"{name} = DequantizeLinear<axis=0, block_size=32>({name}_q, {name}_scale)", weights


def _norm(out: str, x: str, spelled_out: bool) -> str:
    if not spelled_out:
        return f"{out} = LayerNormalization({x}, {out}_gain, {out}_bias)"
    return f"""
        {out}_mean = ReduceMean<axes=[-1]>({x})  {out}_d = Sub({x}, {out}_mean)
        {out}_sq = Pow({out}_d, two)  {out}_var = ReduceMean<axes=[-1]>({out}_sq)
        {out}_e = Add({out}_var, eps)  {out}_sd = Sqrt({out}_e)  {out}_n = Div({out}_d, {out}_sd)
        {out}_g = Mul({out}_n, {out}_gain)  {out} = Add({out}_g, {out}_bias)"""


def transformer(rng: Rng, four_bit: bool = False) -> onnx.ModelProto:
    """One encoder layer with mean pooling, as an exporter writes it at opset 14.

    With `four_bit` its feed-forward weights are quantised, which needs opset 21.
    """
    width, hidden = 32, 64
    weights = _scalars(one=1, two=2, half=0.5, root2=2**0.5, eps=1e-5, far=-1e4, root=width**0.5)
    weights |= {"axis1": np.array([1]), "axis2": np.array([2]), "words": normal(rng, 100, width)}
    weights |= {name: normal(rng, width, width, scale=0.2) for name in ("Wq", "Wk", "Wv")}
    weights |= {"b1": normal(rng, hidden), "b2": normal(rng, width)}
    for norm in ("attended", "tokens"):
        weights |= {f"{norm}_gain": 1 + normal(rng, width, scale=0.1)}
        weights |= {f"{norm}_bias": normal(rng, width, scale=0.1)}
    stored = ""
    for name, shape in (("W1", (width, hidden)), ("W2", (hidden, width))):
        plain = ("", {name: normal(rng, *shape, scale=0.2)})
        line, parts = _four_bit(rng, name, *shape) if four_bit else plain
        stored, weights = f"{stored}  {line}", weights | parts
    signature = f"""transformer (int64[batch,length] input_ids, int64[batch,length] attention_mask)
            => (float[batch,{width}] sentence)"""
    nodes = f"""
        {stored}
        embedded = Gather(words, input_ids)  x = Identity(embedded)
        mask = Cast<to=1>(attention_mask)  keys = Unsqueeze(mask, axis1)
        padding = Sub(one, keys)  penalty = Mul(padding, far)
        q = MatMul(x, Wq)  k = MatMul(x, Wk)  v = MatMul(x, Wv)  kt = Transpose<perm=[0,2,1]>(k)
        qk = MatMul(q, kt)  scores = Div(qk, root)  masked = Add(scores, penalty)
        share = Softmax<axis=-1>(masked)  mixed = MatMul(share, v)  r1 = Add(x, mixed)
        {_norm("attended", "r1", not four_bit)}
        h = MatMul(attended, W1)  hb = Add(h, b1)
        g1 = Div(hb, root2)  g2 = Erf(g1)  g3 = Add(g2, one)  g4 = Mul(hb, g3)  g = Mul(g4, half)
        f = MatMul(g, W2)  fb = Add(f, b2)  r2 = Add(attended, fb)
        {_norm("tokens", "r2", not four_bit)}
        real = Unsqueeze(mask, axis2)  kept = Mul(tokens, real)
        total = ReduceSum<keepdims=0>(kept, axis1)  count = ReduceSum<keepdims=0>(real, axis1)
        divisor = Max(count, one)  sentence = Div(total, divisor)"""
    return build(signature, nodes, weights, opset=21 if four_bit else 14)


def cnn(rng: Rng) -> onnx.ModelProto:
    """A stem, one residual block and a classifier."""
    weights = {"W": normal(rng, 16, 10, scale=0.3), "b": normal(rng, 10)}
    layers = []
    for i, (source, channels) in enumerate((("image", 3), ("pooled", 16), ("r1", 16))):
        weights |= {f"K{i}": normal(rng, 16, channels, 3, 3, scale=0.15)}
        weights |= {f"{part}{i}": normal(rng, 16, scale=0.1) for part in ("bias", "mean")}
        weights |= {f"{part}{i}": 1 + normal(rng, 16, scale=0.1) for part in ("gain", "var")}
        layers.append(
            f"c{i} = Conv<pads=[1,1,1,1]>({source}, K{i})"
            f"  n{i} = BatchNormalization(c{i}, gain{i}, bias{i}, mean{i}, var{i})"
        )
    signature = "cnn (float[batch,3,32,32] image) => (float[batch,10] logits)"
    nodes = f"""
        {layers[0]}  r0 = Relu(n0)  pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r0)
        {layers[1]}  r1 = Relu(n1)  {layers[2]}  sum = Add(n2, pooled)  r2 = Relu(sum)
        average = GlobalAveragePool(r2)  flat = Flatten(average)  dropped = Dropout(flat)
        product = MatMul(dropped, W)  logits = Add(product, b)"""
    return build(signature, nodes, weights)


def conv(rng: Rng) -> onnx.ModelProto:
    signature = "conv (float[1,16,8,8] x) => (float[1,16,8,8] y)"
    nodes = "c = Conv<pads=[1,1,1,1]>(x, K)  y = Relu(c)"
    return build(signature, nodes, {"K": normal(rng, 16, 16, 3, 3, scale=0.1)})


def blocked(source: onnx.ModelProto, block: int) -> onnx.ModelProto:
    """A `conv` as ORT_ENABLE_ALL saves it on a CPU whose blocks hold this many channels."""
    kernel = onnx.numpy_helper.to_array(source.graph.initializer[0])
    split = kernel.reshape(16 // block, block, 16 // block, block, 3, 3)
    signature = "conv (float[1,16,8,8] x) => (float[1,16,8,8] y)"
    nodes = """
        a = com.microsoft.nchwc.ReorderInput(x)
        b = com.microsoft.nchwc.Conv<pads=[1,1,1,1], activation="Relu", group=1>(a, K)
        y = com.microsoft.nchwc.ReorderOutput<channels=16>(b)"""
    packed = split.transpose(0, 2, 4, 5, 3, 1).reshape(kernel.shape)
    return build(signature, nodes, {"K": packed})


def encoder(rng: Rng, dtype: str, vocabulary: int, types: bool) -> onnx.ModelProto:
    """The front of a transformer. Exporters differ in integer type and in `token_type_ids`."""
    names = ["input_ids", "attention_mask"]
    if types:
        names.append("token_type_ids")
    inputs = ", ".join(f"{dtype}[batch,length] {name}" for name in names)
    segment = "t = Gather(types, token_type_ids)  e = Add(w, t)" if types else "e = Identity(w)"
    signature = f"encoder ({inputs}) => (float[batch,length,4] y)"
    nodes = f"""
        w = Gather(words, input_ids)  {segment}
        f = Cast<to=1>(attention_mask)  m = Unsqueeze(f, last)  y = Mul(e, m)"""
    tables = {"words": normal(rng, vocabulary, 4), "types": normal(rng, 2, 4)}
    return build(signature, nodes, tables | {"last": np.array([-1])})


def dense(rng: Rng, fusable: bool = True, four_bit: bool = False) -> onnx.ModelProto:
    """A layer on 64 features. Softsign on its own gives the optimiser nothing to fuse."""
    width = int(rng.randint(3, 20))
    line, weights = (
        _four_bit(rng, "W", 64, width) if four_bit else ("", {"W": normal(rng, 64, width)})
    )
    weights |= {"b1": normal(rng, width), "b2": normal(rng, width)}
    tail = (
        "z = Add(h, b)  r = Relu(z)  y = Neg(r)"
        if fusable and not four_bit
        else "z = Softsign(h)  y = Mul(z, b)"
    )
    signature = f"dense (float[batch,64] x) => (float[batch,{width}] y)"
    nodes = f"{line}  i = Identity(x)  h = MatMul(i, W)  b = Add(b1, b2)  {tail}"
    return build(signature, nodes, weights, opset=21 if four_bit else 17)


def requantised(rng: Rng) -> onnx.ModelProto:
    """Its second output is quantised twice in a row, and BASIC merges the two steps."""
    signature = "requantised (float[batch,64] x) => (float[batch,8] y, float[batch,64] z)"
    nodes = """
        h = MatMul(x, W)  s = Add(h, b)  y = Relu(s)
        q1 = QuantizeLinear(x, coarse, zero)  d1 = DequantizeLinear(q1, coarse, zero)
        q2 = QuantizeLinear(d1, fine, zero)  d2 = DequantizeLinear(q2, fine, zero)  z = Neg(d2)"""
    weights = _scalars(coarse=rng.uniform(0.2, 0.3), fine=rng.uniform(0.03, 0.04))
    weights |= {"W": normal(rng, 64, 8), "b": normal(rng, 8), "zero": np.array(128, np.uint8)}
    return build(signature, nodes, weights)


def batch_mean() -> onnx.ModelProto:
    """The mean of any number of rows, with a stored shape that still has the exporter's four."""
    signature = "batch_mean (float[rows,6] x) => (float[6] y) <float[4,6] positive>"
    nodes = """
        positive = Relu(x)  total = ReduceSum<keepdims=0>(positive, axes)
        shape = Shape(positive)  rows = Gather(shape, first)  count = Cast<to=1>(rows)
        y = Div(total, count)"""
    return build(signature, nodes, {"axes": np.array([0]), "first": np.array(0)})


def inside_if(inner: onnx.ModelProto, otherwise: onnx.ModelProto | None = None) -> onnx.ModelProto:
    """The same model, hidden inside an If: in both branches, unless `otherwise` takes one."""
    model = deepcopy(inner)
    graph = model.graph
    then, other = (
        onnx.helper.make_graph(each.graph.node, "branch", [], each.graph.output)
        for each in (inner, otherwise or inner)
    )
    chosen = [f"chosen_{value.name}" for value in graph.output]
    choice = onnx.helper.make_node("If", ["flag"], chosen, then_branch=then, else_branch=other)
    del graph.node[:]
    graph.node.append(choice)
    graph.input.append(onnx.helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, []))
    for value, name in zip(graph.output, chosen, strict=True):
        value.name = name
    return model


def normalised(rng: Rng) -> onnx.ModelProto:
    """EXTENDED fuses this into an operator that its opset does not have yet."""
    signature = "normalised (float[batch,64] x) => (float[batch,64] y)"
    nodes = ["i = Identity(x)", _norm("y", "i", spelled_out=True)]
    weights = {"y_gain": normal(rng, 64), "y_bias": normal(rng, 64)}
    return build(signature, nodes, weights | _scalars(two=2, eps=1e-5), opset=14)
