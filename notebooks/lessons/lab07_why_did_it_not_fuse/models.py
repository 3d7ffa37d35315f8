"""The lab's models, with random weights, and the workbook's own way to look inside them."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.course import Builder, Level, build, load, normal, run_model
from labkit.course.builder import six_nodes
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.sessions import evaluation
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import Outputs

REPAIRS = ("norms", "gelus", "dense")
WIDTH, BATCH, TOKENS = 64, 4, 64


def layer(tokens: bool = False, seed: int = 0) -> onnx.ModelProto:
    """Lab 1's graph. With `tokens`, its input is `[rows, tokens, 6]` in place of `[rows, 6]`."""
    model = six_nodes(seed)
    for value in (*model.graph.input, *model.graph.output) if tokens else ():
        axis = onnx.TensorShapeProto.Dimension(dim_param="tokens")
        value.type.tensor_type.shape.dim.insert(1, axis)
    return model


class _Encoder(Builder):
    """Each method adds a layer that reads `x` and writes `y`. `tag` is a suffix for names."""

    def __init__(self, seed: int, width: int, repairs: Collection[str]) -> None:
        super().__init__()
        self.rng, self.width, self.repairs = np.random.RandomState(seed), width, repairs
        self.tag = f"_{seed % 1000}" if seed else ""

    def number(self, name: str, value: float) -> str:
        """Store a constant and return its name. All layers share one copy, as in an export."""
        self.weights[name + self.tag] = value
        return name + self.tag

    def dense(self, x: str, y: str, rows: int, columns: int) -> None:
        self.weights[f"{y}_W"] = normal(self.rng, rows, columns, scale=rows**-0.5)
        self.weights[f"{y}_b"] = normal(self.rng, columns, scale=0.1)
        if "dense" not in self.repairs:
            self.add(f"{y}_h = MatMul({x}, {y}_W)  {y} = Add({y}_h, {y}_b)")
            return
        self.add(
            f"""{y}_rows = Reshape({x}, {y}_matrix)  {y}_h = MatMul({y}_rows, {y}_W)
            {y}_z = Add({y}_h, {y}_b)  {y}_ends = Shape<end=2>({x})
            {y}_shape = Concat<axis=0>({y}_ends, {y}_width)  {y} = Reshape({y}_z, {y}_shape)""",
            **{f"{y}_matrix": np.array([-1, rows]), f"{y}_width": np.array([columns])},
        )

    def norm(self, x: str, y: str) -> None:
        square = f"Mul({y}_centred, {y}_centred)"
        if "norms" in self.repairs:
            square = f"Pow({y}_centred, {self.number('exponent', 2.0)})"
        self.add(f"""
            {y}_mean = ReduceMean<axes=[-1]>({x})  {y}_centred = Sub({x}, {y}_mean)
            {y}_square = {square}  {y}_variance = ReduceMean<axes=[-1]>({y}_square)
            {y}_padded = Add({y}_variance, {self.number("epsilon", 1e-5)})
            {y}_spread = Sqrt({y}_padded)  {y}_normal = Div({y}_centred, {y}_spread)
            {y}_scaled = Mul({y}_normal, {y}_gain)  {y} = Add({y}_scaled, {y}_bias)""")
        self.weights[f"{y}_gain"] = 1 + normal(self.rng, self.width, scale=0.1)
        self.weights[f"{y}_bias"] = normal(self.rng, self.width, scale=0.1)

    def gelu(self, x: str, y: str) -> None:
        shrunk = f"Mul({x}, {self.number('inverse_root', 2**-0.5)})"
        if "gelus" in self.repairs:
            shrunk = f"Div({x}, {self.number('square_root', 2**0.5)})"
        self.add(f"""
            {y}_shrunk = {shrunk}  {y}_curve = Erf({y}_shrunk)
            {y}_gate = Add({y}_curve, {self.number("unit", 1.0)})
            {y}_halved = Mul({x}, {self.number("one_half", 0.5)})
            {y} = Mul({y}_halved, {y}_gate)""")

    def block(self, x: str, y: str) -> None:
        width = self.width
        self.norm(x, f"{y}_norm1")
        for part in "qkv":
            self.dense(f"{y}_norm1", f"{y}_{part}", width, width)
        # The sum shares the GELU's constant, so a repair that edits that in place goes wrong.
        self.add(f"""
            {y}_keys = Transpose<perm=[0,2,1]>({y}_k)  {y}_match = MatMul({y}_q, {y}_keys)
            {y}_scores = Div({y}_match, {self.number("temperature", width**0.5)})
            {y}_shares = Softmax({y}_scores)  {y}_mixed = MatMul({y}_shares, {y}_v)
            {y}_sum = Add({x}, {y}_mixed)
            {y}_mid = Mul({y}_sum, {self.number("inverse_root", 2**-0.5)})""")
        self.norm(f"{y}_mid", f"{y}_norm2")
        self.dense(f"{y}_norm2", f"{y}_up", width, 4 * width)
        self.gelu(f"{y}_up", f"{y}_gelu")
        self.dense(f"{y}_gelu", f"{y}_down", 4 * width, width)
        self.add(f"{y} = Add({y}_mid, {y}_down)")


