"""Keeping the optimiser from the few folds that would make a file larger or change its types.

Constant folding can turn a ConstantOfShape into a huge tensor, or a Cast of float16 weights into
float32 weights. The runtime can only switch off all folding. So to keep one node, we put a
*barrier* on its input: a Reshape whose shape is a graph input, and so is not a constant.

    W -> Cast        becomes        W -> Reshape(shape input) -> Cast

A model with barriers is never run, and they are removed from the graph that the runtime saves.
Reshape is used because it has this form from opset 5, and takes nearly every type.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

import onnx
import onnx.inliner

from labkit.measure.levels import Level
from labkit.measure.model import SMALL_BYTES, Model, lacks_values
from labkit.measure.model.graph import all_graphs, all_nodes, all_tensors, reachable, reads
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.machine import optional_passes
from labkit.measure.verdict.remedy import RULES

BARRIER_SHAPE = "labkit.held"  # the graph input that every barrier takes its shape from
MAX_ROUNDS = 8  # each round moves a barrier one node further up a chain of constants
NARROW_TYPES: set[int] = {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
NARROW_TYPES |= {onnx.TensorProto.INT8, onnx.TensorProto.UINT8}
NARROW_TYPES |= {kind for name, kind in onnx.TensorProto.DataType.items() if "FLOAT8" in name}


@dataclass
class Barriers:
    """The nodes of `source` to keep: each one's first output, and the index of its barred input."""

    source: Model
    casts: dict[str, int] = field(default_factory=dict)  # that would widen a stored weight
    growing: dict[str, int] = field(default_factory=dict)  # that would make the file too large
    folded: dict[str, onnx.TensorProto] = field(default_factory=dict)  # what those would become

    @property
    def model(self) -> Model:
        """A copy to optimise. The graph that is saved from it needs `remove_barriers`."""
        slots = self.casts | self.growing
        if not slots:
            return self.source
        return self.source.edited(partial(_insert_barriers, slots, self.folded))

    def operators(self, outputs: Collection[str]) -> list[str]:
        nodes = all_nodes(self.source.outline)
        return [node.op_type for node in nodes if node.output and node.output[0] in outputs]


def choose_barriers(
    model: Model, level: Level, disabled: Collection[str], saved: onnx.ModelProto, max_growth: float
) -> Barriers:
    """The barriers that keep the file's types, and its growth within `max_growth` bytes.

    `saved` is the outline that the runtime saves at `level` with no barriers.
    """
    limit = _file_bytes(model.outline) + max_growth
    # A function's body cannot read the barriers' graph input, so functions are inlined first.
    if model.outline.functions and _file_bytes(saved) > limit:
        model = model.edited(lambda p: p.CopyFrom(onnx.inliner.inline_local_functions(p)))
    barriers = Barriers(model, dict.fromkeys(_widening_casts(model.outline), 0))
    if _file_bytes(saved) <= limit:
        return barriers
    # With nothing else at work, each folded tensor still has the name that its node gave it.
    others = {*optional_passes(Level.BASIC), *RULES["Level1_RuleBasedTransformer"]}
    others -= {"ConstantFolding", "Level1_RuleBasedTransformer", "EliminateIdentity"}
    for _ in range(MAX_ROUNDS):
        folded = evaluate(barriers.model, Level.BASIC, {*others, *disabled}).snapshot
        if folded.error:
            return barriers
        excess = _file_bytes(folded.outline) - limit
        if not (largest := list(_largest_folds(model.outline, folded.outline, excess))):
            break
        barriers.growing |= {node.output[0]: 0 for node, _ in largest}
        barriers.folded |= {tensor.name: tensor for _, tensor in largest}
    if sharing := _consumers_of_copied_weights(model.outline, saved):
        again = evaluate(barriers.model, level, disabled).snapshot
        if not again.error and _file_bytes(again.outline) > limit:
            barriers.growing |= sharing
    return barriers


