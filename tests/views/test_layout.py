import random
from itertools import combinations

import onnx
import pytest

from labkit.views.graph.layout import arrange, assign_rows
from tests.support import ROOT, light


def tangle(seed, cycles=False):
    rng = random.Random(seed)
    count = rng.randint(2, 25)
    sizes = [(rng.randint(40, 220), rng.choice([24, 40])) for _ in range(count)]
    pairs = [(rng.randrange(count), rng.randrange(count)) for _ in range(rng.randint(0, 40))]
    return sizes, pairs if cycles else [(min(p), max(p)) for p in pairs if p[0] != p[1]]


@pytest.mark.parametrize("cycles", [False, True])
def test_boxes_stay_inside_and_apart(cycles):
    for seed in range(60):
        sizes, edges = tangle(seed, cycles)
        layout = arrange(sizes, edges)
        boxes = list(zip(layout.positions, sizes, strict=True))
        for spot, (width, height) in boxes:
            assert width / 2 <= spot.x <= layout.width - width / 2
            assert height / 2 <= spot.y <= layout.height - height / 2
        for (a, (wide, _)), (b, (broad, _)) in combinations(boxes, 2):
            assert a.y != b.y or abs(a.x - b.x) > (wide + broad) / 2
        assert arrange(sizes, edges) == layout


def test_edges_run_down_and_round_the_boxes():
    for seed in range(60):
        sizes, edges = tangle(seed)
        layout = arrange(sizes, edges)
        rows = {spot.y for spot in layout.positions}
        for start, end in edges:
            top, bottom, lane = (
                layout.positions[start].y,
                layout.positions[end].y,
                layout.waypoints[start, end],
            )
            assert top < bottom
            assert {y for y in rows if top < y < bottom} <= {point.y for point in lane}
            for spot, (width, _) in zip(layout.positions, sizes, strict=True):
                assert all(p.y != spot.y or abs(p.x - spot.x) > width / 2 for p in lane)


def test_the_trunk_is_straight_and_a_skip_goes_round_it():
    layout = arrange([(100, 40)] * 5, [(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)])
    assert len({spot.x for spot in layout.positions}) == 1
    assert len({point.x for point in layout.waypoints[0, 4]}) == 1


@pytest.mark.parametrize(
    "path",
    [*sorted((ROOT / "data").glob("*.onnx")), light("squeezenet"), light("resnet50")],
    ids=lambda path: path.stem,
)
def test_no_edges_cross_in_real_models(path):
    nodes = onnx.load(path).graph.node
    writer = {name: index for index, node in enumerate(nodes) for name in node.output}
    edges = [(writer[x], i) for i, node in enumerate(nodes) for x in node.input if x in writer]
    rows, links, _ = assign_rows(len(nodes), list(dict.fromkeys(edges)))
    depth = {box: index for index, row in enumerate(rows) for box in row}
    place = {box: index for row in rows for index, box in enumerate(row)}
    assert all(depth[b] == depth[a] + 1 for a, b in links)
    for (a, b), (c, d) in combinations(links, 2):
        assert depth[a] != depth[c] or (place[a] - place[c]) * (place[b] - place[d]) >= 0


def test_a_constant_sits_just_above_its_reader():
    rows, _, waypoints = assign_rows(5, [(0, 1), (1, 2), (2, 3), (4, 3)])
    assert [sorted(row) for row in rows] == [[0], [1], [2, 4], [3]]
    assert not any(waypoints.values())
