"""Positioning boxes in rows, top to bottom, by Sugiyama's method.

`assign_rows` chooses each box's row and the order within each row, so that edges run down and few
cross. An edge that spans several rows gets a waypoint in each row between its ends, and so becomes
a chain of links between adjacent rows. `_columns` then lines boxes up, and `_pack` spaces the
columns.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from statistics import fmean

Edge = tuple[int, int]
Neighbours = dict[int, list[int]]

SWEEPS = 4
BOX_GAP = 22  # between two boxes in a row; an edge passing through needs half of it
MARGIN = 16


@dataclass(frozen=True)
class Position:
    """A place in a row: its centre, and the row's height."""

    x: float
    y: float
    height: float


@dataclass(frozen=True)
class Layout:
    """The position of each box, and of the waypoints of each edge that spans several rows."""

    positions: tuple[Position, ...]
    waypoints: dict[Edge, tuple[Position, ...]]
    width: float
    height: float


def arrange(sizes: Sequence[tuple[float, float]], edges: Iterable[Edge], gap: float = 26) -> Layout:
    """Lay out boxes of these widths and heights, with `gap` between rows."""
    rows, links, waypoints = assign_rows(len(sizes), _acyclic(edges))
    widths = defaultdict(float, {box: width for box, (width, _) in enumerate(sizes)})
    xs = _pack(rows, links, _columns(rows, links, len(sizes)), widths)
    left = min((x - widths[box] / 2 for box, x in xs.items()), default=0) - MARGIN
    right = max((x + widths[box] / 2 for box, x in xs.items()), default=0) + MARGIN
    positions: dict[int, Position] = {}
    top = float(MARGIN)
    sideways: dict[int, float] = defaultdict(float)
    for a, b in links:
        sideways[a] = max(sideways[a], abs(xs[a] - xs[b]))
    for row in rows:
        height = max((sizes[box][1] for box in row if box < len(sizes)), default=0)
        positions |= {box: Position(xs[box] - left, top + height / 2, height) for box in row}
        # An edge that travels far sideways needs more height to be told from its neighbours.
        top += height + gap + min(max((sideways[box] for box in row), default=0) / 14, 24)
    return Layout(
        tuple(positions[box] for box in range(len(sizes))),
        {edge: tuple(positions[point] for point in route) for edge, route in waypoints.items()},
        right - left,
        max(top - gap, MARGIN) + MARGIN,
    )


def _acyclic(edges: Iterable[Edge]) -> list[Edge]:
    """The edges, less one from each cycle. A broken model may have cycles."""
    kept = dict.fromkeys(edges)
    while True:
        sorter: TopologicalSorter[int] = TopologicalSorter()
        for start, end in kept:
            sorter.add(end, start)
        try:
            sorter.prepare()
        except CycleError as error:
            del kept[max(pairwise(error.args[1]))]
        else:
            return list(kept)


def assign_rows(
    count: int, edges: list[Edge]
) -> tuple[list[list[int]], list[Edge], dict[Edge, list[int]]]:
    """The rows, the links between adjacent rows, and each edge's waypoints.

    Boxes are numbered below `count`, and waypoints from `count` up.
    """
    depth = _depths(count, edges)
    waypoints: dict[Edge, list[int]] = {}
    links: list[Edge] = []
    for start, end in edges:
        points = dict(enumerate(range(depth[start] + 1, depth[end]), len(depth)))
        depth |= points
        waypoints[start, end] = list(points)
        links += pairwise([start, *points, end])
    above, below = _neighbours(links)
    rows: list[list[int]] = [[] for _ in range(max(depth.values(), default=0) + 1)]
    waiting = list(reversed(range(count)))
    while waiting:  # depth first, so that each branch starts out in one piece
        box = waiting.pop()
        if box in depth:
            rows[depth.pop(box)].append(box)
            waiting += below[box]
    _reduce_crossings(rows, above, below)
    return rows, links, waypoints


def _neighbours(edges: list[Edge]) -> tuple[Neighbours, Neighbours]:
    above, below = defaultdict(list), defaultdict(list)
    for start, end in edges:
        above[end].append(start)
        below[start].append(end)
    return above, below


