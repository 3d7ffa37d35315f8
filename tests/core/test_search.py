"""The search finds each kind of fault, makes the inputs that models need, and raises no false alarm."""

import io

import numpy as np
import onnx
import pytest

import labkit
from labkit.measure.inputs.spec import npz_bytes, shapes
from labkit.measure.levels import Level
from labkit.measure.verdict.agreement import agreement
from tests.cases import lab, model, one
from tests.core import oracle
from tests.core.test_model_kinds import KINDS
from tests.faults import FAULTS, NORM, decoder, int8, ints, normal, spelt_norm

# The first arm states a wrong shape, which the optimiser believes.
ARMS = """<then_branch = t () => (int64[2] u) <float[77,77] r> { r = Relu(x)  u = Shape(r) },
    else_branch = e () => (int64[2] v) { v = Shape(x) }>"""
CONDITIONS = {
    "a flag that is off": (", bool f", "c = Not(f)", {}),
    "flags that disagree": (", bool f, bool g", "n = Not(g)  c = And(f, n)", {}),
    "a mode": (", int64 m", "c = Equal(m, k)", {"k": one(7, np.int64)}),
    "a negative integer": (", int32 m", "c = Less(m, k)", {"k": one(-9, np.int32)}),
    "a high level": (", float h", "c = Greater(h, k)", {"k": one(300)}),
    "a long axis": ("", "s = Shape<start=1>(x)  c = Greater(s, k)", {"k": ints(100)}),
    "one row": ("", "s = Shape<end=1>(x)  c = Equal(s, k)", {"k": ints(1)}),
}


def shows_a_fault(built, saved):
    """Whether labkit finds inputs that plain ONNX Runtime gets wrong, and one draw does not."""
    path = saved(built)
    assert labkit.Study(path, search=False).equality.verdict == "same"
    witness = labkit.Study(path).equality.witness
    return bool(oracle.answers(path, witness)) and not oracle.right(path, path, witness, Level.ALL)


@pytest.mark.parametrize("name", CONDITIONS)
def test_the_other_arm_is_reached(name, saved):
    more, condition, constants = CONDITIONS[name]
    text = f"g (float[N,T] x{more}) => (int64[2] y) {{ {condition}  y = If(c) {ARMS} }}"
    assert shows_a_fault(model(text, **constants), saved)


def test_a_stale_length_is_found_where_only_some_lengths_run(saved):
    text = """g (float[2,T] x) => (float[1,1,1] y) <float[2,16] r> {
        r = Relu(x)  s = Shape(r)  n = Gather(s, last)  f = Cast<to=1>(n)
        w = Reshape(r, eights)  t = ReduceSum(w)  y = Div(t, f) }"""
    assert shows_a_fault(model(text, last=one(1, np.int64), eights=ints(2, -1, 8)), saved)


def test_a_negative_integer_is_tried_alone_if_another_must_be_positive(saved):
    built = model(
        """g (float[N,8] x, int64[2] times, int32 from) => (float[A,B] y) {
            start = Cast<to=7>(from)  end = Add(start, two)  columns = Range(start, end, step)
            part = Gather<axis=1>(x, columns)  y = Tile(part, times) }""",
        two=one(2, np.int64),
        step=one(1, np.int64),
    )
    assert shows_a_fault(built, saved)


