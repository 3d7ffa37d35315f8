"""Comparing a float tensor with one that the other model quantises.

A quantiser drops a Relu and clips with its range instead, so the two models agree only after the
DequantizeLinear. The runtime may fuse that node away, and the integers are then dequantised here.
"""

from typing import Any

import numpy as np
import onnx

from labkit.measure.model import lacks_values
from labkit.measure.model.graph import Graph, Node


def quantised_names(file: Graph, name: str) -> list[str]:
    """If the file only quantises this tensor: its dequantised copy, and then its integers."""
    found = list[str]()
    for op_type in ("QuantizeLinear", "DequantizeLinear"):
        readers = _readers(file, name)
        if name in file.outputs or {node.op_type for node in readers} != {op_type}:
            return []
        name = readers[0].outputs[0]
        found.insert(0, name)
    return found


def dequantised(file: Graph, name: str, value: Any) -> Any:
    """What the file's DequantizeLinear makes of the tensor `name`, in any layout.

    `value` is returned as it is unless it has integers, with one scale for the whole tensor.
    """
    node = next((n for n in _readers(file, name) if n.op_type == "DequantizeLinear"), None)
    if node is None or not isinstance(value, np.ndarray) or value.dtype.kind not in "iu":
        return value
    scale = _scalar(file, node.inputs[1])
    zero = _scalar(file, node.inputs[2]) if any(node.inputs[2:]) else value.dtype.type(0)
    if scale is None or zero is None:
        return value
    # The runtime may have changed int8 to uint8, which moves the zero point with the range.
    moved = int(zero) + np.iinfo(value.dtype).min - np.iinfo(zero.dtype).min
    return np.asarray((value.astype(np.float32) - moved) * scale, scale.dtype)


def _readers(file: Graph, name: str) -> list[Node]:
    return [file.nodes[index] for index in file.consumers.get(name, ())]


def _scalar(file: Graph, name: str) -> Any:
    """The value of a weight or a Constant that holds one number, or else None."""
    if name in file.producers:
        node = file.outline.graph.node[file.producers[name]]
        found = [a.t for a in node.attribute if a.HasField("t") and node.op_type == "Constant"]
    else:
        found = [tensor for tensor in file.outline.graph.initializer if tensor.name == name]
    if not found or lacks_values(found[0]):
        return None
    values = onnx.numpy_helper.to_array(found[0])
    return values.flat[0] if values.size == 1 else None
