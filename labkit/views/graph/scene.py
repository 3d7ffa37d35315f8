"""What a picture of a graph shows: boxes and the arrows between them, not yet placed."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import onnx

from labkit.errors import one_line
from labkit.measure.model.graph import Graph, Node, text
from labkit.measure.model.tensor_types import TensorType
from labkit.views.wording import translate

TITLE, DETAIL = 14, 11  # font sizes, as in graph.css
MAX_IO_BOXES = 3  # more inputs or outputs than this on one box are drawn as one


def text_width(words: str, size: float) -> float:
    """A little more than the width of `words` in the picture's font, which we cannot measure."""

    def share(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF" or char in "mwMW@%…":
            return 1.0
        return 0.33 if char in "iljtfrI.,:;'|![]() /" else 0.73 if char.isupper() else 0.59

    return size * sum(map(share, words))


def shorten(words: object, limit: int, tail: bool = False) -> str:
    """Cut to `limit` characters. `tail` keeps the end, where exported names differ."""
    flat = one_line(words)
    if len(flat) <= limit:
        return flat
    return "…" + flat[1 - limit :] if tail else flat[: limit - 1] + "…"


@dataclass(frozen=True)
class Box:
    """A node, or an input or output of the graph.

    `css` holds classes of graph.css, `tag` is a label on its corner, and `data` becomes `data-`
    attributes for the explorer's script.
    """

    title: str
    detail: str = ""
    css: str = ""
    tag: str = ""
    tooltip: str = ""
    data: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_node(self) -> bool:
        return "lk-end" not in self.css

    @property
    def size(self) -> tuple[float, float]:
        if not self.is_node:
            detail = text_width(self.detail, DETAIL) + 6 if self.detail else 0
            return max(44, text_width(self.title, 12) + detail + 22), 24
        width = max(104, text_width(self.title, TITLE) + 28, text_width(self.detail, DETAIL) + 22)
        return width, 40


@dataclass(frozen=True)
class Arrow:
    start: str
    end: str
    tensor: str = ""
    label: str = ""
    css: str = ""


@dataclass(frozen=True)
class Scene:
    boxes: dict[str, Box]
    arrows: tuple[Arrow, ...]


def type_labels(model: onnx.ModelProto) -> dict[str, str]:
    """A label such as `float[N, 6]` for each input and output of the graph that declares a type."""
    labels = {}
    for value in (*model.graph.input, *model.graph.output):
        tensor = value.type.tensor_type
        # The axes are shown as the file has them, even a size of -1, with long symbols cut short.
        axes = [shorten(text(d.dim_param), 16) or d.dim_value or None for d in tensor.shape.dim]
        declared = TensorType(tensor.elem_type, tuple(axes))
        if declared.element_name not in ("undefined", "unknown"):
            labels[text(value.name)] = str(declared)
    return labels


def _node_box(node: Node, graph: Graph, drawn: set[str], lang: str) -> Box:
    """A node, with its domain under its name if that is a vendor's, and otherwise its weights."""
    weights = [n for n in dict.fromkeys(node.inputs) if n in graph.initializers and n not in drawn]
    named = ", ".join(weights)
    if len(named) > 18:
        named = translate(
            lang, "constants" if len(weights) > 1 else "a_constant", count=len(weights)
        )
    lines = [
        f"{node.label} {node.name}",
        f"reads {', '.join(filter(None, node.inputs)) or 'nothing'}",
        f"writes {', '.join(filter(None, node.outputs))}",
    ]
    return Box(
        shorten(node.op_type, 30),
        one_line(named) if node.standard else shorten(node.domain, 26),
        "" if node.standard else "lk-vendor",
        tooltip="\n".join(one_line(line, 200) for line in lines),
    )


def scene_of(
    graph: Graph,
    names: Mapping[int, str],
    types: Mapping[str, str],
    stored: Iterable[str] = (),
    lang: str = "en",
) -> Scene:
    """A scene of some nodes, and the graph's inputs and outputs that they touch.

    `names` maps each node's index to the key of its box. An initializer is named inside its
    consumer's box, unless it is in `stored`, when it gets a box of its own.
    """
    drawn = {*stored, *graph.outputs}
    boxes = {key: _node_box(graph.nodes[index], graph, drawn, lang) for index, key in names.items()}
    arrows = []

    def io_box(side: str, tensor: str) -> str:
        weight = side == "in" and tensor in graph.initializers
        detail = translate(lang, "constant") if weight else shorten(types.get(tensor, ""), 30)
        css = "lk-end lk-stored" if weight else "lk-end"
        box = Box(shorten(tensor, 20, tail=True), detail, css, tooltip=one_line(tensor, 200))
        boxes.setdefault(f"{side}:{tensor}", box)
        return f"{side}:{tensor}"

    for index, key in names.items():
        node = graph.nodes[index]
        for tensor in dict.fromkeys(filter(None, node.inputs)):
            if graph.producers.get(tensor) in names:
                arrows.append(Arrow(names[graph.producers[tensor]], key, tensor))
            elif tensor not in graph.producers and (
                tensor in drawn or tensor not in graph.initializers
            ):
                arrows.append(Arrow(io_box("in", tensor), key, tensor))
        arrows += [
            Arrow(key, io_box("out", name), name) for name in node.outputs if name in graph.outputs
        ]
    if len(names) == len(graph.nodes):
        # An old file lists its weights as inputs, and they stay listed after they are folded.
        unused = [tensor for tensor in graph.inputs if tensor not in graph.consumers]
        for tensor in unused if len(unused) <= MAX_IO_BOXES else ():
            io_box("in", tensor)
        direct = [tensor for tensor in graph.outputs if tensor not in graph.producers]
        arrows += [Arrow(io_box("in", tensor), io_box("out", tensor), tensor) for tensor in direct]
    return Scene(boxes, tuple(arrows))


def merge_io_boxes(scene: Scene) -> Scene:
    """Replace many inputs, or outputs, that all connect to the same nodes with one box."""
    neighbours = defaultdict(set)
    for arrow in scene.arrows:
        neighbours[arrow.start].add(("inputs", arrow.end))
        neighbours[arrow.end].add(("outputs", arrow.start))
    groups = defaultdict(list)
    for key, box in scene.boxes.items():
        if not box.is_node and neighbours[key]:
            groups[frozenset(neighbours[key])].append(key)
    boxes = dict(scene.boxes)
    for shared, keys in groups.items():
        if len(keys) > MAX_IO_BOXES:
            tooltip = one_line(", ".join(boxes.pop(key).tooltip for key in keys), 400)
            boxes[keys[0]] = Box(f"{len(keys)} {min(shared)[0]}", css="lk-end", tooltip=tooltip)
    return Scene(boxes, tuple(a for a in scene.arrows if a.start in boxes and a.end in boxes))
