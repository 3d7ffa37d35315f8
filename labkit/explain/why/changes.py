"""Changes to a whole model. Each edits a `ModelProto` in place, and says whether it changed it.

None of them needs the values of a large tensor, so each works on an outline too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
from onnx import helper, version_converter

from labkit.errors import LabkitError, one_line
from labkit.explain.why.causes import ALLOWZERO_OPSET, OPSET
from labkit.measure.model.graph import STANDARD_DOMAINS, Graph, reachable, reads, text
from labkit.worker.resources import raise_if_machine


def constant_weights(model: onnx.ModelProto) -> bool:
    """Remove the initializers from the inputs. Before IR 4 they were constants even there."""
    return model.ir_version >= 4 and _unlist_weights(model)


def private_tensors(model: onnx.ModelProto) -> bool:
    """Remove each output from which another output is computed."""
    graph = Graph.of(model)

    def original(name: str) -> str:
        while name in graph.producers and graph.nodes[graph.producers[name]].label == "Identity":
            name = graph.nodes[graph.producers[name]].inputs[0]
        return name

    needed = _upstream(model.graph)
    readers = (n for n in graph.nodes if n.label != "Identity" and needed.intersection(n.outputs))
    inner = {original(name) for node in readers for name in node.inputs} & graph.producers.keys()
    if not drop(model.graph.output, lambda value: original(text(value.name)) in inner):
        return False
    drop_unused(model.graph)
    return True


def fixed_axes(model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]]) -> bool:
    """Give each input's open axes the sizes in `shapes`."""
    changed = False
    for value in model.graph.input:
        sizes = shapes.get(text(value.name), ())
        for axis, size in zip(value.type.tensor_type.shape.dim, sizes, strict=False):
            changed |= axis.dim_value != size
            axis.dim_value = size
    return changed


def opset(model: onnx.ModelProto, version: int = OPSET) -> bool:
    """Convert an older model to `version`. Raises `LabkitError` if ONNX's converter cannot."""
    if not any(i.domain in STANDARD_DOMAINS and i.version < version for i in model.opset_import):
        return False
    allow_constants(model)
    # The converter would copy the weights several times, so it is given their types alone.
    graph, large = model.graph, [t for t in model.graph.initializer if len(t.dims) > 1]
    small = [tensor for tensor in graph.initializer if len(tensor.dims) <= 1]
    bare = onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions
    )
    bare.graph.name = graph.name
    bare.graph.initializer.extend(small)
    for field in ("node", "input", "output", "value_info", "sparse_initializer"):
        getattr(bare.graph, field).extend(getattr(graph, field))
    listed = {value.name for value in model.graph.input}
    bare.graph.input.extend(
        helper.make_tensor_value_info(t.name, t.data_type, t.dims)
        for t in large
        if t.name not in listed
    )
    try:
        converted = version_converter.convert_version(bare, version)
    except Exception as error:  # its C++ failures arrive as several unrelated types
        raise_if_machine(error)
        reason = one_line(error, 200)
        raise LabkitError(f"The model does not convert to opset {version} ({reason}).") from None
    # The Reshape that the converter puts after an old Softmax would fail on an empty axis.
    own = {node.output[0] for node in model.graph.node if node.op_type == "Reshape"}
    for node in converted.graph.node:
        if node.op_type == "Reshape" and node.output[0] not in own and version >= ALLOWZERO_OPSET:
            node.attribute.append(helper.make_attribute("allowzero", 1))
    stored = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(t for t in converted.graph.initializer if t.name not in stored)
    del model.graph.node[:], model.opset_import[:]
    model.graph.node.extend(converted.graph.node)
    model.opset_import.extend(converted.opset_import)
    oldest = helper.find_min_ir_version_for(converted.opset_import, ignore_unknown=True)
    model.ir_version = max(model.ir_version, oldest)
    return True


def allow_constants(model: onnx.ModelProto) -> None:
    """Bring a model up to IR 4. Before that, each new constant would have to be an input too."""
    if model.ir_version < 4:
        model.ir_version = 4
        _unlist_weights(model)


def drop(entries: Any, unwanted: Callable[[Any], bool]) -> bool:
    """Delete from a repeated field, and say whether anything was deleted."""
    indices = [index for index, entry in enumerate(entries) if unwanted(entry)]
    for index in reversed(indices):
        del entries[index]
    return bool(indices)


def drop_unused(graph: onnx.GraphProto) -> None:
    """Delete the nodes, initializers and declared types that no output depends on."""
    needed = _upstream(graph) | {text(value.name) for value in graph.input}
    drop(graph.node, lambda node: needed.isdisjoint(map(text, node.output)))
    for entries in (graph.initializer, graph.value_info):
        drop(entries, lambda entry: text(entry.name) not in needed)


def _upstream(graph: onnx.GraphProto) -> set[str]:
    """The outputs, and every input and output of the nodes that they depend on."""
    linked: dict[str, list[str]] = {}
    for node in graph.node:
        names = [text(name) for name in (*node.output, *reads(node)) if name]
        linked |= {text(name): names for name in node.output}
    return set(reachable((text(v.name) for v in graph.output), lambda name: linked.get(name, ())))


def _unlist_weights(model: onnx.ModelProto) -> bool:
    weights = Graph.of(model).initializers
    return drop(model.graph.input, lambda value: text(value.name) in weights)
