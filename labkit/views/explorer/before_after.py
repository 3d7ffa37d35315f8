"""Before and after, drawn: all of a small graph, or one example of a change in a large one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from labkit.measure.model.graph import Graph
from labkit.measure.passes.changes import Comparison, cause_name
from labkit.measure.passes.history import Origin, Stage
from labkit.text import tally
from labkit.views.graph import shared_layout
from labkit.views.graph.drawing import Drawing, SceneLayout, render
from labkit.views.graph.scene import Box, Scene, merge_io_boxes, scene_of, shorten, type_labels

MAX_WHOLE_NODES = 36  # a graph that never has more nodes than this is drawn whole
NEIGHBOURS = 2  # drawn on each side of an example
MAX_SHARED_HEIGHT = 420  # an example taller than this gets a compact layout for each side

Sides = tuple[Drawing, Drawing]


@dataclass(frozen=True)
class MarkedNodes:
    """The nodes that a mark covers in one graph, by index, with CSS classes and a corner label.

    `stored` names initializers that belong with them, and get a box of their own.
    """

    nodes: Sequence[int] = ()
    css: str = ""
    tag: str = ""
    stored: Collection[str] = ()


@dataclass(frozen=True)
class Mark:
    """Nodes before and after that are highlighted together, and the sentence shown for them."""

    before: MarkedNodes
    after: MarkedNodes
    description: str


@dataclass(frozen=True)
class BeforeAfter:
    """Draws comparisons between these stages of a history, of which the first is the file."""

    stages: Sequence[Stage]
    lang: str = "en"

    @property
    def small(self) -> bool:
        return all(len(stage.graph.nodes) <= MAX_WHOLE_NODES for stage in self.stages)

    def whole(self, comparison: Comparison, marks: Sequence[Mark]) -> Sides:
        """Both graphs in full, with these marks."""
        old, old_layout = self._laid_out[comparison.before]
        new, new_layout = self._laid_out[comparison.after]
        return self._render(comparison, [old, new], [old_layout, new_layout], marks)

    def example(self, comparison: Comparison, mark: Mark) -> Sides:
        """Only the nodes of one mark, with their nearest neighbours."""
        before, after = comparison.before, comparison.after
        old = _with_neighbours(before.graph, mark.before.nodes)
        new = _with_neighbours(after.graph, mark.after.nodes)
        node_pairs = comparison.node_pairs
        new = new or {i for i, j in node_pairs if j in old}
        old = old or set({i: j for i, j in node_pairs if i in new}.values())
        scenes = [self._scene(before, old, ()), self._scene(after, new, mark.after.stored)]
        layouts = shared_layout.layouts(scenes, [_successors(comparison, scenes[0], scenes[1])])
        if layouts[0].height <= MAX_SHARED_HEIGHT:
            return self._render(comparison, scenes, layouts, [mark])
        old_scene, new_scene = self._apply_marks(comparison, scenes, [mark])
        return render(old_scene), render(new_scene)

    @cached_property
    def _laid_out(self) -> dict[Stage, tuple[Scene, SceneLayout]]:
        """Every stage's scene, on one shared layout."""
        computed: set[str] = set()
        scenes = []
        for stage in self.stages:
            scenes.append(self._scene(stage, range(len(stage.graph.nodes)), computed))
            computed.update(stage.graph.producers)
        successors = [
            _successors(Comparison(*stages), *both)
            for stages, both in zip(pairwise(self.stages), pairwise(scenes), strict=True)
        ]
        laid = zip(scenes, shared_layout.layouts(scenes, successors), strict=True)
        return dict(zip(self.stages, laid, strict=True))

    @cached_property
    def _types(self) -> dict[str, str]:
        return type_labels(self.stages[0].outline)

    def _scene(self, stage: Stage, indices: Iterable[int], stored: Iterable[str]) -> Scene:
        names = {index: stage.origins[index].key for index in sorted(indices)}
        return merge_io_boxes(scene_of(stage.graph, names, self._types, stored, self.lang))

    def _apply_marks(
        self, comparison: Comparison, scenes: Sequence[Scene], marks: Sequence[Mark]
    ) -> tuple[Scene, Scene]:
        source, faded = self.stages[0].graph, not self.small
        old = [(mark.before, mark.description) for mark in marks]
        new = [(mark.after, mark.description) for mark in marks]
        return (
            apply_marks(scenes[0], comparison.before, old, source, faded),
            apply_marks(scenes[1], comparison.after, new, source, faded),
        )

    def _render(
        self,
        comparison: Comparison,
        scenes: Sequence[Scene],
        layouts: Sequence[SceneLayout],
        marks: Sequence[Mark],
    ) -> Sides:
        old, new = self._apply_marks(comparison, scenes, marks)
        taken = {layouts[1].positions[key] for key in new.boxes}
        removed = [
            (box, layouts[0].positions[key])
            for key, box in old.boxes.items()
            if "marks" in box.data and layouts[0].positions[key] not in taken
        ]
        return render(old, layouts[0]), render(new, layouts[1], ghosts=removed)


