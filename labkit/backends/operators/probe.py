"""Asking the runtime about one node, by loading a model that holds only that node.

The runtime's list of kernels is not enough. It runs some operators that have no kernel, by
expanding their definition or by casting float16 to float32. It also rejects some that have one,
because of an attribute.
"""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

import onnx
from onnx import helper

from labkit.backends.operators import schemas
from labkit.measure.levels import Level
from labkit.measure.model import lacks_values, load
from labkit.measure.model.graph import all_nodes, reads, subgraphs, text
from labkit.measure.sessions.evaluation import evaluate

IR_VERSION = 10  # the oldest runtime that we support reads it


class Support(StrEnum):
    """How the runtime runs an operator, or why it does not."""

    KERNEL = "kernel"
    CAST = "cast"
    EXPANDED = "expanded"
    CONSTANT = "constant"
    LOCAL_FUNCTION = "local_function"
    UNDECIDED = "undecided"
    UNKNOWN_OPERATOR = "unknown_operator"
    NOT_IN_OPSET = "not_in_opset"
    NO_KERNEL = "no_kernel"
    REFUSED = "refused"
    BROKEN_FUNCTION = "broken_function"

    @property
    def runs(self) -> bool | None:
        """Members before UNDECIDED run, and those after it do not."""
        order = list(Support)
        offset = order.index(self) - order.index(Support.UNDECIDED)
        return offset < 0 if offset else None


@dataclass(frozen=True)
class Value:
    """What is known of a tensor: its type, and its contents if it is a small constant."""

    type_proto: onnx.TypeProto | None = None
    constant: onnx.TensorProto | None = None

    @property
    def type_name(self) -> str:
        return schemas.type_name(self.type_proto)


@dataclass(frozen=True)
class Answer:
    """The result of probing one node.

    `detail` is the runtime's error, or the operators that it expanded the node into. `outputs` are
    the types of the node's outputs.
    """

    support: Support
    detail: str = ""
    outputs: tuple[onnx.TypeProto | None, ...] = ()


def probe_node(
    node: onnx.NodeProto, values: Mapping[str, Value], opsets: Mapping[str, int]
) -> Answer:
    """Load a model of `node` alone, with `values` as its inputs, and see how it is run."""
    snapshot = evaluate(load(_single_node_model(node, values, opsets)), Level.DISABLE_ALL).snapshot
    if snapshot.error is not None:
        missing = "Could not find an implementation" in snapshot.error
        return Answer(Support.NO_KERNEL if missing else Support.REFUSED, snapshot.error)
    saved = snapshot.outline
    types = {value.name: without_shape(value.type) for value in saved.graph.output}
    outputs = tuple(types.get(name) for name in node.output)
    used = list(dict.fromkeys(text(produced.op_type) for produced in all_nodes(saved)))
    if node.op_type == "Constant" and not used:
        return Answer(Support.CONSTANT, "", outputs)
    if node.op_type not in used:
        return Answer(Support.EXPANDED, ", ".join(used), outputs)
    return Answer(Support.CAST if len(saved.graph.node) > 1 else Support.KERNEL, "", outputs)


@cache
def highest_opset(domain: str, wanted: int) -> int:
    """`wanted`, or the runtime's limit for this domain if that is lower."""

    def is_rejected(opset: int) -> bool:
        node = helper.make_node("Identity", ["x"], ["y"])
        x = Value(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
        return not probe_node(node, {"x": x}, {"": 13, domain: opset}).support.runs

    if wanted < 1 or not is_rejected(wanted):
        return wanted
    return bisect_left(range(1, wanted), True, key=is_rejected)


def _single_node_model(
    node: onnx.NodeProto, values: Mapping[str, Value], opsets: Mapping[str, int]
) -> onnx.ModelProto:
    model = onnx.ModelProto(ir_version=IR_VERSION)
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())
    model.graph.name = text(node.op_type)
    model.graph.node.append(node)
    for name, value in values.items():
        if value.constant is not None:
            model.graph.initializer.append(value.constant)
            model.graph.initializer[-1].name = name
        else:
            model.graph.input.add(name=name, type=value.type_proto)
    for name in filter(None, node.output):
        model.graph.output.add(name=name)
    return model


def without_shape(type_proto: onnx.TypeProto) -> onnx.TypeProto:
    """The type with its shape removed, since an answer is reused for nodes of other shapes."""
    bare = onnx.TypeProto()
    bare.CopyFrom(type_proto)
    inner = bare
    while (field := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, field).elem_type
    if field == "tensor_type":
        inner.tensor_type.ClearField("shape")
    return bare


