"""What happened between any two stages of a history, however many passes lie between them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import onnx

from labkit.measure.levels import Level
from labkit.measure.model.graph import subgraphs
from labkit.measure.passes.diff import Diff, Rewrite
from labkit.measure.passes.history import Stage

KIND_ORDER = ("fused", "replaced", "new", "removed", "folded")


def cause_name(name: str) -> str:
    """What a stage is called as the cause of a change. No pass runs at ORT_DISABLE_ALL."""
    return "Loading" if name == Level.DISABLE_ALL else name


@dataclass(frozen=True)
class Change(Rewrite):
    """A rewrite, with the passes that contributed to it."""

    passes: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    before: Stage
    after: Stage

    @cached_property
    def steps(self) -> list[Stage]:
        """The stages that lead from `before`, up to and including `after`."""
        steps, stage = list[Stage](), self.after
        while stage is not self.before and stage.previous:
            steps.insert(0, stage)
            stage = stage.previous
        return steps

    @cached_property
    def changes(self) -> list[Change]:
        """The rewrites between the two stages, merged where they build on one another.

        If one pass fuses Conv + BatchNormalization and a later one adds the Relu, that is one
        change of three nodes. The merging is a union-find over `Origin.key`: each rewrite joins the
        nodes that it removed and the nodes that it added into one set.
        """
        parent: dict[str, str] = {}

        def root(key: str) -> str:
            while parent.setdefault(key, key) != key:
                parent[key] = parent[parent[key]]  # or a large fusion would leave a long path
                key = parent[key]
            return key

        all_rewrites = []
        for previous, stage in zip([self.before, *self.steps], self.steps, strict=False):
            for rewrite in stage.diff.rewrites:
                keys = [previous.origins[index].key for index in rewrite.before]
                keys += [stage.origins[index].key for index in rewrite.after]
                parent.update({root(key): root(keys[-1]) for key in keys})
                all_rewrites.append((keys[-1], cause_name(stage.name), rewrite))
        rewrites_by_root = defaultdict(list)
        for key, name, rewrite in all_rewrites:
            rewrites_by_root[root(key)].append((name, rewrite))
        members: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, stage in enumerate((self.before, self.after)):
            for index, origin in enumerate(stage.origins):
                if origin.key in parent:
                    members[root(origin.key)][side].append(index)
        changes = []
        for key, (old, new) in members.items():
            kind = rewrites_by_root[key][-1][1].kind
            if new:
                kind = "fused" if len(old) > 1 else "replaced" if old else "new"
            passes = tuple(dict.fromkeys(name for name, _ in rewrites_by_root[key]))
            changes.append(Change(kind, tuple(old), tuple(new), passes))
        return changes

    @cached_property
    def change_of(self) -> dict[str, Change]:
        """The change that each node of `before` went into, by its `Origin.key`."""
        origins = self.before.origins
        return {origins[index].key: change for change in self.changes for index in change.before}

    @cached_property
    def kept(self) -> dict[int, int]:
        """For each node of `after` that no pass touched, its index in `before`."""
        old = {origin.key: index for index, origin in enumerate(self.before.origins)}
        return {i: old[o.key] for i, o in enumerate(self.after.origins) if o.key in old}

    @cached_property
    def node_pairs(self) -> list[tuple[int, int]]:
        """Index pairs: a node of `after`, and a node of `before` that it is or was made from."""
        rewritten = [(c.after[-1], old) for c in self.changes if c.after for old in c.before]
        return [*self.kept.items(), *rewritten]

    @cached_property
    def by_description(self) -> dict[str, list[Change]]:
        """The changes grouped by their description: fusions first, then the commonest."""
        whole = Diff(self.before.graph, self.after.graph, self.kept, tuple(self.changes))
        found = defaultdict(list)
        for change in self.changes:
            found[whole.describe(change)].append(change)
        return dict(
            sorted(found.items(), key=lambda k: (KIND_ORDER.index(k[1][0].kind), -len(k[1])))
        )

    @cached_property
    def changed_bodies(self) -> set[int]:
        """The If, Loop and Scan nodes of `after` that stayed while their bodies changed."""

        def contents(node: onnx.NodeProto) -> list[str]:
            inner = [child for body in subgraphs(node) for child in body.node]
            return sorted(op for child in inner for op in (child.op_type, *contents(child)))

        old, new = self.before.outline.graph.node, self.after.outline.graph.node
        return {i for i, j in self.kept.items() if contents(new[i]) != contents(old[j])}
