"""Drawing a scene as SVG."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from labkit.errors import one_line
from labkit.views.graph.layout import Position, arrange
from labkit.views.graph.scene import DETAIL, Arrow, Box, Scene, text_width


@dataclass(frozen=True)
class Drawing:
    """SVG elements, and the size of the area that they fill, measured from the origin."""

    body: str
    width: float
    height: float

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:.0f} {y:.0f})">{self.body}</g>'

    def element(self) -> str:
        width, height = f"{self.width:.0f}", f"{self.height:.0f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="lk-graph" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}">{self.body}</svg>'
        )


@dataclass(frozen=True)
class SceneLayout:
    """The position of each box of a scene, and the waypoints of its long arrows."""

    positions: Mapping[str, Position]
    waypoints: Mapping[tuple[str, str], Sequence[Position]]
    width: float
    height: float


def _lay_out(scene: Scene) -> SceneLayout:
    keys = list(scene.boxes)
    number = {key: index for index, key in enumerate(keys)}
    sizes = [box.size for box in scene.boxes.values()]
    for arrow in scene.arrows:  # a label hangs to one side of its box's middle
        width, height = sizes[number[arrow.start]]
        sizes[number[arrow.start]] = max(width, 2 * text_width(arrow.label, DETAIL) + 8), height
    edges = [(number[arrow.start], number[arrow.end]) for arrow in scene.arrows]
    layout = arrange(sizes, edges, gap=34 if any(arrow.label for arrow in scene.arrows) else 26)
    waypoints = {(keys[a], keys[b]): route for (a, b), route in layout.waypoints.items()}
    return SceneLayout(
        dict(zip(keys, layout.positions, strict=True)), waypoints, layout.width, layout.height
    )


def render(
    scene: Scene, plan: SceneLayout | None = None, ghosts: Sequence[tuple[Box, Position]] = ()
) -> Drawing:
    """Draw a scene. `ghosts` are faint outlines at the positions of removed boxes."""
    plan = plan or _lay_out(scene)
    entering: dict[str, dict[str, Arrow]] = defaultdict(dict)
    labels: dict[str, Arrow] = {}
    for arrow in sorted(scene.arrows, key=lambda arrow: arrow.css):  # the marked ones win
        entering[arrow.end][arrow.start] = arrow
        if arrow.label:
            labels[arrow.start] = arrow
    parts = [
        Drawing(outline(box, *box.size, "lk-ghost"), 0, 0).at(position.x, position.y)
        for box, position in ghosts
    ]
    arrow_offsets: dict[str, list[float]] = defaultdict(list)
    for key, arrows in entering.items():
        for offset, drawn in _arrows_into(key, list(arrows.values()), scene, plan):
            arrow_offsets[key].append(offset)
            parts.append(drawn)
    for key, arrow in labels.items():
        x, y = plan.positions[key].x + 7, plan.positions[key].y + scene.boxes[key].size[1] / 2 + 14
        css = f"lk-label {arrow.css}"
        towards = plan.waypoints.get((key, arrow.end)) or [plan.positions[arrow.end]]
        if towards[0].x > x:  # on the side that the arrow bends away from
            x, css = x - 14, f"{css} lk-leftward"
        parts.append(text(arrow.label, css, x, y))
    parts += [
        _box(key, box, plan.positions[key], arrow_offsets[key]) for key, box in scene.boxes.items()
    ]
    return Drawing("".join(parts), plan.width, plan.height)


def _arrows_into(
    key: str, arrows: list[Arrow], scene: Scene, plan: SceneLayout
) -> Iterator[tuple[float, str]]:
    """For each arrow into a box, its tip's offset from the box's centre, and its SVG.

    The tips are side by side, in the left-to-right order of the arrows, so that they do not cross.
    """
    target, (width, height) = plan.positions[key], scene.boxes[key].size
    routes = [
        (a, [plan.positions[a.start], *plan.waypoints.get((a.start, key), ())]) for a in arrows
    ]
    routes.sort(key=lambda way: (round(way[1][-1].x), way[1][0].x))
    straight = [i for i, (_, positions) in enumerate(routes) if abs(positions[-1].x - target.x) < 1]
    middle = straight[0] if straight else (len(routes) - 1) / 2
    step = min(
        12 if scene.boxes[key].tag else 22,
        (width / 2 - 14) / max(middle, len(routes) - 1 - middle, 1),
    )
    for index, (arrow, positions) in enumerate(routes):
        x, tip = target.x + (index - middle) * step, target.y - height / 2 - 1
        path = f"M{positions[0].x:.0f} {positions[0].y + scene.boxes[arrow.start].size[1] / 2:.0f}"
        for a, b in pairwise([*positions, Position(x, target.y - 6, target.height)]):
            if abs(a.x - b.x) >= 1:
                top, bottom = a.y + a.height / 2, b.y - b.height / 2
                half = (top + bottom) / 2
                path += (
                    f"V{top:.0f}C{a.x:.0f} {half:.0f} {b.x:.0f} {half:.0f} {b.x:.0f} {bottom:.0f}"
                )
        yield (
            x - target.x,
            (
                f'<g class="lk-arrow {arrow.css}"><path d="{path}V{tip - 5:.0f}"/>'
                f'<path class="lk-tip" d="M{x:.0f} {tip:.0f}l-4 -7h8z"/></g>'
            ),
        )


def text(content: str, css: str, x: float, y: float) -> str:
    return f'<text class="{css}" x="{x:.0f}" y="{y:.0f}">{escape(content)}</text>'


def outline(box: Box, width: float, height: float, css: str = "lk-shape", by: int = 0) -> str:
    x, y = by - width / 2, by - height / 2
    if "lk-vendor" in box.css:  # pointed ends, so that it stands out without colour too
        side = f"{height / 2:.0f}"
        way = f"h{width - 18:.0f}l9 {side}l-9 {side}h{18 - width:.0f}l-9 -{side}z"
        return f'<path class="{css}" d="M{x + 9:.0f} {y:.0f}{way}"/>'
    radius = 7 if box.is_node else 3 if "lk-stored" in box.css else height / 2
    return (
        f'<rect class="{css}" x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" '
        f'height="{height:.0f}" rx="{radius:.0f}"/>'
    )


def _box(key: str, box: Box, position: Position, arrow_offsets: Sequence[float]) -> str:
    width, height = box.size
    parts = [f"<title>{escape(box.tooltip)}</title>"] if box.tooltip else []
    if "lk-stack" in box.css:
        parts.append(outline(box, width, height, "lk-shape lk-under", by=4))
    parts.append(outline(box, width, height))
    if not box.is_node:
        detail = (
            f'<tspan class="lk-detail" dx="6">{escape(box.detail)}</tspan>' if box.detail else ""
        )
        parts.append(f'<text class="lk-title" y="4">{escape(box.title)}{detail}</text>')
    elif box.detail:
        parts += [text(box.title, "lk-title", 0, -1), text(box.detail, "lk-detail", 0, 13)]
    else:
        parts.append(text(box.title, "lk-title", 0, 5))
    if box.tag:
        tag_width = text_width(box.tag, DETAIL) + 10
        # Put the tag on the top corner that is further from the arrows, short of the next box.
        right, left = max(arrow_offsets, default=0), -min(arrow_offsets, default=0)
        start = min(
            max(width / 2 + 8 - tag_width, min(left, right) + 7), width / 2 + 15 - tag_width
        )
        x, y = start if right <= left else -start - tag_width, -height / 2 - 9
        parts.append(
            f'<rect class="lk-tag" x="{x:.0f}" y="{y:.0f}" width="{tag_width:.0f}" '
            'height="14" rx="7"/>' + text(box.tag, "lk-tag-text", x + tag_width / 2, y + 11)
        )
    data = "".join(f' data-{name}="{escape(value)}"' for name, value in box.data.items())
    return (
        f'<g class="lk-box {box.css}" data-key="{escape(one_line(key))}"{data} '
        f'transform="translate({position.x:.0f} {position.y:.0f})">{"".join(parts)}</g>'
    )
