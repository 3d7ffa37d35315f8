"""Changing a model's int8 activations to uint8.

A quantised value stands for (value - zero point) * scale, so adding 128 to both a tensor and its
zero point keeps the arithmetic exactly. Weights stay int8: the fast kernels take uint8 times int8.

Each quantised operator is given the uint8 twins of its tensors. Where an int8 tensor must remain,
as a graph's input or output or for another operator, a Cast, an Add and a Cast convert it.
"""

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from labkit.explain.why.changes import allow_constants, drop_unused
from labkit.measure.model import SMALL_BYTES, lacks_values
from labkit.measure.model.graph import all_graphs, all_nodes, reads, subgraphs

# For each operator: the positions of its quantised inputs, each of which is followed by its scale
# and its zero point, and the position of its output's zero point.
PORTS: dict[str, tuple[tuple[int, ...], int | None]] = {
    "QuantizeLinear": ((), 2),
    "DequantizeLinear": ((0,), None),
    "QGemm": ((0, 3), 8),
    "QLinearWhere": ((1, 4), 8),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), ((0, 3), 7)),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), ((0,), 4)),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), ((0,), 4)),
}
TAKE_WEIGHTS = {"QGemm", "QLinearConv", "QLinearMatMul"}  # as their second quantised input
# These fuse only if their inputs and output have one type, so a constant input is changed too.
NEED_ONE_TYPE = {"Add", "Mul", "Concat", "Where", "Gather"}
# These only select or move the values of their first input.
KEEP_VALUES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "MaxPool"}
KEEP_VALUES |= {"Slice", "Split", "Gather", "Expand", "Tile", "DepthToSpace"}


def uint8(model: onnx.ModelProto) -> bool:
    """Make the int8 activations uint8, in place, and say whether there were any."""
    if not any(node.op_type.startswith(("QuantizeLinear", "QLinear")) for node in all_nodes(model)):
        return False
    allow_constants(model)
    taken = {name for node in all_nodes(model) for name in (*node.input, *node.output)}
    for graph in all_graphs(model):
        taken.update(tensor.name for tensor in graph.initializer)
        taken.update(value.name for value in (*graph.input, *graph.value_info))
    return _Converter(model.graph, taken, {}, set()).convert()


