"""`draw`: a static picture of any graph, or of several side by side."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from labkit.errors import LabkitError, one_line
from labkit.kernel import for_show
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, Outline, load
from labkit.measure.model.graph import Graph
from labkit.measure.passes.history import Stage
from labkit.measure.sessions.snapshot import Snapshot
from labkit.measure.study import Study
from labkit.text import tally
from labkit.views.graph import svg
from labkit.views.graph.drawing import render
from labkit.views.graph.scene import (
    Arrow,
    Box,
    Scene,
    merge_io_boxes,
    scene_of,
    shorten,
    type_labels,
)
from labkit.views.static_image import StaticImage
from labkit.views.theme import SERIES
from labkit.views.wording import node_count

Drawable = ModelLike | Outline | Study | Stage | Snapshot

MAX_LABELLED_NODES = 12  # up to this many nodes, arrows carry their tensors' names
LIMIT = 40
LARGE = 1.4  # the scale for a projector


@dataclass(frozen=True)
class Panel:
    """One graph of a picture. The fields mean what `draw`'s arguments do."""

    model: Drawable
    caption: str = ""
    level: Level | str | None = None
    groups: Mapping[int, str] | Sequence[str | None] = ()
    marked: Collection[str] = ()


@for_show
def draw(
    *models: Drawable | Panel,
    level: Level | str | Sequence[Level | str | None] | None = None,
    captions: Sequence[str] = (),
    groups: Mapping[int, str] | Sequence[str | None] = (),
    marked: Collection[str] = (),
    marked_as: str = "marked tensor",
    colours: Mapping[str, str] | None = None,
    limit: int = LIMIT,
    large: bool = False,
) -> StaticImage:
    """Draw graphs side by side, as a picture that shows itself in a notebook and has `save`.

    Args:
        models: Each a path, a `ModelProto`, a `Study` or a stage of its history.
        level: A level to draw each model at, or several. None is the file as it is stored.
        captions: One for each graph, in place of its name or its level.
        groups: A group's name for nodes, by their index in the graph. Each group gets a colour.
        marked: The names of tensors whose arrows stand out.
        marked_as: What the legend calls those tensors.
        colours: For a group's name, one of blue, orange, green, purple, red or grey.
        limit: Beyond this many nodes, stretches of a graph are drawn as one box each.
        large: Enlarge the picture for a projector.
    """
    levels = [level] if level is None or isinstance(level, str) else list(level)
    wanted: list[Panel] = []
    for model in models:
        if isinstance(model, Panel):
            wanted.append(model)
        else:
            subject = _study(model) if any(levels) else model
            wanted += [Panel(subject, "", one, groups, marked) for one in levels]
    if not wanted:
        raise LabkitError("There is nothing to draw; give a path or an onnx.ModelProto.")
    captions = [captions] if isinstance(captions, str) else captions
    if captions and len(captions) != len(wanted):
        raise LabkitError(f"There are {len(wanted)} graphs to draw; give one caption for each.")

    css_classes = _group_classes(
        [name for panel in wanted for name in _groups(panel).values()], colours or {}
    )
    titled, described = [], []
    for index, panel in enumerate(wanted):
        found = _model(panel)
        caption = captions[index] if captions else panel.caption
        caption = caption or (
            Level.parse(panel.level) if panel.level else _name(panel.model, found)
        )
        scene, note = _scene(found, panel, css_classes, limit)
        titled.append((shorten(caption, 120), note, render(scene)))
        operators = one_line(tally(node.label for node in found.graph.nodes), 300)
        sizes = "".join(f" {n} in {name}." for name, n in Counter(_groups(panel).values()).items())
        described.append(f"{caption}: a graph of {note} ({operators}).{sizes}")
    legend = [svg.swatch(css, shorten(name, 40)) for name, css in css_classes.items()]
    if any(panel.marked for panel in wanted):
        legend.append(svg.swatch("lk-arrow lk-marked", marked_as))
    graphs = svg.panels(titled)
    whole = svg.vstack([graphs, *svg.wrap_into_rows(legend, max(graphs.width, 260))])
    return svg.to_image(whole, " ".join(described), LARGE if large else 1)


def error_picture(sentence: str, model: Outline | None, scale: float = 1) -> StaticImage:
    """An error message, above the graph as its file stores it if the file could be read."""
    if model is None:
        return svg.notice(sentence, scale)
    scene, note = _scene(model, Panel(model), {}, LIMIT)
    return svg.notice(
        sentence, scale, [svg.panels([(shorten(model.name, 120), note, render(scene))])]
    )


def _study(model: Drawable) -> Study:
    return model if isinstance(model, Study) else Study(load(_model(Panel(model))), run=False)


