"""Same, different or undecided."""

import math

import numpy as np
import pytest

import labkit
from labkit.backends import verify
from labkit.measure.verdict import distance
from tests.cases import int4_matmul, model, normal, one

NAN, INF = np.nan, np.inf
TWICE = """a = QuantizeLinear(x, coarse, zp)  b = DequantizeLinear(a, coarse, zp)
           c = QuantizeLinear(b, fine, zp)  d = DequantizeLinear(c, fine, zp)"""
SCALES = {"coarse": one(0.25), "fine": one(0.03), "zp": one(128, np.uint8)}


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("expected", "got", "agrees"),
    [
        (f32(30, 1e-9), f32(30, 1e-5), True),
        (f32(30, 1), f32(30, 1.01), False),
        (f32(NAN, INF, 1), f32(NAN, INF, 1), True),
        (f32(NAN, 1), f32(0, 1), False),
        (f32(1, 1), f32(NAN, 1), False),
        (f32(INF, 1), f32(-INF, 1), False),
        (f32(0, 0), f32(0, 1e-9), False),
        (f32(-3e38, 1), f32(-3e38, 2), False),
        (f32(1), f32(1, 1), False),
        (np.array([10**7]), np.array([10**7 + 1]), False),
        (np.array([2**62]), np.array([2**62 + 1]), False),
        (np.array([True]), np.array([False]), False),
        (np.array(["a"], object), np.array(["b"], object), False),
        ([f32(1e4), f32(1e-3)], [f32(1e4), f32(2e-3)], False),
        ([{"a": 0.5}], [{"a": 0.5000001}], True),
        ([{"a": 0.5}], [{"b": 0.5}], False),
        ([{"a": 0.5, "b": 1e-9}], [{"b": 2e-9, "a": 0.5}], True),
        (None, None, True),
    ],
)
def test_what_counts_as_agreement(expected, got, agrees):
    gap = distance.worst(distance.gaps({"y": expected}, {"y": got}), 1e-5)
    assert gap.within(1e-5) == agrees
    assert not math.isnan(gap.difference)


@pytest.mark.parametrize(
    "body",
    [
        "y = RandomUniformLike<seed=1.0>(x)",
        "s = Sigmoid(x)  y = Bernoulli(s)",
        "y = Dropout(x, half, on)",
        """y = If(on) <then_branch = a () => (float[N,6] u) { u = RandomNormalLike(x) },
                       else_branch = b () => (float[N,6] v) { v = Neg(x) }>""",
    ],
)
def test_randomness_anywhere_is_undecided(body):
    built = model(
        f"g (float[N,6] x) => (float[N,6] y) {{ {body} }}", half=one(0.5), on=one(True, bool)
    )
    assert labkit.Study(built).equality.verdict == "undecided"


def test_a_random_output_does_not_excuse_a_steady_one():
    text = f"g (float[N,6] x) => (float[N,6] y, float[N,6] z) {{ y = RandomNormalLike(x) {TWICE} z = Neg(d) }}"
    equality = labkit.Study(model(text, **SCALES)).equality
    assert (equality.verdict, equality.pass_name) == ("different", "DoubleQDQPairsRemover")


@pytest.mark.parametrize(
    ("body", "given", "verdict"),
    [
        ("y = Relu(x)  z = Neg(x)", False, "same"),
        ("n = RandomNormalLike(x)  y = Add(x, n)  z = Neg(y)", False, "undecided"),
        ("i = Identity(x)  y = RandomNormalLike(i)  z = Neg(x)", False, "undecided"),
        ("n = RandomNormalLike(x)  y = Mul(n, zero)  z = Neg(x)", False, "undecided"),
        ("n = RandomNormalLike(x)  y = Mul(n, zero)  z = Neg(x)", True, "same"),
        ("d = Sub(x, x)  y = Div(d, d)  z = Neg(y)", False, "undecided"),
    ],
)
def test_every_command_gives_one_verdict(body, given, verdict, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "RUNTIMES", {"onnx.reference": verify.RUNTIMES["onnx.reference"]})
    text = f"g (float[N,6] x) => (float[N,6] y, float[N,6] z) {{ {body} }}"
    path = saved(model(text, zero=one(0)))
    study = labkit.Study(path, inputs={"x": normal(2, 6)} if given else None)
    (opinion,) = verify.verify(path, study).opinions
    verdicts = {
        "report": study.equality.verdict,
        "compare": labkit.compare(study).verdict,
        "compare two files": labkit.compare(study, path).verdict,
        "check": labkit.check(study).verdict,
        "ship": labkit.ship(study, tmp_path / "shipped.onnx").verdict,
        "verify": "same" if opinion.result == "agrees" else opinion.result,
    }
    assert verdicts == dict.fromkeys(verdicts, verdict)


def test_every_command_sees_a_difference_beside_a_random_output(tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "RUNTIMES", {"onnx.reference": verify.RUNTIMES["onnx.reference"]})
    start = "g (float[N,6] x) => (float[N,6] y, float[N,6] z) { y = RandomNormalLike(x)"
    study = labkit.Study(model(f"{start} {TWICE} z = Neg(d) }}", **SCALES))
    assert labkit.compare(study).verdict == labkit.check(study).verdict == "different"
    assert verify.verify(model(f"{start} z = Neg(x) }}"), study).opinions[0].result == "differs"
    # The verdict of `ship` is about the file that it wrote, which avoids the fault.
    shipment = labkit.ship(study, tmp_path / "shipped.onnx")
    assert (shipment.verdict, shipment.disabled) == ("undecided", ("DoubleQDQPairsRemover",))


def test_nothing_but_nan_is_undecided():
    built = model("g (float[N,6] x) => (float[N,6] y) { z = Sub(x, x)  y = Div(z, z) }")
    assert labkit.Study(built).equality.verdict == "undecided"


def test_a_difference_in_the_branch_not_taken_is_found():
    built = model(
        """g (float[N,64] x, bool flag) => (float[N,16] y) {
            y = If(flag) <then_branch = t () => (float[N,16] u) { u = MatMul(x, V) },
                          else_branch = e () => () {}> }""",
        opset=21,
        ir=10,
        V=normal(64, 16),
    )
    quantised = int4_matmul().graph
    del quantised.input[:]
    quantised.output[0].name = quantised.node[-1].output[0] = "v"
    built.graph.node[0].attribute[1].g.CopyFrom(quantised)
    assert labkit.Study(built).equality.verdict == "different"


def test_rounding_that_a_model_magnifies_is_still_rounding():
    text = """g (float[1,64,8,8] x) => (float[1,64,8,8] y) {
        c = Conv<pads=[1,1,1,1]>(x, K)  r = Relu(c)  s = Mul(r, gain)  y = Sin(s) }"""
    equality = labkit.Study(model(text, K=normal(64, 64, 3, 3), gain=one(3))).equality
    assert equality.verdict == "same"
    assert equality.max_abs_diff <= equality.tolerance.relative <= 1e-3


def test_the_tolerance_follows_the_coarsest_type():
    half = model(
        "g (float[N] x) => (float[N] y) { h = Cast<to=10>(x) r = Relu(h) y = Cast<to=1>(r) }"
    )
    single = model("g (float[N] x) => (float[N] y) { y = Relu(x) }")
    assert distance.tolerance_for(single).relative == 1e-5
    assert 1e-3 <= distance.tolerance_for(half).relative < 1e-2