class _Converter:
    """Converts one graph or body. `taken` has every tensor name in the model.

    `constants` has each constant's stored tensor, or None if it is computed. `signed` has the
    tensors known to be int8. Both begin with those of the enclosing graphs.
    """

    def __init__(
        self, graph: onnx.GraphProto, taken: set[str], constants: dict[str, Any], signed: set[str]
    ) -> None:
        self.graph, self.taken = graph, taken
        inputs = {value.name: value.type.tensor_type.elem_type for value in graph.input}
        stored = {tensor.name: tensor for tensor in graph.initializer}
        self.replaceable = inputs.keys() & stored.keys()
        self.constants = constants | stored | dict.fromkeys(self.replaceable)
        types = inputs | {name: tensor.data_type for name, tensor in stored.items()}
        self.signed = signed | {name for name in types if types[name] == TensorProto.INT8}
        self.operands = {name for n in graph.node if n.op_type in NEED_ONE_TYPE for name in n.input}
        self.nodes: list[onnx.NodeProto] = []
        self.twins: dict[str, str] = {}

    def convert(self) -> bool:
        changed = False
        for node in self.graph.node[:]:
            for body in subgraphs(node):
                changed |= _Converter(body, self.taken, self.constants, self.signed).convert()
            self._note_output(node)
            converted = self._convert_inputs(node)
            changed |= bool(converted) and node.output[0] not in self.constants
            self.nodes.append(node)
            for position, name in enumerate(converted):
                node.output[position] = self.twins[name] = self._new_name(f"{name}_uint8")
                self._shift(self.twins[name], name, -128, TensorProto.INT8)
                self.signed.add(name)
        del self.graph.node[:]
        self.graph.node.extend(self.nodes)
        drop_unused(self.graph)  # which takes the conversions back to int8 that nothing reads
        return changed

    def _note_output(self, node: onnx.NodeProto) -> None:
        """Record whether a node's output is a constant, and whether it is int8."""
        output, attributes = node.output[0], {each.name: each for each in node.attribute}
        value = attributes["value"].t if "value" in attributes else None
        if all(name in self.constants for name in reads(node) if name):
            same = self.constants[node.input[0]] if node.op_type == "Identity" else None
            self.constants[output] = value if node.op_type == "Constant" else same
        types = [attributes[name].i for name in ("to", "output_dtype") if name in attributes]
        if TensorProto.INT8 in (*types, value and value.data_type) or (
            node.op_type in KEEP_VALUES and node.input[0] in self.signed
        ):
            self.signed.add(output)

    def _convert_inputs(self, node: onnx.NodeProto) -> list[str]:
        """Give a node its uint8 inputs, and return the outputs that become uint8 as a result."""
        op_type, output, given = node.op_type, node.output[0], dict(enumerate(node.input))
        if op_type in KEEP_VALUES and given[0] in self.twins and output not in self.constants:
            node.input[0] = self.twins[given[0]]
            return node.output[: None if op_type == "Split" else 1]
        concat = tuple(range(2, len(given), 3)), 1
        inputs, result = concat if op_type == "QLinearConcat" else PORTS.get(op_type, ((), None))
        if op_type == "QGemm" and not given.get(8):  # its output is then float
            result = None
        signed = [i for i in inputs if {given[i], given.get(i + 2)} & self.signed]
        if op_type == "QuantizeLinear" and given.get(2) in self.signed:
            self.signed.add(output)
        if not (0 in signed if op_type in TAKE_WEIGHTS else signed or output in self.signed):
            return []
        if output in self.constants and output not in self.operands:
            return []
        if given.get(2) in self.replaceable:  # the runtime needs a constant zero point to fuse
            return []
        if op_type in TAKE_WEIGHTS and given[3] in self.constants:
            signed = [0]
        for position in signed:
            node.input[position] = self._twin(given[position])
        for position in [*(i + 2 for i in signed), *([result] if result else [])]:
            node.input.extend([""] * (position + 1 - len(node.input)))
            node.input[position] = self._zero_point(node.input[position], node.input[position - 1])
        for attribute in node.attribute:
            if result and attribute.name == "output_dtype":
                attribute.i = TensorProto.UINT8
        return [output] if result else []

    def _zero_point(self, name: str, scale: str) -> str:
        """A zero point's twin. One that was left out is 0, and has the shape of its scale."""
        if name:
            return self._twin(name)
        if stored := self.constants.get(scale):
            return self._store(f"{scale}_zero_point", np.full(stored.dims, 128, np.uint8))
        shape, filled = self._new_name(f"{scale}_shape"), self._new_name(f"{scale}_zero_point")
        value = numpy_helper.from_array(np.array([128], np.uint8))
        self.nodes.append(helper.make_node("Shape", [scale], [shape]))
        self.nodes.append(helper.make_node("ConstantOfShape", [shape], [filled], value=value))
        return filled

    def _twin(self, name: str) -> str:
        if name not in self.twins:
            stored = self.constants.get(name)
            # A larger constant, whose values an outline lacks, is converted by constant folding.
            if stored and np.prod(stored.dims) * 4 <= SMALL_BYTES and not lacks_values(stored):
                shifted = numpy_helper.to_array(stored).astype(np.int32) + 128
                self.twins[name] = self._store(f"{name}_uint8", shifted.astype(np.uint8))
            else:
                self.twins[name] = self._new_name(f"{name}_uint8")
                self._shift(name, self.twins[name], 128, TensorProto.UINT8)
        return self.twins[name]

    def _shift(self, old: str, new: str, by: int, to: int) -> None:
        wide, moved = self._new_name(f"{new}_wide"), self._new_name(f"{new}_shifted")
        self.nodes += [
            helper.make_node("Cast", [old], [wide], to=TensorProto.INT32),
            helper.make_node("Add", [wide, self._store(f"{new}_shift", np.int32(by))], [moved]),
            helper.make_node("Cast", [moved], [new], to=to),
        ]

    def _store(self, name: str, value: Any) -> str:
        name = self._new_name(name)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _new_name(self, wanted: str) -> str:
        names = (f"{wanted}_{number}" if number else wanted for number in count())
        self.taken.add(name := next(name for name in names if name not in self.taken))
        return name
