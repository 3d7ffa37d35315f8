"""What changed between two graphs, worked out from the tensors that they share.

A pass may replace nodes, but the tensors at the edge of what it replaced keep their names.
So the old nodes behind a new one are those found by walking back from its outputs, in the old
graph, until reaching tensors that the new graph still has. Nodes' own names play no part.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from labkit.allocation import gc_paused
from labkit.measure.model.graph import Graph, Node, reachable
from labkit.measure.model.tensor_types import tensor_types, with_shapes
from labkit.measure.shipping.portability import NCHWC

LAYOUT_OPS = {"ReorderInput", "ReorderOutput", "Cast", "Transpose"}

RewriteKind = Literal["folded", "removed", "fused", "replaced", "new"]


@dataclass(frozen=True)
class Rewrite:
    """Nodes `before` (indices in the old graph) became nodes `after` (indices in the new)."""

    kind: RewriteKind
    before: tuple[int, ...]
    after: tuple[int, ...]


@dataclass(frozen=True)
class Diff:
    """Every node of both graphs is in `kept` (new index to old) or in exactly one rewrite."""

    before: Graph
    after: Graph
    kept: dict[int, int]
    rewrites: tuple[Rewrite, ...]

    @property
    def removed(self) -> list[str]:
        return sorted(self.before.nodes[i].op_type for r in self.rewrites for i in r.before)

    @property
    def added(self) -> list[str]:
        return sorted(self.after.nodes[i].op_type for r in self.rewrites for i in r.after)

    def describe(self, rewrite: Rewrite) -> str:
        """`MatMul + Add became Gemm`."""
        old = _operator_names([self.before.nodes[i] for i in rewrite.before])
        new = _operator_names([self.after.nodes[i] for i in rewrite.after])
        phrases = {"folded": f"{old} became an initializer", "removed": f"{old} was removed"}
        return phrases.get(rewrite.kind, f"{old} became {new}" if old else f"{new} was added")


def _operator_name(node: Node) -> str:
    if node.domain == NCHWC:
        return f"NCHWc {node.op_type}"
    needs_prefix = node.channels_last and not node.op_type.startswith("Nhwc")
    return f"NHWC {node.op_type}" if needs_prefix else node.op_type


def _operator_names(nodes: list[Node]) -> str:
    names = [_operator_name(node) for node in nodes]
    if len(names) > 9:
        names = [f"{count} {name}" if count > 1 else name for name, count in Counter(names).items()]
    return " + ".join(names)


@gc_paused()
def diff(before: Graph, after: Graph) -> Diff:
    alias, layout_nodes = aliases(before, after)
    surviving = {*alias.values(), *after.initializers}
    unclaimed = set(range(len(before.nodes)))
    kept: dict[int, int] = {}
    rewrites = [Rewrite("new", (), (index,)) for index in sorted(layout_nodes)]
    dropped: list[int] = []

    for index, node in enumerate(after.nodes):  # most nodes are untouched, so match those first
        same = before.producers.get(node.outputs[0], -1) if node.outputs else -1
        if same in unclaimed and before.nodes[same] == node:
            kept[index] = same
            unclaimed.remove(same)

    regions = _changed_regions(after, alias, layout_nodes | kept.keys())
    if regions:
        surviving |= _duplicate_tensors(before, surviving)

    producers = before.producers

    def upstream(index: int) -> list[int]:
        inputs = before.nodes[index].inputs
        return [
            producers[n] for n in inputs if n not in surviving and producers.get(n) in unclaimed
        ]

    for region in regions:
        outputs = [alias[name] for i in region for name in after.nodes[i].outputs if name in alias]
        starts = [producers[name] for name in outputs if producers.get(name) in unclaimed]
        old = reachable(starts, upstream)[::-1]  # the last node comes first
        unclaimed.difference_update(old)
        old_index = _surviving_node(before, after, old, region)
        if old_index is None:
            kind: RewriteKind = "fused" if len(old) > 1 else "replaced" if old else "new"
            rewrites.append(Rewrite(kind, tuple(sorted(old)), tuple(region)))
        else:
            kept[region[0]] = old_index
            dropped += [index for index in old if index != old_index]

    gone = sorted([*dropped, *unclaimed])
    folded = _folded_nodes(before, after, gone)
    rewrites += [Rewrite("folded" if i in folded else "removed", (i,), ()) for i in gone]
    return Diff(before, after, kept, tuple(rewrites))


def _duplicate_tensors(before: Graph, surviving: set[str]) -> set[str]:
    """The old tensors that repeat a computation whose result the new graph keeps.

    CommonSubexpressionElimination removes these. The walk upstream must stop at them, or their
    producers would seem to have been fused into the next node.
    """
    first: dict[object, tuple[str, ...]] = {}
    same_as: dict[str, str] = {}
    for node in before.nodes:
        inputs = tuple(map(same_as.get, node.inputs, node.inputs))  # each as its first copy
        signature = (node.label, inputs, *sorted(node.attributes.items()))
        same_as.update(zip(node.outputs, first.setdefault(signature, node.outputs), strict=False))
    kept = {same_as[name] for name in surviving if name in same_as}
    return {name for name, original in same_as.items() if original in kept}


def _same_operation(a: Node, b: Node) -> bool:
    if a.label != b.label:
        return False
    # Saving writes out default attributes, and If bodies are saved with inferred shapes.
    shared = a.attributes.keys() & b.attributes.keys() - {"then_branch", "else_branch", "body"}
    return all(a.attributes[key] == b.attributes[key] for key in shared)


def _surviving_node(before: Graph, after: Graph, old: list[int], region: list[int]) -> int | None:
    """The node in `old` that is the region's one node, if only its neighbours were removed.

    `Relu -> Identity` becomes a Relu with the Identity's output name, which is a removal and not a
    fusion. `Conv -> BatchNormalization` also becomes one Conv, but its weights change, so that is a
    fusion and the result is None.
    """
    if len(region) > 1:
        return None
    new = after.nodes[region[0]]

    def weights(node: Node, graph: Graph) -> list[str]:
        return [name for name in node.inputs if name and name in graph.constants]

    for index in old:
        node = before.nodes[index]
        if not _same_operation(node, new):
            continue
        others = [before.nodes[i] for i in old if i != index]
        others_are_no_ops = all(
            other.op_type in ("Identity", "Dropout") or before.constants.issuperset(other.outputs)
            for other in others
        )
        grew = len(new.inputs) > len(node.inputs)  # as a Conv does when it takes in an Add
        unchanged = weights(node, before) == weights(new, after) and not grew
        # Equal names prove nothing if a neighbour brought weights to fold into them.
        absorbed = any(weights(other, before) and other.label != node.label for other in others)
        if others_are_no_ops or (unchanged and not absorbed):
            return index
    return None


def _folded_nodes(before: Graph, after: Graph, gone: list[int]) -> set[int]:
    """The removed nodes whose outputs became initializers, or were constants that went into one.

    A node whose result depends on the model's input was only left without a consumer. For example,
    ReshapeFusion stores a shape with a 0 for the batch, and the nodes that measured the batch go.
    """
    stored = {i for i in gone if not after.initializers.isdisjoint(before.nodes[i].outputs)}
    if not stored:
        return stored
    measures = {i: before.nodes[i].inputs[0] for i in gone if before.nodes[i].op_type == "Shape"}
    # Folding one shape can fix the next, so the new graph may know more sizes than the old.
    fixed = _fixed_tensors(before) | _fixed_tensors(after) if measures else set()
    known, constant = set(before.constants), set()
    for index in gone:
        node = before.nodes[index]
        if index in stored or known.issuperset(node.inputs) or measures.get(index) in fixed:
            constant.add(index)
            known.update(node.outputs)

    def upstream(index: int) -> list[int]:
        producers = (before.producers.get(name, -1) for name in before.nodes[index].inputs)
        return [producer for producer in producers if producer in constant]

    return set(reachable(stored, upstream))


def _fixed_tensors(graph: Graph) -> set[str]:
    """The tensors whose shape is the same for every input."""
    types = tensor_types(with_shapes(graph.outline).graph)
    return {name for name, found in types.items() if found.fixed}


def _changed_regions(after: Graph, alias: dict[str, str], matched: set[int]) -> list[list[int]]:
    """The unmatched new nodes, grouped where a tensor that the old graph lacks joins them."""
    regions, seen = [], set(matched)

    def neighbours(index: int) -> list[int]:
        node, linked = after.nodes[index], []
        for name in (*node.inputs, *node.outputs):
            if name not in alias and name in after.producers:
                linked += [after.producers[name], *after.consumers.get(name, ())]
        return [other for other in linked if other != index and other not in seen]

    for start in range(len(after.nodes)):
        if start not in seen:
            # Most regions are one node, and a graph can have thousands, so those skip the walk.
            regions.append(sorted(reachable([start], neighbours)) if neighbours(start) else [start])
            seen.update(regions[-1])
    return regions


def aliases(before: Graph, after: Graph) -> tuple[dict[str, str], set[int]]:
    """The old tensor that each new one stands for, and the new nodes that only change layout.

    Usually that is the tensor of the same name. But a layout pass renames every tensor that it
    touches, and would otherwise seem to turn a whole network into another in one rewrite.
    """
    alias = {name: name for name in (*after.inputs, *after.initializers)}
    alias |= {name: name for name in after.producers if name in before.producers}
    taken = {
        before.producers[name]
        for name, index in after.producers.items()
        if name in alias
        and after.nodes[index].op_type == before.nodes[before.producers[name]].op_type
    }
    layout_nodes = set()
    for index, node in enumerate(after.nodes):
        known = not alias.keys().isdisjoint(node.outputs)
        if not known and node.domain == NCHWC and (tensor := _nchwc_source_tensor(before, node)):
            alias[node.outputs[0]] = tensor
        elif (
            not known
            and (old_index := _find_renamed_node(before, after, node, alias, taken)) is not None
        ):
            taken.add(old_index)
            alias.update(zip(node.outputs, before.nodes[old_index].outputs, strict=False))
        elif node.op_type in LAYOUT_OPS and (input_alias := alias.get(node.inputs[0])):
            # A Cast or Transpose may do real work. It only changes the layout if its input and
            # its output stand for the same old tensor.
            output = node.outputs[0]
            if alias.get(output, input_alias) == input_alias:
                layout_nodes.add(index)
                alias[output] = input_alias
    return alias, layout_nodes


def _find_renamed_node(
    before: Graph, after: Graph, node: Node, alias: dict[str, str], taken: set[int]
) -> int | None:
    """The old node that applies the same operator to the same tensors as `node`.

    One that is not yet `taken` is preferred. A taken one means that the runtime copied the node.
    """
    inputs = [alias.get(name) for name in node.inputs]
    activations = [alias.get(name) for name in node.inputs if name not in after.constants] or inputs
    copied = None
    # On ARM, a Conv becomes NhwcFusedConv whether or not it has an activation.
    base_op = node.op_type.removeprefix("Nhwc")
    op_types = {base_op, "Conv"} if node.op_type == "NhwcFusedConv" else {base_op}
    consumers = before.consumers.get(activations[0] or "", []) if activations else []
    # Two Convs may read one tensor, and then only their weights tell them apart.
    for consumer in sorted(
        consumers, key=lambda i: -len({*before.nodes[i].inputs} & {*node.inputs})
    ):
        old = before.nodes[consumer]
        old_activations = [name for name in old.inputs if name not in before.constants] or [
            *old.inputs
        ]
        if consumer not in taken:
            if old_activations == activations and old.op_type in op_types:
                return consumer
        elif list(old.inputs) == inputs and _same_operation(old, node):
            copied = consumer
    return copied


def _nchwc_source_tensor(before: Graph, node: Node) -> str | None:
    """The old tensor that an NCHWc node computes.

    The runtime names such a node after the output of the node that it replaces. It may then fuse a
    following Add (as a fourth input) and a following activation into it. Each of those moves the
    answer one consumer downstream.
    """
    stem = node.name.rpartition("_nchwc")[0]
    tensor = stem if stem in before.producers else re.sub(r"_(bn|mul)$", "", stem)
    if tensor not in before.producers:
        return None
    head = before.nodes[before.producers[tensor]]
    took_add = len(node.inputs) > 3 >= len(head.inputs)
    took_activation = "activation" in node.attributes and "activation" not in head.attributes
    for _ in filter(None, (took_add, took_activation)):
        consumers = before.consumers.get(tensor)
        tensor = before.nodes[consumers[-1]].outputs[0] if consumers else tensor
    return tensor
