"""The remedy, and what the report says of a cause. Plain onnxruntime judges each claim."""

import json
import re
from copy import deepcopy

import numpy as np
import onnx
import pytest

import labkit
from labkit.measure.verdict.remedy import KEYS, RULES
from tests.cases import CASES, model, normal, one
from tests.core import oracle
from tests.faults import FAULTS
from tests.support import cli

# Two faults side by side: a rule drops an axis of y, and a pass skips the coarser rounding of z.
TWO_FAULTS = """g (float[5,3] x) => (float[1,5,3] y, float[5,3] z) {
    r = Div(unit, x)  y = Mul(r, x)
    a = QuantizeLinear(x, coarse, zero)  b = DequantizeLinear(a, coarse, zero)
    c = QuantizeLinear(b, fine, zero)  z = DequantizeLinear(c, fine, zero) }"""
# The rule that throws on a float64 Clip waits until ConstantFolding has made its bound a constant.
LATE_FAULT = """g (float[1,2] x) => (double[1,2] y) {
    d = Cast<to=11>(x)  r = Relu(d)  c = Neg(minus)  y = Clip(r, c, high) }"""
STALE_BODY = """g (float[N,6] x, bool go) => (int64[2] y) {
    y = If(go) <then_branch = yes () => (int64[2] a) <float[4,6] r> { r = Relu(x)  a = Shape(r) },
                else_branch = no () => (int64[2] b) { b = Shape(x) }> }"""
STALE_UNINFERRED = """g (float[N,6] x) => (int64[2] y) <float[4,6] r> {
    t = Shape(x)  n = Neg(t)  u = Abs(n)  r = Reshape(x, u)  y = Shape(r) }"""


def two_faults():
    scales = {"coarse": one(0.25), "fine": one(0.02), "zero": one(128, np.uint8)}
    return model(TWO_FAULTS, unit=np.ones((1, 1, 1), np.float32), **scales)


def markdown(tmp_path):
    return (tmp_path / "report" / "opt_report.md").read_text(encoding="utf-8")


def restores(path, feeds, off):
    expected = oracle.session(path).run(None, feeds)
    got = oracle.ort.InferenceSession(path, disabled_optimizers=off).run(None, feeds)
    return all(a.shape == b.shape and np.allclose(a, b) for a, b in zip(expected, got, strict=True))


def test_two_faults_need_both_names_and_neither_pass_is_called_the_cause(saved, report, tmp_path):
    path, feeds = saved(two_faults()), {"x": normal(5, 3)}
    found = report(path)
    off = found["remedy"]["disabled_optimizers"]
    assert sorted(off) == ["DivMulFusion", "DoubleQDQPairsRemover"]
    assert restores(path, feeds, off)
    assert not any(restores(path, feeds, [name]) for name in off)
    equality = found["equality"]
    assert (equality["pass"], equality["pass_is_cause"]) == ("Level1_RuleBasedTransformer", False)
    assert "It first appears after" in markdown(tmp_path)
    assert "behind it" not in markdown(tmp_path)
    assert not re.search(r"\binf\b", markdown(tmp_path))


@pytest.mark.parametrize("name", ["loses_an_axis", "saturates_on_pixels"])
def test_the_lines_can_be_pasted(name, saved, report, tmp_path, monkeypatch):
    built, feeds = FAULTS[name]
    path = saved(built, "it's `mine`.onnx")
    expected = oracle.session(path).run(None, feeds)[0]

    def right(session):
        got = session.run(None, feeds)[0]
        return got.shape == expected.shape and np.allclose(got, expected, atol=1e-2)

    if right(oracle.session(path, "ORT_ENABLE_ALL")):  # this CPU does not saturate
        assert report(path)["remedy"] is None
        return
    printed = cli("report", path, "--out", tmp_path / "report").out.partition("\n\n")[2]
    monkeypatch.chdir(tmp_path)
    for lines in (printed, re.search(r"(?s)```python\n(.*?)\n```", markdown(tmp_path))[1]):
        names = {}
        exec(lines, names)
        assert right(names["session"])


def test_a_rule_that_we_do_not_know_leaves_its_pass_named(monkeypatch):
    monkeypatch.setitem(RULES, "Level1_RuleBasedTransformer", ("EliminateIdentity",))
    study = labkit.Study(FAULTS["loses_an_axis"][0], search=False)
    assert study.remedy.disabled == ("Level1_RuleBasedTransformer",)


def test_a_pass_that_throws_on_the_second_round_is_named(saved):
    path = saved(model(LATE_FAULT, minus=one(1, np.float64), high=one(1, np.float64)))
    assert "after the pass Level1_RuleBasedTransformer" in cli("levels", path).refusal()
    assert labkit.Study(path).remedy.disabled == ("FuseReluClip",)


