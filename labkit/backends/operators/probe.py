"""Asking the runtime about one node, by giving it a model of that node alone.

Its list of kernels is not enough. It runs some operators that have none, by expanding their
definition or by casting float16 to float32, and refuses some that have one, over an attribute.
"""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import onnx
from onnx import helper

from labkit.backends.operators import schemas
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.model.graph import all_nodes, text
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

    kind: onnx.TypeProto | None = None
    constant: onnx.TensorProto | None = None

    @property
    def type_name(self) -> str:
        return schemas.type_name(self.kind)


@dataclass(frozen=True)
class Answer:
    """`detail` is the runtime's refusal or the operators it used; `outputs` are their types."""

    support: Support
    detail: str = ""
    outputs: tuple[onnx.TypeProto | None, ...] = ()


def ask(node: onnx.NodeProto, values: Mapping[str, Value], opsets: Mapping[str, int]) -> Answer:
    """Load `node` alone, reading the given `values`, and see what the runtime makes of it."""
    snapshot = evaluate(load(_alone(node, values, opsets)), Level.DISABLE_ALL).snapshot
    if snapshot.error is not None:
        lacking = "Could not find an implementation" in snapshot.error
        return Answer(Support.NO_KERNEL if lacking else Support.REFUSED, snapshot.error)
    saved = snapshot.outline
    types = {value.name: without_shape(value.type) for value in saved.graph.output}
    outputs = tuple(types.get(name) for name in node.output)
    used = list(dict.fromkeys(text(made.op_type) for made in all_nodes(saved)))
    if node.op_type == "Constant" and not used:
        return Answer(Support.CONSTANT, "", outputs)
    if node.op_type not in used:
        return Answer(Support.EXPANDED, ", ".join(used), outputs)
    return Answer(Support.CAST if len(saved.graph.node) > 1 else Support.KERNEL, "", outputs)


@cache
def highest_opset(domain: str, wanted: int) -> int:
    """`wanted`, or the runtime's limit for this domain if that is lower."""

    def refused(opset: int) -> bool:
        node = helper.make_node("Identity", ["x"], ["y"])
        x = Value(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
        return not ask(node, {"x": x}, {"": 13, domain: opset}).support.runs

    if wanted < 1 or not refused(wanted):
        return wanted
    return bisect_left(range(1, wanted), True, key=refused)


def _alone(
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
            model.graph.input.add(name=name, type=value.kind)
    for name in filter(None, node.output):
        model.graph.output.add(name=name)
    return model


def without_shape(kind: onnx.TypeProto) -> onnx.TypeProto:
    """An answer is reused for nodes of other shapes, so only its element types hold."""
    bare = onnx.TypeProto()
    bare.CopyFrom(kind)
    inner = bare
    while (field := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, field).elem_type
    if field == "tensor_type":
        inner.tensor_type.ClearField("shape")
    return bare