class SupportChecker:
    """Decides whether the runtime supports each node of one model, with one probe for like nodes.

    `loads` says whether the runtime loads the whole model. If it does, every node is supported in
    some way, and a probe that fails must have been an inexact copy of its node.
    """

    def __init__(self, loads: bool) -> None:
        self._loads = loads
        self._answers: dict[object, Answer] = {}

    def __call__(
        self, node: onnx.NodeProto, scope: Mapping[str, Value], opsets: Mapping[str, int]
    ) -> Answer:
        domain, op_type = schemas.domain_of(node.domain), text(node.op_type)
        versions = schemas.runtime_versions(domain, op_type)
        if not versions:
            return Answer(Support.UNKNOWN_OPERATOR)
        # The runtime reads a domain that the file forgot to import at its newest version.
        opset = opsets.get(domain, versions[-1].since)
        schema = schemas.at_opset(versions, opset)
        if schema is None:
            return Answer(Support.NOT_IN_OPSET)
        listed = schemas.has_kernel(domain, op_type, opset)
        nested = any(subgraphs(node))
        if listed and nested:  # a probe would blame an If for what its branches lack
            return Answer(Support.KERNEL)

        values = {name: scope.get(name, Value()) for name in reads(node) if name}
        guessed = {
            name: _guess_type(schema, node, name, values)
            for name, value in values.items()
            if not value.type_name
        }
        answer = self._cached_probe(
            node, values | guessed, {"": opsets.get("", 13), domain: opset}, nested
        )
        if answer.support.runs:
            return replace(answer, outputs=()) if guessed else answer
        # The probe failed, but perhaps only because it was not a faithful copy of the node.
        has_stripped_tensor = op_type != "Constant" and any(
            lacks_values(a.t) for a in node.attribute if a.t.dims
        )
        if self._loads or guessed or has_stripped_tensor:
            if listed:
                return Answer(Support.KERNEL)
            return Answer(Support.EXPANDED if self._loads else Support.UNDECIDED)
        return answer

    def _cached_probe(
        self,
        node: onnx.NodeProto,
        values: Mapping[str, Value],
        opsets: Mapping[str, int],
        nested: bool,
    ) -> Answer:
        normalised = _normalised(node)
        if not nested:  # bodies read outer tensors by name
            values = {f"in{i}": values[name] for i, name in enumerate(node.input) if name}
            normalised.input[:] = [name and f"in{i}" for i, name in enumerate(node.input)]
            normalised.output[:] = [name and f"out{i}" for i, name in enumerate(node.output)]
        types = tuple(value.type_name for value in values.values())
        key = (normalised.SerializeToString(), types, tuple(opsets.items()))
        if key in self._answers:
            return self._answers[key]
        answer = probe_node(normalised, values, opsets)
        if answer.support is not Support.REFUSED:  # which may be due to this node's own shapes
            self._answers[key] = answer
        return answer


def _normalised(node: onnx.NodeProto) -> onnx.NodeProto:
    """A copy without the name and constant values, so that like nodes share one probe."""
    normalised = onnx.NodeProto(op_type=node.op_type, domain=schemas.domain_of(node.domain))
    normalised.attribute.extend(node.attribute)
    if any(subgraphs(node)):
        normalised.input.extend(node.input)
        normalised.output.extend(node.output)
    for attribute in normalised.attribute:
        if attribute.HasField("t") and (node.op_type == "Constant" or lacks_values(attribute.t)):
            attribute.t.CopyFrom(onnx.TensorProto(data_type=attribute.t.data_type, dims=[0]))
    return normalised


def _guess_type(
    schema: schemas.Schema, node: onnx.NodeProto, name: str, values: Mapping[str, Value]
) -> Value:
    """A likely type for an input of unknown type, such as the output of an unknown operator.

    It is the type of another input with the same constraint, such as Add's other operand. Failing
    that, it is the first of float, int64 and bool that the definition allows.
    """
    positions = [i for i, given in enumerate(node.input) if given == name]
    allowed = (
        schema.inputs[min(positions[0], len(schema.inputs) - 1)]
        if positions and schema.inputs
        else ()
    )
    usual = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
    fallbacks = [Value(helper.make_tensor_type_proto(code, None)) for code in usual]
    siblings = [
        Value(values[given].type_proto)
        for given, types in zip(node.input, schema.inputs, strict=False)
        if given and types == allowed
    ]
    return next((v for v in siblings + fallbacks if v.type_name in allowed), fallbacks[0])
