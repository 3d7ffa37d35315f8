"""A matched subgraph, copied out of its model so that it can be edited and optimised alone."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper, version_converter

from labkit.explain.why.patterns import Call, Match, Term, survives
from labkit.explain.why.source import Source, proto_of
from labkit.measure.model import lacks_values
from labkit.measure.model.graph import Graph, Node, reachable
from labkit.measure.model.tensor_types import Axis, TensorType

# These only move or convert values, so they are left out when we say what a pattern becomes.
DATA_MOVEMENT_OPS = {"Shape", "Gather", "Slice", "Concat", "Reshape", "Expand", "Transpose", "Cast"}
DATA_MOVEMENT_OPS |= {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Identity"}
DATA_MOVEMENT_OPS |= {"Flatten", "Squeeze", "Unsqueeze"}
DUMMY_CONSUMER = "Abs"  # replaces outside consumers: it takes any type, and never fuses
COPY = "Sum"  # of one input. The runtime would remove an Identity.
CONTEXT_DEPTH = 3  # how many nodes away from a match the fusions around it are followed


class Piece:
    """A match's nodes, and everything else about the model that may affect their fusion.

    The inner tensors get new names, so that the piece can go back into the model beside any old
    node that still has another consumer.

    An experiment may edit the nodes, or set these fields: `exposed` (inner tensors that are graph
    outputs), `shared` (those with a consumer outside), `neighbours`, `frozen`, `retyped`,
    `reshaped` and `opset`.
    """

    def __init__(self, source: Source, match: Match) -> None:
        self.source, self.match, self._counter = source, match, count()
        self._inner_names = {node.outputs[0]: self._new_name() for node in match.nodes[:-1]}
        self._producers: dict[str, Node] = {}
        for node in match.nodes:
            self._put(_renamed(node, self._inner_names))
        self._names = {name: self._inner_names.get(t, t) for name, t in match.names.items()}
        self.constants: dict[str, onnx.TensorProto] = {}
        self.exposed = [name for name in self._inner_names if name in source.outputs]
        self.shared = [name for name in self._inner_names if self.other_consumers(name)]
        near = [source.producers.get(match.names["x"]), *source.consumers[match.output]]
        self.neighbours = [n for n in near if n and n.label in match.pattern.neighbours]
        self.frozen = False  # if true, weights are initializers only, and not graph inputs
        self.retyped: dict[int, int] = {}
        self.reshaped: dict[str, tuple[Axis, ...]] = {}  # these become inputs of the given shapes
        self.opset = source.opset

    # Reading it.

    @property
    def nodes(self) -> list[Node]:
        """The nodes upstream of the result, in topological order."""
        return _upstream(self._producers.get, [self.match.output])

    @property
    def float_type(self) -> np.dtype[Any]:
        elements = (self.source.type_of(node.outputs[0]).element for node in self.match.nodes)
        dtypes = [helper.tensor_dtype_to_np_dtype(element) for element in elements]
        return next((dtype for dtype in dtypes if dtype.kind == "f"), dtypes[-1])

    @property
    def input_weights(self) -> list[str]:
        """The weights that are also, or only, inputs of the graph."""
        source, x = self.source, self.match.names["x"]
        read = [name for node in self._with_constants(self.nodes) for name in node.inputs]
        fed = (n for n in read if n in source.overridable or n in source.graph.inputs)
        return [name for name in dict.fromkeys(fed) if name != x and source.is_weight(name)]

    @property
    def context(self) -> list[Node]:
        """The nodes outside the match that the runtime has fused with some of its own."""
        source, found = self.source, []
        before = [name for node in self.match.nodes for name in node.inputs]
        before = [name for name in before if name not in self._inner_names]
        after = [self.match.output]
        for _ in range(CONTEXT_DEPTH):
            producers = [source.producers[name] for name in filter(source.is_fused_away, before)]
            readers = [n for t in filter(source.is_fused_away, after) for n in source.consumers[t]]
            before = [name for node in producers for name in node.inputs]
            after = [name for node in readers for name in node.outputs]
            found += producers + readers
        return [node for node in dict.fromkeys(found) if node not in self.match.nodes]

    @property
    def has_laid_out_skip(self) -> bool:
        return self.match.pattern.layout and self.source.is_laid_out(self.match.names["skip"])

    def other_consumers(self, tensor: str) -> list[Node]:
        return [node for node in self.source.consumers[tensor] if node not in self.match.nodes]

    def survives(self, optimised: Graph) -> bool:
        own = [
            node
            for node in self.nodes
            if node.op_type not in DATA_MOVEMENT_OPS and not is_copy(node)
        ]
        # If a last QuantizeLinear is left, the result is still computed in float, by any kernel.
        last = self._producers.get(self.match.output)
        own += [last] if last and last.op_type == "QuantizeLinear" else []
        return survives(self.match.pattern, own, optimised)

    def compute_operators(self, optimised: Graph) -> tuple[str, ...]:
        """The operators that do a piece's work in its optimised model."""
        hidden = {*DATA_MOVEMENT_OPS, DUMMY_CONSUMER}
        if self.match.names.get("Transpose"):  # the pattern is about that node
            hidden.remove("Transpose")
        computing = (n for n in optimised.nodes if not optimised.constants.issuperset(n.outputs))
        return tuple(n.op_type for n in computing if n.op_type not in hidden and not is_copy(n))

    # Changing it.

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Add a node, and return its output."""
        node = Node.of(helper.make_node(op_type, inputs, [self._new_name()], **attributes))
        return self._put(node)

    def constant(self, value: ArrayLike, dtype: Any = np.int64) -> str:
        name = self._new_name()
        self.constants[name] = numpy_helper.from_array(np.asarray(value, dtype), name)
        return name

    def substitute(self, name: str, tensor: str) -> None:
        """Make the pattern's own nodes read `tensor` in place of `name`."""
        for node in list(self._producers.values()):
            if node.op_type not in DATA_MOVEMENT_OPS and node.outputs[0] != tensor:
                self._put(replace(node, inputs=_renamed(node, {name: tensor}).inputs))
        self._names = {key: tensor if old == name else old for key, old in self._names.items()}

    def rewrite(self, tensor: str, term: Term, **given: str) -> None:
        """Compute one of the match's tensors as `term`, which may use its old value."""
        tensor = self._inner_names.get(tensor, tensor)
        if tensor not in self._producers:  # it comes from outside, as a weight does
            self.substitute(tensor, self._write(term, self._names))
            return
        old = self._put(replace(self._producers[tensor], outputs=(self._new_name(),)))
        names = {name: old if t == tensor else t for name, t in self._names.items()} | given
        self._put(replace(self._producers.pop(self._write(term, names)), outputs=(tensor,)))

    def append_node(self, op_type: str, *inputs: str, after: str = "", **attributes: Any) -> None:
        """Pass the result, or the inner tensor `after`, through one more node."""
        output = after or self.match.output
        old = self._put(replace(self._producers[output], outputs=(self._new_name(),)))
        last = self._producers.pop(self.add(op_type, old, *inputs, **attributes))
        self._put(replace(last, outputs=(output,)))

    def edit(self, op_types: Iterable[str], change: Callable[[Node], Node]) -> None:
        for node in self.nodes:
            if node.op_type in op_types:
                self._put(change(node))

    def reduce_last_axis(self) -> None:
        axes = helper.make_attribute("axes", [-1]).SerializeToString()
        if self.source.opset < 18:
            self.edit(
                ["ReduceMean"], lambda n: replace(n, attributes=n.attributes | {"axes": axes})
            )
        else:
            self.edit(
                ["ReduceMean"], lambda n: replace(n, inputs=(n.inputs[0], self.constant([-1])))
            )

    def include_context(self) -> None:
        """Put back what the piece has around it in the model, as far as that affects fusion."""
        self.neighbours = list(dict.fromkeys([*self.neighbours, *self.context]))
        if self.has_laid_out_skip:
            # A second Conv gives the skip its layout. The Neg keeps the runtime from merging the
            # two, and the Relu keeps the second from taking in the Add.
            conv = next(node for node in self.nodes if node.op_type == "Conv")
            inputs = (self.add("Neg", conv.inputs[0]), *conv.inputs[1:])
            second = self._put(replace(conv, inputs=inputs, outputs=(self._new_name(),)))
            old, self._names["skip"] = self._names["skip"], self.add("Relu", second)
            self.edit(["Add", "Sum"], lambda node: _renamed(node, {old: self._names["skip"]}))

    def _write(self, term: Term, names: Mapping[str, str]) -> str:
        """Add the nodes that compute `term`, and return the name of their result."""
        if isinstance(term, float):
            return self.constant(term, self.float_type)
        if not isinstance(term, Call):
            return names.get(term) or self._write(self.match.pattern.steps[term][0][0], names)
        op_type = names.get(term.operator, term.operator)
        inputs = tuple(self._write(argument, names) for argument in term.arguments)
        old = next((node for node in reversed(self.nodes) if node.op_type == op_type), None)
        rest = old.inputs[len(inputs) :] if old and term.open_ended else ()
        attributes = old.attributes if old else {}
        return self._put(Node(op_type, "", "", inputs + rest, (self._new_name(),), attributes))

    def _put(self, node: Node) -> str:
        output = node.outputs[0]
        self._producers[output] = replace(node, name=f"{output}/{node.op_type}")
        return output

    def _new_name(self) -> str:
        taken = self.source.graph
        names = (f"{self.match.output}_{number}" for number in self._counter)
        return next(n for n in names if n not in taken.producers and n not in taken.consumers)

    # Making a model of it.

    def model(self) -> onnx.ModelProto:
        """The piece alone. Large weights, which an outline lacks, get random values."""
        model = self._outline()
        # The runtime checks that a bias's scales follow from the others, so those must be real.
        scales = {n.input[1] for n in model.graph.node if n.op_type == "DequantizeLinear"}
        for tensor in model.graph.initializer:
            if lacks_values(tensor) and tensor.name in scales:
                tensor.CopyFrom(self.source.vectors.get(tensor.name, tensor))
            if lacks_values(tensor) or tensor.data_type in self.retyped:
                element = self.retyped.get(tensor.data_type, tensor.data_type)
                values = _values(tensor).astype(helper.tensor_dtype_to_np_dtype(element))
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        if self.opset != self.source.opset:
            model = version_converter.convert_version(model, self.opset)
        return model

    def signature(self) -> Hashable:
        """Equal for two pieces that differ only in their names and their weights' values."""
        graph, numbers = self._outline().graph, dict[str, int]()

        def numbered(*names: str) -> tuple[int, ...]:
            return tuple(numbers.setdefault(name, len(numbers)) for name in names)

        items: list[Hashable] = [
            (n.op_type, numbered(*n.input, *n.output), *map(str, n.attribute)) for n in graph.node
        ]
        for value in (*graph.input, *graph.output):
            found = TensorType.of(value)
            names = numbered(value.name, *found.symbols)
            items.append((names, found.element, found.shape is None, *found.sizes))
        for stored in graph.initializer:
            value_matters = np.prod(stored.dims) == 1 or stored.data_type == onnx.TensorProto.INT64
            content = _values(stored).tobytes() if value_matters else b""
            items.append((numbered(stored.name), stored.data_type, *stored.dims, content))
        context = tuple(node.op_type for node in self.context)
        return (self.match.pattern, context, self.has_laid_out_skip, *items)

    def _outline(self) -> onnx.ModelProto:
        """The piece as a model, with its graph outputs and outside consumers reproduced."""
        source, graph = self.source, onnx.GraphProto(name="piece")
        nodes = self._with_constants([*self.nodes, *self.neighbours])
        made = {name for node in nodes for name in node.outputs}
        edge = [self.match.output, *(name for node in self.neighbours for name in node.outputs)]
        outputs = [self._inner_names[name] for name in self.exposed]
        outputs += [name for name in edge if name in source.outputs]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name in made)
        read_outside = [self._inner_names[name] for name in self.shared]
        inside = {*self.match.nodes, *self.neighbours}
        for name in edge:
            # This stops at the first outside reader, of which a neighbour may have thousands.
            if any(node not in inside for node in source.consumers[name]) or not (
                source.consumers[name] or name in source.outputs
            ):
                read_outside.append(name)
        graph.node.extend(map(proto_of, nodes))
        for name in read_outside:
            if name in made:
                graph.node.append(helper.make_node(DUMMY_CONSUMER, [name], [f"{name}/read"]))
                graph.output.add(name=f"{name}/read")
        fed = self.input_weights
        for name in dict.fromkeys(n for node in nodes for n in node.inputs if n and n not in made):
            declared = source.type_of(name)
            stored = self.constants.get(name) or source.stored.get(name)
            if stored is None and name in fed and self.frozen:
                stored = onnx.TensorProto(data_type=declared.element, dims=declared.sizes)
            if name in self.reshaped:
                declared, stored = replace(declared, shape=self.reshaped[name]), None
            if stored is None or (name in fed and not self.frozen):
                element = self.retyped.get(declared.element, declared.element)
                graph.input.append(helper.make_tensor_value_info(name, element, declared.shape))
            if stored is not None:
                graph.initializer.append(stored)
                graph.initializer[-1].name = name
        outline = source.model.outline
        return helper.make_model(
            graph, opset_imports=outline.opset_import, ir_version=max(outline.ir_version, 4)
        )

    def _with_constants(self, nodes: list[Node]) -> list[Node]:
        """`nodes` and the model's nodes that compute their weights, each after its inputs."""
        source, own = self.source, {name: node for node in nodes for name in node.outputs}

        def producer(name: str) -> Node | None:
            is_constant = name in source.graph.constants and name not in self.reshaped
            return own.get(name) or (source.producers.get(name) if is_constant else None)

        return _upstream(producer, [node.outputs[0] for node in nodes])


def is_copy(node: Node) -> bool:
    return node.op_type == COPY and len(node.inputs) == 1


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    inputs, outputs = (tuple(names.get(n, n) for n in end) for end in (node.inputs, node.outputs))
    return replace(node, inputs=inputs, outputs=outputs)


def _upstream(producer: Callable[[str], Node | None], tensors: list[str]) -> list[Node]:
    """The nodes upstream of `tensors`, each after the producers of its inputs."""

    def producing(names: Iterable[str]) -> list[Node]:
        return list(filter(None, map(producer, names)))

    return reachable(producing(tensors), lambda node: producing(node.inputs))


def _values(tensor: onnx.TensorProto) -> np.ndarray[Any, Any]:
    if not lacks_values(tensor):
        return numpy_helper.to_array(tensor)
    # Between 0 and 1: positive, as variances and scales must be, and 0 if cast for a zero point.
    return np.random.default_rng(0).random(tuple(tensor.dims), np.float32) * 0.9 + 0.05
