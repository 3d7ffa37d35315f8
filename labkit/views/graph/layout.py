"""Placing boxes in rows, top to bottom.

`rows` chooses the rows and the order within each. It knows nothing of sizes, so the distances
are settled here: boxes line up in straight columns, and the columns are packed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean

from labkit.views.graph.rows import Edge, in_rows

BESIDE = 22  # between two boxes in a row; an edge passing through needs half of it
MARGIN = 16


@dataclass(frozen=True)
class Spot:
    """A place in a row: its centre, and the row's height."""

    x: float
    y: float
    height: float


@dataclass(frozen=True)
class Layout:
    """A spot for each box, and for each long edge the spots that it passes through."""

    spots: tuple[Spot, ...]
    lanes: dict[Edge, tuple[Spot, ...]]
    width: float
    height: float


def arrange(sizes: Sequence[tuple[float, float]], edges: Iterable[Edge], gap: float = 26) -> Layout:
    """Lay out boxes of these widths and heights, with `gap` between rows."""
    rows, links, lanes = in_rows(len(sizes), _acyclic(edges))
    widths = defaultdict(float, {box: width for box, (width, _) in enumerate(sizes)})
    xs = _pack(rows, links, _columns(rows, links, len(sizes)), widths)
    left = min((x - widths[box] / 2 for box, x in xs.items()), default=0) - MARGIN
    right = max((x + widths[box] / 2 for box, x in xs.items()), default=0) + MARGIN
    spots: dict[int, Spot] = {}
    top = float(MARGIN)
    reach: dict[int, float] = defaultdict(float)
    for a, b in links:
        reach[a] = max(reach[a], abs(xs[a] - xs[b]))
    for row in rows:
        height = max((sizes[box][1] for box in row if box < len(sizes)), default=0)
        spots |= {box: Spot(xs[box] - left, top + height / 2, height) for box in row}
        # An edge that travels far sideways needs more height to be told from its neighbours.
        top += height + gap + min(max((reach[box] for box in row), default=0) / 14, 24)
    return Layout(
        tuple(spots[box] for box in range(len(sizes))),
        {edge: tuple(spots[point] for point in lane) for edge, lane in lanes.items()},
        right - left,
        max(top - gap, MARGIN) + MARGIN,
    )


def _acyclic(edges: Iterable[Edge]) -> list[Edge]:
    """A broken model may have a cycle. One edge of each is left to find its own way."""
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


def _columns(rows: list[list[int]], links: list[Edge], count: int) -> dict[int, int]:
    """The column of each box and point. Long edges run straight, and then so does the trunk."""
    depth = {box: index for index, row in enumerate(rows) for box in row}
    place = {box: index for row in rows for index, box in enumerate(row)}
    links = sorted(links, key=lambda link: (depth[link[0]], place[link[0]], place[link[1]]))
    above, below = dict.fromkeys(depth, 0), dict.fromkeys(depth, 0)
    for a, b in links:
        above[b] = max(above[b], above[a] + (a < count))
    for a, b in reversed(links):
        below[a] = max(below[a], below[b] + (b < count))

    def merit(link: Edge) -> tuple[int, bool, int, int]:
        a, b = link
        return depth[a], min(link) < count, -above[a] - below[b], (a >= count) + (b >= count)

    column = {box: box for box in depth}
    straight: dict[int, list[Edge]] = defaultdict(list)
    for a, b in sorted(links, key=merit):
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
        room = (widths[a] + widths[b]) / 2 + (BESIDE if widths[a] and widths[b] else BESIDE / 2)
        room = max(room, lefts[column[b]].get(column[a], 0))
        lefts[column[b]][column[a]] = rights[column[a]][column[b]] = room
    ties = defaultdict(list)
    for a, b in links:
        if column[a] != column[b]:
            ties[column[a]].append(column[b])
            ties[column[b]].append(column[a])
    order = list(TopologicalSorter(lefts).static_order())
    x: dict[int, float] = {}
    for c in order:
        x[c] = max((x[other] + room for other, room in lefts[c].items()), default=0)
    for c in [*reversed(order), *order] * 6:
        wish = fmean(x[other] for other in ties[c]) if ties[c] else x[c]
        least = max((x[other] + room for other, room in lefts[c].items()), default=wish)
        most = min((x[other] - room for other, room in rights[c].items()), default=max(wish, least))
        x[c] = min(max(wish, least), most)
    return {box: x[c] for box, c in column.items()}
