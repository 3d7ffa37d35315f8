"""Which tensor of one model corresponds to which of another: by name, or else by structure."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from itertools import product

import onnx

from labkit.explain.quantised import quantised_names
from labkit.explain.renaming import SAME_VALUES
from labkit.explain.tensors import Optimised
from labkit.measure.model.graph import Node

Pairs = dict[str, str]  # a tensor of the first model, and its counterpart in the second

MIN_DISTINCTIVE_SIZE = 16  # values in a weight that can tell a node from all others
COMMUTATIVE = {"Add", "Mul", "Max", "Min", "Sum", "And", "Or"}
COPIES = {"Identity", "Cast"}  # one exporter adds these where another does not
FOLDABLE = {"BatchNormalization", "Add", "Mul"}  # an exporter may fold these into the node before


def match_levels(first: Optimised, second: Optimised) -> Pairs:
    """Pair the tensors of one file at two levels."""
    theirs = dict(second.by_source_name)
    # A tensor that is gone can still be read from the output of an Identity or a Transpose of it.
    for node in reversed(second.source.graph.nodes):
        if node.op_type in SAME_VALUES and node.outputs[0] in theirs:
            theirs.setdefault(node.inputs[0], theirs[node.outputs[0]])
    return _match_by_name(first.by_source_name, theirs)


def _match_by_name(ours: Mapping[str, str], theirs: Mapping[str, str]) -> Pairs:
    return {name: theirs[own] for own, name in ours.items() if own in theirs}


def match_tensors(first: Optimised, second: Optimised) -> Pairs:
    """Pair the tensors of two files, which may name or number them differently.

    An exporter can reuse a name such as `123` for another tensor. So the graphs are first matched
    by structure alone, and names are trusted only if at least half agree with that match.
    """
    ours, theirs = _Structure(first), _Structure(second)
    inputs = {name: name for name in first.graph.inputs}
    found = _match_by_structure(ours, theirs, inputs)
    named = _match_by_name(first.by_source_name, second.by_source_name)
    inner = [name for name in found if name in named and name not in first.graph.outputs]
    file_pairs: Pairs = {}
    if 2 * sum(named[name] == found[name] for name in inner) >= len(inner):
        found = _match_by_structure(ours, theirs, inputs | named)
        # A tensor that was fused away may still be there as its quantised copy.
        shared = first.source.graph.producers.keys() & second.source.graph.producers.keys()
        file_pairs = {name: name for name in sorted(shared)}
    found |= {name: name for name in first.graph.outputs}
    file_pairs |= {
        first.names[a]: second.names[b]
        for a, b in found.items()
        if a in first.names and b in second.names
    }
    return dict(pair for a, b in file_pairs.items() if (pair := _locate(first, a, second, b)))


def _locate(first: Optimised, a: str, second: Optimised, b: str) -> tuple[str, str] | None:
    """The optimised tensors to compare for the files' tensors `a` and `b`, if both are left."""
    ours, theirs = quantised_names(first.source.graph, a), quantised_names(second.source.graph, b)
    if ours and theirs:  # both quantise it, and those copies are paired in their own right
        ours, theirs = [], []
    left = [
        next(filter(None, map(model.by_source_name.get, names)), "")
        for model, names in ((first, ours or [a]), (second, theirs or [b]))
    ]
    return (left[0], left[1]) if all(left) else None


