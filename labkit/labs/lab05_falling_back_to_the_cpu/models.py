"""The lab's models. Each has one fault that splits it, and `everything` has all five.

The notebook shows each one at seed 0. The checks use other seeds, and so other weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import ArrayLike

__all__ = [
    "activations",
    "branch",
    "detector",
    "everything",
    "flatten",
    "gated",
    "loop",
    "plain",
    "scaled",
    "wide_types",
    "windows",
]

WIDTH = 16
ANCHORS = 64  # the candidate boxes of the detector
ROW = f"float[1, {WIDTH}]"
BOXES = "float[1, found, 4] y"


@dataclass
class _Builder:
    """Nodes in ONNX's text syntax, and the weights that they read."""

    seed: int
    lines: list[str] = field(default_factory=list)
    weights: dict[str, Any] = field(default_factory=dict)
    declared: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rng = np.random.RandomState(self.seed)

    def add(self, *lines: str, **constants: ArrayLike) -> None:
        self.lines += lines
        self.weights |= constants

    def matrix(self, columns: int = WIDTH) -> Any:
        return (self.rng.standard_normal((WIDTH, columns)) / WIDTH**0.5).astype(np.float32)

    def dense(self, x: str, y: str, columns: int = WIDTH) -> None:
        self.add(f"{y} = MatMul({x}, W_{y})", **{f"W_{y}": self.matrix(columns)})

    def model(self, name: str, inputs: str, outputs: str, opset: int = 20) -> onnx.ModelProto:
        header = f'<ir_version: 9, opset_import: ["": {opset}]>'
        body = "\n".join(self.lines)
        signature = f"{name} ({inputs}) => ({outputs}) <{', '.join(self.declared)}>"
        model = onnx.parser.parse_model(f"{header} {signature} {{{body}}}")
        for key, value in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), key))
        return model


def _detect(b: _Builder, x: str, tail: str = "NonMaxSuppression") -> None:
    b.dense(x, "raw_boxes", 4)
    # Positive weights, summing to 1: whatever the seed, some boxes score above `least`.
    shares = np.abs(b.matrix(1))
    b.add(f"raw_scores = MatMul({x}, W_scores)", W_scores=shares / shares.sum())
    b.add("boxes = Sigmoid(raw_boxes)", "scores = Transpose<perm = [0, 2, 1]>(raw_scores)")
    if tail == "NonZero":
        b.add(
            "good = Greater(scores, least)",
            "chosen = NonZero(good)",
            "index = Gather<axis = 0>(chosen, last)",
            least=np.float32(0.4),
        )
    else:
        b.add(
            "chosen = NonMaxSuppression(boxes, scores, most, overlap)",
            "index = Gather<axis = 1>(chosen, last)",
            most=np.array([5], np.int64),
            overlap=np.array([0.5], np.float32),
        )
    b.add(
        "kept = Gather<axis = 1>(boxes, index)",
        "y = Mul(kept, pixels)",
        last=np.int64(2),
        pixels=np.float32(b.rng.randint(200, 800)),
    )


def _standardise(b: _Builder, x: str, y: str, mean: float = 0.0) -> None:
    b.add(
        f"wide = Cast<to = {onnx.TensorProto.DOUBLE}>({x})",
        "centred = Sub(wide, mean)",
        f"{y} = Cast<to = {onnx.TensorProto.FLOAT}>(centred)",
        mean=mean + b.rng.standard_normal(WIDTH) / 4,
    )


def _shuffle(b: _Builder, x: str, y: str, shape: Sequence[int], perm: Sequence[int]) -> None:
    b.add(
        f"tiles = Reshape({x}, tiled)",
        f"moved = Transpose<perm = {list(perm)}>(tiles)",
        f"{y} = Reshape(moved, rows)",
        tiled=np.array(shape, np.int64),
        rows=np.array([1, -1, WIDTH], np.int64),
    )


def _repeat(b: _Builder, x: str, y: str, shape: str, trips: int) -> None:
    b.declared.append(f"{shape} {y}")  # shape inference cannot tell what a Loop carries
    b.add(
        f"""{y} = Loop(trips, , {x}) <body = step (int64 i, bool going, {shape} state)
            => (bool still_going, {shape} next_state) {{
                mixed = MatMul(state, W_step)
                next_state = Tanh(mixed)
                still_going = Identity(going)
            }}>""",
        trips=np.int64(trips),
        W_step=b.matrix() * 2,
    )


def _choose(b: _Builder, x: str, y: str, shape: str) -> None:
    b.add(
        f"""{y} = If(flag) <
            then_branch = yes () => ({shape} root) {{ root = Sqrt({x}) }},
            else_branch = no () => ({shape} squashed) {{ squashed = Tanh({x}) }}>"""
    )


def plain(seed: int = 0) -> onnx.ModelProto:
    """Three layers with no fault."""
    b = _Builder(seed)
    b.dense("x", "a")
    b.add("b = Tanh(a)")
    b.dense("b", "c")
    b.add("d = Tanh(c)")
    b.dense("d", "y")
    return b.model("plain", f"{ROW} x", f"{ROW} y")