def _model(panel: Panel) -> Outline:
    given = panel.model
    if panel.level:
        return _study(given).at(panel.level).require()
    if isinstance(given, Snapshot):
        return given.require()
    if isinstance(given, Study | Stage):
        return given.model
    return given if isinstance(given, Outline) else load(given)


def _name(given: Drawable, model: Outline) -> str:
    if isinstance(given, Snapshot):
        return given.level
    return given.name if isinstance(given, Stage) else model.name


def _groups(panel: Panel) -> dict[int, str]:
    pairs = panel.groups.items() if isinstance(panel.groups, Mapping) else enumerate(panel.groups)
    return {index: name for index, name in pairs if name}


def _group_classes(names: Sequence[str], colours: Mapping[str, str]) -> dict[str, str]:
    if unknown := set(colours.values()) - {*SERIES, "grey"}:
        raise LabkitError(f"{min(unknown)} is not a colour here; use grey, {', '.join(SERIES)}.")
    free = [colour for colour in SERIES if colour not in colours.values()] or ["grey"]
    others = [name for name in dict.fromkeys(names) if name not in colours]
    chosen = {name: free[index % len(free)] for index, name in enumerate(others)} | dict(colours)
    return {name: f"lk-{chosen[name]}" for name in names}


def _scene(
    model: Outline, panel: Panel, css_classes: Mapping[str, str], limit: int
) -> tuple[Scene, str]:
    graph, groups = model.graph, _groups(panel)
    count = len(graph.nodes)
    if not all(isinstance(index, int) and 0 <= index < count for index in groups):
        raise LabkitError(f"The graph has {count} nodes; give groups by a node's index in it.")
    scene = scene_of(
        graph, {index: str(index) for index in range(count)}, type_labels(model.outline)
    )
    for index, name in groups.items():
        box = scene.boxes[str(index)]
        css = f"{box.css} {css_classes[name]}"
        scene.boxes[str(index)] = replace(box, css=css, tag=shorten(name, 14))

    def labelled(arrow: Arrow) -> Arrow:
        inner = scene.boxes[arrow.start].is_node and scene.boxes[arrow.end].is_node
        special = arrow.tensor in panel.marked
        named = inner and (special or (count <= MAX_LABELLED_NODES and len(arrow.tensor) <= 12))
        label = shorten(arrow.tensor, 14, tail=True) if named else ""
        return replace(arrow, label=label, css="lk-marked" if special else "")

    scene = Scene(scene.boxes, tuple(map(labelled, scene.arrows)))
    return (scene if count <= limit else _collapse_middle(scene, graph, groups, limit)), node_count(
        count
    )


def _collapse_middle(scene: Scene, graph: Graph, groups: Mapping[int, str], limit: int) -> Scene:
    """Shrink a large scene to about `limit` boxes.

    The first and last few nodes stay. Between them, each run of nodes in one group becomes a single
    box, and so do all the nodes that compute constants.
    """
    constant_nodes = [
        i for i, node in enumerate(graph.nodes) if graph.constants.issuperset(node.outputs)
    ]
    other_nodes = sorted(set(range(len(graph.nodes))).difference(constant_nodes))
    kept = max(min(limit // 4, 4 if groups else 8), 1)
    middle = other_nodes[kept:-kept] if len(other_nodes) > limit else []
    stretches = [list(run) for _, run in groupby(middle, groups.get)]
    room = max(limit - 2 * kept, 1)
    if len(stretches) > room:
        stretches[room - 1 :] = [[index for run in stretches[room - 1 :] for index in run]]
    boxes, merged_into = dict(scene.boxes), {}
    for run in (run for run in [constant_nodes, *stretches] if len(run) > 1):
        first = scene.boxes[str(run[0])]
        for index in run:
            del boxes[str(index)]
            merged_into[str(index)] = str(run[0])
        common = Counter(graph.nodes[index].op_type for index in run).most_common()
        operators = tally(name for name, times in common for _ in range(times))
        one_group = len({groups.get(index) for index in run}) == 1
        boxes[str(run[0])] = Box(
            f"{len(run):,} nodes" + (" that compute constants" if run is constant_nodes else ""),
            shorten(operators, 40),
            "lk-stack " + (first.css.replace("lk-vendor", "") if one_group else ""),
            first.tag if one_group else "",
            one_line(operators, 400),
        )
    # The box of constants feeds most of the graph, so only its first arrow is drawn.
    arrows, has_constant_arrow = [], False
    for arrow in scene.arrows:
        start, end = (
            merged_into.get(arrow.start, arrow.start),
            merged_into.get(arrow.end, arrow.end),
        )
        constant = len(constant_nodes) > 1 and start == str(constant_nodes[0])
        if start != end and not (constant and has_constant_arrow):
            arrows.append(replace(arrow, start=start, end=end))
            has_constant_arrow |= constant
    return merge_io_boxes(Scene(boxes, tuple(arrows)))
