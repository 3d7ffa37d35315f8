import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper

import labkit
from labkit.course.builder import Builder, build, normal
from labkit.explain import tensors
from labkit.explain.renaming import restored
from labkit.measure.levels import Level
from labkit.measure.model.graph import Graph
from labkit.measure.passes.diff import aliases
from labkit.measure.sessions import evaluation
from labkit.measure.sessions.evaluation import evaluate
from tests import slow_models
from tests.cases import model
from tests.support import ROOT, cli, python
from tests.untried import UNTRIED

CNN = ROOT / "data" / "cnn.onnx"


def random_graph(rng, size):
    """Branches that join again, with look-alike siblings. Also each weight's node's output."""
    graph, made, owners = Builder(), ["x"], {}
    for i in range(size):
        a, b, out = made[-1], rng.choice(made), f"t{i}"
        kind = rng.choice(["dense", "siblings", "bias", "scale", "join", "Tanh", "Sigmoid"])
        if kind == "siblings":
            graph.add(
                f"q{i} = MatMul({a}, Q{i})  k{i} = MatMul({a}, K{i})  {out} = Sub(q{i}, k{i})"
            )
            graph.add(**{name: normal(rng, 8, 8, scale=0.3) for name in (f"Q{i}", f"K{i}")})
            owners |= {f"Q{i}": f"q{i}", f"K{i}": f"k{i}"}
        elif kind in ("dense", "bias", "scale") or i == 0:
            op = {"bias": "Add", "scale": "Mul"}.get(kind, "MatMul")
            weight = normal(rng, 8, 8, scale=0.4) if op == "MatMul" else normal(rng, 8) / 4 + 1
            graph.add(f"{out} = {op}({a}, W{i})", **{f"W{i}": weight})
            owners[f"W{i}"] = out
        else:
            graph.add(f"{out} = Add({a}, {b})" if kind == "join" else f"{out} = {kind}({a})")
        made.append(out)
    graph.add(f"y = Neg({made[-1]})")
    return graph.model("g (float[N,8] x) => (float[N,8] y)"), owners


def changed(model, weight):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    tensor = next(t for t in copy.graph.initializer if t.name == weight)
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * 1.5 + 0.1, weight))
    return copy