class _Structure:
    """A graph's nodes, described without the names of their tensors."""

    def __init__(self, model: Optimised) -> None:
        self.model, self.graph = model, model.graph
        order = dict.fromkeys(self.graph.producers[name] for name in model.readable)
        self.nodes = [self.graph.nodes[index] for index in order]
        self.digests = {name: self._digest(tensor) for name, tensor in model.weights.items()}

    def _digest(self, tensor: onnx.TensorProto) -> Hashable:
        copy = onnx.TensorProto.FromString(tensor.SerializeToString())
        values = onnx.numpy_helper.to_array(copy, str(self.model.saved.data_folder))
        content = repr(values.tolist()).encode() if values.dtype.hasobject else values.tobytes()
        return values.shape, zlib.crc32(content)

    def signature(self, node: Node) -> Hashable:
        """What a node does: its operator, attributes and weights."""
        return self.weighted(node), tuple(sorted(node.attributes.items()))

    def weighted(self, node: Node) -> Hashable:
        """A node's operator and weights. One exporter writes an attribute that another omits."""
        return node.label, tuple(self.digests[name] for name in node.inputs if name in self.digests)

    def position(self, node: Node, pairs: Mapping[str, str] | None = None) -> Hashable:
        """A node's operator and inputs. With `pairs`, the inputs get the other model's names."""
        names = [name if pairs is None else pairs.get(name, "") for name in self.activations(node)]
        return node.label, tuple(sorted(names) if node.op_type in COMMUTATIVE else names)

    def activations(self, node: Node) -> list[str]:
        return [
            self._skip_copies(name) for name in node.inputs if name and name not in self.digests
        ]

    def _skip_copies(self, name: str) -> str:
        while name in self.graph.producers:
            node = self.graph.nodes[self.graph.producers[name]]
            if node.op_type not in COPIES:
                break
            name = node.inputs[0]
        return name

    @cached_property
    def signatures(self) -> set[Hashable]:
        return set(map(self.signature, self.nodes))

    @cached_property
    def by_weights(self) -> dict[Hashable, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            found[self.weighted(node)].append(node)
        return dict(found)

    def consumers(self, name: str) -> list[Node]:
        nodes = [self.graph.nodes[index] for index in self.graph.consumers.get(name, ())]
        passed_on = [self.consumers(n.outputs[0]) if n.op_type in COPIES else [n] for n in nodes]
        return [node for found in passed_on for node in found]

    def with_folds(self, name: str) -> Iterator[tuple[str, set[str]]]:
        """A tensor and those that could be folded into it, each with its consumers' operators."""
        while True:
            consumers = self.consumers(name)
            yield name, {node.label for node in consumers}
            if len(consumers) != 1 or consumers[0].op_type not in FOLDABLE:
                return
            if self.activations(consumers[0]) != [name]:
                return
            name = consumers[0].outputs[0]


def _match_by_structure(ours: _Structure, theirs: _Structure, given: Pairs) -> Pairs:
    """Extend the `given` pairs downstream, from node to node.

    A node's possible peers are the other model's nodes with the same operator and already paired
    inputs. One that also has the same attributes and weights is preferred.
    """
    pairs = _match_by_weights(ours, theirs) | given
    at = defaultdict(list)
    for node in theirs.nodes:
        at[theirs.position(node)].append(node)
    taken = set(pairs.values())
    for node in ours.nodes:
        if next(filter(None, node.outputs)) in given:
            continue
        near = at[ours.position(node, pairs)]
        if same := [peer for peer in near if theirs.signature(peer) == ours.signature(node)]:
            peer = next((n for n in same if taken.isdisjoint(n.outputs)), same[0])
            found = dict(zip(node.outputs, peer.outputs, strict=False))
        else:
            unmatched = [peer for peer in near if taken.isdisjoint(peer.outputs)]
            # A peer that exactly matches another of our nodes is tried last.
            unmatched.sort(key=lambda peer: theirs.signature(peer) in ours.signatures)
            matches = (_match_changed_nodes(ours, node, theirs, peer) for peer in unmatched)
            found = next(filter(None, matches), {})
        found = {name: other for name, other in found.items() if name and name not in given}
        pairs |= found
        taken.update(found.values())
    reserved = set(given.values())
    return {name: other for name, other in pairs.items() if other not in reserved} | given


def _match_by_weights(ours: _Structure, theirs: _Structure) -> Pairs:
    """Pair nodes by their unique weights, so that matching resumes after a rewritten region."""
    pairs: Pairs = {}
    for key, (node, *others) in ours.by_weights.items():
        peers = theirs.by_weights.get(key, [])
        weights = [ours.model.weights[name] for name in node.inputs if name in ours.digests]
        sizes = [sum(weight.dims) for weight in weights]
        if not others and len(peers) == 1 and max(sizes, default=0) >= MIN_DISTINCTIVE_SIZE:
            pairs.update(zip(ours.activations(node), theirs.activations(peers[0]), strict=False))
            pairs.update(zip(node.outputs, peers[0].outputs, strict=False))
    return pairs


def _match_changed_nodes(ours: _Structure, node: Node, theirs: _Structure, peer: Node) -> Pairs:
    """Pair two nodes that have the same inputs, but other weights or attributes.

    One model may have folded a BatchNormalization into its Conv, whose output then corresponds to
    the other's BatchNormalization. So the first outputs with the same consumers are paired.
    """
    if len(node.outputs) > 1:
        return dict(zip(node.outputs, peer.outputs, strict=False))
    options = product(ours.with_folds(node.outputs[0]), theirs.with_folds(peer.outputs[0]))
    return next(
        (
            {a: b}
            for (a, our_consumers), (b, their_consumers) in options
            if our_consumers == their_consumers
        ),
        {},
    )
