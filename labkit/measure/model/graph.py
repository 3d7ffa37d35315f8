"""A graph's structure as plain values, and ways to walk an ONNX file."""

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import onnx

from labkit.allocation import gc_paused
from labkit.text import Displayed, Table

# `field[:]` appears below because looping over a protobuf field is several times slower.

T = TypeVar("T", bound=Hashable)

STANDARD_DOMAINS = ("", "ai.onnx")
_NUMERIC_ATTRIBUTES = {onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.FLOAT}


def text(name: str | bytes) -> str:
    """A name from a file. Protobuf hands back bytes when it is not valid UTF-8."""
    # Each stage of a history repeats most names, and one copy of each is quicker to compare.
    return sys.intern(name) if isinstance(name, str) else name.decode(errors="backslashreplace")


def label(domain: str, op_type: str) -> str:
    """An operator, with its domain when that is not the standard one."""
    return op_type if domain in STANDARD_DOMAINS else f"{domain}.{op_type}"


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """The bodies of an If, Loop or Scan."""
    bodies = []
    for attribute in node.attribute[:]:
        if attribute.HasField("g"):
            bodies.append(attribute.g)
        if attribute.graphs:
            bodies.extend(attribute.graphs)
    return bodies


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Every node in the file: top level, nested graphs and local functions."""
    pending = [model.graph.node, *(function.node for function in model.functions)]
    while pending:
        for node in pending.pop(0)[:]:
            yield node
            for body in subgraphs(node):
                pending.append(body.node)


def all_graphs(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    yield model.graph
    for node in all_nodes(model):
        yield from subgraphs(node)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor stored in the file. A sparse one gives two: its values and their indices."""
    for stored in stored_tensors(model):
        if isinstance(stored, onnx.TensorProto):
            yield stored
        else:
            yield stored.values
            if stored.HasField("indices"):
                yield stored.indices


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto | onnx.SparseTensorProto]:
    """The initializers of every graph, and the tensors in attributes and in their defaults."""
    graphs = [model.graph]
    attributes = [default for function in model.functions for default in function.attribute_proto]
    attributes += [attribute for node in all_nodes(model) for attribute in node.attribute[:]]
    in_attributes: list[onnx.TensorProto | onnx.SparseTensorProto] = []
    for attribute in attributes:
        if attribute.type in _NUMERIC_ATTRIBUTES:
            continue
        if attribute.HasField("g"):
            graphs.append(attribute.g)
        if attribute.HasField("t"):
            in_attributes.append(attribute.t)
        if attribute.HasField("sparse_tensor"):
            in_attributes.append(attribute.sparse_tensor)
        graphs += attribute.graphs
        in_attributes += [*attribute.tensors, *attribute.sparse_tensors]
    for graph in graphs:
        yield from graph.initializer
        yield from graph.sparse_initializer
    yield from in_attributes


