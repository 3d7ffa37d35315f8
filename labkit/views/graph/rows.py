"""Putting boxes in rows so that edges run down and few of them cross (Sugiyama's method)."""

from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import pairwise, product
from statistics import fmean

Edge = tuple[int, int]
Neighbours = dict[int, list[int]]

SWEEPS = 4


def in_rows(
    count: int, edges: list[Edge]
) -> tuple[list[list[int]], list[Edge], dict[Edge, list[int]]]:
    """The rows, the links from each to the next, and each edge's points (numbered from `count`)."""
    depth = _depths(count, edges)
    lanes: dict[Edge, list[int]] = {}
    links: list[Edge] = []
    for start, end in edges:
        points = dict(enumerate(range(depth[start] + 1, depth[end]), len(depth)))
        depth |= points
        lanes[start, end] = list(points)
        links += pairwise([start, *points, end])
    above, below = _neighbours(links)
    rows: list[list[int]] = [[] for _ in range(max(depth.values(), default=0) + 1)]
    waiting = list(reversed(range(count)))
    while waiting:  # depth first, so that each branch starts out in one piece
        box = waiting.pop()
        if box in depth:
            rows[depth.pop(box)].append(box)
            waiting += below[box]
    _untangle(rows, above, below)
    return rows, links, lanes


def _neighbours(edges: list[Edge]) -> tuple[Neighbours, Neighbours]:
    above, below = defaultdict(list), defaultdict(list)
    for start, end in edges:
        above[end].append(start)
        below[start].append(end)
    return above, below


def _depths(count: int, edges: list[Edge]) -> dict[int, int]:
    """Each box goes as high as it can, then sinks to its readers if that lengthens no edges."""
    above, below = _neighbours(edges)
    order = list(TopologicalSorter({box: above[box] for box in range(count)}).static_order())
    depth: dict[int, int] = {}
    for box in order:
        depth[box] = max((depth[other] + 1 for other in above[box]), default=0)
    for box in reversed(order):
        if below[box] and len(below[box]) >= len(above[box]):
            depth[box] = min(depth[other] for other in below[box]) - 1
    return depth


def _untangle(rows: list[list[int]], above: Neighbours, below: Neighbours) -> None:
    """Sort each row by where its neighbours are, then swap pairs while that saves a crossing."""
    place = {box: index for row in rows for index, box in enumerate(row)}

    def saving(left: int, right: int) -> int:
        pairs = [*product(above[left], above[right]), *product(below[left], below[right])]
        return sum(1 if place[a] > place[b] else -1 for a, b in pairs if a != b)

    for ties, sweep in [(above, rows), (below, rows[::-1])] * SWEEPS:
        for row in sweep:
            row.sort(key=lambda box: fmean(place[other] for other in ties[box] or [box]))
            place |= {box: index for index, box in enumerate(row)}
    swapped = True
    while swapped:
        swapped = False
        for row in rows:
            for index in range(len(row) - 1):
                left, right = row[index : index + 2]
                if saving(left, right) > 0:
                    row[index : index + 2] = right, left
                    place[right], place[left] = index, index + 1
                    swapped = True
