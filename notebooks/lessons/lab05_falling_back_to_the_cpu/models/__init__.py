"""The lab's models. Each has one fault that splits it, and `everything` has all five.

The notebook shows each one at seed 0. The checks use other seeds, and so other weights.
"""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import onnx

from . import blocks
from .blocks import WIDTH, Layers

ANCHORS = 64  # the candidate boxes of the detector
ROW = f"float[1, {WIDTH}]"
BOXES = "float[1, found, 4] y"


def plain(seed: int = 0) -> onnx.ModelProto:
    """Three layers with no fault."""
    b = Layers(seed)
    b.dense("x", "a")
    b.add("b = Tanh(a)")
    b.dense("b", "c")
    b.add("d = Tanh(c)")
    b.dense("d", "y")
    return b.finish("plain", f"{ROW} x", f"{ROW} y")


def detector(seed: int = 0, tail: str = "NonMaxSuppression") -> onnx.ModelProto:
    """Boxes and scores, then a choice among them by NonMaxSuppression or by NonZero."""
    b = Layers(seed)
    b.dense("x", "hidden")
    b.add("features = Relu(hidden)")
    blocks.detect(b, "features", tail)
    return b.finish("detector", f"float[1, {ANCHORS}, {WIDTH}] x", BOXES)


def wide_types(seed: int = 0, offset: int = 3, mean: float = 0.0) -> onnx.ModelProto:
    """Subtracts a mean in float64, then adds an offset to whole numbers in int64."""
    b = Layers(seed)
    b.dense("x", "hidden")
    blocks.standardise(b, "hidden", "level", mean)
    b.add(
        "grid = Reshape(level, square)",
        f"whole = Cast<to = {onnx.TensorProto.INT64}>(counts)",
        "shifted = Add(whole, offset)",
        f"scale = Cast<to = {onnx.TensorProto.FLOAT}>(shifted)",
        "y = Mul(grid, scale)",
        square=np.array([4, 4], np.int64),
        offset=offset + b.rng.randint(0, 9, (4, 4)).astype(np.int64),
    )
    return b.finish("wide_types", f"{ROW} x, int32[4, 4] counts", "float[4, 4] y")


def activations(
    seed: int = 0, kinds: Sequence[str] = ("Gelu", "HardSwish", "Mish")
) -> onnx.ModelProto:
    """Layers with these activations between them. `Relu6` stands for a Clip from 0 to 6."""
    b, x = Layers(seed), "x"
    for number, op_type in enumerate(kinds, 1):
        b.dense(x, f"h{number}")
        x = f"a{number}"
        if op_type == "Relu6":
            b.add(f"{x} = Clip(h{number}, zero, six)", zero=np.float32(0), six=np.float32(6))
        else:
            b.add(f"{x} = {op_type}(h{number})")
    b.dense(x, "y")
    return b.finish("activations", f"float[8, {WIDTH}] x", f"float[8, {WIDTH}] y")


def windows(
    seed: int = 0,
    shape: Sequence[int] = (1, 2, 4, 2, 4, WIDTH),
    perm: Sequence[int] = (0, 1, 3, 2, 4, 5),
) -> onnx.ModelProto:
    """Regroups an image's pixels window by window, as a vision transformer does."""
    b = Layers(seed)
    b.dense("x", "image")
    blocks.shuffle(b, "image", "windows", shape, perm)
    b.dense("windows", "y")
    rows = f"float[1, {int(np.prod(shape)) // WIDTH}, {WIDTH}]"
    return b.finish("windows", f"{rows} x", f"{rows} y")


def loop(seed: int = 0, trips: int = 3) -> onnx.ModelProto:
    """Applies one layer `trips` times."""
    b = Layers(seed)
    b.dense("x", "start")
    blocks.repeat(b, "start", "end", ROW, trips)
    b.dense("end", "y")
    return b.finish("loop", f"{ROW} x", f"{ROW} y")


def branch(seed: int = 0, mask: bool = False) -> onnx.ModelProto:
    """Sqrt if `flag` is set and Tanh if not: by an If, or by multiplying with a mask."""
    b = Layers(seed)
    # With positive weights, a positive input is one that Sqrt can take.
    b.add("hidden = MatMul(x, W_hidden)", W_hidden=np.abs(b.matrix()))
    if mask:
        b.add(
            "root = Sqrt(hidden)",
            "squashed = Tanh(hidden)",
            f"on = Cast<to = {onnx.TensorProto.FLOAT}>(flag)",
            "off = Sub(one, on)",
            "first = Mul(root, on)",
            "second = Mul(squashed, off)",
            "picked = Add(first, second)",
            one=np.float32(1),
        )
    else:
        blocks.choose(b, "hidden", "picked", ROW)
    b.dense("picked", "y")
    return b.finish("masked" if mask else "branch", f"{ROW} x, bool flag", f"{ROW} y")


def gated(opset: int) -> onnx.ModelProto:
    """One GELU layer, as an exporter writes it at this opset. Gelu arrived in opset 20."""
    b = Layers(0)
    b.dense("x", "h")
    if opset >= 20:
        b.add('a = Gelu<approximate = "tanh">(h)')
    else:
        b.add(
            "cube = Pow(h, three)",
            "bend = Mul(cube, c)",
            "inner = Add(h, bend)",
            "scaled = Mul(inner, k)",
            "curve = Tanh(scaled)",
            "gate = Add(curve, one)",
            "halved = Mul(h, half)",
            "a = Mul(halved, gate)",
            three=np.float32(3),
            c=np.float32(0.044715),
            k=np.float32((2 / np.pi) ** 0.5),
            one=np.float32(1),
            half=np.float32(0.5),
        )
    b.dense("a", "y")
    return b.finish(f"opset_{opset}", f"{ROW} x", f"{ROW} y", opset)


def flatten() -> onnx.ModelProto:
    """What `x.reshape(x.shape[0], -1)` becomes when it is exported with an open batch axis."""
    b = Layers(0)
    b.add(
        "maps = Relu(x)",
        "batch_size = Shape<end = 1>(maps)",
        "new_shape = Concat<axis = 0>(batch_size, width)",
        "flat = Reshape(maps, new_shape)",
        width=np.array([WIDTH], np.int64),
    )
    b.dense("flat", "y")
    return b.finish("flatten", "float[batch, 4, 4] x", f"float[batch, {WIDTH}] y")


def everything(seed: int = 0, trips: int = 2) -> onnx.ModelProto:
    """A detector with all five faults."""
    b, shape = Layers(seed), f"float[1, {ANCHORS}, {WIDTH}]"
    b.dense("x", "image")
    blocks.standardise(b, "image", "level")
    blocks.shuffle(b, "level", "windows", (1, 2, 4, 2, 4, WIDTH), (0, 1, 3, 2, 4, 5))
    b.dense("windows", "hidden")
    b.add("start = Gelu(hidden)")
    blocks.repeat(b, "start", "end", shape, trips)
    b.add("energy = Mul(end, end)")
    blocks.choose(b, "energy", "features", shape)
    blocks.detect(b, "features")
    return b.finish("everything", f"{shape} x, bool flag", BOXES)


def scaled(model: onnx.ModelProto, factor: float) -> onnx.ModelProto:
    """A copy whose last layer, and so whose output, is multiplied by `factor`."""
    copy = deepcopy(model)
    last = next(tensor for tensor in copy.graph.initializer if tensor.name == "W_y")
    last.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(last) * factor, "W_y"))
    return copy
