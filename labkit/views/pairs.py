"""Before and after, drawn: all of a small graph, or one example of a change in a large one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from labkit.measure.graph import Graph, tally
from labkit.measure.history import Stage
from labkit.views import board, svg
from labkit.views.changes import Change, Comparison
from labkit.views.scene import Box, Scene, scene_of, shorten, thinned, types_of
from labkit.views.wording import say

__all__ = ["WHOLE", "Artist", "Pair"]

WHOLE = 36  # a graph that never has more nodes than this is drawn whole
NEIGHBOURS = 2  # drawn on each side of an example

Pair = tuple[svg.Drawing, svg.Drawing]


@dataclass(frozen=True)
class Artist:
    """Draws comparisons between the stages of one history."""

    stages: Sequence[Stage]
    lang: str = "en"

    @property
    def small(self) -> bool:
        return all(len(stage.graph.nodes) <= WHOLE for stage in self.stages)

    def whole(self, comparison: Comparison) -> Pair:
        old, new = (self._board[stage.number] for stage in (comparison.before, comparison.after))
        return self._painted(comparison, [old[0], new[0]], [old[1], new[1]], comparison.changes)

    def example(self, comparison: Comparison, change: Change) -> Pair:
        """One change, among its nearest neighbours."""
        before, after = comparison.before, comparison.after
        old, new = _around(before.graph, change.before), _around(after.graph, change.after)
        twins = list(comparison.kept.items())
        twins += [(c.after[-1], i) for c in comparison.changes if c.after for i in c.before]
        new = new or {i for i, j in twins if j in old}
        old = old or set({i: j for i, j in twins if i in new}.values())
        results = [name for i in change.before for name in before.graph.nodes[i].outputs]
        scenes = [_scene(before, old, ()), _scene(after, new, results)]
        heirs = _heirs(comparison, scenes[0], scenes[1])
        return self._painted(comparison, scenes, board.plans(scenes, [heirs]), [change])

    @cached_property
    def _board(self) -> list[tuple[Scene, svg.Plan]]:
        computed: set[str] = set()
        scenes = []
        for stage in self.stages:
            scenes.append(_scene(stage, range(len(stage.graph.nodes)), computed))
            computed.update(stage.graph.producers)
        heirs = [
            _heirs(Comparison(*stages), *both)
            for stages, both in zip(pairwise(self.stages), pairwise(scenes), strict=True)
        ]
        return list(zip(scenes, board.plans(scenes, heirs), strict=True))

    def _painted(
        self,
        comparison: Comparison,
        scenes: Sequence[Scene],
        plans: Sequence[svg.Plan],
        changes: Sequence[Change],
    ) -> Pair:
        old, new = (self._marked(comparison, side, scenes[side], changes) for side in (0, 1))
        taken = {plans[1].spots[key] for key in new.boxes}
        gone = [
            (box, plans[0].spots[key])
            for key, box in old.boxes.items()
            if "change" in box.data and plans[0].spots[key] not in taken
        ]
        return svg.paint(old, plans[0]), svg.paint(new, plans[1], ghosts=gone)

    def _marked(
        self, comparison: Comparison, side: int, scene: Scene, changes: Sequence[Change]
    ) -> Scene:
        stage = (comparison.before, comparison.after)[side]
        concerned = {
            index: (number, change)
            for number, change in enumerate(changes)
            for index in (change.before, change.after)[side]
        }
        boxes = dict(scene.boxes)
        for index, origin in enumerate(stage.origins):
            if (box := boxes.get(origin.key)) is None:
                continue
            data = {"sources": " ".join(map(str, origin.sources))}
            if index in concerned:
                number, change = concerned[index]
                data |= {"change": str(number), "says": self._story(comparison, change)}
                box = self._tagged(box, change, side)
            elif not self.small:
                box, data = replace(box, look=f"{box.look} lk-context"), {}
            elif side and index in comparison.reworked:
                data["says"] = f"{box.title} is still there, but the nodes inside it changed."
                tag = say(self.lang, "inside")
                box = replace(box, look=f"{box.look} lk-replaced", tag=tag)
            elif origin.made_by:
                made = f"{origin.made_by} made this {box.title} earlier"
                data["says"] = f"{made}{self._from(origin.sources)}."
            else:
                data["says"] = f"This {box.title} is as the file has it."
            boxes[origin.key] = replace(box, data=data)
        for number, change in enumerate(changes if side else ()):
            for index in change.before if change.kind == "folded" else ():
                for name in comparison.before.graph.nodes[index].outputs:
                    if box := boxes.get(f"in:{name}"):
                        data = {"change": str(number), "says": self._story(comparison, change)}
                        boxes[f"in:{name}"] = replace(box, data=data)
        for key, box in boxes.items():
            if "lk-stored" in box.look:
                boxes[key] = replace(box, detail=say(self.lang, "constant"))
        return Scene(boxes, scene.arrows)

    def _tagged(self, box: Box, change: Change, side: int) -> Box:
        look = f"{box.look} lk-{change.kind}" + " lk-stack" * (side and change.kind == "fused")
        word = "new" if side and change.kind == "replaced" else change.kind
        return replace(box, look=look, tag=say(self.lang, word))

    def _story(self, comparison: Comparison, change: Change) -> str:
        passes = ", then ".join(change.passes)
        old = tally(comparison.before.graph.nodes[i].op_type for i in change.before)
        if change.kind == "folded":
            return f"{passes} worked out the result of {old} ahead of time, and stored it."
        if not change.after:
            return f"{passes} removed {old}."
        new = tally(comparison.after.graph.nodes[i].op_type for i in change.after)
        sources = comparison.after.origins[change.after[0]].sources
        return f"{passes} made {new}{self._from(sources)}."

    def _from(self, sources: Sequence[int]) -> str:
        nodes = [self.stages[0].graph.nodes[index] for index in sources]
        names = [
            f"{n.op_type} “{shorten(n.name, 32, True)}”" if n.name else n.op_type for n in nodes
        ]
        listed = ", ".join(names) if len(nodes) <= 4 else tally(node.op_type for node in nodes)
        return f" from the file's {listed}" if nodes else ""


def _scene(stage: Stage, indices: Iterable[int], stored: Iterable[str]) -> Scene:
    names = {index: stage.origins[index].key for index in sorted(indices)}
    return thinned(scene_of(stage.graph, names, types_of(stage.outline), stored))


def _around(graph: Graph, indices: Sequence[int]) -> set[int]:
    """These nodes, or as many as can be read, and a few that feed them or read from them."""
    inside = indices[:WHOLE]
    nodes = [graph.nodes[index] for index in inside]
    flowing = [name for node in nodes for name in node.inputs if name not in graph.constants]
    above = [graph.producers[name] for name in flowing if name in graph.producers]
    below = [i for node in nodes for name in node.outputs for i in graph.consumers.get(name, ())]
    near = ([i for i in dict.fromkeys(side) if i not in inside] for side in (above, below))
    return {*inside, *(index for side in near for index in side[:NEIGHBOURS])}


def _heirs(comparison: Comparison, old: Scene, new: Scene) -> dict[str, str]:
    """A new node stands where the last of those that it replaced stood; so does a stored result."""
    before, after = comparison.before, comparison.after
    heirs: dict[str, str] = {}
    for change in comparison.changes:
        gone = [before.origins[i].key for i in change.before if before.origins[i].key in old.boxes]
        come = [after.origins[i].key for i in change.after if after.origins[i].key in new.boxes]
        heirs |= dict(zip(reversed(come), reversed(gone), strict=False))
        for index in change.before if change.kind == "folded" else ():
            for name in before.graph.nodes[index].outputs:
                heirs[f"in:{name}"] = before.origins[index].key
    return heirs
