"""One layout for a series of scenes, so that a box which does not change does not move.

Each box has a slot, which it may inherit from a box that it replaces. An arrow runs straight
through slots that are empty in its own scene.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise

from labkit.views.graph.drawing import Plan
from labkit.views.graph.layout import Edge, Spot, arrange
from labkit.views.graph.scene import Scene

GAP = 19  # between rows: just an arrow and a tag, so that six nodes fit a projector


def plans(scenes: Sequence[Scene], successors: Sequence[Mapping[str, str]]) -> list[Plan]:
    """`successors[i]` maps boxes new in `scenes[i + 1]` to the old boxes whose slots they take."""
    fresh = count()
    slots_by_scene: list[dict[str, int]] = []
    busy: dict[Edge, set[int]] = defaultdict(set)  # the slots in use whenever an edge is
    for scene, inherited in zip(scenes, [{}, *successors], strict=True):
        earlier = slots_by_scene[-1] if slots_by_scene else {}
        now = {key: earlier[key] for key in scene.boxes if key in earlier}
        for key, old in inherited.items():
            if key in scene.boxes and old in earlier and earlier[old] not in now.values():
                now.setdefault(key, earlier[old])
        for key in (key for key in scene.boxes if key not in now):
            slot = _free_slot(key, scene, now, busy)
            now[key] = next(fresh) if slot is None else slot
        for arrow in scene.arrows:
            busy[now[arrow.start], now[arrow.end]].update(now.values())
        slots_by_scene.append(now)

    sizes = [(0.0, 0.0)] * next(fresh)
    for scene, slots in zip(scenes, slots_by_scene, strict=True):
        for key, slot in slots.items():
            (width, height), (wide, high) = scene.boxes[key].size, sizes[slot]
            sizes[slot] = max(width, wide), max(height, high)
    detours = {}
    for edge in reversed(list(busy)):
        taken = busy.pop(edge)
        if way := _detour(edge, list(busy), taken):
            detours[edge] = way
            for step in pairwise(way):
                busy[step] |= taken
        else:
            busy[edge] = taken
    layout = arrange(sizes, reversed(busy), GAP)

    def lane(edge: Edge) -> list[Spot]:
        if edge not in detours:
            return list(layout.lanes.get(edge, ()))
        steps = pairwise(detours[edge])
        return [spot for step in steps for spot in (*lane(step), layout.spots[step[1]])][:-1]

    made = []
    for scene, slots in zip(scenes, slots_by_scene, strict=True):
        spots = {key: layout.spots[slot] for key, slot in slots.items()}
        lanes = {(a.start, a.end): lane((slots[a.start], slots[a.end])) for a in scene.arrows}
        _straighten(lanes, scene, spots)
        made.append(Plan(spots, lanes, layout.width, layout.height))
    return made


def _free_slot(
    key: str, scene: Scene, slots: Mapping[str, int], edges: Collection[Edge]
) -> int | None:
    """An empty slot that already lies between a new box's neighbours."""
    above = [slots.get(arrow.start) for arrow in scene.arrows if arrow.end == key]
    below = [slots.get(arrow.end) for arrow in scene.arrows if arrow.start == key]
    between = {b for a, b in edges if a in above} & {a for a, b in edges if b in below}
    return min(between.difference(slots.values()), default=None)


def _straighten(
    lanes: dict[tuple[str, str], list[Spot]], scene: Scene, spots: Mapping[str, Spot]
) -> None:
    """An arrow need not go round boxes that are no longer there."""
    for ends, lane in lanes.items():
        x, rows = spots[ends[0]].x, {spot.y for spot in lane}
        others = [(spots[key], box.size[0] / 2) for key, box in scene.boxes.items()]
        others += [(spot, 0) for other in lanes.values() if other is not lane for spot in other]
        if not any(spot.y in rows and abs(spot.x - x) < half + 8 for spot, half in others):
            lane[:] = [replace(spot, x=x) for spot in lane]


def _detour(edge: Edge, edges: Sequence[Edge], taken: set[int]) -> list[int] | None:
    """The shortest way between an edge's ends along other edges, through no slot that is taken."""
    ways, seen = [[edge[0]]], set(taken)
    for way in ways:  # grows as it goes
        for start, end in edges:
            if start == way[-1] and end == edge[1]:
                return [*way, end]
            if start == way[-1] and end not in seen:
                seen.add(end)
                ways.append([*way, end])
    return None
