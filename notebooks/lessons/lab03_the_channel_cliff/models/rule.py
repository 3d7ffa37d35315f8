"""Which layers the runtime puts in NCHWc: as a rule, and as the real optimiser decides."""

from collections.abc import Sequence

import onnx

from labkit.course import Level, load
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.snapshot import optimise
from labkit.timing.layout import layout_of

from .networks import cnn, layers, single_layers

BLOCKS = (8, 16)  # AVX2 and AVX-512
OPERATORS = ("Conv", "MaxPool")


def stays_blocked(op_type: str, channels: int, block: int) -> bool:
    if op_type == "MaxPool":
        return channels % block == 0
    return channels < block or channels % 4 == 0


def predicted_plain(width: int, block: int) -> list[str]:
    return [name for name, op, count in layers(width) if not stays_blocked(op, count, block)]


def measured_plain(width: int) -> list[str]:
    blocked = _blocked(cnn(width))
    return [name for name, _, _ in layers(width) if name not in blocked]


def measured_blocked(op_type: str, counts: Sequence[int]) -> list[int]:
    """Those numbers of input channels at which this machine converts a lone layer."""
    blocked = _blocked(single_layers(op_type, counts))
    return [count for count in counts if f"layer{count}" in blocked]


def saved_at_all(model: onnx.ModelProto) -> Graph:
    return optimise(load(model), Level.ALL)[0].graph


def layer_name(node_name: str) -> str:
    """The layer of a saved node. A converted node is named after its output, plus `_nchwc`."""
    return node_name.removesuffix("_nchwc").removesuffix("_sum")


def _blocked(model: onnx.ModelProto) -> set[str]:
    nodes = saved_at_all(model).nodes
    return {layer_name(node.name) for node in nodes if layout_of(node) == "blocked"}
