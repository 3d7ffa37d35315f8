"""What an operator's definitions say: in which opsets it exists, and for which types."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx
from onnxruntime.capi import _pybind_state as registry

from labkit.measure.model.graph import STANDARD_DOMAINS, text

Versions = tuple["Schema", ...]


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
    """The standard domain is written "" or "ai.onnx". Definitions use the empty name."""
    return "" if name in STANDARD_DOMAINS else text(name)


def type_name(type_proto: onnx.TypeProto | None) -> str:
    """A type as definitions write it, such as `tensor(float)`; empty if it is not known."""
    if type_proto is None:
        return ""
    match type_proto.WhichOneof("value"):
        case "tensor_type" if type_proto.tensor_type.elem_type:
            return f"tensor({_element(type_proto.tensor_type.elem_type)})"
        case "sparse_tensor_type":
            return f"sparse_tensor({_element(type_proto.sparse_tensor_type.elem_type)})"
        case "sequence_type" if inner := type_name(type_proto.sequence_type.elem_type):
            return f"seq({inner})"
        case "optional_type" if inner := type_name(type_proto.optional_type.elem_type):
            return f"optional({inner})"
        case "map_type" if inner := type_name(type_proto.map_type.value_type):
            return f"map({_element(type_proto.map_type.key_type)},{inner})"
    return ""


def _element(code: int) -> str:
    known = code in onnx.TensorProto.DataType.values()
    return onnx.TensorProto.DataType.Name(code).lower() if known else f"type {code}"


def runtime_versions(domain: str, op_type: str) -> Versions:
    """The versions that the installed runtime knows, oldest first."""
    return _all_versions(runtime=True).get((domain, op_type), ())


def runtime_operators() -> list[tuple[str, str]]:
    """The domain and name of every operator that the installed runtime knows."""
    return list(_all_versions(runtime=True))


def standard_versions(domain: str, op_type: str) -> Versions:
    """The versions in the ONNX standard, or the runtime's own for an operator outside it."""
    return _all_versions(runtime=False).get((domain, op_type)) or runtime_versions(domain, op_type)


def at_opset(versions: Versions, opset: int) -> Schema | None:
    """The version that applies at an opset: the newest one that is not above it."""
    return next((schema for schema in reversed(versions) if schema.since <= opset), None)


def first_opset(versions: Versions, types: Sequence[str]) -> int | None:
    """The first opset that has the operator for these types, or failing that for any."""
    fitting = [schema for schema in versions if schema.allows(types)] or versions
    return fitting[0].since if fitting else None


def has_kernel(domain: str, op_type: str, opset: int) -> bool:
    """Whether the CPU provider registers code for this version, for any type at all."""
    schema = at_opset(runtime_versions(domain, op_type), opset)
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
def _all_versions(runtime: bool) -> dict[tuple[str, str], Versions]:
    source: Sequence[Any] = (
        registry.get_all_operator_schema() if runtime else onnx.defs.get_all_schemas_with_history()
    )
    found: dict[tuple[str, str], Versions] = {}
    for entry in sorted(source, key=lambda entry: entry.since_version):
        inputs = tuple(frozenset(t.replace(" ", "") for t in one.types) for one in entry.inputs)
        schema = Schema(entry.since_version, entry.deprecated, inputs)
        found[entry.domain, entry.name] = (*found.get((entry.domain, entry.name), ()), schema)
    return found
