"""Making a file that the runtime saved fit for other runtimes."""

from graphlib import TopologicalSorter

import onnx

from labkit.measure.graph import STANDARD_DOMAINS, all_nodes, reads
from labkit.measure.model import Model
from labkit.measure.portability import unused_imports

__all__ = ["cleaned"]


def cleaned(proto: onnx.ModelProto, source: Model) -> onnx.ModelProto:
    """Give `proto` the source's inputs and outputs, and drop what nothing uses."""
    original, graph = source.outline, proto.graph
    stored = {tensor.name for tensor in graph.initializer}
    # Before IR 4 every weight had to be listed as an input, and none could be overridden.
    optional = stored if original.ir_version >= 4 else set()
    inputs = [
        v for v in original.graph.input if v.name in source.graph.inputs or v.name in optional
    ]
    proto.ir_version = max(proto.ir_version, 4)
    for values, ends in ((graph.input, inputs), (graph.output, original.graph.output)):
        del values[:]
        values.extend(ends)
    _sort_nodes(graph)
    while True:
        called = {(node.domain, node.op_type) for node in all_nodes(proto)}
        idle = [f for f in proto.functions if (f.domain, f.name) not in called]
        if not idle:
            break
        for function in idle:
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
    return proto


def _sort_nodes(graph: onnx.GraphProto) -> None:
    """This runtime takes nodes in any order, but the standard wants each after its inputs."""
    place = {name: i for i, node in enumerate(graph.node) for name in node.output if name}
    after = {i: {place[n] for n in reads(node) if n in place} for i, node in enumerate(graph.node)}
    if any(earlier > index for index in after for earlier in after[index]):
        rank = {index: n for n, index in enumerate(TopologicalSorter(after).static_order())}
        graph.node.sort(key=lambda node: rank[place[next(filter(None, node.output))]])