@pytest.mark.parametrize("before", ["p = Identity(x)", "p = Mul(x, gain)"])
def test_a_quantisers_whole_range_is_tried(before):
    built = model(
        f"""g (float[N,16] x) => (float[N,4] y) {{ {before}  q = QuantizeLinear(p, sx, zx)
            a = DequantizeLinear(q, sx, zx)  b = DequantizeLinear(w, sw, zw)  y = MatMul(a, b) }}""",
        gain=one(50), sx=one(40), zx=one(0, np.uint8), sw=one(0.01), zw=one(0, np.int8), w=int8(16, 4),
    )  # fmt: skip
    gain = 50 if "gain" in before else 1
    steps = np.concatenate([feeds["x"] for feeds in labkit.Study(built).baseline.feeds]) * gain / 40
    assert len(np.unique(np.clip(steps, 0, 255) // 32)) == 8


def test_each_axis_is_tried_at_one_at_an_odd_size_and_at_one_not_in_the_file():
    built = model("g (float[N,T,33] x) => (float[N,T,32] y) { y = MatMul(x, W) }", W=normal(33, 32))
    tried = [feeds["x"].shape for feeds in labkit.Study(built).baseline.feeds]
    for sizes in list(zip(*tried, strict=True))[:2]:
        assert 1 in sizes
        assert any(size % 2 and size > 1 for size in sizes)
        assert max(sizes) > sizes[0] and not {32, 33} & set(sizes)


def test_what_the_user_chose_is_kept():
    built = model("g (float[N,T] x, int64 k) => (float[N,T] y) { f = Cast<to=1>(k) y = Mul(x, f) }")
    pinned = labkit.Study(built, dims={"T": 9}).baseline.feeds
    assert {feeds["x"].shape[1] for feeds in pinned} == {9}
    assert len({feeds["x"].shape[0] for feeds in pinned}) > 2
    assert len(labkit.Study(built, inputs={"k": 3}).baseline.feeds) == 1


def test_the_search_repeats_itself():
    one_run, another = (labkit.Study(FAULTS["negative_start"][0]).baseline.feeds for _ in "12")
    assert list(map(npz_bytes, one_run)) == list(map(npz_bytes, another))


@pytest.mark.parametrize(
    ("total", "cache"), [("past_length + 1", "past_length"), ("total", "past_length"), ("M", "P")]
)
def test_a_mask_spans_the_cache_whatever_its_axis_is_called(total, cache):
    tried = list(map(shapes, labkit.Study(decoder(total, cache)).baseline.feeds))
    filled = [s for s in tried if s["past_key"][1] > 1 and s["k"][1] > 1]
    assert any(s["attention_mask"][1] == s["past_key"][1] + s["k"][1] for s in filled)


NEEDS = {  # a model, and the shape that its first input needs
    "an image": ("float[N,3,H,W] x", "y = Conv<strides=[8,8]>(x, K)", [4, 3, 224, 224]),
    "an image, channels last": (
        "float[N,H,W,3] x",
        "t = Transpose<perm=[0,3,1,2]>(x)  y = Conv<strides=[8,8]>(t, K)",
        [4, 224, 224, 3],
    ),
    "a second of sound": (
        "float[1,1,T] x",
        "y = MaxPool<kernel_shape=[4000], strides=[4000]>(x)",
        None,
    ),
    "the width of a bias": (
        "float[N,C] x",
        "s = Add(x, bias)  y = Concat<axis=0>(x, bias)",
        [4, 37],
    ),
    "axes that differ": ("float[2,3] x, int64[2] axes", "y = ReduceSum(x, axes)", [2, 3]),
}


@pytest.mark.parametrize("name", NEEDS)
def test_the_model_gets_what_it_needs(name):
    inputs, body, shape = NEEDS[name]
    built = model(f"g ({inputs}) => (y) {{ {body} }}", K=normal(2, 3, 3, 3), bias=normal(1, 37))
    study = labkit.Study(built)
    assert study.equality.verdict == "same"
    assert shape is None or list(study.baseline.feeds[0]["x"].shape) == shape
    assert any(answers["y"].size for answers in study.baseline.answers)


def test_an_axis_that_is_a_formula_is_worked_out():
    text = "g (float[N,T] h, float[N,F] x) => (float[N,F] y) { b = Concat<axis=1>(h, h)  y = Add(x, b) }"
    built = model(text)
    built.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "2*T"
    tried = list(map(shapes, labkit.Study(built).baseline.feeds))
    assert len({s["h"][1] for s in tried}) > 3
    assert all(s["x"][1] == 2 * s["h"][1] for s in tried)


def test_a_model_that_accepts_nothing_still_gets_a_report_and_a_clean_file(saved, report, tmp_path):
    text = "g (float[N,6] x, float[3] i) => (float[3,6] y) { m = Add(i, far) k = Cast<to=7>(m) r = Identity(x) y = Gather(r, k) }"
    path = saved(model(text, far=one(1e7)))
    found = report(path)
    assert (found["equality"]["verdict"], found["equality"]["trials"]) == ("undecided", [])
    assert found["levels"][Level.ALL]["nodes"] == oracle.operators(path, Level.ALL)
    shipment = labkit.ship(path, tmp_path / "out.onnx")
    assert (shipment.verdict, shipment.level) == ("undecided", Level.DISABLE_ALL)


CONV = "c = Conv<pads=[1,1,1,1]>(x, K)  n = BatchNormalization(c, gain, bias, bias, gain)"
HEALTHY = {  # each magnifies rounding on one of the search's inputs
    "a sum that cancels": f"{CONV}  m = ReduceMean<axes=[1]>(n)  y = Sub(m, bias_mean)",
    "a wave": f"{CONV}  y = Sin(n)",
    "a sharp softmax": f"{CONV}  s = Mul(n, n)  y = Softmax<axis=1>(s)",
    "an overflow": f"{CONV}  y = Exp(n)",
    "a choice": f"{CONV}  y = ArgMax<axis=1>(n)",
    "a norm of few values": f"{spelt_norm()}  k = Mul(n, last)  y = Add(k, last)",
}


def largest_relative_error(path, feeds):
    """How far any level moves the output in plain ONNX Runtime, as a share of its magnitude."""
    unoptimised, *optimised = (oracle.answers(path, feeds, level)[0] for level in oracle.LEVELS)
    return max(np.abs(got - unoptimised).max() for got in optimised) / np.abs(unoptimised).max()


@pytest.mark.parametrize("name", HEALTHY)
def test_rounding_on_an_unusual_input_is_no_difference(name, saved):
    bias = normal(8)
    built = model(
        f"g (float[N,8,H,{3 if 'norm' in name else 'W'}] x) => (y) {{ {HEALTHY[name]} }}",
        K=normal(8, 8, 3, 3) / 8, gain=np.abs(normal(8)) + 0.5, bias=bias, bias_mean=bias.mean(),
        last=normal(3), **NORM,
    )  # fmt: skip
    path = saved(built)
    for seed in range(3):
        one_draw, expected = labkit.Study(path, seed=seed, search=False), "same"
        # The fused norm of onnxruntime 1.23 really loses digits, on some ordinary draws too.
        if "norm" in name and largest_relative_error(path, one_draw.baseline.feeds[0]) > 1e-5:
            expected = "different"
        assert one_draw.equality.verdict == expected
        assert labkit.Study(path, seed=seed).equality.verdict == expected


def test_rounding_is_allowed_for_where_the_inputs_are_tokens(saved):
    text = f"""g (int64[1,32] ids) => (float[1,32,8,8] y) {{
        x = Gather(table, ids)  {CONV}  y = Sin(n) }}"""
    weights = {"K": normal(32, 32, 3, 3) * 3, "gain": np.abs(normal(32)) + 0.5, "bias": normal(32)}
    path = saved(model(text, table=normal(50, 8, 8), **weights))
    study = labkit.Study(path)
    plain, fused = (
        oracle.answers(path, study.baseline.feeds[0], at)[0] for at in oracle.LEVELS[::3]
    )
    assert 1e-5 < np.abs(plain - fused).max() < 1e-3
    assert study.equality.verdict == "same"


def test_a_model_whose_own_rounding_is_as_large_is_undecided(saved, tmp_path):
    text = (
        f"g (float[1,32,8,8] x) => (float[1,32,8,8] y) {{ {CONV}  p = Mul(n, pitch)  y = Sin(p) }}"
    )
    weights = {"K": normal(32, 32, 3, 3), "gain": np.abs(normal(32)) + 0.5, "bias": normal(32)}
    path = saved(model(text, pitch=one(3000), **weights))
    study = labkit.Study(path)
    (x,) = study.baseline.feeds[0].values()
    plain, perturbed = (oracle.answers(path, {"x": v})[0] for v in (x, np.nextafter(x, x * 2)))
    assert np.abs(plain - perturbed).max() > 1e-2
    assert not oracle.right(path, path, {"x": x}, Level.ALL)
    assert (study.equality.verdict, study.remedy) == ("undecided", None)
    assert "last bit" in str(study.equality.reason)
    assert labkit.ship(study, tmp_path / "out.onnx").verdict == "undecided"


@pytest.mark.parametrize("kind", ["strings_in", "map_in", "sequence_in", "optional_in", "scalar"])
def test_any_kind_of_input_survives_a_witness_file(kind, tmp_path):
    built = KINDS[kind]()
    first = labkit.Study(built, seed=3).baseline
    (tmp_path / "witness.npz").write_bytes(npz_bytes(first.feeds[0]))
    assert np.load(io.BytesIO(npz_bytes(first.feeds[0])), allow_pickle=False).files
    again = labkit.Study(built, inputs=tmp_path / "witness.npz").baseline
    np.testing.assert_array_equal(again.answers[0]["y"], first.answers[0]["y"])


def test_two_models_are_compared_on_every_trial():
    source, other = (
        model(f"g (float[N,4] x) => (float[N,4] y) {{ {body} }}", low=one(0), high=one(6))
        for body in ("y = Relu(x)", "y = Clip(x, low, high)")
    )
    assert agreement(source, source).verdict == "same"
    assert agreement(labkit.Study(source, search=False), other).verdict == "same"
    found = agreement(source, other)
    assert (found.verdict, found.faultless, found.got["y"].max()) == ("different", False, 6)
    assert found.expected["y"].max() == found.feeds["x"].max() > 6
    assert agreement(source, other, tolerance=1).verdict == "same"


def test_a_half_precision_copy_is_held_to_its_own_precision():
    single, half = lab(), lab("float16", np.float16)
    for ours, theirs in zip(single.graph.initializer, half.graph.initializer, strict=True):
        values = onnx.numpy_helper.to_array(ours).astype(np.float16)
        theirs.CopyFrom(onnx.numpy_helper.from_array(values, ours.name))
    assert agreement(single, half).verdict == "same"
    assert agreement(single, half, tolerance=1e-6).verdict == "different"


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        ("(float[N,4] z) => (float[N,4] y) { y = Abs(z) }", "has the input x"),
        (
            "(float[N,5] x) => (float[N,5] y) { y = Abs(x) }",
            r"float\[N, 4\] in g and float\[N, 5\]",
        ),
        ("(int64[N,4] x) => (int64[N,4] y) { y = Abs(x) }", "int64"),
    ],
)
def test_models_that_do_not_correspond_are_refused(signature, words):
    source = model("g (float[N,4] x) => (float[N,4] y) { y = Abs(x) }")
    with pytest.raises(labkit.LabkitError, match=words):
        agreement(source, model(f"other {signature}"))
