"""One layout for a series of scenes, so that a box which does not change does not move.

Each box has a slot, which it may inherit from a box that it replaces. An arrow runs straight
through slots that are empty in its own scene.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, pairwise

from labkit.views.layout import Edge, Spot, arrange
from labkit.views.scene import Scene
from labkit.views.svg import Plan

__all__ = ["plans"]


def plans(scenes: Sequence[Scene], heirs: Sequence[Mapping[str, str]]) -> list[Plan]:
    """`heirs[i]` names, for boxes new in `scenes[i + 1]`, the old boxes whose slots they take."""
    fresh = count()
    seats: list[dict[str, int]] = []
    for scene, inherited in zip(scenes, [{}, *heirs], strict=True):
        earlier = seats[-1] if seats else {}
        now = {key: earlier[key] for key in scene.boxes if key in earlier}
        for key in (key for key in scene.boxes if key not in now):
            slot = earlier.get(inherited.get(key, ""))
            now[key] = next(fresh) if slot is None or slot in now.values() else slot
        seats.append(now)

    sizes = [(0.0, 0.0)] * next(fresh)
    busy: dict[Edge, set[int]] = defaultdict(set)  # the slots in use whenever an edge is
    for scene, seat in zip(scenes, seats, strict=True):
        for key, slot in seat.items():
            (width, height), (wide, high) = scene.boxes[key].size, sizes[slot]
            sizes[slot] = max(width, wide), max(height, high)
        for arrow in scene.arrows:
            busy[seat[arrow.start], seat[arrow.end]].update(seat.values())
    detours = {}
    for edge in reversed(list(busy)):
        taken = busy.pop(edge)
        if way := _way(edge, list(busy), taken):
            detours[edge] = way
            for step in pairwise(way):
                busy[step] |= taken
        else:
            busy[edge] = taken
    layout = arrange(sizes, reversed(busy))

    def lane(edge: Edge) -> list[Spot]:
        if edge not in detours:
            return list(layout.lanes.get(edge, ()))
        steps = pairwise(detours[edge])
        return [spot for step in steps for spot in (*lane(step), layout.spots[step[1]])][:-1]

    return [
        Plan(
            {key: layout.spots[slot] for key, slot in seat.items()},
            {(a.start, a.end): lane((seat[a.start], seat[a.end])) for a in scene.arrows},
            layout.width,
            layout.height,
        )
        for scene, seat in zip(scenes, seats, strict=True)
    ]


def _way(edge: Edge, edges: Sequence[Edge], taken: set[int]) -> list[int] | None:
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
