"""`--fix` writes only what keeps a model's inputs, outputs and answers, and never over its input."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from labkit.labs.lab07_why_did_it_not_fuse import encoder

import labkit
from labkit.explain.why import fix
from tests.faults import FAULTS
from tests.support import cli
from tests.why.graphs import DENSE, FIXABLE, FUSING, MISSES, NORM, assert_explained, graph


def run(model, seed=0):
    """In the plain runtime, on sizes that differ from one another."""
    session = ort.InferenceSession(model.SerializeToString())
    (x,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 2 + axis for axis, size in enumerate(x.shape)]
    return session.run(None, {"x": np.random.RandomState(seed).randn(*shape).astype(np.float32)})


def assert_faithful(model, path):
    fixed = onnx.load(path)
    onnx.checker.check_model(fixed, full_check=True)
    assert (fixed.graph.input, fixed.graph.output) == (model.graph.input, model.graph.output)
    assert {node.domain for node in fixed.graph.node} == {""}
    for expected, got in zip(run(model), run(fixed), strict=True):
        assert got.shape == expected.shape
        assert np.abs(got - expected).max() <= 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("name", FIXABLE)
def test_a_fixable_miss_gets_its_cause_and_is_fixed(name, tmp_path):
    model, _, becomes, _ = MISSES[name]
    found = labkit.why(model, fix=tmp_path / "out.onnx")
    assert_explained(name, found)
    done = found.fix
    assert (done.changed, done.fused, done.verdict) == (1, 1, "same")
    assert_faithful(model, done.out)
    assert becomes in labkit.Study(done.out, run=False).at("extended").graph.op_types


def test_a_whole_model_is_fixed_proved_and_timed(tmp_path):
    model, source, out = encoder(width=16), tmp_path / "m.onnx", tmp_path / "out.onnx"
    onnx.save(model, source)
    done = labkit.why(source, fix=out, attention=False).as_json()["fix"]
    assert (done["out"], done["verdict"]) == (str(out), "same")
    assert done["changed"] == done["fused"] == 5 + 2 + 10
    assert [run["name"] for run in done["timing"]["runs"]] == ["before", "after"]
    assert any(done["sentences"][-1].endswith(gain) for gain in fix.GAINS.values())
    assert_faithful(model, out)
    assert [miss.pattern for miss in labkit.why(out, attention=False).missed] == ["attention"]


def test_a_change_that_only_the_whole_model_shows_wrong_is_left_out(tmp_path):
    """The spelling is off by rounding, and Sin of a huge multiple magnifies that."""
    text = NORM.replace("n = Div(d, r)", "k = Reciprocal(r)  n = Mul(d, k)").replace("y =", "u =")
    text += "  big = Mul(u, huge)  y = Sin(big)  h = MatMul(x, W)  z = Sum(h, b)"
    model = graph(text, y="N,6", outputs=", float[N,5] z", huge=1e6)
    done = labkit.why(model, fix=tmp_path / "out.onnx").fix
    assert done.changed == 1
    assert done.sentences[0].startswith("The change to 1 layer norm was not made")
    assert_faithful(model, done.out)


@pytest.mark.parametrize("model", [FUSING["dense"], MISSES["weights_are_inputs"][0]])
def test_with_nothing_to_fix_nothing_is_written(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "out.onnx").write_text("mine")
    said = cli("why", tmp_path / "m.onnx", "--fix", tmp_path / "out.onnx")
    assert (said.code, said.err) == (0, "")
    assert "was not written" in said.out
    assert (tmp_path / "out.onnx").read_text() == "mine"


def test_it_never_writes_over_the_model_or_its_weights(tmp_path):
    source = tmp_path / "m.onnx"
    model = graph(DENSE, x="N,T,64", y="N,T,300", W=(64, 300), b=(300,))
    onnx.save(model, source, save_as_external_data=True, location="weights")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for out in (source, tmp_path / "weights", tmp_path / ".." / tmp_path.name / "m.onnx"):
        assert "would overwrite an input" in cli("why", source, "--fix", out).refusal()
    assert "does not exist" in cli("why", source, "--fix", tmp_path / "no" / "o.onnx").refusal()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / "far").mkdir()
    done = cli("why", source, "--fix", tmp_path / "far" / "o.onnx", "--json").json["fix"]
    assert_faithful(onnx.load(source), done["out"])


def test_a_change_whose_fused_kernel_fails_is_not_written(tmp_path):
    """The scale broadcasts over an input of width 1, which LayerNormalization cannot do."""
    done = labkit.why(FAULTS["width_one"][0], fix=tmp_path / "out.onnx").fix
    assert (done.out, list(tmp_path.iterdir())) == (None, [])
    assert done.sentences[0].endswith("That is at ORT_ENABLE_ALL.")


def test_an_old_file_is_brought_up_to_ir_4(tmp_path):
    model = graph(DENSE, x="N,T,6", inputs=", float[6,5] W, float[5] b", opset=8)
    model.ir_version = 3
    fixed = onnx.load(labkit.why(model, fix=tmp_path / "out.onnx").fix.out)
    onnx.checker.check_model(fixed, full_check=True)
    assert [value.name for value in fixed.graph.input] == ["x"]


def test_a_random_model_is_written_without_the_claim_that_it_is_the_same(tmp_path):
    model = graph(
        DENSE, "y = Relu(z)", "r = Relu(z)  n = RandomNormalLike(r)  y = Add(r, n)", b=0.5
    )
    done = labkit.why(model, fix=tmp_path / "out.onnx").fix
    assert (done.verdict, done.out.exists()) == ("undecided", True)


def test_a_change_that_measures_slower_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(fix, "SLOWER", 0)
    done = labkit.why(MISSES["bias_by_sum"][0], fix=tmp_path / "out.onnx").fix
    assert (done.out, list(tmp_path.iterdir())) == (None, [])
    assert done.sentences[0].startswith("The change to 1 dense layer was not made. A run on")
