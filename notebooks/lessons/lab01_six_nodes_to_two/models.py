"""The models that the lesson shows."""

import numpy as np
import onnx

from labkit.course import build, node, normal
from labkit.course.builder import PRODUCER
from labkit.course.builder import six_nodes as six_nodes


def wide_layer() -> onnx.ModelProto:
    """`x @ W + b`, with sums so long that the order of addition changes the rounding."""
    rng = np.random.RandomState(0)
    nodes = [node("MatMul", "x W", "product"), node("Add", "product b", "y")]
    weights = {"W": normal(rng, 1024, 256), "b": normal(rng, 256)}
    signature = "wide_layer (float[rows,1024] x) => (float[rows,256] y)"
    return build(signature, nodes, weights, producer_name=PRODUCER)


def small_convnet() -> onnx.ModelProto:
    """Two convolutions, which a CPU with a blocked layout surrounds with conversions."""
    rng = np.random.RandomState(0)
    nodes = [
        node("Conv", "x K1", "edges", pads=[1] * 4),
        node("Relu", "edges", "positive"),
        node("Conv", "positive K2", "y", pads=[1] * 4),
    ]
    weights = {name: normal(rng, 16, 16, 3, 3, scale=1 / 12) for name in ("K1", "K2")}
    signature = "small_convnet (float[1,16,8,8] x) => (float[1,16,8,8] y)"
    return build(signature, nodes, weights, producer_name=PRODUCER)


def variants() -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """One layer twice: with float32 weights, and with the same weights rounded to int8."""
    exact = np.random.RandomState(0).uniform(-1, 1, (64, 32))
    step = np.abs(exact).max() / 127
    float_weights = {"W": exact.astype(np.float32)}
    rounded = {"whole": np.round(exact / step).astype(np.int8), "step": np.float32(step)}
    signature = "(float[rows,64] x) => (float[rows,32] y)"
    product, restore = node("MatMul", "x W", "y"), node("DequantizeLinear", "whole step", "W")
    return (
        build(f"float32 {signature}", [product], float_weights, producer_name=PRODUCER),
        build(f"int8 {signature}", [restore, product], rounded, producer_name=PRODUCER),
    )