def renamed(model, reuse=False):
    """With `reuse`, each inner tensor gets its neighbour's name, as when an export renumbers."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    graph, ends = copy.graph, {v.name for v in (*copy.graph.input, *copy.graph.output)}
    inner = [name for node in graph.node for name in node.output if name not in ends]
    new = inner[1:] + inner[:1] if reuse else [f"n{i}" for i in range(len(inner))]
    names = dict(zip(inner, new, strict=True))
    for i, tensor in enumerate(graph.initializer):
        names[tensor.name] = tensor.name = f"weight{i}"
    for node in graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
    del graph.value_info[:]
    return copy


def plain_run(model, feeds, level="ORT_DISABLE_ALL"):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_planted_weight_is_found_however_the_tensors_are_named(seed):
    rng = np.random.RandomState(seed)
    model, owners = random_graph(rng, rng.randint(5, 40))
    weight = rng.choice(sorted(owners))
    other = changed(model, weight)
    other = [other, renamed(other), renamed(other, reuse=True)][seed % 3]
    found = labkit.compare(labkit.Study(model, search=False), other)
    assert found.first.name == owners[weight]
    assert len(found.tensors) == found.total == len(model.graph.node)


def test_the_figures_are_those_of_plain_runs(tmp_path):
    model, owners = random_graph(np.random.RandomState(1), 6)
    other, x = (
        changed(model, "W0" if "W0" in owners else "Q0"),
        normal(np.random.RandomState(0), 50, 8),
    )
    a, b, npz, svg = (tmp_path / name for name in ("a.onnx", "b.onnx", "x.npz", "plot.svg"))
    onnx.save(model, a), onnx.save(other, b), np.savez(npz, x=x)
    found = cli("compare", a, b, "--inputs", npz, "--json", "--picture", svg).json
    ours, theirs = (plain_run(m, {"x": x}).astype(float) for m in (model, other))
    gap = np.abs(ours - theirs).max()
    assert found["outputs"] == [
        {
            "name": "y",
            "max_abs_diff": pytest.approx(gap),
            "relative": pytest.approx(gap / np.abs(ours).max()),
            "cosine": pytest.approx(
                (ours * theirs).sum() / np.linalg.norm(ours) / np.linalg.norm(theirs)
            ),
            "top1": pytest.approx((ours.argmax(1) == theirs.argmax(1)).mean()),
        }
    ]
    assert found["verdict"] == "different"
    assert found["tensors"][-1]["max_abs_diff"] == pytest.approx(gap)
    assert found["first"] in svg.read_text(encoding="utf-8")
    lenient = cli("compare", a, b, "--inputs", npz, "--json", "--tolerance", 1000).json
    assert (lenient["verdict"], lenient["first"]) == ("same", None)


@pytest.mark.parametrize("name", ["int4_matmul", "second_output_differs"])
def test_a_difference_that_a_fusion_makes_is_kept(cases, name):
    study = labkit.Study(cases / f"{name}.onnx")
    found = labkit.compare(study)
    assert found.verdict == study.equality.verdict
    inside = {gap.name: gap.max_abs_diff for gap in found.tensors}
    assert all(inside[gap.name] == gap.max_abs_diff for gap in found.outputs)
    assert (found.first is None) == (found.verdict == "same")


@pytest.mark.parametrize(
    "name",
    [
        "constant_nodes",
        "initializers_as_inputs",
        "old_ir3",
        "fp16",
        "conv",
        "if_branch",
        "local_function",
        "external_data",
        "token_ids",
        "sequence_output",
        "nan_output",
    ],
)
def test_a_healthy_model_diverges_nowhere_even_a_node_at_a_time(cases, name, monkeypatch, tmp_path):
    study = labkit.Study(cases / f"{name}.onnx", search=False)
    found = labkit.compare(study)
    assert (found.verdict, found.first) == ("same", None)
    monkeypatch.setattr(tensors, "SLICE", 1)
    evaluate(study.model, Level.ALL, save_to=tmp_path / "a.onnx")
    saved = tensors.Optimised.read(study.model, tmp_path / "a.onnx")
    values = saved.values(saved.graph.outputs, study.baseline.feeds[0])
    np.testing.assert_equal(list(values), list(study.answers("all")[0].values()))


def test_tensors_in_the_cpus_own_layout_are_compared_too():
    study = labkit.Study(CNN, search=False)
    found = labkit.compare(study)
    assert found.first is None
    assert len(found.tensors) >= len(study.at("extended").graph.nodes) * 0.7


def test_a_renamed_export_with_folded_weights_is_matched(tmp_path):
    cli("optimize", CNN, "basic", tmp_path / "basic.onnx")
    export = renamed(onnx.load(tmp_path / "basic.onnx"))
    found = labkit.compare(labkit.Study(CNN, search=False), export)
    assert (found.first, len(found.tensors)) == (None, len(export.graph.node))


def test_a_quantised_tensor_is_compared_as_dequantised():
    weights = {"W": normal(np.random.RandomState(0), 8, 8), "s": 0.05, "z": np.uint8(0)}
    ends = "g (float[N,8] x) => (float[N,8] y)"
    plain = build(ends, "h = MatMul(x, W)  r = Relu(h)  y = Neg(r)", weights)
    body = (
        "r = MatMul(x, W)  q = QuantizeLinear(r, s, z)  d = DequantizeLinear(q, s, z)  y = Neg(d)"
    )
    study = labkit.Study(plain, search=False)
    found = labkit.compare(study, build(ends, body, weights), tolerance=0.02)
    assert (found.verdict, found.first) == ("same", None)
    assert ("r", "d") in [(gap.name, gap.counterpart) for gap in found.tensors]


def test_what_noise_reaches_is_left_out(cases):
    found = labkit.compare(cases / "random_noise.onnx")
    assert (found.verdict, found.first) == ("undecided", None)


@pytest.mark.parametrize(
    ("signature", "body", "word"),
    [
        ("(float[N,8] pixels) => (float[N,8] y)", "y = Neg(pixels)", "pixels"),
        ("(float[N,8] x) => (float[N,8] logits)", "logits = Neg(x)", "logits"),
        ("(float[N,9] x) => (float[N,9] y)", "y = Neg(x)", "9"),
    ],
)
def test_models_that_do_not_correspond_get_one_sentence(tmp_path, signature, body, word):
    a, b = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(build("g (float[N,8] x) => (float[N,8] y)", "y = Neg(x)"), a)
    onnx.save(build(f"g {signature}", body), b)
    assert word in cli("compare", a, b).refusal()
    assert word in cli("check", a, "--against", b).refusal()


def test_a_level_that_fails_is_named(cases):
    assert "ORT_ENABLE_ALL" in cli("compare", cases / "fails_when_optimised.onnx").refusal()


def test_names_stay_text():
    node = onnx.helper.make_node("Add", ["x", "w"], [name := "<script>$x$"], name="<b>")
    nodes = [node, onnx.helper.make_node("Neg", [name], ["y"])]
    model = build("g (float[N,8] x) => (float[N,8] y)", nodes, {"w": 1.0})
    found = labkit.compare(labkit.Study(model, search=False), changed(model, "w"))
    assert found.first.name == name
    assert "<script" not in found._repr_html_() + found.plot().svg


def test_the_command_loads_no_plotting_unless_asked(cases):
    ran = python("-X", "importtime", "-m", "labkit", "compare", cases / "conv.onnx")
    assert "conv.onnx at ORT_DISABLE_ALL against ORT_ENABLE_ALL: same" in ran.out
    assert "matplotlib" not in ran.err


def test_a_mask_that_float16_fills_with_its_own_lowest_number_is_no_divergence():
    def masked(fill):
        body = "m = Where(keep, x, fill)  y = Softmax(m)"
        weights = {"fill": fill, "keep": np.arange(8) < 6}
        return build("g (float[N,8] x) => (float[N,8] y)", body, weights)

    study = labkit.Study(masked(-3e38), search=False)
    assert labkit.compare(study, masked(-65504.0)).first is None
    assert labkit.compare(study, masked(-1.0)).first.name == "m"


def test_tensors_with_their_channels_last_are_compared_too():
    rng, quantiser = np.random.RandomState(0), {"s": 0.1, "z": np.uint8(128)}
    graph = Builder()
    graph.add("q = QuantizeLinear(x, s, z)", **quantiser, ws=0.01)
    for name, read in {"a": "q", "b": "a", "c": "q"}.items():
        weight = rng.randint(100, 156, (8, 8, 1, 1)).astype(np.uint8)
        graph.add(
            f"{name} = QLinearConv({read}, s, z, W{name}, ws, z, s, z)", **{f"W{name}": weight}
        )
    graph.add(
        "joined = com.microsoft.QLinearAdd(b, s, z, c, s, z, s, z)  y = DequantizeLinear(joined, s, z)"
    )
    model = graph.model("g (float[1,8,8,8] x) => (float[1,8,8,8] y)")
    study = labkit.Study(model, search=False)
    found = labkit.compare(study)
    assert found.first is None
    assert {"a", "b", "c"} <= {gap.name for gap in found.tensors}


def test_renamed_convs_that_read_one_tensor_are_told_apart_by_their_weights():
    def graph(nodes):
        weights = dict.fromkeys(["A", "B"], np.ones((1, 1, 1), np.float32))
        return Graph.of(build("g (float[1,1,4] x) => (float[1,1,4] y)", nodes, weights))

    before = graph("a = Conv(x, A)  b = Conv(x, B)  y = Sub(a, b)")
    after = graph("one = Conv(x, B)  two = Conv(x, A)  y = Sub(two, one)")
    assert aliases(before, after)[0].items() >= {"one": "b", "two": "a"}.items()


def differs_in_plain_runs(model, feeds, level="ORT_ENABLE_ALL"):
    return not np.allclose(plain_run(model, feeds), plain_run(model, feeds, level), atol=1e-3)


def test_a_tensor_that_the_runtime_renamed_is_named_as_the_file_names_it():
    model, x = UNTRIED["renamed_tensor"], np.arange(-12, 12, dtype=np.int8).reshape(2, 3, 4)
    found = labkit.compare(labkit.Study(model, inputs={"x": x}), level="basic")
    assert [gap.counterpart for gap in found.tensors] == ["d", "r", "y"]
    wrong = differs_in_plain_runs(model, {"x": x}, "ORT_ENABLE_BASIC")
    assert found.as_json()["first"] == ("r" if wrong else None)


RENAMINGS = {  # in each, `w` goes into `r`, and the runtime leaves no tensor of that name
    "transposed": "t = Transpose<perm=[1,2,0]>(x)  a = Tanh(t)  r = Mul(a, w)  s = Sin(r)"
    "  y = Transpose<perm=[2,0,1]>(s)",
    "reshaped": "a = Tanh(x)  m = MatMul(a, W)  r = Add(m, w)  s = Reshape(r, flat)  u = Sin(s)"
    "  y = Reshape(u, cube)",
    "as_the_output": "a = Tanh(x)  r = Mul(a, w)  y = Identity(r)",
    "as_uint8": "a = Tanh(x)  r = QuantizeLinear(a, w, z)  d = DequantizeLinear(r, w, z)"
    "  y = Sin(d)",
}


@pytest.mark.parametrize("name", RENAMINGS)
def test_a_renamed_tensor_is_compared_in_the_files_shape_and_type(name):
    weights = {"w": np.full(4, 0.1, np.float32) if name == "reshaped" else 0.1, "z": np.int8(3)}
    weights |= {"W": normal(np.random.RandomState(0), 4, 4)}
    weights |= {"flat": np.array([8, 8]), "cube": np.array([4, 4, 4])}
    model = build("g (float[4,4,4] x) => (float[4,4,4] y)", RENAMINGS[name], weights)
    study = labkit.Study(model, search=False)
    healthy = labkit.compare(study)
    assert healthy.first is None
    assert "r" in [gap.name for gap in healthy.tensors]
    if name != "as_the_output":  # with both optimised, neither side has kept `r` apart from `y`
        assert labkit.compare(study, changed(model, "w"), level="all").first.name == "r"


def test_a_layout_that_cannot_be_undone_is_no_difference():
    tensor = normal(np.random.RandomState(0), 2, 4, 6)
    assert np.array_equal(restored(tensor.transpose(2, 0, 1) + 1, tensor), tensor + 1)
    assert restored(tensor.transpose(2, 0, 1).reshape(12, 4), tensor) is None


def test_only_the_files_names_are_shown():
    text = """<ir_version: 8, opset_import: ["": 17, "my": 1]>
        g (float[N,4] x) => (float[N,4] y) <float s = {0.1}> {
            a = my.Block(x)  b = my.Block(a)  q = QuantizeLinear(b, s)  d = DequantizeLinear(q, s)
            h = HardSwish(d)  n = Neg(d)  y = Sum(d, h, n) }
        <domain: "my", opset_import: ["": 17]> Block (p) => (o) { t = Sin(p)  o = Cos(t) }"""
    model = onnx.parser.parse_model(text)
    for other in (None, model):
        found = labkit.compare(labkit.Study(model, search=False), other)
        shown = {name for gap in found.tensors for name in (gap.name, gap.counterpart)}
        assert shown == {"Block#1/t", "Block#2/t", *"abqdhny"}
        assert found.total == len(found.tensors) == len(shown)


def test_where_tensors_have_no_counterpart_the_divergence_lies_between_two():
    ends = "g (float[N,8] x) => (float[N,8] y)"
    one = build(ends, "a = Tanh(x)  b = Sigmoid(a)  c = Mul(a, b)  y = Neg(c)")
    two = build(ends, "p = Tanh(x)  q = Softplus(p)  r = Sin(q)  y = Neg(r)")
    found = labkit.compare(labkit.Study(one, search=False), two)
    assert found.as_json()["between"] == ["a", "y"]
    assert "between a and y" in found.finding
    model, _ = random_graph(np.random.RandomState(1), 3)
    exact = labkit.compare(labkit.Study(model, search=False), changed(model, "W0"))
    assert exact.first and exact.as_json()["between"] is None


def test_two_files_are_also_compared_in_default_sessions(cases):
    wrong, x = UNTRIED["renamed_tensor"], np.arange(-12, 12, dtype=np.int8).reshape(2, 3, 4)
    body = "f = Cast<to=1>(x)  d = Mul(f, s)  r = Transpose<perm=[0,2,1]>(d)  y = Sigmoid(r)"
    right = build("g (int8[N,3,4] x) => (float[N,4,3] y)", body, {"s": 0.1})
    found = labkit.compare(labkit.Study(right, inputs={"x": x}), wrong)
    a, b = (plain_run(model, {"x": x}, "ORT_ENABLE_ALL") for model in (right, wrong))
    default = found.as_json()["default_sessions"]
    assert found.verdict == "same"
    assert default["verdict"] == ("same" if np.allclose(a, b) else "different")
    assert default["outputs"][0]["max_abs_diff"] == pytest.approx(np.abs(a - b).max())
    assert f"in default sessions: {default['verdict']}" in repr(found)
    fails = labkit.compare(*[cases / "fails_when_optimised.onnx"] * 2)
    assert (fails.verdict, fails.default_sessions.verdict) == ("same", "undecided")


def small_network():
    return slow_models.network(depthwise=True, width=6, blocks=1)  # NCHWc pads these channels


@pytest.mark.parametrize(
    "options", [{}, {"activation_type": slow_models.UINT8}], ids=["int8", "uint8"]
)
def test_a_quantised_network_gets_the_figures_of_plain_default_sessions(options):
    x = slow_models.normal(1, 3, 56, 56)
    models = small_network(), slow_models.quantised(small_network(), **options)
    found = labkit.compare(labkit.Study(models[0], inputs={"x": x}), models[1])
    for level, (gap,) in [("DISABLE", found.outputs), ("ENABLE", found.default_sessions.outputs)]:
        a, b = (plain_run(model, {"x": x}, f"ORT_{level}_ALL") for model in models)
        assert gap.max_abs_diff == pytest.approx(np.abs(a - b).max(), rel=1e-3)
        assert gap.top1 == (a.argmax() == b.argmax())


@pytest.mark.parametrize("float_first", [True, False])
def test_integers_whose_dequantiser_was_fused_away_are_compared_as_floats(float_first):
    feeds = {"x": slow_models.normal(1, 3, 56, 56) / 2}
    models = [small_network(), slow_models.quantised(small_network(), reduce_range=True)]
    a, b = models if float_first else reversed(models)
    found = labkit.compare(labkit.Study(a, inputs=feeds), b, level="all")
    floats = {gap.name if float_first else gap.counterpart: gap for gap in found.tensors}
    # The quantiser dropped the Relu nodes, so the values before a QuantizeLinear are far apart.
    assert min(floats[name].cosine for name in ("h0", "f0", "r0")) > 0.99
    assert "_token_" not in repr(found)


def test_each_side_is_opened_once_at_a_level(monkeypatch):
    opened, start = [], evaluation.Session._start_loading

    def count(session, request):
        opened.append((request.model.name, request.level))
        start(session, request)

    monkeypatch.setattr(evaluation.Session, "_start_loading", count)
    one, two = (build(f"{g} (float[4] x) => (float[4] y)", "y = Neg(x)") for g in "ab")
    one.graph.name, two.graph.name = "a", "b"
    labkit.compare(labkit.Study(one, search=False), two)
    assert sorted(opened) == sorted((g, at) for g in "ab" for at in (Level.DISABLE_ALL, Level.ALL))


def test_an_attribute_or_a_cast_that_one_exporter_adds_does_not_stop_the_matching():
    ends, table = "g (int64[N] x) => (float[N,8] y)", normal(np.random.RandomState(0), 20, 8)
    one = build(ends, "e = Gather(T, x)  a = Sin(e)  y = Neg(a)", {"T": table})
    body = "f = Gather<axis=0>(T, x)  g = Cast<to=1>(f)  b = Sin(g)  c = Cos(f)  y = Sub(c, b)"
    found = labkit.compare(labkit.Study(one, search=False), build(ends, body, {"T": table}))
    assert [gap.counterpart for gap in found.tensors] == ["f", "b", "y"]


def test_figures_from_an_extreme_input_are_marked():
    ends = "g (float[N,8] x) => (float[N,8] y)"
    study = labkit.Study(build(ends, "y = Identity(x)"))
    for limit, unusual in [(0.1, False), (8.0, True)]:
        found = labkit.compare(study, build(ends, "y = Min(x, limit)", {"limit": limit}))
        assert (found.verdict, found.unusual_inputs) == ("different", unusual)
        assert ("extreme values" in repr(found)) == unusual


def test_an_input_that_goes_straight_into_the_first_tensor_is_not_where_it_starts():
    rng = np.random.RandomState(0)
    model, feeds = UNTRIED["one_label"], {"a": normal(rng, 3, 3), "v": normal(rng, 3)}
    exposed = slow_models.exposed(onnx.ModelProto.FromString(model.SerializeToString()), "MatMul")
    del exposed.graph.output[0]
    found = labkit.compare(labkit.Study(model, inputs=feeds))
    assert found.as_json()["between"] == (
        ["a", "m"] if differs_in_plain_runs(exposed, feeds) else None
    )


@pytest.mark.parametrize("name", ["optional_left_out", "sequence_of_small_tensors"])
def test_a_left_out_input_and_a_sequence_get_the_figures_of_plain_runs(name):
    rng, model = np.random.RandomState(0), UNTRIED[name]
    feeds = {"x": np.arange(-12, 12, dtype=np.int8).reshape(2, 3, 4)}
    if name == "sequence_of_small_tensors":
        feeds = {"many": [normal(rng, 4, 4), normal(rng, 4, 4)], "w": normal(rng, 4)}
    study = labkit.Study(model, inputs=feeds)
    gap = np.abs(np.subtract(plain_run(model, feeds), plain_run(model, feeds, "ORT_ENABLE_ALL")))
    found = labkit.compare(study)
    assert (found.tensors[-1].name, found.tensors[-1].max_abs_diff) == (
        "y",
        pytest.approx(gap.max()),
    )
    assert labkit.compare(study, model).first is None
    assert labkit.profile(study).nodes


@pytest.mark.parametrize(("factor", "shown"), [(1.0, False), (2.0, True)])
def test_a_much_larger_difference_past_the_table_is_shown_too(factor, shown):
    chain = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(10))
    text = f"g (float[4] x) => (float[4] y) {{ t0 = Mul(x, a) {chain} late = Mul(t10, b) y = Neg(late) }}"
    one, other = (
        model(text, a=np.float32(a), b=np.float32(b)) for a, b in ((1, 1), (1.001, factor))
    )
    found = labkit.compare(one, other)
    assert found.first.name == "t0"
    assert any(line.startswith("late ") for line in repr(found).splitlines()) == shown