def _with_neighbours(graph: Graph, indices: Sequence[int]) -> set[int]:
    """These nodes, up to the limit, with a few of their producers and consumers."""
    inside = indices[:MAX_WHOLE_NODES]
    nodes = [graph.nodes[index] for index in inside]
    activations = [name for node in nodes for name in node.inputs if name not in graph.constants]
    above = [graph.producers[name] for name in activations if name in graph.producers]
    below = [i for node in nodes for name in node.outputs for i in graph.consumers.get(name, ())]
    near = ([i for i in dict.fromkeys(side) if i not in inside] for side in (above, below))
    return {*inside, *(index for side in near for index in side[:NEIGHBOURS])}


def _successors(comparison: Comparison, old: Scene, new: Scene) -> dict[str, str]:
    """For each new node or folded constant, the key of the old box whose position it takes.

    A fused node takes the position of the last node that it replaced.
    """
    before, after = comparison.before, comparison.after
    successors: dict[str, str] = {}
    drawn = (comparison.change_of.get(key) for key in old.boxes)
    for change in dict.fromkeys(filter(None, drawn)):
        removed = [key for i in change.before if (key := before.origins[i].key) in old.boxes]
        added = [key for i in change.after if (key := after.origins[i].key) in new.boxes]
        successors |= dict(zip(reversed(added), reversed(removed), strict=False))
        for index in change.before if change.kind == "folded" else ():
            for name in before.graph.nodes[index].outputs:
                successors[f"in:{name}"] = before.origins[index].key
    return successors


def apply_marks(
    scene: Scene, stage: Stage, sides: Sequence[tuple[MarkedNodes, str]], source: Graph, faded: bool
) -> Scene:
    """A copy of a stage's scene in which each marked box has its style and its description.

    A node with several marks is styled by the first that has a tag. If `faded`, unmarked nodes are
    grey.
    """
    numbers: dict[str, list[int]] = {}
    for number, (side, _) in enumerate(sides):
        keys = [stage.origins[index].key for index in side.nodes]
        for key in (*keys, *(f"in:{name}" for name in side.stored)):
            numbers.setdefault(key, []).append(number)
    origins = {origin.key: origin for origin in stage.origins}

    def annotated(key: str, box: Box) -> Box:
        origin = origins.get(key)
        data = {"sources": _space_separated(origin.sources)} if origin else {}
        if own := numbers.get(key):
            description = " ".join(dict.fromkeys(sides[number][1] for number in own))
            data |= {"marks": _space_separated(own), "says": description}
            tagged = (sides[number][0] for number in own if sides[number][0].tag)
            first = next(tagged, MarkedNodes())
            return replace(box, css=f"{box.css} {first.css}", tag=first.tag, data=data)
        if origin is None:
            return box
        if faded:
            return replace(box, css=f"{box.css} lk-context")
        return replace(box, data=data | {"says": _origin_sentence(box.title, origin, source)})

    return Scene({key: annotated(key, box) for key, box in scene.boxes.items()}, scene.arrows)


def provenance(origin: Origin, source: Graph) -> str:
    """` from the file's MatMul, Add`, or nothing for a node that stands for none of the file's."""
    nodes = [source.nodes[index] for index in origin.sources]
    names = [
        f"{node.op_type} “{shorten(node.name, 32, tail=True)}”" if node.name else node.op_type
        for node in nodes
    ]
    listed = ", ".join(names) if len(nodes) <= 4 else tally(node.op_type for node in nodes)
    return f" from the file's {listed}" if nodes else ""


def _origin_sentence(operator: str, origin: Origin, source: Graph) -> str:
    if origin.made_by is None:
        return f"This {operator} comes straight from the file."
    pass_name = cause_name(origin.made_by)
    return f"Earlier, {pass_name} made this {operator}{provenance(origin, source)}."


def _space_separated(numbers: Sequence[int]) -> str:
    return " ".join(map(str, numbers))
