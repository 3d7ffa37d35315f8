"""The lab's network, and the small ones that its checks and probes use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.course import Builder, LabkitError, node, normal
from labkit.measure.model.tensor_types import TensorType

MAX_WIDTH = 512
SIDE = 64
POOLS = 3  # one after each of the first Convs


@dataclass(frozen=True)
class Network:
    """A model, and its multiply-accumulates by operator, counted as it was built."""

    proto: onnx.ModelProto
    macs_by_op: dict[str, int]

    @property
    def macs(self) -> int:
        return sum(self.macs_by_op.values())


class _Chain(Builder):
    """Builds a chain of layers.

    A layer's output tensor has the layer's name, because the NCHWc pass discards node names and
    names each converted node after its output.
    """

    def __init__(self, rng: np.random.Generator, channels: int, side: int, last: str = "x") -> None:
        super().__init__()
        self.rng, self.channels, self.side, self.last = rng, channels, side, last
        self.macs_by_op = {"Conv": 0, "Gemm": 0}
        self.input = self.declaration()

    def declaration(self) -> str:
        """The last tensor, as a graph's signature writes it."""
        return f"float[1,{self.channels},{self.side},{self.side}] {self.last}"

    def append(self, op: str, name: str, *more: str, relu: bool = False, **attributes: Any) -> None:
        output = f"{name}_sum" if relu else name
        self.add(node(op, " ".join([self.last, *more]), output, name=name, **attributes))
        if relu:
            self.add(node("Relu", output, name, name=f"{name}_relu"))
        self.last = name

    def conv(
        self, name: str, out: int, kernel: int, stride: int = 1, group: int = 1, relu: bool = False
    ) -> None:
        shape = (out, self.channels // group, kernel, kernel)
        padding = {"pads": [kernel // 2] * 4, "strides": [stride] * 2}
        self.append(
            "Conv", name, *self._add_weights(name, shape), relu=relu, group=group, **padding
        )
        self.channels, self.side = out, math.ceil(self.side / stride)
        self.macs_by_op["Conv"] += math.prod(shape) * self.side**2

    def pool(self, name: str) -> None:
        self.append("MaxPool", name, kernel_shape=[2, 2], strides=[2, 2])
        self.side //= 2

    def head(self, hidden: int, classes: int) -> Network:
        self.append("GlobalAveragePool", "average")
        self.append("Flatten", "flatten")
        dense = self._add_weights("dense", (hidden, self.channels))
        self.append("Gemm", "dense", *dense, relu=True, transB=1)
        self.append("Gemm", "y", *self._add_weights("y", (classes, hidden)), transB=1)
        self.macs_by_op["Gemm"] = (self.channels + classes) * hidden
        return Network(
            self.model(f"network ({self.input}) => (float[1,{classes}] y)"), self.macs_by_op
        )

    def _add_weights(self, name: str, shape: tuple[int, ...]) -> list[str]:
        # He initialisation keeps activations near 1. Tiny ones would be denormal, and so slow.
        weight = normal(self.rng, *shape, scale=math.sqrt(2 / math.prod(shape[1:])))
        arrays = {f"{name}_W": weight, f"{name}_B": normal(self.rng, shape[0], scale=0.1)}
        self.add(**arrays)
        return list(arrays)


def _convs(width: int) -> list[tuple[int, int]]:
    """The output channels and the filter size of each Conv."""
    return [(width, 5), (2 * width, 3), (4 * width, 3), (6 * width, 3), (256, 1)]


def network(width: int) -> Network:
    if not isinstance(width, int | np.integer) or not 1 <= width <= MAX_WIDTH:
        raise LabkitError(f"{width!r} is not a width; use a whole number from 1 to {MAX_WIDTH}.")
    net = _Chain(np.random.default_rng(0), 1, SIDE)
    for number, (out, kernel) in enumerate(_convs(int(width)), 1):
        net.conv(f"conv{number}", out, kernel, relu=True)
        if number <= POOLS:
            net.pool(f"pool{number}")
    built = net.head(256, 35)
    built.proto.graph.name = f"width {width}"
    return built


def cnn(width: int) -> onnx.ModelProto:
    """A small classifier with random weights, whose first Conv makes `width` channels."""
    return network(width).proto


def layers(width: int) -> list[tuple[str, str, int]]:
    """The name, operator and input channels of each Conv and MaxPool in `cnn(width)`."""
    found, channels = [], 1
    for number, (out, _) in enumerate(_convs(width), 1):
        found.append((f"conv{number}", "Conv", channels))
        if number <= POOLS:
            found.append((f"pool{number}", "MaxPool", out))
        channels = out
    return found


def random_network(rng: np.random.Generator) -> Network:
    """A random small network with a stride, a grouped Conv and a skip connection.

    ORT_ENABLE_ALL folds the skip's Add into a Conv even on a CPU with no NCHWc, so the graph
    tells that level from ORT_ENABLE_EXTENDED on every machine.
    """
    net = _Chain(rng, 3, int(rng.integers(12, 24)))
    channels = 16 * int(rng.integers(1, 4))
    net.conv("stem", channels, 3, stride=2, relu=True)
    net.conv("depthwise", channels, 3, group=channels, relu=True)
    net.conv("mix", channels, 1)
    net.append("Add", "skip", "stem", relu=True)
    return net.head(int(rng.integers(8, 40)), int(rng.integers(3, 8)))


def single_layers(op_type: str, counts: Sequence[int]) -> onnx.ModelProto:
    """One unconnected Conv or MaxPool for each number of input channels N, named `layerN`."""
    nets = [_Chain(np.random.default_rng(0), count, 4, f"x{count}") for count in counts]
    together = Builder()
    for net, count in zip(nets, counts, strict=True):
        if op_type == "Conv":
            net.conv(f"layer{count}", 16, 3)
        else:
            net.pool(f"layer{count}")
        together.add(*net.nodes, **net.weights)
    inputs = ", ".join(net.input for net in nets)
    outputs = ", ".join(net.declaration() for net in nets)
    return together.model(f"network ({inputs}) => ({outputs})")


def feeds(model: onnx.ModelProto, seed: int = 0) -> dict[str, NDArray[np.float32]]:
    """A random input for one of these networks."""
    shape = cast(tuple[int, ...], TensorType.of(model.graph.input[0]).axes)
    return {"x": np.random.default_rng(seed).standard_normal(shape, np.float32)}
