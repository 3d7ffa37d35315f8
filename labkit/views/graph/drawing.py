"""Drawing a scene as SVG."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from labkit.errors import one_line
from labkit.views.graph.layout import Spot, arrange
from labkit.views.graph.scene import DETAIL, Arrow, Box, Scene, text_width


@dataclass(frozen=True)
class Drawing:
    """SVG elements, and the room that they take from the origin."""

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
class Plan:
    """Where a scene's boxes go, and the spots that its long arrows pass through."""

    spots: Mapping[str, Spot]
    lanes: Mapping[tuple[str, str], Sequence[Spot]]
    width: float
    height: float


def _plan(scene: Scene) -> Plan:
    keys = list(scene.boxes)
    number = {key: index for index, key in enumerate(keys)}
    sizes = [box.size for box in scene.boxes.values()]
    for arrow in scene.arrows:  # a label hangs to one side of its box's middle
        width, height = sizes[number[arrow.start]]
        sizes[number[arrow.start]] = max(width, 2 * text_width(arrow.label, DETAIL) + 8), height
    edges = [(number[arrow.start], number[arrow.end]) for arrow in scene.arrows]
    layout = arrange(sizes, edges, gap=34 if any(arrow.label for arrow in scene.arrows) else 26)
    lanes = {(keys[a], keys[b]): lane for (a, b), lane in layout.lanes.items()}
    return Plan(dict(zip(keys, layout.spots, strict=True)), lanes, layout.width, layout.height)


def paint(
    scene: Scene, plan: Plan | None = None, ghosts: Sequence[tuple[Box, Spot]] = ()
) -> Drawing:
    """`ghosts` are faint outlines, where boxes used to be."""
    plan = plan or _plan(scene)
    entering: dict[str, dict[str, Arrow]] = defaultdict(dict)
    labels: dict[str, Arrow] = {}
    for arrow in sorted(scene.arrows, key=lambda arrow: arrow.look):  # the marked ones win
        entering[arrow.end][arrow.start] = arrow
        if arrow.label:
            labels[arrow.start] = arrow
    parts = [
        Drawing(outline(box, *box.size, "lk-ghost"), 0, 0).at(spot.x, spot.y)
        for box, spot in ghosts
    ]
    landings: dict[str, list[float]] = defaultdict(list)
    for key, arrows in entering.items():
        for offset, drawn in _arrows_into(key, list(arrows.values()), scene, plan):
            landings[key].append(offset)
            parts.append(drawn)
    for key, arrow in labels.items():
        x, y = plan.spots[key].x + 7, plan.spots[key].y + scene.boxes[key].size[1] / 2 + 14
        look = f"lk-label {arrow.look}"
        towards = plan.lanes.get((key, arrow.end)) or [plan.spots[arrow.end]]
        if towards[0].x > x:  # on the side that the arrow bends away from
            x, look = x - 14, f"{look} lk-leftward"
        parts.append(text(arrow.label, look, x, y))
    parts += [_box(key, box, plan.spots[key], landings[key]) for key, box in scene.boxes.items()]
    return Drawing("".join(parts), plan.width, plan.height)


def _arrows_into(
    key: str, arrows: list[Arrow], scene: Scene, plan: Plan
) -> Iterator[tuple[float, str]]:
    """Arrows land side by side on a box, in the order in which they come down: where, and how."""
    target, (width, height) = plan.spots[key], scene.boxes[key].size
    ways = [(a, [plan.spots[a.start], *plan.lanes.get((a.start, key), ())]) for a in arrows]
    ways.sort(key=lambda way: (round(way[1][-1].x), way[1][0].x))
    straight = [i for i, (_, spots) in enumerate(ways) if abs(spots[-1].x - target.x) < 1]
    middle = straight[0] if straight else (len(ways) - 1) / 2
    step = min(
        12 if scene.boxes[key].tag else 22,
        (width / 2 - 14) / max(middle, len(ways) - 1 - middle, 1),
    )
    for index, (arrow, spots) in enumerate(ways):
        x, tip = target.x + (index - middle) * step, target.y - height / 2 - 1
        path = f"M{spots[0].x:.0f} {spots[0].y + scene.boxes[arrow.start].size[1] / 2:.0f}"
        for a, b in pairwise([*spots, Spot(x, target.y - 6, target.height)]):
            if abs(a.x - b.x) >= 1:
                top, bottom = a.y + a.height / 2, b.y - b.height / 2
                half = (top + bottom) / 2
                path += (
                    f"V{top:.0f}C{a.x:.0f} {half:.0f} {b.x:.0f} {half:.0f} {b.x:.0f} {bottom:.0f}"
                )
        yield (
            x - target.x,
            (
                f'<g class="lk-arrow {arrow.look}"><path d="{path}V{tip - 5:.0f}"/>'
                f'<path class="lk-tip" d="M{x:.0f} {tip:.0f}l-4 -7h8z"/></g>'
            ),
        )


def text(content: str, look: str, x: float, y: float) -> str:
    return f'<text class="{look}" x="{x:.0f}" y="{y:.0f}">{escape(content)}</text>'


def outline(box: Box, width: float, height: float, look: str = "lk-shape", by: int = 0) -> str:
    x, y = by - width / 2, by - height / 2
    if "lk-vendor" in box.look:  # pointed ends, so that it stands out without colour too
        side = f"{height / 2:.0f}"
        way = f"h{width - 18:.0f}l9 {side}l-9 {side}h{18 - width:.0f}l-9 -{side}z"
        return f'<path class="{look}" d="M{x + 9:.0f} {y:.0f}{way}"/>'
    radius = 7 if box.is_node else 3 if "lk-stored" in box.look else height / 2
    return (
        f'<rect class="{look}" x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" '
        f'height="{height:.0f}" rx="{radius:.0f}"/>'
    )


def _box(key: str, box: Box, spot: Spot, landings: Sequence[float]) -> str:
    width, height = box.size
    parts = [f"<title>{escape(box.hint)}</title>"] if box.hint else []
    if "lk-stack" in box.look:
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
        room = text_width(box.tag, DETAIL) + 10
        # On the corner that the arrows leave freer, and as clear of them as the next box allows.
        right, left = max(landings, default=0), -min(landings, default=0)
        start = min(max(width / 2 + 8 - room, min(left, right) + 7), width / 2 + 15 - room)
        x, y = start if right <= left else -start - room, -height / 2 - 9
        parts.append(
            f'<rect class="lk-tag" x="{x:.0f}" y="{y:.0f}" width="{room:.0f}" height="14" rx="7"/>'
            + text(box.tag, "lk-tag-text", x + room / 2, y + 11)
        )
    data = "".join(f' data-{name}="{escape(value)}"' for name, value in box.data.items())
    return (
        f'<g class="lk-box {box.look}" data-key="{escape(one_line(key))}"{data} '
        f'transform="translate({spot.x:.0f} {spot.y:.0f})">{"".join(parts)}</g>'
    )
