"""The one graph walk and the one reader of types, which every package shares."""

import onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper

from labkit.course.builder import six_nodes
from labkit.measure.model.graph import reachable
from labkit.measure.model.tensor_types import TensorType, tensor_types, with_shapes


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12))), st.sets(st.integers(0, 12)))
def test_the_walk_finds_each_node_once_and_after_its_producers(pairs, starts):
    edges = {(late, early) for late, early in pairs if late > early}
    expected = set(starts)
    for late, early in sorted(edges, reverse=True):
        if late in expected:
            expected.add(early)
    order = reachable(starts, lambda node: [early for late, early in edges if late == node])
    assert sorted(order) == sorted(expected)
    assert all(order.index(a) > order.index(b) for a, b in edges if a in expected)


def test_the_walk_survives_a_cycle_and_a_deep_chain():
    assert len(reachable([0], lambda node: [(node + 1) % 50_000])) == 50_000


def test_types_are_read_as_declared_and_as_inferred():
    model = six_nodes()
    assert {name: str(each) for name, each in tensor_types(model.graph).items()} == {
        "x": "float[rows, 6]",
        "y": "float[rows, 5]",
        "W": "float[6, 5]",
        **dict.fromkeys(["b", "gain", "scale"], "float[5]"),
    }
    assert tensor_types(with_shapes(model).graph)["product"].shape == ("rows", 5)
    assert not model.graph.value_info


def test_a_sequence_an_unknown_size_and_an_unknown_rank():
    sequence = helper.make_tensor_sequence_value_info("s", TensorProto.INT64, [-1, None, 0])
    assert TensorType.of(sequence) == TensorType(TensorProto.INT64, (None, None, 0))
    assert TensorType.of(helper.make_tensor_value_info("x", TensorProto.BOOL, None)).shape is None


def test_an_invalid_model_gains_no_shapes():
    model = six_nodes()
    model.graph.node[0].domain = "never.imported"
    assert with_shapes(model) == onnx.ModelProto.FromString(model.SerializeToString())
