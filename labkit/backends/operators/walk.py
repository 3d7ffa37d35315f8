"""Visiting every node that a model would run, with the types that reach it.

ONNX's own inference stops at a vendor's operator, so types also come from the runtime's answers.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass

import onnx
from onnx import helper

from labkit.backends.operators.probe import (
    Answer,
    Support,
    SupportChecker,
    Value,
    highest_opset,
    without_shape,
)
from labkit.backends.operators.schemas import domain_of, type_name
from labkit.errors import LabkitError
from labkit.measure.model import lacks_values
from labkit.measure.model.graph import subgraphs, text
from labkit.measure.model.tensor_types import with_shapes

MAX_CALL_DEPTH = 100

Location = tuple[object, ...]


@dataclass(frozen=True)
class OperatorUse:
    """One node, with one set of input types. A node in a function can have several.

    `location` identifies the node. `within` names its graph or function, for the table.
    """

    domain: str
    op_type: str
    opset: int | None
    types: tuple[str, ...]
    answer: Answer
    location: Location
    within: str


@dataclass(frozen=True)
class _Frame:
    """The graph or function being visited. In a function, `attributes` are the caller's."""

    within: str
    location: Location
    opsets: Mapping[str, int]
    attributes: Mapping[str, onnx.AttributeProto]
    calls: tuple[object, ...] = ()


def imported_opsets(entries: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in entries}


def operator_uses(model: onnx.ModelProto, loads: bool) -> list[OperatorUse]:
    """Top-level nodes, nested graphs and the functions that are called, in running order."""
    walk = _Walk(model, SupportChecker(loads))
    opsets = imported_opsets(model.opset_import) or {"": 1}  # files older than IR 3 import nothing
    walk.graph(with_shapes(model).graph, {}, (), _Frame("graph", (), opsets, {}))
    return walk.found


class _Walk:
    def __init__(self, model: onnx.ModelProto, check: SupportChecker) -> None:
        self.found: list[OperatorUse] = []
        self._check = check
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._calls: dict[object, Answer] = {}

    def graph(
        self,
        graph: onnx.GraphProto,
        outer: MutableMapping[str, Value],
        passed: Sequence[Value],
        frame: _Frame,
    ) -> list[Value]:
        """Visit a graph, and return its outputs. Inputs with no type take it from `passed`."""
        scope = ChainMap({}, outer)
        scope.update(zip((v.name for v in reversed(graph.input)), reversed(passed), strict=False))
        for value in (*graph.value_info, *graph.output, *graph.input):
            if type_name(value.type):
                scope[value.name] = Value(value.type)
        scope.update((tensor.name, _constant(tensor)) for tensor in graph.initializer)
        for sparse in graph.sparse_initializer:
            type_proto = helper.make_tensor_type_proto(sparse.values.data_type, list(sparse.dims))
            scope[sparse.values.name] = Value(type_proto)
        self._nodes(graph.node, scope, frame)
        return [scope.get(value.name, Value()) for value in graph.output]

    def _nodes(
        self, nodes: Iterable[onnx.NodeProto], scope: MutableMapping[str, Value], frame: _Frame
    ) -> None:
        for index, written in enumerate(nodes):
            node, location = (
                _with_call_attributes(written, frame.attributes),
                (*frame.location, index),
            )
            given = [scope.get(name, Value()) for name in node.input]
            domain, op_type = domain_of(node.domain), text(node.op_type)
            position, results = len(self.found), []
            for number, body in enumerate(subgraphs(node)):
                inner = _Frame(
                    f"{op_type} body",
                    (*location, number),
                    frame.opsets,
                    frame.attributes,
                    frame.calls,
                )
                # A Loop's body also returns its condition, first.
                results = self.graph(body, scope, given, inner)[-len(node.output) :]
            if (node.domain, node.op_type, node.overload) in self._functions:
                answer = self._call(node, given, frame)
            else:
                usable = {
                    name: highest_opset(name, frame.opsets[name])
                    for name in dict.fromkeys(("", domain))
                    if name in frame.opsets
                }
                answer = self._check(node, scope, usable)
            types = tuple(value.type_name for value in given)
            use = OperatorUse(
                domain, op_type, frame.opsets.get(domain), types, answer, location, frame.within
            )
            self.found.insert(position, use)
            produced = [Value(type_proto) for type_proto in answer.outputs] or list(
                map(_without_shape, results)
            )
            if answer.support is Support.CONSTANT and node.attribute[0].HasField("t"):
                scope.update((name, _constant(node.attribute[0].t)) for name in node.output)
            for name, value in zip(node.output, produced, strict=False):
                if name and not scope.get(name, Value()).type_name:
                    scope[name] = value

    def _call(self, node: onnx.NodeProto, given: Sequence[Value], frame: _Frame) -> Answer:
        name = (node.domain, node.op_type, node.overload)
        if name in frame.calls:
            return Answer(Support.REFUSED, "it calls itself")
        if len(frame.calls) >= MAX_CALL_DEPTH:
            raise LabkitError(
                f"The model's functions call each other more than {MAX_CALL_DEPTH} deep; "
                "inline some with `onnx.inliner`."
            )
        settings = tuple(attribute.SerializeToString() for attribute in node.attribute)
        key = (name, tuple(value.type_name for value in given), settings)
        if key not in self._calls:
            function = self._functions[name]
            inner = _Frame(
                f"function {text(function.name)}",
                (name,),
                {**frame.opsets, **imported_opsets(function.opset_import)},
                {a.name: a for a in (*function.attribute_proto, *node.attribute)},
                (*frame.calls, name),
            )
            scope = dict(zip(function.input, given, strict=False))
            start = len(self.found)
            self._nodes(function.node, scope, inner)
            missing = {
                u.op_type: None for u in self.found[start:] if u.answer.support.runs is False
            }
            self._calls[key] = Answer(
                Support.BROKEN_FUNCTION if missing else Support.LOCAL_FUNCTION,
                ", ".join(missing),
                tuple(
                    _without_shape(scope.get(out, Value())).type_proto for out in function.output
                ),
            )
        return self._calls[key]


def _with_call_attributes(
    node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]
) -> onnx.NodeProto:
    """A node of a function's body, with the caller's attributes filled in."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = onnx.NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for attribute in node.attribute:
        source = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source is not None:
            bound.attribute.append(source)
            bound.attribute[-1].name = attribute.name
    return bound


def _constant(tensor: onnx.TensorProto) -> Value:
    type_proto = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
    return Value(type_proto, None if lacks_values(tensor) else tensor)


def _without_shape(value: Value) -> Value:
    return Value(without_shape(value.type_proto)) if value.type_proto is not None else value
