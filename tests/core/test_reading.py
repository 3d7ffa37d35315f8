"""Finding every tensor in a file, and reading a file without them."""

import io
import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from labkit.measure.model import load
from labkit.measure.model.graph import all_tensors
from labkit.measure.model.skim import skim
from labkit.measure.shipping.portability import assess
from tests.cases import lab, model

KEEP = 24


def dense(name, size=2):
    return numpy_helper.from_array(np.arange(size, dtype=np.float32), name)


def sparse(name, size=2):
    places = numpy_helper.from_array(np.arange(size, dtype=np.int64), f"{name} places")
    return helper.make_sparse_tensor(dense(name, size), places, [64, 64])


def test_a_tensor_is_found_wherever_it_is_stored():
    def body(name):
        return helper.make_graph(
            [], name, [], [], [dense(name)], sparse_initializer=[sparse(f"{name}*")]
        )

    built = model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    built.graph.sparse_initializer.append(sparse("top*"))
    values = [
        dense("one"),
        [dense("list")],
        sparse("one*"),
        [sparse("list*")],
        body("g"),
        [body("gs")],
    ]
    built.graph.node[0].attribute.extend(helper.make_attribute("a", value) for value in values)
    function = built.functions.add()
    function.attribute_proto.append(helper.make_attribute("a", dense("default")))
    function.node.append(helper.make_node("Constant", [], ["c"], value=dense("function")))
    starred = ["top*", "one*", "list*", "g*", "gs*"]
    expected = ["one", "list", "g", "gs", "default", "function", *starred]
    expected += [f"{name} places" for name in starred]
    assert sorted(tensor.name for tensor in all_tensors(built)) == sorted(expected)


@pytest.mark.parametrize("size", [2, 400])
def test_sparse_weights_in_a_data_file_belong_to_the_model(size, tmp_path):
    built = model("g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, W) }")
    built.graph.sparse_initializer.append(sparse("W", size))
    values, data = built.graph.sparse_initializer[0].values, tmp_path / "weights.data"
    data.write_bytes(values.raw_data)
    onnx.external_data_helper.set_external_data(values, data.name)
    values.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(built.SerializeToString())
    found = load(tmp_path / "model.onnx")
    assert found.data_files == (data,)
    assert found.whole().graph.sparse_initializer[0].values.raw_data == data.read_bytes()
    assert assess(found.outline).portable


def some_file(rng):
    built = lab()
    built.doc_string = "d" * rng.randrange(200)
    built.graph.initializer.extend(
        dense(f"w{n}", rng.randrange(60)) for n in range(rng.randrange(4))
    )
    built.graph.initializer.append(helper.make_tensor("listed", 1, [20], [0.5] * 20))
    return built.SerializeToString()


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 2)):
        # Weights are most of a file, and damage there changes nothing, so aim at the rest too.
        at = rng.choice([rng.randrange(len(content)), rng.randrange(min(16, len(content)))])
        odd = rng.choice(
            [b"\x80", b"\xff" * 9, b"\x80" * 5, b"\x3d", b"\x4d", b"\x4a\x01", b"\x00"]
        )
        put = rng.choice([b"", odd, rng.randbytes(1), bytes([content[at] | 0x80, 0])])
        content[at : at + rng.choice([0, 1, 1, len(content)])] = put
        content = content or bytearray(b"\x08")
    return bytes(content)


def parsed(content, read=lambda content: content):
    """The model without the values that `skim` may drop, or None if it is refused."""
    try:
        found = onnx.ModelProto.FromString(read(content))
    except DecodeError:
        return None
    for tensor in found.graph.initializer:
        if not 0 < len(tensor.raw_data) <= KEEP:
            tensor.ClearField("raw_data")
    return found.SerializeToString()


def skimmed(content):
    return skim(io.BytesIO(content), len(content), KEEP)


def test_skim_drops_the_large_values_and_nothing_else():
    rng = random.Random(0)
    for _ in range(50):
        content = some_file(rng)
        assert parsed(content, skimmed) == parsed(content) is not None
        left = onnx.ModelProto.FromString(skimmed(content)).graph.initializer
        assert max(len(tensor.raw_data) for tensor in left) <= KEEP


def test_skim_never_reads_a_damaged_file_otherwise_than_protobuf():
    rng, outcomes = random.Random(0), set()
    for _ in range(40):
        whole = some_file(rng)
        for _ in range(100):
            content = damaged(whole, rng)
            ours, theirs = parsed(content, skimmed), parsed(content)
            # It may give up, on a group for one, and then `load` hands the file to protobuf.
            assert ours in (theirs, None), content.hex()
            outcomes.add((ours is None, theirs is None))
    assert {(True, True), (False, False)} <= outcomes
