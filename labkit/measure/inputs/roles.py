"""What a model does with an input, which tells what values and sizes are valid for it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.measure.model import lacks_values
from labkit.measure.model.graph import all_nodes, reachable, subgraphs, text
from labkit.measure.model.tensor_types import TensorType

Use = tuple[onnx.NodeProto, int]  # a node, and the slot of its inputs that a tensor arrives in

# These pass on their first input's values in another shape or type, or with an offset.
PASS_THROUGH_OPS = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
PASS_THROUGH_OPS |= {"Expand", "Slice", "Split", "Tile", "Gather", "Concat", "Add"}
PASS_THROUGH_OPS |= {"OptionalGetElement", "SequenceAt", "ConcatFromSequence"}
SHAPE_PRESERVING_OPS = {"Identity", "Cast", "QuantizeLinear", "DequantizeLinear"}
SHAPE_PRESERVING_OPS |= {"OptionalGetElement", "SequenceAt"}
LOOKUPS = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}
COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
# These read a value's shape, length, presence or type, and never the numbers in it.
STRUCTURE_SLOTS = {("Shape", 0), ("Size", 0), ("SequenceLength", 0), ("OptionalHasElement", 0)}
STRUCTURE_SLOTS |= {("CastLike", 1), ("EyeLike", 0)}
WORD_LISTS = {"keys_strings", "cats_strings", "pool_strings", "string_vocabulary"}

# (Operator, the slot of the indices): (the slot of their table, the table's axis).
FUSED_LOOKUPS = {
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("QEmbedLayerNormalization", 0): (2, 0),
    ("QEmbedLayerNormalization", 1): (4, 0),
    ("GatherBlockQuantized", 1): (0, 0),
    ("RotaryEmbedding", 1): (2, 0),  # com.microsoft's
    ("RotaryEmbedding", 3): (1, 0),  # the standard's
    ("GroupQueryAttention", 9): (7, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
}
MASK_SLOTS = {("EmbedLayerNormalization", 7), ("QEmbedLayerNormalization", 7)}
MASK_SLOTS |= {("Attention", 3), ("QAttention", 5), ("MultiHeadAttention", 4)}
# The slots whose values decide how large a tensor is, or how often a body runs.
SIZE_SLOTS = {("Tile", 1), ("Expand", 1), ("ConstantOfShape", 0), ("Pad", 1), ("OneHot", 1)}
SIZE_SLOTS |= {("Range", 0), ("Range", 1), ("Range", 2), ("Loop", 0), ("Loop", 1)}
SIZE_SLOTS |= {("Resize", 1), ("Resize", 2), ("Resize", 3), ("Upsample", 1)}


def _passes_values_on(use: Use) -> bool:
    node, slot = use
    return node.op_type in PASS_THROUGH_OPS and (slot == 0 or node.op_type in ("Concat", "Add"))


def _keeps_shape(use: Use) -> bool:
    node, slot = use
    return node.op_type in SHAPE_PRESERVING_OPS and slot == 0


def _reads_values(use: Use) -> bool:
    return (use[0].op_type, use[1]) not in STRUCTURE_SLOTS


@dataclass(frozen=True)
class Condition:
    """What decides an If: the tensors whose values or shapes it reads, and its thresholds."""

    values_of: frozenset[str]
    shapes_of: frozenset[str]
    thresholds: tuple[float, ...]


class Roles:
    """An index of the consumers of every tensor, including those in bodies and functions."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.nodes = list(all_nodes(model))
        self.graphs = [model.graph, *(body for node in self.nodes for body in subgraphs(node))]
        self.initializers = {tensor.name: tensor for g in self.graphs for tensor in g.initializer}
        self.operators = {node.op_type for node in self.nodes}
        self.consumers: dict[str, list[Use]] = {}
        for node in self.nodes:
            for slot, name in enumerate(node.input[:]):
                self.consumers.setdefault(name, []).append((node, slot))
        self._uses: dict[tuple[str, object], list[Use]] = {}

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        """The shapes that the file states, with 0 for an open size."""
        shapes = {name: tensor.dims[:] for name, tensor in self.initializers.items()}
        for graph in self.graphs:
            for value in (*graph.input, *graph.value_info):
                is_tensor = value.type.HasField("tensor_type")
                shapes.setdefault(value.name, TensorType.of(value).sizes if is_tensor else [])
        for node in self.nodes:
            if node.op_type in SHAPE_PRESERVING_OPS and node.input:
                shapes.setdefault(node.output[0], shapes.get(node.input[0], []))
        return shapes

    @cached_property
    def mentioned_sizes(self) -> list[int]:
        """The sizes in the file's shapes and in its lists of integers, commonest first."""
        found = Counter(size for shape in self.shapes.values() for size in shape)
        for name, tensor in self.initializers.items():
            if tensor.data_type == onnx.TensorProto.INT64:
                found.update(self.constant(name).ravel()[:8].tolist())
        return [size for size, _ in found.most_common() if size > 1]

    def constant(self, name: str) -> NDArray[Any]:
        """The values of a small stored tensor, or none for any other tensor."""
        tensor = self.initializers.get(name)
        if tensor is None or lacks_values(tensor) or tensor.data_type == onnx.TensorProto.STRING:
            return np.zeros(0)
        return onnx.numpy_helper.to_array(tensor)

    def uses(self, name: str, through: Callable[[Use], bool] = _passes_values_on) -> list[Use]:
        """The consumers of `name`, and of the tensors downstream of it, nearest first.

        The walk continues past a node only if `through` accepts it. By default that is a node which
        passes the values on, so in `ids -> Cast -> Gather` the Gather is a use of `ids`.
        """

        def downstream(tensor: str) -> Iterator[str]:
            for node, slot in self.consumers.get(tensor, ()):
                if through((node, slot)):
                    yield from filter(None, node.output[:])
                if node.op_type in ("Loop", "Scan"):  # the tensor goes on as an input of the body
                    yield from (v.name for body in subgraphs(node) for v in body.input[slot:][:1])

        if (name, through) not in self._uses:
            tensors = reversed(reachable([name], downstream))
            self._uses[name, through] = [use for t in tensors for use in self.consumers.get(t, ())]
        return self._uses[name, through]

    def index_limit(self, name: str) -> int | None:
        """The number of rows in the smallest table that `name` indexes."""
        limits = []
        for node, slot in self.uses(name):
            if node.op_type in LOOKUPS and slot == 1:
                table, axis = 0, _int_attribute(node, "axis")
            elif (node.op_type, slot) in FUSED_LOOKUPS:
                table, axis = FUSED_LOOKUPS[node.op_type, slot]
            else:
                continue
            shape = self.shapes.get(node.input[table], []) if table < len(node.input) else []
            if -len(shape) <= axis < len(shape):
                limits.append(shape[axis])
        return min(filter(None, limits), default=None)

    def is_token(self, name: str) -> bool:
        """Whether `name` picks rows of an embedding, where a negative number means nothing."""
        return any(
            (node.op_type, slot) in FUSED_LOOKUPS
            or (
                (node.op_type, slot, _int_attribute(node, "axis")) == ("Gather", 1, 0)
                and len(self.shapes.get(node.input[0], [])) == 2
                and len(self.shapes.get(name, [])) == 2
            )
            for node, slot in self.uses(name)
        )

    def is_mask(self, name: str) -> bool:
        """Whether `name` reaches an operator's mask, or is subtracted from 1 as a mask is."""
        return len(self.shapes.get(name, [])) > 1 and any(
            (node.op_type, slot) in MASK_SLOTS
            or (
                (node.op_type, slot) == ("Sub", 1)
                and self.constant(node.input[0]).dtype.kind == "f"
                and self.constant(node.input[0]).ravel().tolist() == [1]
            )
            for node, slot in self.uses(name)
        )

    def is_shape(self, name: str) -> bool:
        return any((node.op_type, slot) == ("Reshape", 1) for node, slot in self.uses(name))

    def is_divisor(self, name: str) -> bool:
        return any(node.op_type in ("Div", "Mod") and slot == 1 for node, slot in self.uses(name))

    def controls_workload(self, name: str) -> bool:
        """Whether the values in `name` set a tensor's size or a loop's length."""
        return any((n.op_type, slot) in SIZE_SLOTS for n, slot in self.uses(name, _reads_values))

    def quantised_range(self, name: str) -> tuple[float, float] | None:
        """The lowest and the highest value that the quantiser of `name` can represent."""
        for node, slot in self.uses(name):
            if (node.op_type, slot) == ("QuantizeLinear", 0):
                scale = self.constant(node.input[1]).astype(float)
                has_zero = len(node.input) > 2 and node.input[2]
                zero = self.constant(node.input[2]) if has_zero else np.zeros(1, np.uint8)
                if scale.size and zero.size and zero.dtype.kind in "iu":
                    limits, zero_point = np.iinfo(zero.dtype), float(zero.mean())
                    return (limits.min - zero_point) * scale.max(), (
                        limits.max - zero_point
                    ) * scale.max()
        return None

    def size(self, name: str, axis: int, rank: int) -> int | None:
        """The size that an open axis must have to fit the weight of a MatMul, Gemm or Conv."""
        for node, slot in self.uses(name, _keeps_shape):
            weight = self.shapes.get(node.input[1], []) if slot == 0 and node.input[1:] else []
            if len(weight) < 2:
                continue
            if node.op_type == "MatMul" and axis == rank - 1:
                return weight[-2] or None
            if node.op_type == "Gemm" and axis == 1 - _int_attribute(node, "transA"):
                return weight[_int_attribute(node, "transB")] or None
            if node.op_type == "Conv" and axis == 1:
                return weight[1] * (_int_attribute(node, "group") or 1) or None
        return None

    def keys(self, name: str) -> list[str] | list[int]:
        """The vocabulary of the operator that looks `name` up, such as a LabelEncoder."""
        for node, _ in self.uses(name):
            for attribute in node.attribute:
                if attribute.name in WORD_LISTS and attribute.strings:
                    return [text(word) for word in attribute.strings]
                if attribute.name in ("keys_int64s", "cats_int64s", "int64_vocabulary"):
                    return list(attribute.ints)
        return []

    def conditions(self) -> list[Condition]:
        """The distinct conditions of the model's If nodes."""
        producers = {name: node for node in self.nodes for name in node.output[:] if name}
        flags = dict.fromkeys(node.input[0] for node in self.nodes if node.op_type == "If")
        return list(dict.fromkeys(self._condition(flag, producers) for flag in flags))

    def _condition(self, flag: str, producers: dict[str, onnx.NodeProto]) -> Condition:
        """Walk upstream from `flag`. Beyond a Shape or Size node, only shapes matter to it."""

        def upstream(step: tuple[str, bool]) -> list[tuple[str, bool]]:
            name, by_shape = step
            if (node := producers.get(name)) is None:
                return []
            return [(source, by_shape or not _reads_values((node, 0))) for source in node.input[:]]

        seen = dict.fromkeys(reversed(reachable([(flag, False)], upstream)))
        thresholds: list[float] = []
        for name, by_shape in seen:
            if not by_shape and (node := producers.get(name)) and node.op_type in COMPARISONS:
                thresholds += [float(v) for n in node.input for v in self.constant(n).flat[:1]]
        inputs = {value.name for value in self.model.graph.input}
        return Condition(
            frozenset(name for name in inputs if (name, False) in seen),
            frozenset(name for name in inputs if (name, True) in seen),
            tuple(dict.fromkeys(value for value in thresholds if abs(value) < 2**31)),
        )


def _int_attribute(node: onnx.NodeProto, name: str) -> int:
    return next((int(attribute.i) for attribute in node.attribute if attribute.name == name), 0)
