"""Marking the nodes of a scene with what became of them, and what to say when one is selected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from labkit.measure.changes import Change, Comparison, cause_name
from labkit.measure.graph import Graph
from labkit.measure.history import Origin, Stage
from labkit.text import tally
from labkit.views.graph.scene import Box, Scene, shorten
from labkit.views.wording import say

__all__ = ["Marks"]


@dataclass(frozen=True)
class Marks:
    """`changes` are the ones to mark. If `faded`, every other node is drawn in grey."""

    comparison: Comparison
    changes: Sequence[Change]
    source: Graph
    lang: str
    faded: bool

    def before(self, scene: Scene) -> Scene:
        stage = self.comparison.before
        boxes = self._untouched(scene, stage)
        for number, change in enumerate(self.changes):
            for origin in (stage.origins[index] for index in change.before):
                self._mark(boxes, scene, origin, number, change.kind)
        return Scene(boxes, scene.arrows)

    def after(self, scene: Scene) -> Scene:
        stage, old = self.comparison.after, self.comparison.before.graph
        boxes = self._untouched(scene, stage)
        for key in () if self.faded else (stage.origins[i].key for i in self.comparison.reworked):
            box = boxes[key]
            says = f"This {box.title} is still there, but the nodes inside it changed."
            look, tag = f"{box.look} lk-replaced", say(self.lang, "inside")
            boxes[key] = replace(box, look=look, tag=tag, data={**box.data, "says": says})
        for number, change in enumerate(self.changes):
            for origin in (stage.origins[index] for index in change.after):
                fused = change.kind == "fused"
                self._mark(boxes, scene, origin, number, "fused" if fused else "new", fused)
            results = (f"in:{name}" for i in change.before for name in old.nodes[i].outputs)
            for key in boxes.keys() & results if change.kind == "folded" else ():
                boxes[key] = replace(boxes[key], data=self._about(number))
        return Scene(boxes, scene.arrows)

    def _untouched(self, scene: Scene, stage: Stage) -> dict[str, Box]:
        boxes = dict(scene.boxes)
        for origin in (origin for origin in stage.origins if origin.key in boxes):
            box = boxes[origin.key]
            says = f"This {box.title} comes straight from the file."
            if origin.made_by:
                maker = cause_name(origin.made_by)
                says = f"Earlier, {maker} made this {box.title}{self._from(origin)}."
            boxes[origin.key] = (
                replace(box, look=f"{box.look} lk-context")
                if self.faded
                else replace(box, data={"sources": _numbers(origin), "says": says})
            )
        return boxes

    def _mark(
        self,
        boxes: dict[str, Box],
        scene: Scene,
        origin: Origin,
        number: int,
        word: str,
        stacked: bool = False,
    ) -> None:
        if box := scene.boxes.get(origin.key):
            look = f"{box.look} lk-{word}" + (" lk-stack" if stacked else "")
            data = self._about(number) | {"sources": _numbers(origin)}
            boxes[origin.key] = replace(box, look=look, tag=say(self.lang, word), data=data)

    def _about(self, number: int) -> dict[str, str]:
        change, before, after = self.changes[number], self.comparison.before, self.comparison.after
        passes = ", then ".join(change.passes) + ("," if len(change.passes) > 1 else "")
        old = tally(before.graph.nodes[index].op_type for index in change.before)
        new = tally(after.graph.nodes[index].op_type for index in change.after)
        if new:
            says = f"{passes} made {new}{self._from(after.origins[change.after[0]])}."
        elif change.kind == "folded":
            says = (
                f"{passes} put an initializer, a value stored in the file, in the place of {old}."
            )
        else:
            says = f"{passes} removed {old}."
        return {"change": str(number), "says": says}

    def _from(self, origin: Origin) -> str:
        nodes = [self.source.nodes[index] for index in origin.sources]
        names = [
            f"{node.op_type} “{shorten(node.name, 32, tail=True)}”" if node.name else node.op_type
            for node in nodes
        ]
        listed = ", ".join(names) if len(nodes) <= 4 else tally(node.op_type for node in nodes)
        return f" from the file's {listed}" if nodes else ""


def _numbers(origin: Origin) -> str:
    return " ".join(map(str, origin.sources))