def _depths(count: int, edges: list[Edge]) -> dict[int, int]:
    """The row of each box.

    Each box first goes as high as it can. One with at least as many consumers as producers then
    moves down to just above its first consumer, which puts a constant next to the node that reads
    it.
    """
    above, below = _neighbours(edges)
    order = list(TopologicalSorter({box: above[box] for box in range(count)}).static_order())
    depth: dict[int, int] = {}
    for box in order:
        depth[box] = max((depth[other] + 1 for other in above[box]), default=0)
    for box in reversed(order):
        if below[box] and len(below[box]) >= len(above[box]):
            depth[box] = min(depth[other] for other in below[box]) - 1
    return depth


def _reduce_crossings(rows: list[list[int]], above: Neighbours, below: Neighbours) -> None:
    """Sort each row by where its neighbours are, then swap pairs while that saves a crossing."""
    place = {box: index for row in rows for index, box in enumerate(row)}

    def crossings_saved(left: int, right: int) -> int:
        pairs = [*product(above[left], above[right]), *product(below[left], below[right])]
        return sum(1 if place[a] > place[b] else -1 for a, b in pairs if a != b)

    for neighbours, sweep in [(above, rows), (below, rows[::-1])] * SWEEPS:
        for row in sweep:
            row.sort(key=lambda box: fmean(place[other] for other in neighbours[box] or [box]))
            place |= {box: index for index, box in enumerate(row)}
    swapped = True
    while swapped:
        swapped = False
        for row in rows:
            for index in range(len(row) - 1):
                left, right = row[index : index + 2]
                if crossings_saved(left, right) > 0:
                    row[index : index + 2] = right, left
                    place[right], place[left] = index, index + 1
                    swapped = True


def _columns(rows: list[list[int]], links: list[Edge], count: int) -> dict[int, int]:
    """The column of each box and waypoint. A link within one column is drawn straight.

    Links that cross cannot both be straight. Those in the middle of a long edge have priority, and
    then those on the longest path through the graph.
    """
    depth = {box: index for index, row in enumerate(rows) for box in row}
    place = {box: index for row in rows for index, box in enumerate(row)}
    links = sorted(links, key=lambda link: (depth[link[0]], place[link[0]], place[link[1]]))
    above, below = dict.fromkeys(depth, 0), dict.fromkeys(depth, 0)
    for a, b in links:
        above[b] = max(above[b], above[a] + (a < count))
    for a, b in reversed(links):
        below[a] = max(below[a], below[b] + (b < count))

    def priority(link: Edge) -> tuple[int, bool, int, int]:
        a, b = link
        return depth[a], min(link) < count, -above[a] - below[b], (a >= count) + (b >= count)

    column = {box: box for box in depth}
    straight: dict[int, list[Edge]] = defaultdict(list)
    for a, b in sorted(links, key=priority):
        others = straight[depth[a]]
        if all((place[a] - place[c]) * (place[b] - place[d]) > 0 for c, d in others):
            others.append((a, b))
            column[b] = column[a]
    return column


def _pack(
    rows: list[list[int]], links: list[Edge], column: dict[int, int], widths: dict[int, float]
) -> dict[int, float]:
    """Each box's x: no two overlap, and each column is as near its neighbours as that allows."""
    lefts: dict[int, dict[int, float]] = {c: {} for c in column.values()}
    rights: dict[int, dict[int, float]] = {c: {} for c in lefts}
    for a, b in (pair for row in rows for pair in pairwise(row)):
        distance = (widths[a] + widths[b]) / 2 + (
            BOX_GAP if widths[a] and widths[b] else BOX_GAP / 2
        )
        distance = max(distance, lefts[column[b]].get(column[a], 0))
        lefts[column[b]][column[a]] = rights[column[a]][column[b]] = distance
    neighbours = defaultdict(list)
    for a, b in links:
        if column[a] != column[b]:
            neighbours[column[a]].append(column[b])
            neighbours[column[b]].append(column[a])
    order = list(TopologicalSorter(lefts).static_order())
    x: dict[int, float] = {}
    for c in order:
        x[c] = max((x[other] + distance for other, distance in lefts[c].items()), default=0)
    for c in [*reversed(order), *order] * 6:
        ideal = fmean(x[other] for other in neighbours[c]) if neighbours[c] else x[c]
        least = max((x[other] + distance for other, distance in lefts[c].items()), default=ideal)
        most = min(
            (x[other] - distance for other, distance in rights[c].items()),
            default=max(ideal, least),
        )
        x[c] = min(max(ideal, least), most)
    return {box: x[c] for box, c in column.items()}
