"""ONNX Runtime's own estimate of what NNAPI and Core ML take. It needs no phone."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx
import onnxruntime as ort

from labkit.backends.placement import Partitions, Placement, SizedType, sized_types
from labkit.backends.request import PlacementRequest
from labkit.measure.model.graph import Graph, Node, all_graphs, all_nodes
from labkit.measure.model.tensor_types import with_shapes
from labkit.text import plural

# Target: (its name for people, the runtime's list for Core ML).
CHECKS = {
    "nnapi": ("NNAPI", None),
    "coreml": ("Core ML (ML Program)", "coreml_supported_mlprogram_ops.md"),
    "coreml-nn": ("Core ML (NeuralNetwork)", "coreml_supported_neuralnetwork_ops.md"),
}
NOT_LISTED = "not on the provider's list of operators"
ESTIMATE = (
    "This check reads operator names and shapes, not element types or attributes, so a device "
    "may take less."
)


def place(request: PlacementRequest, target: str) -> Placement:
    model = with_shapes(request.open().saved.outline)
    graph, types = Graph.of(model), sized_types(model.graph)
    _work_around_checker_bugs(model)
    found, partitions = _run_checker(model, target, fixed=True)
    taken = {index for group in partitions for index in group}
    reasons = {
        index: _reason(node, found, types)
        for index, node in enumerate(graph.nodes)
        if index not in taken
    }
    notes = [ESTIMATE]
    if inner := found.num_partitions - len(partitions):
        notes.append(f"It finds {plural(inner, 'more partition')} inside If and Loop bodies.")
    if axes := [a for name in graph.inputs for a in _dynamic_axes(types[name])]:
        notes.append(_dynamic_axes_note(_run_checker(model, target, fixed=False)[1], axes))
    backend = f"the {CHECKS[target][0]} check of ONNX Runtime {ort.__version__}"
    return Placement(
        request.model.name, target, backend, graph, partitions, types, reasons, tuple(notes)
    )


@cache
def _checker() -> ModuleType:
    """The checker, under an alias: its parent package imports PyTorch, which takes seconds."""
    alias = ModuleSpec("_labkit_onnxruntime_tools", None, is_package=True)
    alias.submodule_search_locations = [str(Path(ort.__file__).parent / "tools")]
    sys.modules[alias.name] = module_from_spec(alias)
    return import_module(f"{alias.name}.mobile_helpers.usability_checker")


def _run_checker(model: onnx.ModelProto, target: str, fixed: bool) -> tuple[Any, Partitions]:
    """The checker's own result, and its top-level partitions as node indices.

    With `fixed`, it accepts only nodes whose inputs have fixed shapes.
    """
    nodes = list(model.graph.node)  # protobuf keeps a node's `id` only while it is referenced
    if listing := CHECKS[target][1]:
        found = _checker().check_coreml_partitions(model, fixed, listing)
    else:
        found = _checker().check_nnapi_partitions(model, fixed)
    index = {id(node): number for number, node in enumerate(nodes)}
    top = [group for group in found.supported_groups if id(group[0]) in index]
    return found, tuple(tuple(sorted(index[id(node)] for node in group)) for group in top)


def _work_around_checker_bugs(model: onnx.ModelProto) -> None:
    """Rewrite, in place, the valid constructs that the checker misreads or crashes on."""
    for node in all_nodes(model):
        if node.op_type == "Transpose" and not node.attribute:
            node.attribute.add(name="perm", type=onnx.AttributeProto.INTS)
    for graph in all_graphs(model):
        graph.initializer.extend(sparse.values for sparse in graph.sparse_initializer)
        # It mistakes a tensor of unknown rank for a scalar, whose shape is fixed.
        for value in (*graph.input, *graph.value_info, *graph.output):
            if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
                value.type.tensor_type.shape.dim.add()
    # It mistakes an omitted optional input for a tensor of unknown shape.
    model.graph.value_info.append(
        onnx.helper.make_tensor_value_info("", onnx.TensorProto.FLOAT, [])
    )


def _dynamic_axes(sized: SizedType) -> list[str | None]:
    return [None] if sized.shape is None else [a for a in sized.shape if not isinstance(a, int)]


def _reason(node: Node, found: Any, types: dict[str, SizedType]) -> str:
    operator = f"{node.domain or 'ai.onnx'}:{node.op_type}"
    if operator in found.unsupported_ops:
        return NOT_LISTED
    inputs = [types.get(name, SizedType()) for name in node.inputs if name]
    if operator in found.ops_with_unsupported_rank and not any(map(_dynamic_axes, inputs)):
        return f"an input has {max(len(sized.shape or ()) for sized in inputs)} axes"
    return "an input's shape is not fixed"


def _dynamic_axes_note(partitions: Partitions, axes: list[str | None]) -> str:
    flags = " ".join(f"--dim {axis}=N" for axis in dict.fromkeys(axes) if axis)
    how = f"try `{flags}`" if all(axes) else "export the model with fixed sizes"
    nodes, parts = sum(map(len, partitions)), len(partitions)
    return (
        f"The inputs have open sizes. Ignoring shapes, it would take {plural(nodes, 'node')} in "
        f"{plural(parts, 'partition')}; {how}."
    )