def overridable(model: onnx.ModelProto) -> list[str]:
    """The inputs that have a default value, which a caller may replace.

    Before IR 4 every weight had to be listed as an input, and none could be overridden.
    """
    stored = {tensor.name for tensor in model.graph.initializer if model.ir_version >= 4}
    return [value.name for value in model.graph.input if value.name in stored]


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, then the outer tensors that its bodies use without listing them."""
    names = node.input[:]
    for body in subgraphs(node):
        names += outer_reads(body)
    return names


def outer_reads(body: onnx.GraphProto) -> list[str]:
    """The tensors that a body uses and does not define."""
    own = {value.name for value in body.input} | {value.name for value in body.initializer}
    own.update(name for inner in body.node for name in inner.output)
    used = [name for inner in body.node for name in reads(inner)]
    used += [value.name for value in body.output]
    return [name for name in dict.fromkeys(used) if name and name not in own]


def reachable(starts: Iterable[T], step: Callable[[T], Iterable[T]]) -> list[T]:
    """`starts`, and everything that repeated `step`s lead to, each once.

    This is the one graph walk. With a `step` from a node to the producers of its inputs, it goes
    upstream. Each item comes after those that it leads to, so the nodes are then in an order in
    which they can run. It uses no recursion, since a graph can be thousands of nodes deep.
    """
    order: list[T] = []
    seen: set[T] = set()
    path: list[T] = []  # from a start to the item that is being visited
    pending = [iter(list(starts))]  # what is left of the starts, and of each step along the path
    while pending:
        for item in pending[-1]:
            if item not in seen:
                seen.add(item)
                path.append(item)
                pending.append(iter(list(step(item))))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


@dataclass(frozen=True, slots=True)
class Node:
    """One node. An input left out is an empty name; `attributes` are serialised, by name."""

    op_type: str
    domain: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, bytes] = field(repr=False, hash=False)

    @classmethod
    def of(cls, node: onnx.NodeProto) -> "Node":
        return cls(
            text(node.op_type),
            text(node.domain),
            text(node.name),
            tuple(map(text, reads(node))),
            tuple(map(text, node.output[:])),
            {attribute.name: attribute.SerializeToString() for attribute in node.attribute[:]},
        )

    @property
    def standard(self) -> bool:
        return self.domain in STANDARD_DOMAINS

    @property
    def channels_last(self) -> bool:
        """Whether the runtime has moved this node to NHWC."""
        if self.op_type.startswith("Nhwc") or self.domain == "com.ms.internal.nhwc":
            return True
        flag = self.attributes.get("channels_last")
        return flag is not None and bool(onnx.AttributeProto.FromString(flag).i)

    @property
    def label(self) -> str:
        return label(self.domain, self.op_type)


@dataclass(frozen=True, repr=False)
class Graph(Displayed):
    """The top-level graph, in file order. `inputs` are the ones a caller must feed."""

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    initializers: frozenset[str]
    outline: onnx.ModelProto = field(default_factory=onnx.ModelProto, compare=False)

    @classmethod
    @gc_paused()
    def of(cls, model: onnx.ModelProto) -> "Graph":
        graph = model.graph
        weights = {text(tensor.name) for tensor in graph.initializer}
        weights.update(text(tensor.values.name) for tensor in graph.sparse_initializer)
        return cls(
            tuple(map(Node.of, graph.node)),
            tuple(text(value.name) for value in graph.input if text(value.name) not in weights),
            tuple(text(value.name) for value in graph.output),
            frozenset(weights),
            model,
        )

    @property
    def op_types(self) -> list[str]:
        return [node.op_type for node in self.nodes]

    @property
    def count(self) -> dict[str, int]:
        return dict(Counter(self.op_types))

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def producers(self) -> dict[str, int]:
        """For each computed tensor, the index of the node that makes it."""
        return {name: i for i, node in enumerate(self.nodes) for name in node.outputs if name}

    @cached_property
    def consumers(self) -> dict[str, list[int]]:
        """For each tensor that is read, the indices of the nodes that read it."""
        consumers: dict[str, list[int]] = {}
        for index, node in enumerate(self.nodes):
            for name in dict.fromkeys(filter(None, node.inputs)):
                consumers.setdefault(name, []).append(index)
        return consumers

    @cached_property
    def constants(self) -> frozenset[str]:
        """The initializers, and every tensor computed from them alone."""
        known = {"", *self.initializers}
        for node in self.nodes:
            if known.issuperset(node.inputs):
                known.update(node.outputs)
        return frozenset(known)

    def table(self) -> Table:
        title = f"{len(self.nodes)} nodes, {len(self.initializers)} initializers"
        if len(self.nodes) > 30:
            counts = Counter(node.label for node in self.nodes)
            return Table(["Operator", "Nodes"], counts.most_common(), title)
        rows = [(n.label, ", ".join(n.inputs), ", ".join(n.outputs)) for n in self.nodes]
        return Table(["Operator", "Reads", "Writes"], rows, title)
