"""What a file says about its tensors: their types, their consumers, and constants' values."""

from collections import defaultdict
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, inliner, numpy_helper

from labkit.measure.levels import Level
from labkit.measure.model import Model, lacks_values, load
from labkit.measure.model.graph import STANDARD_DOMAINS, Graph, Node, text
from labkit.measure.model.naming import with_node_names
from labkit.measure.model.tensor_types import Axis, TensorType, tensor_types, with_shapes
from labkit.measure.sessions.evaluation import evaluate

# As a rule these stay off: they are not fusions, they rename nodes, and they depend on the CPU.
LAYOUT_PASSES = ("NchwcTransformer", "NhwcTransformer")


def optimised(model: Model, *, layout: bool = False) -> Graph:
    """The graph with every fusion made. Raises `LabkitError` if the runtime rejects the model."""
    return evaluate(model, Level.ALL, () if layout else LAYOUT_PASSES).snapshot.graph


class Source:
    """A model with its functions inlined and its nodes named.

    `producers` and `consumers` skip the nodes that do nothing, such as Identity, because the
    runtime removes those before it looks for fusions.
    """

    def __init__(self, file: Model) -> None:
        self.file = file
        self.model = with_node_names(load(self.whole()) if file.outline.functions else file)
        self.graph, outline = self.model.graph, self.model.outline
        versions = (i.version for i in outline.opset_import if i.domain in STANDARD_DOMAINS)
        self.opset = next(versions, 1)
        self.types = _inferred_types(outline)
        self.stored = {text(tensor.name): tensor for tensor in outline.graph.initializer}
        # Before IR 4 every weight had to be listed as an input, and none could be overridden.
        listed = {text(value.name) for value in outline.graph.input if outline.ir_version >= 4}
        self.overridable = listed & self.stored.keys()
        self._aliases: dict[str, str] = {}
        self.value = cache(self._value)  # many patterns ask about one constant
        self.producers: dict[str, Node] = {}
        self.consumers: dict[str, list[Node]] = defaultdict(list)
        for node in self.graph.nodes:
            self._index_node(node)
        self.outputs = {self._aliases.get(name, name) for name in self.graph.outputs}

    def _index_node(self, node: Node) -> None:
        node = replace(node, inputs=tuple(self._aliases.get(name, name) for name in node.inputs))
        if self._is_no_op(node):
            self._aliases[node.outputs[0]] = node.inputs[0]
        elif node.label == "Constant" and "value" in node.attributes:
            self.stored[node.outputs[0]] = attribute(node, "value")
        else:
            self.producers |= dict.fromkeys(filter(None, node.outputs), node)
            for name in dict.fromkeys(node.inputs):
                self.consumers[name].append(node)

    def _is_no_op(self, node: Node) -> bool:
        if node.label == "Cast" and node.inputs[0] in self.types:
            return bool(attribute(node, "to") == self.type_of(node.inputs[0]).element)
        if node.label == "Dropout":
            return len(node.inputs) < 3 and len(node.outputs) == 1
        return node.label == "Identity"

    def whole(self) -> onnx.ModelProto:
        """A copy with its weights, whose nodes are in the order of `graph.nodes`."""
        proto = self.file.whole()
        return inliner.inline_local_functions(proto) if proto.functions else proto

    @cached_property
    def optimised(self) -> Graph:
        return optimised(self.model)

    @cached_property
    def laid_out(self) -> Graph:
        """The graph that a default session runs, which depends on the CPU."""
        return optimised(self.model, layout=True)

    @cached_property
    def outputs_reached(self) -> dict[str, int]:
        """For each tensor, the graph outputs that depend on it, as one bit for each."""
        reached = defaultdict(int, {name: 1 << bit for bit, name in enumerate(self.graph.outputs)})
        for node in reversed(self.graph.nodes):
            for name, result in product(node.inputs, filter(None, node.outputs)):
                reached[name] |= reached[result]
        return reached

    @cached_property
    def vectors(self) -> dict[str, onnx.TensorProto]:
        """Each initializer of one axis, with its values. This reads the whole file."""
        return {t.name: deepcopy(t) for t in self.whole().graph.initializer if len(t.dims) == 1}

    def type_of(self, name: str) -> TensorType:
        """A tensor whose type cannot be inferred is taken to be float32."""
        return self.types.get(name, TensorType(onnx.TensorProto.FLOAT))

    def update_from_folded(self, folded: onnx.ModelProto) -> None:
        """Use the graph that the runtime has after constant folding.

        It has more known shapes. Also, a Shape node that was folded no longer counts as a consumer.
        """
        left = {text(name) for node in folded.graph.node for name in node.output}
        for nodes in self.consumers.values():
            nodes[:] = [n for n in nodes if n.op_type != "Shape" or n.outputs[0] in left]
        for name, inferred in _inferred_types(folded).items():
            if inferred.shape is not None and not self.type_of(name).fixed:
                self.types[name] = replace(self.types.get(name, inferred), shape=inferred.shape)

    def is_fused_away(self, name: str) -> bool:
        """Whether a tensor that the file computes from its inputs is gone once it is optimised."""
        computed = name in self.producers and name not in self.graph.constants
        return computed and name not in self.optimised.producers

    def is_laid_out(self, name: str) -> bool:
        """Whether a default session computes this tensor in a layout that suits the CPU."""
        index = self.laid_out.producers.get(name)
        if index is None:
            return name in self.optimised.producers
        return self.laid_out.nodes[index].op_type == "ReorderOutput"

    def is_weight(self, name: str) -> bool:
        return name in self.graph.constants or (
            name in self.graph.inputs and self.type_of(name).fixed
        )

    def _value(self, name: str) -> NDArray[Any] | None:
        """A small constant's value, be it stored or computed."""
        if name in self.stored:
            tensor = self.stored[name]
            return None if lacks_values(tensor) else numpy_helper.to_array(tensor)
        if name not in self.graph.constants or name not in self.producers:
            return None
        from onnx.reference import ReferenceEvaluator

        node = self.producers[name]
        given = {used: self.value(used) for used in node.inputs if used}
        with suppress(Exception):  # it lacks some operators, and cannot use a value left out
            evaluator = ReferenceEvaluator(proto_of(node), opsets={"": self.opset})
            (result,) = evaluator.run([name], given)
            return np.asarray(result)
        return None

    def index_in_file(self, node: Node) -> int:
        """The node's index in the file, or that of the function call that it came from."""
        name = node.outputs[0]
        while name not in self.file.graph.producers and name in self.graph.consumers:
            name = self.graph.nodes[self.graph.consumers[name][0]].outputs[0]
        return self.file.graph.producers.get(name, 0)


def attribute(node: Node, name: str) -> Any:
    stored = node.attributes.get(name)
    return stored and helper.get_attribute_value(onnx.AttributeProto.FromString(stored))


def proto_of(node: Node) -> onnx.NodeProto:
    proto = helper.make_node(node.op_type, node.inputs, node.outputs, node.name, domain=node.domain)
    proto.attribute.extend(map(onnx.AttributeProto.FromString, node.attributes.values()))
    return proto


def _inferred_types(outline: onnx.ModelProto) -> dict[str, TensorType]:
    """Each tensor's type. A weight has the shape of its stored value, even if it is an input."""
    graph = with_shapes(outline).graph
    declared = {name for found in tensor_types(outline.graph).values() for name in found.symbols}

    def known(axis: Axis) -> Axis:
        # onnx's inference makes up names for unknown axes, and the runtime's does not. A size of 0
        # counts as unknown too, so that a piece is not tested on empty tensors.
        return (axis or None) if isinstance(axis, int) or axis in declared else None

    types = {
        name: replace(found, shape=found.shape and tuple(map(known, found.shape)))
        for name, found in tensor_types(graph).items()
    }
    return types | {text(tensor.name): TensorType.of(tensor) for tensor in graph.initializer}
