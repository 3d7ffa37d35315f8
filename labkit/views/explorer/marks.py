"""Marks: the one way in which the explorer points at nodes, whatever there is to say of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from labkit.measure.model.graph import Graph
from labkit.measure.passes.changes import cause_name
from labkit.measure.passes.history import Origin, Stage
from labkit.text import tally
from labkit.views.graph.scene import Box, Scene, shorten


@dataclass(frozen=True)
class Side:
    """Nodes of one graph by their index, with classes of graph.css and a word for their corner.

    `stored` names initializers that belong with them, and get a box of their own.
    """

    nodes: Sequence[int] = ()
    look: str = ""
    tag: str = ""
    stored: Collection[str] = ()


@dataclass(frozen=True)
class Mark:
    """Nodes before and after that are selected together, and the sentence that is then shown."""

    before: Side
    after: Side
    says: str


def marked(
    scene: Scene, stage: Stage, sides: Sequence[tuple[Side, str]], source: Graph, faded: bool
) -> Scene:
    """A stage's scene with its side of each mark, and that mark's sentence.

    A node with several marks looks like the first with a tag. If `faded`, one with none is grey.
    """
    numbers: dict[str, list[int]] = {}
    for number, (side, _) in enumerate(sides):
        keys = [stage.origins[index].key for index in side.nodes]
        for key in (*keys, *(f"in:{name}" for name in side.stored)):
            numbers.setdefault(key, []).append(number)
    origins = {origin.key: origin for origin in stage.origins}

    def dressed(key: str, box: Box) -> Box:
        origin = origins.get(key)
        data = {"sources": _listed(origin.sources)} if origin else {}
        if own := numbers.get(key):
            says = " ".join(dict.fromkeys(sides[number][1] for number in own))
            data |= {"marks": _listed(own), "says": says}
            first = next((sides[number][0] for number in own if sides[number][0].tag), Side())
            return replace(box, look=f"{box.look} {first.look}", tag=first.tag, data=data)
        if origin is None:
            return box
        if faded:
            return replace(box, look=f"{box.look} lk-context")
        return replace(box, data=data | {"says": _whence(box.title, origin, source)})

    return Scene({key: dressed(key, box) for key, box in scene.boxes.items()}, scene.arrows)


def provenance(origin: Origin, source: Graph) -> str:
    """` from the file's MatMul, Add`, or nothing for a node that stands for none of the file's."""
    nodes = [source.nodes[index] for index in origin.sources]
    names = [
        f"{node.op_type} “{shorten(node.name, 32, tail=True)}”" if node.name else node.op_type
        for node in nodes
    ]
    listed = ", ".join(names) if len(nodes) <= 4 else tally(node.op_type for node in nodes)
    return f" from the file's {listed}" if nodes else ""


def _whence(operator: str, origin: Origin, source: Graph) -> str:
    if origin.made_by is None:
        return f"This {operator} comes straight from the file."
    maker = cause_name(origin.made_by)
    return f"Earlier, {maker} made this {operator}{provenance(origin, source)}."


def _listed(numbers: Sequence[int]) -> str:
    return " ".join(map(str, numbers))
