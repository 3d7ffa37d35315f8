"""What is left in an optimised graph that costs time, and that no pattern describes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from labkit.explain.why.piece import DATA_MOVEMENT_OPS
from labkit.measure.model.graph import Graph, Node, reachable
from labkit.timing.layout import CONVS, layout_of

LAYOUT_PATTERNS = ("layout_break", "plain_conv")


@dataclass(frozen=True)
class Leftover:
    """One place in an optimised graph. `work` does its arithmetic, and `nodes` take its time."""

    pattern: str
    work: tuple[Node, ...]
    nodes: tuple[Node, ...]

    @property
    def kind(self) -> tuple[str, ...]:
        """Equal for two places that get the same sentence."""
        named = () if self.pattern == "plain_conv" else self.work
        return (self.pattern, *dict.fromkeys(node.op_type for node in named))


def leftovers(graph: Graph) -> Iterator[Leftover]:
    for work, edge in _between(graph, "DequantizeLinear", "QuantizeLinear", _is_float):
        kept = (node for node in work if node.op_type not in DATA_MOVEMENT_OPS)
        if computing := tuple(node for node in kept if layout_of(node) != "reorder"):
            yield Leftover("float_island", computing, (*work, *edge))
    for index, node in enumerate(graph.nodes):
        if node.op_type == "ConvInteger":
            yield Leftover("integer_conv", (node,), _integer_chain(graph, index))
    for work, edge in _between(graph, "ReorderOutput", "ReorderInput", _is_plain):
        yield Leftover("layout_break", work, edge)
    # NCHWc is only for images, whose Convs have weights of four axes.
    kernels = {tensor.name for tensor in graph.outline.graph.initializer if len(tensor.dims) == 4}
    for node in graph.nodes:
        if node.op_type in CONVS and _is_plain(node) and node.inputs[1] in kernels:
            yield Leftover("plain_conv", (node,), (node,))


def is_quantiser(node: Node) -> bool:
    return node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear", "DequantizeLinear")


def _is_float(node: Node) -> bool:
    return not is_quantiser(node)


def _is_plain(node: Node) -> bool:
    return layout_of(node) == "plain"


def _between(
    graph: Graph, start: str, end: str, inside: Callable[[Node], bool]
) -> Iterator[tuple[tuple[Node, ...], tuple[Node, ...]]]:
    """Each connected group of `inside` nodes from a `start` to an `end`, and those at its edge."""
    nodes, constants = graph.nodes, graph.constants
    # What follows a Shape is arithmetic on sizes, and what follows a weight is not stranded.
    live = [
        i for i, n in enumerate(nodes) if n.op_type != "Shape" and n.outputs[0] not in constants
    ]
    starts, ends = ({i for i in live if nodes[i].op_type == op_type} for op_type in (start, end))
    allowed = {i for i in live if inside(nodes[i])}
    after = reachable(starts, lambda i: allowed.intersection(_readers(graph, i)))
    before = reachable(ends, lambda i: allowed.intersection(_writers(graph, i)))
    left = allowed.intersection(after, before)
    for first in sorted(left):
        if first in left:
            group = reachable(
                [first], lambda i: left.intersection([*_readers(graph, i), *_writers(graph, i)])
            )
            left.difference_update(group)
            edge = {j for i in group for j in _writers(graph, i) if j in starts}
            edge |= {j for i in group for j in _readers(graph, i) if j in ends}
            yield _nodes(graph, group), _nodes(graph, edge)


def _integer_chain(graph: Graph, conv: int) -> tuple[Node, ...]:
    """A ConvInteger with its quantiser, and the Cast, the scale and the bias after it."""
    nodes = graph.nodes
    chain = [*(i for i in _writers(graph, conv) if is_quantiser(nodes[i])), conv]
    for op_type in ("Cast", "Mul", "Add"):
        for index in _readers(graph, chain[-1])[:1]:
            residual = op_type == "Add" and graph.constants.isdisjoint(nodes[index].inputs)
            if nodes[index].op_type == op_type and not residual:
                chain.append(index)
    return _nodes(graph, chain)


def _readers(graph: Graph, index: int) -> list[int]:
    return [i for name in graph.nodes[index].outputs for i in graph.consumers.get(name, ())]


def _writers(graph: Graph, index: int) -> list[int]:
    return [graph.producers[name] for name in graph.nodes[index].inputs if name in graph.producers]


def _nodes(graph: Graph, indices: Iterable[int]) -> tuple[Node, ...]:
    return tuple(graph.nodes[index] for index in sorted(indices))
