"""The models that the lesson shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

__all__ = ["PRODUCER", "assemble", "node", "six_nodes", "small_convnet", "variants", "wide_layer"]

PRODUCER = "labkit"
End = tuple[str, Sequence[str | int]]  # the name and shape of an input or an output


def node(op_type: str, inputs: str, output: str, **more: Any) -> onnx.NodeProto:
    return helper.make_node(op_type, inputs.split(), [output], **{"name": f"make_{output}"} | more)


def assemble(
    name: str,
    nodes: Sequence[onnx.NodeProto],
    weights: Mapping[str, NDArray[Any]],
    ends: tuple[End, End],
    opset: int = 17,
) -> onnx.ModelProto:
    """A model with one float32 input and one output, in versions that every runtime reads."""
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n, shape in ends)
    stored = [
        numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array, key)
        for key, array in weights.items()
    ]
    domains = {entry.domain: 1 for entry in nodes} | {"": opset}
    return helper.make_model(
        helper.make_graph(nodes, name, [x], [y], stored),
        opset_imports=[helper.make_opsetid(*entry) for entry in domains.items()],
        ir_version=8,
        producer_name=PRODUCER,
    )


def six_nodes(seed: int = 0) -> onnx.ModelProto:
    """The reference answer to the first step."""
    draw = np.random.RandomState(seed).standard_normal
    nodes = [
        node("Mul", "b gain", "bias"),
        node("MatMul", "x W", "product"),
        node("Add", "product bias", "shifted"),
        node("Relu", "shifted", "positive"),
        node("Identity", "positive", "copy"),
        node("Mul", "copy scale", "y"),
    ]
    weights = {"W": draw((6, 5)), "b": draw(5), "gain": draw(5), "scale": draw(5)}
    return assemble("six_nodes", nodes, weights, (("x", ["rows", 6]), ("y", ["rows", 5])))


def wide_layer() -> onnx.ModelProto:
    """`x @ W + b`, with enough terms in each sum for their order to show."""
    draw = np.random.RandomState(0).standard_normal
    nodes = [node("MatMul", "x W", "product"), node("Add", "product b", "y")]
    weights = {"W": draw((1024, 256)), "b": draw(256)}
    return assemble("wide_layer", nodes, weights, (("x", ["rows", 1024]), ("y", ["rows", 256])))


def small_convnet() -> onnx.ModelProto:
    """Two convolutions, which a CPU with a blocked layout surrounds with conversions."""
    draw = np.random.RandomState(0).standard_normal
    nodes = [
        node("Conv", "x K1", "edges", pads=[1] * 4),
        node("Relu", "edges", "positive"),
        node("Conv", "positive K2", "y", pads=[1] * 4),
    ]
    weights = {"K1": draw((16, 16, 3, 3)) / 12, "K2": draw((16, 16, 3, 3)) / 12}
    image = [1, 16, 8, 8]
    return assemble("small_convnet", nodes, weights, (("x", image), ("y", image)))


def variants() -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """One layer twice: with float32 weights, and with the same weights rounded to int8."""
    exact = np.random.RandomState(0).uniform(-1, 1, (64, 32))
    step = np.abs(exact).max() / 127
    rounded = {"whole": np.round(exact / step).astype(np.int8), "step": np.array(step)}
    ends = (("x", ("rows", 64)), ("y", ("rows", 32)))
    product = node("MatMul", "x W", "y")
    return (
        assemble("float32", [product], {"W": exact}, ends),
        assemble("int8", [node("DequantizeLinear", "whole step", "W"), product], rounded, ends),
    )
