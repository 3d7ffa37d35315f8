"""The result type, and each backend's answer against an independent one."""

import itertools
import json
import random
import re
import xml.etree.ElementTree as ET
from collections import Counter
from pathlib import Path

import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from labkit.labs.lab05_falling_back_to_the_cpu import feeds, models

from labkit.backends import mobile, webgpu
from labkit.backends.placement import Placement, SizedType, group_into_partitions
from labkit.backends.targets import place
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.model.graph import Graph, Node
from labkit.measure.sessions.runtime import open_session, run
from labkit.views.graph.placement import picture
from tests.support import require

FAULTY = ["detector", "wide_types", "activations", "windows", "loop", "branch", "everything"]


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "my": 1]> {text}')


def wired(*sources):
    """Node i writes `ti`, and reads `x` and the nodes in `sources[i]`."""
    nodes = [
        Node("Add", "", "", ("x", *(f"t{s}" for s in reads)), (f"t{i}",), {})
        for i, reads in enumerate(sources)
    ]
    return Graph(tuple(nodes), ("x",), (f"t{len(nodes) - 1}",), frozenset())


def test_a_tensor_crosses_once_however_many_read_it():
    types = {"t0": SizedType("float32", (2, 3), 4), "t2": SizedType("float32", ("n",), 4)}
    found = Placement("m", "t", "b", wired([], [0], [0, 1], [0, 2]), ((0,), (3,)), types)
    seen = [(c.tensor, c.readers, c.to_cpu, c.type.bytes) for c in found.crossings]
    assert seen == [("t0", (1, 2), True, 24), ("t2", (3,), False, None)]
    assert found.summary == "2 of 4 nodes in 2 partitions; 2 tensors cross (at least 24 bytes)"
    assert [row[0] for row in found.table().rows[-2:]] == [
        "Partition 1 to CPU",
        "CPU to partition 2",
    ]


def test_grouping_gives_one_partition_for_each_visit_on_the_worst_path():
    rng = random.Random(0)
    for _ in range(200):
        sources = [rng.sample(range(i), min(i, rng.randint(0, 2))) for i in range(8)]
        taken = {i for i in range(8) if rng.random() < 0.6}
        paths = [[i] for i in range(8)]
        for path in paths:
            paths += [[*path, i] for i in range(8) if path[-1] in sources[i]]
        visits = max(
            sum(on for on, _ in itertools.groupby(path, taken.__contains__)) for path in paths
        )
        parts = group_into_partitions(wired(*sources), taken)
        assert len(parts) == visits
        assert sorted(itertools.chain(*parts)) == sorted(taken)
        for path, part in itertools.product(paths, map(set, parts)):
            assert not {path[0], path[-1]} <= part or part.issuperset(path)


@pytest.mark.parametrize("name", FAULTY)
def test_the_mobile_checks_agree_with_the_runtimes_own_tool(name, tmp_path):
    model, tool = getattr(models, name)(), mobile._checker()
    onnx.save(model, tmp_path / "source.onnx")
    tool.optimize_model(tmp_path / "source.onnx", tmp_path / "basic.onnx")
    basic = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "basic.onnx"))
    for target, (_, listing) in mobile.CHECKS.items():
        if listing:
            theirs = tool.check_coreml_partitions(basic, True, listing)
        else:
            theirs = tool.check_nnapi_partitions(basic, True)
        ours = place(model, target)
        inner = re.search(r"finds (\d+) more", " ".join(ours.notes))
        assert len(ours.partitions) + (int(inner[1]) if inner else 0) == theirs.num_partitions
        sizes = [len(part) for part in theirs.supported_groups]
        assert [len(part) for part in ours.partitions] == sizes[: len(ours.partitions)]


def test_each_node_on_the_cpu_has_its_own_reason():
    def reasons(model, target):
        found = place(model, target)
        return {found.graph.nodes[i].op_type: found.reasons[i] for i in found.left}

    assert reasons(models.detector(), "nnapi") == {
        "NonMaxSuppression": "not on the provider's list of operators",
        "Gather": "an input's shape is not fixed",
        "Mul": "an input's shape is not fixed",
    }
    assert set(reasons(models.windows(), "coreml").values()) == {"an input has 6 axes"}


@pytest.mark.parametrize(
    "body",
    [
        "y = Transpose(x)",  # no perm
        "top = Constant<value_float = 6.0>() y = Clip(x, , top)",  # an input left out
        "y = Relu(x)",  # no tensor in between
    ],
)
def test_valid_graphs_that_the_checker_stumbles_on(body):
    found = place(parse(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}"), "nnapi")
    assert found.partitions == ((0,),)


def test_an_unknown_rank_is_not_a_fixed_shape():
    found = place(parse("g (float[] x) => (float[] y) { y = Relu(x) }"), "nnapi")
    assert found.partitions == ()
    assert "export the model with fixed sizes" in found.notes[-1]


def test_a_graph_without_nodes():
    found = place(parse("g (float[2] x) => (float[2] x) {}"), "coreml")
    assert (found.share, found.json()["total"]) == (0, 0)
    assert "0 partitions" in picture(found).svg


TWO_TYPES = """g (float[4] x, double[4] z) => (float[4] y, double[4] w) {
    y = my.Twice(x)  w = my.Twice(z) }
    <domain: "my", opset_import: ["": 20]> Twice (a) => (b) { b = Add(a, a) }"""


@pytest.mark.parametrize("name", [*FAULTY[:4], "two_types"])
def test_webgpu_placement_is_what_a_profiled_run_shows(name, tmp_path):
    require(webgpu.WEBGPU)
    model = parse(TWO_TYPES) if name == "two_types" else getattr(models, name)()
    found = place(model, "webgpu")

    def configure(options):
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")

    session = open_session(
        load(model), Level.BASIC, configure=configure, providers=[webgpu.PROVIDER]
    )
    run(session, feeds(model))
    profile = json.loads(Path(session.end_profiling()).read_bytes())
    events = [event["args"] for event in profile if event["cat"] == "Node"]
    on_device = [e["op_name"] for e in events if e["provider"] == webgpu.PROVIDER]
    copies = [op for op in on_device if op.startswith("Memcpy")]
    taken = [found.graph.nodes[i].op_type for i in found.taken]
    assert Counter(taken + copies) == Counter(on_device)
    assert Counter(found.on_cpu) == Counter(
        e["op_name"] for e in events if e["provider"] != webgpu.PROVIDER
    )
    assert len(found.crossings) == len(copies) or name == "two_types"


def test_a_software_driver_is_named_as_one():
    require(webgpu.WEBGPU)
    backend = place(models.plain(), "webgpu").backend
    if all(d.device.type != ort.OrtHardwareDeviceType.GPU for d in ort.get_ep_devices()):
        assert "software driver and not a GPU" in backend
    assert webgpu.PROVIDER in backend


def test_the_picture_marks_only_the_arrows_that_cross():
    # t0 goes to the CPU and also straight on to node 2; t1 comes back.
    found = Placement("m", "npu", "b", wired([], [0], [0, 1]), ((0,), (2,)))
    chain = Placement("m", "npu", "b", wired([], [0], [1]), ((0,), (2,)))
    assert picture(found).svg.count("lk-marked") == picture(chain).svg.count("lk-marked")
    words = list(ET.fromstring(picture(found, titles=["<b>&"]).svg).itertext())
    assert {"partition 1", "partition 2", "CPU"} <= set(words)
    assert "<b>&: 2 partitions on npu" in " ".join(words)
