"""Each freedom of an input is tried or stated as a limit, and dozens of draws raise no false alarm."""

import numpy as np
import pytest

import labkit
from labkit.measure.inputs.spec import npz_bytes, shapes
from labkit.report.document import Report
from tests.cases import lab, model, one
from tests.core import oracle
from tests.faults import ints, normal
from tests.support import cli
from tests.untried import TRANSPOSED, UNTRIED

NONE, BASIC, EXTENDED, ALL = oracle.LEVELS
ML = ', "ai.onnx.ml": 3'
# The first arm states a wrong shape, which the optimiser believes.
WRONG_IF = """y = If(c) <then_branch = t () => (int64[2] u) <float[77,77] r> { r = Relu(x)  u = Shape(r) },
    else_branch = e () => (int64[2] v) { v = Shape(x) }>"""


def plain(path, feeds, level=NONE, **how):
    """The first output in plain ONNX Runtime, as one array."""
    return np.array(oracle.answers(path, feeds, level, **how)[0])


def agree(expected, got):
    return expected.shape == got.shape and np.allclose(expected, got, atol=1e-4)


def tried(text, **constants):
    return labkit.Study(model(text, opset=19, ir=9, **constants)).baseline.feeds


REVEALING = {
    "optional_left_out": {"x": np.full((2, 3, 4), -99, np.int8)},
    "sequence_of_small_tensors": {"many": list(normal(2, 4, 4)), "w": normal(4)},
    "one_label": {"a": np.eye(3, k=1, dtype=np.float32), "v": np.array([0, 1, 0], np.float32)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", REVEALING)
def test_a_fault_is_reported_fails_the_check_and_is_not_shipped(name, saved, report, tmp_path):
    path, out, feeds = saved(UNTRIED[name]), tmp_path / "out.onnx", REVEALING[name]
    wrong = [at for at in oracle.LEVELS if not agree(plain(path, feeds), plain(path, feeds, at))]
    found, shipped = report(path)["equality"], cli("ship", path, out).json
    assert found["first_level"] == next(iter(wrong), None)  # another runtime may lack the fault
    assert cli("check", path).code == (3 if wrong else 0)
    for how in ({"level": NONE}, shipped["remedy"] or {"level": ALL}):
        assert agree(plain(path, feeds), plain(out, feeds, **how))
    if wrong:
        file = tmp_path / "report" / found["witness"]
        witness = {k: list(v) if k == "many" else v for k, v in np.load(file).items()}
        assert not agree(plain(path, witness), plain(path, witness, wrong[0]))
        again = report(path, "--inputs", file)["equality"]
        assert (again["verdict"], again["trials"]) == ("different", [shapes(witness)])


@pytest.mark.parametrize("name", REVEALING)
def test_a_fault_is_found_on_every_seed(name, saved):
    path, feeds = saved(UNTRIED[name]), REVEALING[name]
    right = agree(plain(path, feeds), plain(path, feeds, ALL))
    for seed in range(1, 5):
        study = labkit.Study(path, seed=seed)
        assert study.baseline.agrees(study.answers(ALL)) == right


def test_inputs_that_omit_an_optional_one_leave_it_out(saved, report, tmp_path):
    path, feeds = saved(UNTRIED["optional_left_out"]), REVEALING["optional_left_out"]
    np.savez(tmp_path / "x.npz", **feeds)
    found = report(path, "--inputs", tmp_path / "x.npz")["equality"]
    assert found["trials"] == [{"x": [2, 3, 4]}]
    assert (found["verdict"] == "same") == oracle.right(path, path, feeds, ALL)


OPTIONALS = "optional(float[2]) a, optional(seq(float[2])) b, optional(int64) d"
ONLY_WHEN = {  # further inputs, and the condition under which the model is wrong
    "one optional of three is given": (
        OPTIONALS,
        """i = OptionalHasElement(a)  j = OptionalHasElement(b)  k = OptionalHasElement(d)
        either = Or(i, k)  neither = Not(either)  c = And(j, neither)""",
    ),
    "an optional sequence is empty": (
        "optional(seq(float[2])) b",
        "s = OptionalGetElement(b)  n = SequenceLength(s)  c = Equal(n, zero)",
    ),
    "a sequence is long": ("seq(float[2]) s", "n = SequenceLength(s)  c = Greater(n, twenty)"),
    "a sequence is uneven": (
        "seq(float[?,2]) s",
        """a = SequenceAt(s, zero)  b = SequenceAt(s, second)  i = Size(a)  j = Size(b)
        c = Greater(i, j)""",
    ),
}


@pytest.mark.parametrize("name", ONLY_WHEN)
def test_a_fault_in_one_form_of_the_inputs_is_found_and_shown_again(name, saved, tmp_path):
    more, condition = ONLY_WHEN[name]
    numbers = {"zero": one(0, np.int64), "second": one(1, np.int64), "twenty": one(20, np.int64)}
    text = f"g (float[N,T] x, {more}) => (int64[2] y) {{ {condition}  {WRONG_IF} }}"
    path = saved(model(text, opset=19, ir=9, **numbers))
    study = labkit.Study(path)
    finding = study.baseline.examine(study.answers(BASIC))
    witness = study.baseline.feeds[finding.trial]
    assert finding.trial and not agree(plain(path, witness), plain(path, witness, BASIC))
    (tmp_path / "witness.npz").write_bytes(npz_bytes(witness))
    again = labkit.Study(path, inputs=tmp_path / "witness.npz")
    assert list(map(npz_bytes, again.baseline.feeds)) == [npz_bytes(witness)]
    assert not again.baseline.agrees(again.answers(BASIC))


def test_a_default_that_a_fusion_takes_for_a_constant_is_overridden(saved, tmp_path):
    """The runtime fuses a layer norm on seeing the exponent 2, though a caller may replace it."""
    body = """=> (float[N,8] y) { mean = ReduceMean<axes=[-1]>(x)  d = Sub(x, mean)
        p = Pow(d, power)  v = ReduceMean<axes=[-1]>(p)  e = Add(v, small)  s = Sqrt(e)
        q = Div(d, s)  m = Mul(q, gain)  y = Add(m, gain) }"""
    constants = {"power": one(2), "small": one(1e-5), "gain": normal(8)}
    path = saved(model(f"g (float[N,8] x, float power) {body}", **constants))
    feeds, out = {"x": normal(4, 8), "power": one(4)}, tmp_path / "out.onnx"
    study = labkit.Study(path)
    assert (study.equality.verdict == "same") == oracle.right(path, path, feeds, ALL)
    assert [limit.key for limit in study.equality.limits] == ["untried"]
    remedy = labkit.ship(study, out).remedy
    assert oracle.right(path, out, feeds, **remedy.json() if remedy else {"level": ALL})
    frozen = model(f"g (float[N,8] x) {body}", **constants)
    assert labkit.compare(study, frozen).verdict == "same"  # on the inputs that both take


def test_a_sequence_gets_the_length_that_it_needs():
    text = "g (seq(float[2]) s) => (float[2] y) { y = SequenceAt(s, sixth) }"
    assert min(len(feeds["s"]) for feeds in tried(text, sixth=one(5, np.int64))) > 5


def test_a_given_sequence_sizes_the_other_inputs():
    text = "g (seq(float[K]) s, float[K] x) => (float[K] y) { a = SequenceAt(s, i)  y = Add(a, x) }"
    built = model(text, i=one(0, np.int64))
    assert labkit.Study(built, inputs={"s": normal(2, 7)}).baseline.feeds[0]["x"].shape == (7,)
    with pytest.raises(labkit.LabkitError, match="is a sequence"):
        _ = labkit.Study(built, inputs={"s": np.array(1.0)}).baseline


def test_a_small_tensor_that_decides_a_size_is_varied_too(saved):
    text = f"""g (float[3,3] a, float[3] v) => (float[K] y) {{ {TRANSPOSED}
        top = ReduceMax<keepdims=0>(m)  unit = Sign(top)  size = Abs(unit)  n = Cast<to=7>(size)
        times = Reshape(n, flat)  y = Tile(m, times) }}"""
    drawn = np.array([feeds["a"] for feeds in tried(text, flat=ints(1))])
    assert drawn.min() < 0 < drawn.max() < 2 and len(np.unique(drawn)) > 100


def test_a_switch_is_flipped_and_a_mask_padded_without_any_if():
    text = """g (bool use_mask, float[6] mask, float[6] x) => (float[6] y) {
        m = Mul(x, mask)  y = Where(use_mask, m, x) }"""
    found = tried(text)
    assert {bool(feeds["use_mask"]) for feeds in found} == {False, True}
    assert len({feeds["mask"].sum() for feeds in found}) > 2
    assert all(feeds["mask"][0] == 1 and (np.diff(feeds["mask"]) <= 0).all() for feeds in found)


def test_unknown_words_and_missing_keys_are_tried():
    text = """g (string[2] s, map(string, float) m) => (int64[2] y, float[1,2] z) {
        y = ai.onnx.ml.LabelEncoder<keys_strings=["a","b"], values_int64s=[1,2]>(s)
        z = ai.onnx.ml.DictVectorizer<string_vocabulary=["a","b"]>(m) }"""
    found = tried(text, imports=ML)
    assert {word for feeds in found for word in feeds["s"]} > {"a", "b", ""}
    assert {"".join(sorted(feeds["m"])) for feeds in found} == {"a", "b", "ab"}


def test_a_rank_that_is_not_stated_is_varied():
    assert {feeds["x"].ndim for feeds in tried("g (float[] x) => (y) { y = Relu(x) }")} == {
        *range(5)
    }


def test_the_draws_follow_from_the_size_of_the_model():
    def draws(width):
        text = f"g (float[1,{width}] x) => (float[1,{width}] y) {{ y = MatMul(x, W) }}"
        trials = labkit.Study(model(text, W=normal(width, width))).baseline.trials
        return sum(trial.purpose == "values" for trial in trials)

    assert draws(8) >= 24 > draws(1500) > draws(2048) == 0


@pytest.mark.parametrize("weight", [90, 67])
def test_saturation_that_few_inputs_cause_is_found(weight, saved):
    """Without VNNI, two neighbouring products saturate, on 16% or on 0.4% of random inputs."""
    text = """g (uint8[1,8] x) => (float[1,4] y) {
        a = DequantizeLinear(x, s, zx)  b = DequantizeLinear(w, s, zw)  y = MatMul(a, b) }"""
    weights = np.ones((8, 4), np.int8)
    weights[:2] = weight
    path = saved(model(text, s=one(0.1), zx=one(0, np.uint8), zw=one(0, np.int8), w=weights))
    right = oracle.right(path, path, {"x": np.full((1, 8), 255, np.uint8)}, ALL)
    for seed in range(3):
        study = labkit.Study(path, seed=seed)
        assert study.baseline.agrees(study.answers(ALL)) == right


TIES = {  # what follows scores that are all but tied, and the type of the output
    "labels": ("v, y = TopK<axis=1>(n, three)", "int64"),
    "a comparison": ("m = ReduceMean<axes=[1]>(n)  y = Greater(n, m)", "bool"),
    "routing": ("v, i = TopK<axis=1>(n, three)  y = GatherElements<axis=1>(x, i)", "float"),
}


@pytest.mark.parametrize("tokens", [False, True])
@pytest.mark.parametrize("name", TIES)
def test_a_tie_that_rounding_breaks_is_no_difference(name, tokens, saved):
    tail, kind = TIES[name]
    rng = np.random.RandomState(0)
    kernel = (rng.randn(8, 3, 3) / 8 + rng.randn(8, 8, 3, 3) / 5000).astype(np.float32)
    head, lookup = (
        ("int64[1,8] t", "x = Gather(table, t)") if tokens else ("float[1,8,10,10] x", "")
    )
    text = f"""g ({head}) => ({kind}[A,B,C,D] y) {{ {lookup}  c = Conv<pads=[1,1,1,1]>(x, K)
        n = BatchNormalization(c, gain, bias, bias, gain)  {tail} }}"""
    constants = {"gain": np.full(8, 1.3, np.float32), "bias": np.full(8, 0.3, np.float32)}
    table = rng.randn(50, 10, 10).astype(np.float32)
    path = saved(model(text, K=kernel, table=table, three=ints(3), **constants))
    sessions, flips = [oracle.session(path, level) for level in (NONE, ALL)], 0
    for seed in range(20):  # until plain ONNX Runtime is seen to break a tie
        study = labkit.Study(path, seed=seed)
        flipped = [
            not agree(*(session.run(None, feeds)[0] for session in sessions))
            for feeds in study.baseline.feeds
        ]
        # The first draw is held to the plain tolerance, since it is the one that `equal` runs.
        assert study.baseline.agrees(study.answers(ALL)) != flipped[0]
        if flips := sum(flipped[1:]):
            break
    assert flips


LIMITS = {
    "untried_named_axes": "float[N,2] x, float[N,2] z",
    "untried_unnamed_axes": "float[?,2] x, float[?,2] z",
    "untried_defaults": "float[N,2] x, float[M,2] z, float[2] unread = {1.0, 2.0}",
    "": "float[N,2] x, float[M,2] z",
}


@pytest.mark.parametrize("key", LIMITS)
def test_an_assumption_is_stated_only_where_it_applies(key):
    study = labkit.Study(model(f"g ({LIMITS[key]}) => (float[N,2] y) {{ y = Add(x, z) }}"))
    assert [limit.key for limit in study.equality.limits] == ["untried", *filter(None, [key])]
    assert Report(study).json()["equality"]["limits"] == list(map(str, study.equality.limits))
    for lang in ("en", "ko", "ja"):
        (paragraph,) = [
            line for line in Report(study, lang).markdown().split("\n") if "NaN" in line
        ]
        assert ("(N)" in paragraph or "（N）" in paragraph) == (key == "untried_named_axes")


def test_an_empty_axis_is_left_to_the_user_who_is_told_so(saved):
    path, feeds = saved(UNTRIED["empty_axis"]), {"x": normal(2, 0, 16)}
    searched = labkit.Study(path).equality
    assert searched.verdict == "same" and "empty axes" in repr(searched)
    given = labkit.Study(path, inputs=feeds)
    for level in oracle.LEVELS:
        assert (given.error(level) is None) == oracle.right(path, path, feeds, level)


def test_one_set_of_inputs_has_no_limits_of_a_search():
    assert labkit.Study(lab(), search=False).equality.limits == ()