@pytest.mark.parametrize("text", [STALE_BODY, STALE_UNINFERRED])
def test_stale_value_info_is_named_wherever_it_is(text):
    feeds = {"x": normal(3, 6)} | ({"go": np.array(True)} if "go" in text else {})
    (stale,) = labkit.Study(model(text), inputs=feeds).diagnosis.stale
    assert (stale.tensor, stale.declared) == ("r", (4, 6))


def test_wrong_value_info_that_does_no_harm_is_not_blamed():
    built = two_faults()
    built.graph.value_info.append(onnx.helper.make_tensor_value_info("b", 1, [9, 3]))
    study = labkit.Study(built, search=False)
    assert (study.equality.verdict, study.diagnosis.stale) == ("different", [])


def test_a_model_that_runs_on_nothing_still_gets_its_failure_and_remedy(saved, report, tmp_path):
    text = """g (float[N,2] x) => (double[7,11,13] y) {
        d = Cast<to=11>(x)  r = Relu(d)  c = Clip(r, low, low)  y = Reshape(c, odd) }"""
    path = saved(model(text, low=one(1, np.float64), odd=np.array([7, 11, 13])))
    found = report(path, "--html")
    equality = found["equality"]
    assert (equality["verdict"], equality["trials"], equality["rows"]) == ("undecided", [], 0)
    assert found["levels"]["ORT_ENABLE_BASIC"]["pass"] == "Level1_RuleBasedTransformer"
    assert found["remedy"]["disabled_optimizers"] == ["FuseReluClip"]
    assert "could not be compared" in markdown(tmp_path)


def test_a_new_report_leaves_nothing_of_the_last_and_never_harms_an_input(
    saved, lab_graph, report, tmp_path
):
    folder, faulty = tmp_path / "report", saved(FAULTS["stale_batch"][0], "faulty.onnx")
    shown = labkit.write_report(faulty, folder, html=True)
    assert "disabled_optimizers" in shown._repr_html_() and "faulty.onnx" in shown._repr_html_()
    assert "<pre>import onnxruntime" in (folder / "opt_report.html").read_text(encoding="utf-8")
    witness = folder / json.loads((folder / "opt_report.json").read_bytes())["equality"]["witness"]
    before = witness.stat().st_ino, witness.read_bytes()
    again = report(faulty, "--inputs", witness)["equality"]
    assert (again["verdict"], again["witness"]) == ("different", "opt_witness_2.npz")
    assert (witness.stat().st_ino, witness.read_bytes()) == before
    assert not (folder / "opt_report.html").exists()

    (folder / "opt_report.html").write_text("<p>My own page</p>")
    found = report(lab_graph)
    assert (found["equality"]["witness"], found["remedy"]) == (None, None)
    left = {"opt_report.json", "opt_report.md", "opt_report.html", witness.name}
    assert {path.name for path in folder.iterdir()} == left


def test_keys_combine_and_one_that_only_helps_is_offered_with_its_figures(saved, monkeypatch):
    (pixels, given), int4 = FAULTS["saturates_on_pixels"], CASES["int4_matmul"]()
    both, other = deepcopy(int4), onnx.compose.add_prefix(pixels, "p_").graph
    for part in ("node", "input", "output", "initializer"):
        getattr(both.graph, part).extend(getattr(other, part))
    path, inputs = saved(both), {"p_x": given["x"]}
    study = labkit.Study(path, inputs=inputs)
    feeds = study.baseline.feeds[0]
    plain, fused = (oracle.session(path, level).run(None, feeds) for level in oracle.LEVELS[::3])
    rounding, saturation = (abs(a - b).max() for a, b in zip(plain, fused, strict=True))
    saturates = bool(saturation > 1)
    assert study.remedy.disabled == ()
    assert ("session.x64quantprecision" in study.remedy.config) == saturates

    monkeypatch.delitem(KEYS, "session.qdq_matmulnbits_accuracy_level")
    diagnosis = labkit.Study(path, inputs=inputs).diagnosis
    assert diagnosis.remedy.disabled == ("QDQSelectorActionTransformer",)
    figures = diagnosis.mitigation and (diagnosis.mitigation.before, diagnosis.mitigation.after)
    assert figures == (pytest.approx((saturation, rounding)) if saturates else None)


@pytest.mark.parametrize(
    ("name", "fault"), [("loses_an_axis", "gives other outputs"), ("relu_clip_double", "fails")]
)
def test_a_remedy_names_its_own_file_and_its_own_fault(tmp_path, name, fault):
    onnx.save(FAULTS[name][0], path := tmp_path / "mine.onnx")
    study = labkit.Study(path)
    assert repr(str(path)) in repr(study.remedy)
    shipped = labkit.ship(study, tmp_path / "out.onnx")
    assert f"a default session then {fault};" in repr(shipped)
