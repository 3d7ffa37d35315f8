from itertools import combinations

import onnx
import pytest

from labkit.views.graph.rows import in_rows
from tests.support import ROOT, light


@pytest.mark.parametrize(
    "path",
    [*sorted((ROOT / "data").glob("*.onnx")), light("squeezenet"), light("resnet50")],
    ids=lambda path: path.stem,
)
def test_no_edges_cross_in_real_models(path):
    nodes = onnx.load(path).graph.node
    writer = {name: index for index, node in enumerate(nodes) for name in node.output}
    edges = [(writer[x], i) for i, node in enumerate(nodes) for x in node.input if x in writer]
    rows, links, _ = in_rows(len(nodes), list(dict.fromkeys(edges)))
    depth = {box: index for index, row in enumerate(rows) for box in row}
    place = {box: index for row in rows for index, box in enumerate(row)}
    assert all(depth[b] == depth[a] + 1 for a, b in links)
    for (a, b), (c, d) in combinations(links, 2):
        assert depth[a] != depth[c] or (place[a] - place[c]) * (place[b] - place[d]) >= 0


def test_a_constant_sits_just_above_its_reader():
    rows, _, lanes = in_rows(5, [(0, 1), (1, 2), (2, 3), (4, 3)])
    assert [sorted(row) for row in rows] == [[0], [1], [2, 4], [3]]
    assert not any(lanes.values())
