"""The pieces that the lab's models are made of: one for each fault."""

from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.course import Builder, normal

WIDTH = 16


class Layers(Builder):
    """A model in the making, with weights drawn from `seed`."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.rng = np.random.RandomState(seed)
        self.declared: list[str] = []  # types that shape inference cannot find

    def matrix(self, columns: int = WIDTH) -> NDArray[np.float32]:
        return normal(self.rng, WIDTH, columns, scale=WIDTH**-0.5)

    def dense(self, x: str, y: str, columns: int = WIDTH) -> None:
        self.add(f"{y} = MatMul({x}, W_{y})", **{f"W_{y}": self.matrix(columns)})

    def finish(self, name: str, inputs: str, outputs: str, opset: int = 20) -> onnx.ModelProto:
        signature = f"{name} ({inputs}) => ({outputs}) <{', '.join(self.declared)}>"
        return self.model(signature, opset=opset, ir_version=9)


def detect(b: Layers, x: str, tail: str = "NonMaxSuppression") -> None:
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


def standardise(b: Layers, x: str, y: str, mean: float = 0.0) -> None:
    b.add(
        f"wide = Cast<to = {onnx.TensorProto.DOUBLE}>({x})",
        "centred = Sub(wide, mean)",
        f"{y} = Cast<to = {onnx.TensorProto.FLOAT}>(centred)",
        mean=mean + b.rng.standard_normal(WIDTH) / 4,
    )


def shuffle(b: Layers, x: str, y: str, shape: Sequence[int], perm: Sequence[int]) -> None:
    b.add(
        f"tiles = Reshape({x}, tiled)",
        f"moved = Transpose<perm = {list(perm)}>(tiles)",
        f"{y} = Reshape(moved, rows)",
        tiled=np.array(shape, np.int64),
        rows=np.array([1, -1, WIDTH], np.int64),
    )


def repeat(b: Layers, x: str, y: str, shape: str, trips: int) -> None:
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


def choose(b: Layers, x: str, y: str, shape: str) -> None:
    b.add(
        f"""{y} = If(flag) <
            then_branch = yes () => ({shape} root) {{ root = Sqrt({x}) }},
            else_branch = no () => ({shape} squashed) {{ squashed = Tanh({x}) }}>"""
    )
