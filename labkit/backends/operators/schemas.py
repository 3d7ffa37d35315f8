"""What an operator's definitions say: in which opsets it exists, and for which types."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx
from onnxruntime.capi import _pybind_state as registry

from labkit.measure.model.graph import STANDARD_DOMAINS, text

History = tuple["Schema", ...]


@dataclass(frozen=True)
class Schema:
    """One version of an operator. `inputs` holds the types that each input allows."""

    since: int
    deprecated: bool
    inputs: tuple[frozenset[str], ...]

    def allows(self, types: Sequence[str]) -> bool:
        """An empty name, for an input that is left out or of unknown type, fits anything."""
        return all(not t or t in allowed for t, allowed in zip(types, self.inputs, strict=False))


def domain_of(name: str) -> str:
    """The standard domain has two spellings; definitions use the empty one."""
    return "" if name in STANDARD_DOMAINS else text(name)


def type_name(kind: onnx.TypeProto | None) -> str:
    """A type as definitions spell it, such as `tensor(float)`; empty if it is not known."""
    if kind is None:
        return ""
    match kind.WhichOneof("value"):
        case "tensor_type" if kind.tensor_type.elem_type:
            return f"tensor({_element(kind.tensor_type.elem_type)})"
        case "sparse_tensor_type":
            return f"sparse_tensor({_element(kind.sparse_tensor_type.elem_type)})"
        case "sequence_type" if inner := type_name(kind.sequence_type.elem_type):
            return f"seq({inner})"
        case "optional_type" if inner := type_name(kind.optional_type.elem_type):
            return f"optional({inner})"
        case "map_type" if inner := type_name(kind.map_type.value_type):
            return f"map({_element(kind.map_type.key_type)},{inner})"
    return ""


def _element(code: int) -> str:
    known = code in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(code).lower() if known else f"type {code}"


def of_runtime(domain: str, op_type: str) -> History:
    """The versions that the installed runtime knows, oldest first."""
    return _histories(runtime=True).get((domain, op_type), ())


def published(domain: str, op_type: str) -> History:
    """The versions in the ONNX standard, or the runtime's own for an operator outside it."""
    return _histories(runtime=False).get((domain, op_type)) or of_runtime(domain, op_type)


def in_force(history: History, opset: int) -> Schema | None:
    """The version that an opset means: the newest that is not newer than it."""
    return next((schema for schema in reversed(history) if schema.since <= opset), None)


def first_opset(history: History, types: Sequence[str]) -> int | None:
    """The first opset that has the operator for these types, or failing that for any."""
    fitting = [schema for schema in history if schema.allows(types)] or history
    return fitting[0].since if fitting else None


def has_kernel(domain: str, op_type: str, opset: int) -> bool:
    """Whether the CPU provider registers code for this version, for any type at all."""
    schema = in_force(of_runtime(domain, op_type), opset)
    spans = _kernels().get((domain, op_type), ())
    return schema is not None and any(low <= schema.since <= high for low, high in spans)


@cache
def _kernels() -> dict[tuple[str, str], set[tuple[int, int]]]:
    found: dict[tuple[str, str], set[tuple[int, int]]] = {}
    for kernel in registry.get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider":
            found.setdefault((kernel.domain, kernel.op_name), set()).add(kernel.version_range)
    return found


@cache
def _histories(runtime: bool) -> dict[tuple[str, str], History]:
    source: Sequence[Any] = (
        registry.get_all_operator_schema() if runtime else onnx.defs.get_all_schemas_with_history()
    )
    found: dict[tuple[str, str], History] = {}
    for entry in sorted(source, key=lambda entry: entry.since_version):
        inputs = tuple(frozenset(t.replace(" ", "") for t in one.types) for one in entry.inputs)
        schema = Schema(entry.since_version, entry.deprecated, inputs)
        found[entry.domain, entry.name] = (*found.get((entry.domain, entry.name), ()), schema)
    return found