def remove_barriers(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Take the barriers out of a saved graph, in place."""
    sources = {}
    for graph in list(all_graphs(proto)):
        graph_outputs = {value.name for value in graph.output}
        for index in reversed(range(len(graph.node))):
            node = graph.node[index]
            if node.input[1:] == [BARRIER_SHAPE] and node.output[0] in graph_outputs:
                node.op_type = "Identity"
                del node.input[1]
            elif node.input[1:] == [BARRIER_SHAPE]:
                sources[node.output[0]] = node.input[0]
                del graph.node[index]
    for node in all_nodes(proto) if sources else ():
        node.input[:] = [sources.get(name, name) for name in node.input]
    return proto


def _insert_barriers(
    slots: dict[str, int], folded: dict[str, onnx.TensorProto], proto: onnx.ModelProto
) -> None:
    describe = onnx.helper.make_tensor_value_info
    proto.graph.input.append(describe(BARRIER_SHAPE, onnx.TensorProto.INT64, [None]))
    known = dict(_constants(proto)) | folded
    for number, graph in enumerate(list(all_graphs(proto))):
        described = {value.name for value in (*graph.value_info, *graph.output)}
        for index in reversed(range(len(graph.node))):
            node = graph.node[index]
            if (slot := slots.get(next(iter(node.output), ""))) is None:
                continue
            held = f"{BARRIER_SHAPE}.{number}.{index}"
            # The barrier hides the shapes after it, which fusions need, so they are stated.
            like = {held: node.input[slot]} | {name: name for name in node.output}
            for name, tensor in like.items():
                if tensor in known and name not in described:
                    graph.value_info.append(
                        describe(name, known[tensor].data_type, known[tensor].dims)
                    )
            barrier = onnx.helper.make_node("Reshape", [node.input[slot], BARRIER_SHAPE], [held])
            node.input[slot] = held
            graph.node.insert(index, barrier)


def _widening_casts(model: onnx.ModelProto) -> Iterator[str]:
    stored = dict(_constants(model))
    for node in (node for graph in all_graphs(model) for node in graph.node):
        weight = stored.get(node.input[0]) if node.op_type == "Cast" else None
        if weight is not None and weight.data_type in NARROW_TYPES and math.prod(weight.dims) > 1:
            target = next((each.i for each in node.attribute if each.name == "to"), 0)
            if target not in NARROW_TYPES:
                yield node.output[0]


def _largest_folds(
    source: onnx.ModelProto, folded: onnx.ModelProto, excess: float
) -> Iterator[tuple[onnx.NodeProto, onnx.TensorProto]]:
    """The folds that add the most, until they make up `excess` bytes."""
    before, after = dict(_constants(source)), list(_constants(folded))
    producers = {name: node for node in all_nodes(source) for name in node.output if node.input}
    gone = before.keys() - {name for name, _ in after}
    new = [tensor for name, tensor in after if name in producers and name not in before]
    # A fold adds its own bytes, less its share of the weights that are no longer needed.
    freed = [_upstream(tensor.name, producers) & gone for tensor in new]
    sharers = Counter(name for names in freed for name in names)
    added = [
        _tensor_bytes(tensor) - sum(_tensor_bytes(before[name]) / sharers[name] for name in names)
        for tensor, names in zip(new, freed, strict=True)
    ]
    for growth, tensor in sorted(zip(added, new, strict=True), key=lambda pair: -pair[0]):
        if excess > 0 and growth > 0:
            excess -= growth
            yield producers[tensor.name], tensor


def _upstream(name: str, producers: dict[str, onnx.NodeProto]) -> set[str]:
    """The tensors whose values `name` is computed from."""

    def inputs_of(tensor: str) -> list[str]:
        node = producers.get(tensor)
        return [] if node is None or node.op_type in ("Shape", "Size") else reads(node)

    return set(reachable([name], inputs_of))


def _consumers_of_copied_weights(source: onnx.ModelProto, saved: onnx.ModelProto) -> dict[str, int]:
    """The nodes that share a large weight which a fusion has rewritten for each of them."""
    large = {name for name, tensor in _constants(source) if _tensor_bytes(tensor) > SMALL_BYTES}
    before, after = (
        Counter(n for node in all_nodes(m) for n in node.input) for m in (source, saved)
    )
    return {
        node.output[0]: slot
        for node in all_nodes(source)
        for slot, name in enumerate(node.input)
        if name in large and before[name] > max(after[name], 1)
    }


def _constants(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    for graph in all_graphs(model):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            if node.op_type == "Constant":
                yield from (
                    (node.output[0], each.t) for each in node.attribute if each.HasField("t")
                )


def _file_bytes(outline: onnx.ModelProto) -> int:
    """About how many bytes the file of this outline has."""
    return outline.ByteSize() + sum(
        _tensor_bytes(t) for t in all_tensors(outline) if lacks_values(t)
    )


def _tensor_bytes(tensor: onnx.TensorProto) -> int:
    if not lacks_values(tensor):
        return tensor.ByteSize()
    return math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