def encoder(
    repairs: Collection[str] = (), seed: int = 0, width: int = WIDTH, blocks: int = 2
) -> onnx.ModelProto:
    """A transformer encoder, written so that little of it fuses.

    Args:
        repairs: The parts to write as the optimiser wants them: any of `REPAIRS`.
        seed: It chooses the weights and the constants' names.
        width: The numbers for each token.
        blocks: How many blocks of attention and dense layers there are.
    """
    parts, x = _Encoder(seed, width, repairs), "x"
    for number in range(1, blocks + 1):
        parts.block(x, f"block{number}{parts.tag}")
        x = f"block{number}{parts.tag}"
    parts.norm(x, "y")
    shape = f"float[batch,tokens,{width}]"
    return parts.model(f"encoder ({shape} x) => ({shape} y)")


def single_pattern(part: str, repaired: bool) -> onnx.ModelProto:
    """One of the encoder's `norms` or `gelus`, alone."""
    parts = _Encoder(0, WIDTH, [part] if repaired else [])
    (parts.norm if part == "norms" else parts.gelu)("x", "y")
    return parts.model(f"part (float[rows,{WIDTH}] x) => (float[rows,{WIDTH}] y)")


def four_bit(seed: int = 0, quantised: Collection[int] = (3,), scale: float = 1) -> onnx.ModelProto:
    """Five dense layers, of which those in `quantised` store their weights as 4-bit integers."""
    rng, nodes, x = np.random.RandomState(seed), [], "x"
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    weights: dict[str, NDArray[Any]] = {}
    # Not in the alphabet's order, so that sorting the names is no way to find the first.
    for number, name in enumerate(["oak", "fir", "yew", "ash", "elm"], 1):
        size = scale if number == 1 else 1
        if number in quantised:
            weights[f"{name}_whole"] = rng.randint(-7, 8, (64, 64)).astype(int4)
            weights[f"{name}_step"] = (rng.uniform(0.03, 0.05, (2, 64)) * size).astype(np.float32)
            restore = "DequantizeLinear<axis=0, block_size=32>"
            nodes.append(f"""{name}_W = {restore}({name}_whole, {name}_step)
                {name}_product = MatMul({x}, {name}_W)  {name} = LeakyRelu({name}_product)""")
        else:
            weights[f"{name}_W"] = normal(rng, 64, 64, scale=size / 6)
            weights[f"{name}_b"] = normal(rng, 64, scale=scale / 10)
            nodes.append(f"""{name}_product = MatMul({x}, {name}_W)
                {name}_sum = Add({name}_product, {name}_b)  {name} = LeakyRelu({name}_sum)""")
        x = name
    signature = "four_bit (float[rows,64] x) => (float[rows,64] y)"
    return build(signature, [*nodes, f"y = Neg({x})"], weights, opset=21)


def feeds_for(model: onnx.ModelProto, seed: int = 0) -> dict[str, NDArray[np.float32]]:
    """A random input for one of the lab's models."""
    sizes = {"rows": 8, "batch": BATCH, "tokens": TOKENS}
    axes = TensorType.of(model.graph.input[0]).axes
    shape = [axis if isinstance(axis, int) else sizes[str(axis)] for axis in axes]
    return {"x": normal(np.random.RandomState(seed), *shape)}


def operators(model: onnx.ModelProto) -> list[str]:
    """The op types once the runtime has made its fusions."""
    return evaluation.evaluate(load(model), Level.EXTENDED).snapshot.graph.op_types


def node_outputs(model: onnx.ModelProto) -> list[str]:
    """The tensors that the nodes write, in order."""
    return [name for node in model.graph.node for name in node.output]


def exposed(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """A copy in which these tensors are outputs too."""
    copy, already = deepcopy(model), {value.name for value in model.graph.output}
    copy.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in already)
    return copy


def tensors(model: onnx.ModelProto, feeds: Feeds, level: Level) -> Outputs:
    """Every tensor of the graph that really runs at `level`."""
    saved = evaluation.optimised(load(model), level)
    return run_model(exposed(saved, node_outputs(saved)), feeds)
