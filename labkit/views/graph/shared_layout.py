"""One layout for a series of scenes, so that a box which does not change does not move.

Each box has a slot, which it may inherit from a box that it replaces, and the slots of all the
scenes are laid out as one graph. If A, B, C becomes A, C, the new arrow from A to C runs straight
through B's empty slot, and needs no room of its own.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise

from labkit.views.graph.drawing import SceneLayout
from labkit.views.graph.layout import Edge, Position, arrange
from labkit.views.graph.scene import Scene

GAP = 19  # between rows: just an arrow and a tag, so that six nodes fit a projector


def layouts(scenes: Sequence[Scene], successors: Sequence[Mapping[str, str]]) -> list[SceneLayout]:
    """`successors[i]` maps boxes new in `scenes[i + 1]` to the old boxes whose slots they take."""
    new_slots = count()
    slots_by_scene: list[dict[str, int]] = []
    occupied: dict[Edge, set[int]] = defaultdict(set)  # the slots in use whenever an edge is
    for scene, inherited in zip(scenes, [{}, *successors], strict=True):
        earlier = slots_by_scene[-1] if slots_by_scene else {}
        current = {key: earlier[key] for key in scene.boxes if key in earlier}
        for key, old in inherited.items():
            if key in scene.boxes and old in earlier and earlier[old] not in current.values():
                current.setdefault(key, earlier[old])
        for key in (key for key in scene.boxes if key not in current):
            slot = _free_slot(key, scene, current, occupied)
            current[key] = next(new_slots) if slot is None else slot
        for arrow in scene.arrows:
            occupied[current[arrow.start], current[arrow.end]].update(current.values())
        slots_by_scene.append(current)

    sizes = [(0.0, 0.0)] * next(new_slots)
    for scene, slots in zip(scenes, slots_by_scene, strict=True):
        for key, slot in slots.items():
            (width, height), (wide, high) = scene.boxes[key].size, sizes[slot]
            sizes[slot] = max(width, wide), max(height, high)
    # An edge that can follow other edges through empty slots is left out of the layout.
    detours = {}
    for edge in reversed(list(occupied)):
        taken = occupied.pop(edge)
        if path := _detour(edge, list(occupied), taken):
            detours[edge] = path
            for step in pairwise(path):
                occupied[step] |= taken
        else:
            occupied[edge] = taken
    layout = arrange(sizes, reversed(occupied), GAP)

    def route(edge: Edge) -> list[Position]:
        if edge not in detours:
            return list(layout.waypoints.get(edge, ()))
        steps = pairwise(detours[edge])
        points = [point for step in steps for point in (*route(step), layout.positions[step[1]])]
        return points[:-1]

    result = []
    for scene, slots in zip(scenes, slots_by_scene, strict=True):
        positions = {key: layout.positions[slot] for key, slot in slots.items()}
        waypoints = {(a.start, a.end): route((slots[a.start], slots[a.end])) for a in scene.arrows}
        _straighten(waypoints, scene, positions)
        result.append(SceneLayout(positions, waypoints, layout.width, layout.height))
    return result


def _free_slot(
    key: str, scene: Scene, slots: Mapping[str, int], edges: Collection[Edge]
) -> int | None:
    """An empty slot that already lies between a new box's neighbours."""
    above = [slots.get(arrow.start) for arrow in scene.arrows if arrow.end == key]
    below = [slots.get(arrow.end) for arrow in scene.arrows if arrow.start == key]
    between = {b for a, b in edges if a in above} & {a for a, b in edges if b in below}
    return min(between.difference(slots.values()), default=None)


def _straighten(
    waypoints: dict[tuple[str, str], list[Position]],
    scene: Scene,
    positions: Mapping[str, Position],
) -> None:
    """Make each long arrow vertical where no box or arrow of this scene is in its way."""
    for edge, route in waypoints.items():
        x, rows = positions[edge[0]].x, {point.y for point in route}
        others = [(positions[key], box.size[0] / 2) for key, box in scene.boxes.items()]
        others += [(p, 0) for other in waypoints.values() if other is not route for p in other]
        if not any(point.y in rows and abs(point.x - x) < half + 8 for point, half in others):
            route[:] = [replace(point, x=x) for point in route]


def _detour(edge: Edge, edges: Sequence[Edge], taken: set[int]) -> list[int] | None:
    """The shortest way between an edge's ends along other edges, through no slot that is taken."""
    paths, seen = [[edge[0]]], set(taken)
    for path in paths:  # grows as it goes
        for start, end in edges:
            if start == path[-1] and end == edge[1]:
                return [*path, end]
            if start == path[-1] and end not in seen:
                seen.add(end)
                paths.append([*path, end])
    return None
