"""The lab's network, and the small ones that its checks and probes use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from labkit.errors import LabkitError

__all__ = ["Network", "assorted", "cnn", "feeds", "layers", "lone_layers", "network"]

MAX_WIDTH = 512
SIDE = 64
POOLS = 3  # one after each of the first Convs


@dataclass(frozen=True)
class Network:
    """A model, and its multiply-accumulates by operator, counted as it was built."""

    proto: onnx.ModelProto
    work: dict[str, int]

    @property
    def macs(self) -> int:
        return sum(self.work.values())


@dataclass
class _Builder:
    """A chain of layers. A layer's last tensor bears its name, which is all that NCHWc keeps."""

    rng: np.random.Generator
    channels: int
    side: int
    last: str = "x"
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    work: dict[str, int] = field(default_factory=lambda: {"Conv": 0, "Gemm": 0})

    def __post_init__(self) -> None:
        self.input = _tensor(self.last, [1, self.channels, self.side, self.side])

    def add(self, op: str, name: str, *more: str, **attributes: Any) -> None:
        self.nodes.append(helper.make_node(op, [self.last, *more], [name], name, **attributes))
        self.last = name

    def conv(self, name: str, out: int, kernel: int, stride: int = 1, group: int = 1) -> None:
        shape = (out, self.channels // group, kernel, kernel)
        padding = {"pads": [kernel // 2] * 4, "strides": [stride] * 2}
        self.add("Conv", name, *self._learnt(name, shape), group=group, **padding)
        self.channels, self.side = out, math.ceil(self.side / stride)
        self.work["Conv"] += math.prod(shape) * self.side**2

    def relu(self) -> None:
        name = self.last
        self.last = self.nodes[-1].output[0] = f"{name}_sum"
        self.nodes.append(helper.make_node("Relu", [self.last], [name], f"{name}_relu"))
        self.last = name

    def pool(self, name: str) -> None:
        self.add("MaxPool", name, kernel_shape=[2, 2], strides=[2, 2])
        self.side //= 2

    def head(self, hidden: int, classes: int) -> Network:
        self.add("GlobalAveragePool", "average")
        self.add("Flatten", "flatten")
        self.add("Gemm", "dense", *self._learnt("dense", (hidden, self.channels)), transB=1)
        self.relu()
        self.add("Gemm", "y", *self._learnt("y", (classes, hidden)), transB=1)
        self.work["Gemm"] = (self.channels + classes) * hidden
        outputs = [_tensor("y", [1, classes])]
        return Network(_model(self.nodes, [self.input], outputs, self.weights), self.work)

    def _learnt(self, name: str, shape: tuple[int, ...]) -> list[str]:
        # He's scale keeps values near 1. Tiny ones would be denormal, and slow for that reason.
        weight = self.rng.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape)
        arrays = {f"{name}_W": weight, f"{name}_B": self.rng.normal(0, 0.1, shape[0])}
        self.weights += [
            onnx.numpy_helper.from_array(a.astype(np.float32), n) for n, a in arrays.items()
        ]
        return list(arrays)


def _convs(width: int) -> list[tuple[int, int]]:
    """The output channels and the filter size of each Conv."""
    return [(width, 5), (2 * width, 3), (4 * width, 3), (6 * width, 3), (256, 1)]


def network(width: int) -> Network:
    if not isinstance(width, int | np.integer) or not 1 <= width <= MAX_WIDTH:
        raise LabkitError(f"{width!r} is not a width; use a whole number from 1 to {MAX_WIDTH}.")
    net = _Builder(np.random.default_rng(0), 1, SIDE)
    for number, (out, kernel) in enumerate(_convs(int(width)), 1):
        net.conv(f"conv{number}", out, kernel)
        net.relu()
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


def assorted(rng: np.random.Generator) -> Network:
    """A random small network with a stride, a grouped Conv and a skip connection.

    ORT_ENABLE_ALL folds the skip's Add into a Conv even on a CPU with no NCHWc, so the graph
    tells that level from ORT_ENABLE_EXTENDED on every machine.
    """
    net = _Builder(rng, 3, int(rng.integers(12, 24)))
    channels = 16 * int(rng.integers(1, 4))
    net.conv("stem", channels, 3, stride=2)
    net.relu()
    net.conv("depthwise", channels, 3, group=channels)
    net.relu()
    net.conv("mix", channels, 1)
    net.add("Add", "skip", "stem")
    net.relu()
    return net.head(int(rng.integers(8, 40)), int(rng.integers(3, 8)))


def lone_layers(op_type: str, counts: Sequence[int]) -> onnx.ModelProto:
    """One unconnected Conv or MaxPool for each number of input channels, named by that number."""
    nets = [_Builder(np.random.default_rng(0), count, 4, f"x{count}") for count in counts]
    for net, count in zip(nets, counts, strict=True):
        if op_type == "Conv":
            net.conv(str(count), 16, 3)
        else:
            net.pool(str(count))
    return _model(
        [node for net in nets for node in net.nodes],
        [net.input for net in nets],
        [_tensor(net.last, [1, net.channels, net.side, net.side]) for net in nets],
        [weight for net in nets for weight in net.weights],
    )


def feeds(model: onnx.ModelProto, seed: int = 0) -> dict[str, NDArray[np.float32]]:
    """A random input for one of these networks."""
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return {"x": np.random.default_rng(seed).standard_normal(shape, np.float32)}


def _tensor(name: str, shape: list[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _model(
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    outputs: list[onnx.ValueInfoProto],
    weights: list[onnx.TensorProto],
) -> onnx.ModelProto:
    graph = helper.make_graph(nodes, "network", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
