"""Making a file that the runtime saved fit for other runtimes."""

from graphlib import TopologicalSorter

import onnx

from labkit.measure.model import Model, lacks_values
from labkit.measure.model.graph import (
    STANDARD_DOMAINS,
    all_graphs,
    all_nodes,
    all_tensors,
    overridable,
    reads,
)
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.shipping.portability import unused_imports

# The last element type that each IR version knows. Types are numbered as they arrive.
LAST_TYPES = {4: 16, 9: 20, 10: 22, 11: 23, 12: 24, 13: 26}


def clean(proto: onnx.ModelProto, source: Model) -> onnx.ModelProto:
    """Give `proto` the source's inputs and outputs, and drop what nothing uses."""
    original, graph = source.outline, proto.graph
    optional = {tensor.name for tensor in graph.initializer}.intersection(overridable(original))
    inputs = [
        v for v in original.graph.input if v.name in source.graph.inputs or v.name in optional
    ]
    for values, declared in ((graph.input, inputs), (graph.output, original.graph.output)):
        del values[:]
        values.extend(declared)
    _sort_nodes(graph)
    _widen_sparse_indices(proto)
    _drop_repeated_weights(proto)
    _drop_inferred_shapes(proto, original)
    while True:  # removing one function can leave another with no caller
        called = {(node.domain, node.op_type) for node in all_nodes(proto)}
        uncalled = [f for f in proto.functions if (f.domain, f.name) not in called]
        if not uncalled:
            break
        for function in uncalled:
            proto.functions.remove(function)
    unused = unused_imports(proto)
    # A model of ai.onnx.ml nodes alone would gain the standard import, at the newest opset.
    wanted = {entry.domain for entry in original.opset_import} | {domain for domain, _ in called}
    if wanted.isdisjoint(STANDARD_DOMAINS):
        unused += STANDARD_DOMAINS
    for entry in [entry for entry in proto.opset_import if entry.domain in unused]:
        proto.opset_import.remove(entry)
    if all(entry.domain for entry in proto.opset_import):
        for entry in proto.opset_import:
            if entry.domain == "ai.onnx":  # older checkers know the standard domain only as ""
                entry.domain = ""
    proto.ir_version = _lowest_ir_version(proto, at_most=max(original.ir_version, 4))
    return proto


def element_types(model: onnx.ModelProto) -> set[int]:
    """The types that a model stores, declares or casts to."""
    found = {tensor.data_type for tensor in all_tensors(model)}
    for graph in all_graphs(model):
        values = (*graph.input, *graph.output, *graph.value_info)
        found.update(TensorType.of(value).element for value in values)
    for node in all_nodes(model):
        found.update(each.i for each in node.attribute if each.name in ("to", "output_dtype"))
    return found


def _lowest_ir_version(model: onnx.ModelProto, at_most: int) -> int:
    """The IR version that came with the model's opsets, or a later one for what else it uses."""
    needs = [4]  # from which a weight need not be an input too
    for entry in model.opset_import:
        if entry.domain in (*STANDARD_DOMAINS, "ai.onnx.ml"):
            key = (entry.domain or "ai.onnx", entry.version)
            oldest = 3 if entry.version < 9 else at_most  # for an opset that onnx does not list
            needs.append(onnx.helper.OP_SET_ID_VERSION_MAP.get(key, oldest))
    newest = max(element_types(model), default=0)
    needs.append(next((ir for ir, last in LAST_TYPES.items() if newest <= last), at_most))
    kinds = {value.type.WhichOneof("value") for value in (*model.graph.input, *model.graph.output)}
    for used, since in (
        (any(graph.sparse_initializer for graph in all_graphs(model)), 6),
        (model.training_info, 7),
        (model.functions or kinds & {"optional_type", "sparse_tensor_type"}, 8),
        (any(function.attribute_proto for function in model.functions), 9),
        (any(function.overload for function in model.functions), 10),
        (model.configuration, 11),
    ):
        if used:
            needs.append(since)
    return min(max(needs), at_most)


def _widen_sparse_indices(proto: onnx.ModelProto) -> None:
    """The runtime saves them in the smallest type that fits, but the standard wants int64."""
    for graph in all_graphs(proto):
        for indices in (tensor.indices for tensor in graph.sparse_initializer):
            if indices.raw_data:
                indices.raw_data = onnx.numpy_helper.to_array(indices).astype("<i8").tobytes()
            if indices.raw_data or lacks_values(indices):
                indices.data_type = onnx.TensorProto.INT64


def _drop_repeated_weights(proto: onnx.ModelProto) -> None:
    """ONNX Runtime 1.23 saves the weights of a body twice when it saves them apart."""
    for graph in all_graphs(proto):
        last = {tensor.name: index for index, tensor in enumerate(graph.initializer)}
        for index in reversed(range(len(graph.initializer))):
            if last[graph.initializer[index].name] != index:
                del graph.initializer[index]


def _drop_inferred_shapes(proto: onnx.ModelProto, original: onnx.ModelProto) -> None:
    """The runtime saves every shape that it inferred, and those go stale when a file is edited."""
    stated = {value.name for graph in all_graphs(original) for value in graph.value_info}
    for graph in all_graphs(proto):
        for index in reversed(range(len(graph.value_info))):
            if graph.value_info[index].name not in stated:
                del graph.value_info[index]


def _sort_nodes(graph: onnx.GraphProto) -> None:
    """This runtime takes nodes in any order, but the standard wants each after its inputs."""
    place = {name: i for i, node in enumerate(graph.node) for name in node.output if name}
    after = {i: {place[n] for n in reads(node) if n in place} for i, node in enumerate(graph.node)}
    if any(earlier > index for index in after for earlier in after[index]):
        rank = {index: n for n, index in enumerate(TopologicalSorter(after).static_order())}
        graph.node.sort(key=lambda node: rank[place[next(filter(None, node.output))]])
