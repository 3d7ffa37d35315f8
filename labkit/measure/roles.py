"""What a model does with an input, which tells what values and sizes are valid for it."""

from collections.abc import Iterator
from functools import cached_property

import onnx

from labkit.measure.graph import all_graphs, all_nodes, subgraphs, text

__all__ = ["Roles"]

# These pass on their first input's values in another shape or type, or with an offset.
CARRIERS = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
CARRIERS |= {"Expand", "Slice", "Split", "Tile", "Gather", "Concat", "Add"}
LOOKUPS = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}
WORD_LISTS = {"keys_strings", "cats_strings", "pool_strings", "string_vocabulary"}


class Roles:
    """An index of who reads what, anywhere in a model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.readers: dict[str, list[tuple[onnx.NodeProto, int]]] = {}
        for node in all_nodes(model):
            for slot, name in enumerate(node.input):
                self.readers.setdefault(name, []).append((node, slot))

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        """The shapes that the file states, with 0 for an open size."""
        shapes: dict[str, list[int]] = {}
        for graph in all_graphs(self.model):
            for value in (*graph.input, *graph.value_info):
                shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            shapes.update((tensor.name, list(tensor.dims)) for tensor in graph.initializer)
            for node in graph.node:
                if node.op_type in ("DequantizeLinear", "Cast", "Identity") and node.input:
                    shapes.setdefault(node.output[0], shapes.get(node.input[0], []))
        return shapes

    def uses(self, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
        """Each node that gets the values of `name`, with the slot that they arrive in."""
        pending, seen = [name], {name}
        while pending:
            for node, slot in self.readers.get(pending.pop(), ()):
                yield node, slot
                onward: list[str] = []
                if node.op_type in CARRIERS and (slot == 0 or node.op_type in ("Concat", "Add")):
                    onward = list(node.output)
                elif node.op_type in ("Loop", "Scan"):
                    onward = [v.name for body in subgraphs(node) for v in body.input[slot:][:1]]
                pending += [tensor for tensor in onward if tensor not in seen]
                seen.update(onward)

    def index_limit(self, name: str) -> int | None:
        """The rows of the smallest table that `name` indexes."""
        limits = []
        for node, slot in self.uses(name):
            if node.op_type in LOOKUPS and slot == 1:
                shape = self.shapes.get(node.input[0], [])
                axis = _attribute(node, "axis")
                if shape:
                    limits.append(shape[axis] if -len(shape) <= axis < len(shape) else 0)
            elif node.op_type == "EmbedLayerNormalization" and slot < 2:
                limits += self.shapes.get(node.input[slot + 2], [])[:1]
        return min(filter(None, limits), default=None)

    def size(self, name: str, axis: int, rank: int) -> int | None:
        """The size that a weight demands of an axis which the file leaves open."""
        for node, slot in self.readers.get(name, ()):
            weight = self.shapes.get(node.input[1], []) if slot == 0 and node.input[1:] else []
            if len(weight) < 2:
                continue
            if node.op_type == "MatMul" and axis == rank - 1:
                return weight[-2] or None
            if node.op_type == "Gemm" and axis == 1 - _attribute(node, "transA"):
                return weight[_attribute(node, "transB")] or None
            if node.op_type == "Conv" and axis == 1:
                return weight[1] * (_attribute(node, "group") or 1) or None
        return None

    def keys(self, name: str) -> list[str] | list[int]:
        """The words or numbers that a look-up fed by `name` knows."""
        for node, _ in self.uses(name):
            for attribute in node.attribute:
                if attribute.name in WORD_LISTS and attribute.strings:
                    return [text(word) for word in attribute.strings]
                if attribute.name in ("keys_int64s", "cats_int64s", "int64_vocabulary"):
                    return list(attribute.ints)
        return []


def _attribute(node: onnx.NodeProto, name: str) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), 0)