def detector(seed: int = 0, tail: str = "NonMaxSuppression") -> onnx.ModelProto:
    """Boxes and scores, then a choice among them by NonMaxSuppression or by NonZero."""
    b = _Builder(seed)
    b.dense("x", "hidden")
    b.add("features = Relu(hidden)")
    _detect(b, "features", tail)
    return b.model("detector", f"float[1, {ANCHORS}, {WIDTH}] x", BOXES)


def wide_types(seed: int = 0, offset: int = 3, mean: float = 0.0) -> onnx.ModelProto:
    """Subtracts a mean in float64, then adds an offset to whole numbers in int64."""
    b = _Builder(seed)
    b.dense("x", "hidden")
    _standardise(b, "hidden", "level", mean)
    b.add(
        "grid = Reshape(level, square)",
        f"whole = Cast<to = {onnx.TensorProto.INT64}>(counts)",
        "shifted = Add(whole, offset)",
        f"scale = Cast<to = {onnx.TensorProto.FLOAT}>(shifted)",
        "y = Mul(grid, scale)",
        square=np.array([4, 4], np.int64),
        offset=offset + b.rng.randint(0, 9, (4, 4)).astype(np.int64),
    )
    return b.model("wide_types", f"{ROW} x, int32[4, 4] counts", "float[4, 4] y")


def activations(
    seed: int = 0, kinds: Sequence[str] = ("Gelu", "HardSwish", "Mish")
) -> onnx.ModelProto:
    """Layers with these activations between them. `Relu6` stands for a Clip from 0 to 6."""
    b, x = _Builder(seed), "x"
    for number, kind in enumerate(kinds, 1):
        b.dense(x, f"h{number}")
        x = f"a{number}"
        if kind == "Relu6":
            b.add(f"{x} = Clip(h{number}, zero, six)", zero=np.float32(0), six=np.float32(6))
        else:
            b.add(f"{x} = {kind}(h{number})")
    b.dense(x, "y")
    return b.model("activations", f"float[8, {WIDTH}] x", f"float[8, {WIDTH}] y")


def windows(
    seed: int = 0,
    shape: Sequence[int] = (1, 2, 4, 2, 4, WIDTH),
    perm: Sequence[int] = (0, 1, 3, 2, 4, 5),
) -> onnx.ModelProto:
    """Regroups an image's pixels window by window, as a vision transformer does."""
    b = _Builder(seed)
    b.dense("x", "image")
    _shuffle(b, "image", "windows", shape, perm)
    b.dense("windows", "y")
    rows = f"float[1, {int(np.prod(shape)) // WIDTH}, {WIDTH}]"
    return b.model("windows", f"{rows} x", f"{rows} y")


def loop(seed: int = 0, trips: int = 3) -> onnx.ModelProto:
    """Applies one layer `trips` times."""
    b = _Builder(seed)
    b.dense("x", "start")
    _repeat(b, "start", "end", ROW, trips)
    b.dense("end", "y")
    return b.model("loop", f"{ROW} x", f"{ROW} y")


def branch(seed: int = 0, mask: bool = False) -> onnx.ModelProto:
    """Sqrt if `flag` is set and Tanh if not: by an If, or by multiplying with a mask."""
    b = _Builder(seed)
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
        _choose(b, "hidden", "picked", ROW)
    b.dense("picked", "y")
    return b.model("masked" if mask else "branch", f"{ROW} x, bool flag", f"{ROW} y")


def gated(opset: int) -> onnx.ModelProto:
    """One GELU layer, as an exporter writes it at this opset. Gelu arrived in opset 20."""
    b = _Builder(0)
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
    return b.model(f"opset_{opset}", f"{ROW} x", f"{ROW} y", opset)


def flatten() -> onnx.ModelProto:
    """What `x.reshape(x.shape[0], -1)` becomes when it is exported with an open batch axis."""
    b = _Builder(0)
    b.add(
        "maps = Relu(x)",
        "batch_size = Shape<end = 1>(maps)",
        "new_shape = Concat<axis = 0>(batch_size, width)",
        "flat = Reshape(maps, new_shape)",
        width=np.array([WIDTH], np.int64),
    )
    b.dense("flat", "y")
    return b.model("flatten", "float[batch, 4, 4] x", f"float[batch, {WIDTH}] y")


def everything(seed: int = 0, trips: int = 2) -> onnx.ModelProto:
    """A detector with all five faults."""
    b, shape = _Builder(seed), f"float[1, {ANCHORS}, {WIDTH}]"
    b.dense("x", "image")
    _standardise(b, "image", "level")
    _shuffle(b, "level", "windows", (1, 2, 4, 2, 4, WIDTH), (0, 1, 3, 2, 4, 5))
    b.dense("windows", "hidden")
    b.add("start = Gelu(hidden)")
    _repeat(b, "start", "end", shape, trips)
    b.add("energy = Mul(end, end)")
    _choose(b, "energy", "features", shape)
    _detect(b, "features")
    return b.model("everything", f"{shape} x, bool flag", BOXES)


def scaled(model: onnx.ModelProto, factor: float) -> onnx.ModelProto:
    """A copy whose last layer, and so whose output, is multiplied by `factor`."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    last = next(tensor for tensor in copy.graph.initializer if tensor.name == "W_y")
    last.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(last) * factor, "W_y"))
    return copy
