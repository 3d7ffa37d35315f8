"""Whole-model changes and leftovers, checked against what the plain runtime makes of each model."""

import sys
import tempfile
from collections import Counter
from functools import cache

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.quantization import QuantFormat

import labkit
from labkit.explain.why import misses, saturation
from labkit.timing.timer import Ratio
from tests.cases import list_weights_as_inputs, model
from tests.slow_models import MOBILE, SLOW, UINT8, exposed, network, normal, quantised
from tests.support import cli
from tests.why.graphs import MISSES

KEY = "session.x64quantprecision"
SMALL = {"width": 16, "blocks": 1}


@cache
def slow(name):
    return SLOW[name]()


def session(built, level="ORT_ENABLE_ALL", config=None, save_to=""):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.log_severity_level, options.optimized_model_filepath = 3, save_to
    for entry in (config or {}).items():
        options.add_session_config_entry(*entry)
    return ort.InferenceSession(built.SerializeToString(), options)


def operators(built):
    with tempfile.TemporaryDirectory() as folder:
        session(built, save_to=f"{folder}/all.onnx")
        return Counter(node.op_type for node in onnx.load(f"{folder}/all.onnx").graph.node)


def changes(found):
    return [(each.change, each.fixable) for each in found.what_if]


@pytest.mark.parametrize(
    ("name", "cured", "change", "fixable", "causes"),
    [
        ("signed_activations", lambda: slow("healthy_quantised"), "uint8", True, {"uint8"}),
        ("weights_listed_as_inputs", lambda: network(**MOBILE), "constant_weights", False, set()),
        (
            "debugging_outputs",
            lambda: network(**MOBILE),
            "private_tensors",
            False,
            {"graph_output"},
        ),
    ],
)
def test_a_whole_model_change_is_found_and_is_the_cause(name, cured, change, fixable, causes):
    found, before, after = labkit.why(slow(name)), operators(slow(name)), operators(cured())
    assert changes(found) == [(change, fixable)]
    assert f"has {after.total()} nodes, against {before.total()}" in found.what_if[0].sentence
    assert (found.what_if[0].ratio, found.what_if[0].interval) == (None, None)
    # On ARM the runtime fuses int8 activations too, and nothing is missed.
    if name != "signed_activations" or before["Conv"]:
        assert {miss.cause for miss in found.missed} == causes
    assert all(miss.changes == (change,) and miss.share is None for miss in found.missed)
    assert "nothing to explain" not in repr(found)


@pytest.mark.parametrize(
    ("name", "pattern", "operator"),
    [("float_islands", "float_island", "Mul"), ("integer_convs", "integer_conv", "ConvInteger")],
)
def test_a_leftover_is_named_with_its_share(name, pattern, operator):
    found = labkit.why(slow(name), time=True)
    (miss,) = found.missed
    assert (miss.pattern, miss.count) == (pattern, operators(slow(name))[operator])
    assert (miss.cause, miss.fixable, found.what_if) == (None, False, ())
    assert found.profile.operators[operator] < miss.share <= 1
    in_file = {slow(name).graph.node[index].op_type for place in miss.places for index in place}
    assert in_file <= {"HardSwish", "ConvInteger"}
    assert repr(found).count(miss.sentence) == found._repr_html_().count(miss.sentence) == 1
    assert f"{miss.share:.0%} of a run" in found._repr_html_()


@pytest.mark.parametrize("name", ["healthy_float", "healthy_quantised"])
def test_the_all_clear_says_what_was_looked_for(name):
    found = labkit.why(slow(name), time=name == "healthy_quantised")
    assert (found.missed, found.what_if) == ((), ())
    assert "float islands" in repr(found)
    assert ("QLinearConv" in repr(found)) == (name == "healthy_quantised")


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: slow("signed_activations"), marks=pytest.mark.slow),
        pytest.param(lambda: slow("signed_and_saturating"), marks=pytest.mark.slow),
        lambda: quantised(network(**SMALL), per_channel=True),
        lambda: quantised(network(**SMALL), quant_format=QuantFormat.QOperator),
    ],
    ids=["signed_activations", "signed_and_saturating", "per_channel", "operators"],
)
def test_fix_makes_activations_uint8_and_gives_the_key_if_they_saturate(make, tmp_path):
    original, source, out = make(), tmp_path / "m.onnx", tmp_path / "fixed" / "out.onnx"
    out.parent.mkdir()
    copy = onnx.ModelProto.FromString(original.SerializeToString())
    onnx.save(copy, source, save_as_external_data=True, size_threshold=0)
    np.savez(tmp_path / "x.npz", **(feeds := {"x": 2 * normal(1, 3, 56, 56)}))
    said = cli("why", source, "--fix", out, "--inputs", tmp_path / "x.npz", "--json").json
    (change,), done, fixed = said["what_if"], said["fix"], onnx.load(out)
    assert (change["change"], done["changes"], done["verdict"]) == ("uint8", ["uint8"], "same")
    assert change["interval"][0] <= change["ratio"] <= change["interval"][1]
    assert {"Conv", "Add"}.isdisjoint(operators(fixed))
    (expected,) = session(original, "ORT_DISABLE_ALL").run(None, feeds)
    plain, safe = (session(fixed, config=c).run(None, feeds)[0] for c in ({}, {KEY: "1"}))
    saturates = not np.array_equal(plain, safe)
    assert change["config"] == done["config"] == ({KEY: "1"} if saturates else {})
    assert KEY in change["sentence"]
    assert (KEY in " ".join(done["sentences"])) == saturates
    assert np.abs(safe - expected).max() <= 0.03 * np.abs(expected).max()


def test_a_change_that_pays_only_after_another_says_so_and_is_not_made(tmp_path):
    listed = list_weights_as_inputs(quantised(network(**SMALL)))
    found = labkit.why(labkit.Study(listed, search=False), fix=tmp_path / "out.onnx")
    after = {each.change: (each.after, each.fixable) for each in found.what_if}
    assert after == {"constant_weights": ((), False), "uint8": (("constant_weights",), False)}
    assert found.together is not None
    assert all(miss.changes and not miss.fixable for miss in found.missed)
    assert found.fix.out is None


def test_an_island_that_a_change_removes_names_that_change():
    built = exposed(quantised(network(**SMALL), activation_type=UINT8), "Conv")
    found = labkit.why(built)
    assert changes(found) == [("private_tensors", False)]
    assert {miss.changes for miss in found.missed} == {("private_tensors",)}


def test_open_axes_and_an_old_opset_are_tried():
    found = labkit.why(labkit.Study(MISSES["three_axes"][0], dims={"T": 7}, run=False))
    assert changes(found) == [("fixed_axes", False)]
    assert "x [4, 7, 6]" in found.what_if[0].sentence
    assert ("opset", True) in changes(labkit.why(MISSES["between_transposes"][0]))
    assert labkit.why(MISSES["three_axes"][0], what_if=False).what_if == ()


def test_a_miss_says_so_if_its_cure_was_timed_and_is_not_faster(monkeypatch):
    monkeypatch.setattr(Ratio, "verdict", "slower")
    found = labkit.why(MISSES["three_axes_no_activation"][0], time=True)
    assert "The change fixed_axes cures this, but was not faster." in repr(found)
    assert "make_dynamic_shape_fixed" not in repr(found)


def test_a_break_in_the_layout_is_named_when_it_takes_enough_time(monkeypatch):
    text = "a = Conv(x, W)  n = LRN<size=3>(a)  y = Conv(n, W)"
    built = model(
        f"g (float[1,16,8,8] x) => (float[1,16,8,8] y) {{ {text} }}", W=normal(16, 16, 1, 1)
    )
    breaks = max(operators(built)["ReorderOutput"] - 1, 0)  # none on a CPU without NCHWc
    monkeypatch.setattr(misses, "MIN_BREAK_SHARE", 0)
    found = [(miss.pattern, miss.nodes) for miss in labkit.why(built, time=True).missed]
    assert found == [("layout_break", ("n",))] * breaks
    assert labkit.why(built).missed == ()


def test_convs_that_the_layout_pass_leaves_out_are_named(monkeypatch, tmp_path):
    built = network(width=17, blocks=1)
    session(built, save_to=str(tmp_path / "all.onnx"))
    convs = [n.domain for n in onnx.load(tmp_path / "all.onnx").graph.node if "Conv" in n.op_type]
    blocked = convs.count("com.microsoft.nchwc")  # none on a CPU without NCHWc
    monkeypatch.setattr(misses, "MIN_BREAK_SHARE", 0)
    found = sum(m.count for m in labkit.why(built, time=True).missed if m.pattern == "plain_conv")
    assert found == (len(convs) - blocked if blocked else 0)


def test_a_change_whose_outputs_are_wrong_is_neither_advised_nor_made(monkeypatch, tmp_path):
    monkeypatch.setattr(saturation, "rounding_allowance", lambda baseline: -1)
    study = labkit.Study(quantised(network(**SMALL)), search=False)
    found = labkit.why(study, fix=tmp_path / "out.onnx")
    assert changes(found) == [("uint8", False)]
    assert "QUInt8" not in repr(found)
    assert not found.what_if[0].promising
    assert not any(miss.fixable for miss in found.missed)
    assert list(tmp_path.iterdir()) == []


def test_sentences_are_wrapped_on_a_terminal_and_whole_in_a_pipe(monkeypatch):
    found = labkit.why(exposed(network(**SMALL), "Conv"))
    piped = repr(found)
    assert [piped.count(each.sentence) for each in (*found.what_if, *found.missed)[:2]] == [1, 1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    assert max(map(len, repr(found).splitlines())) <= 60
    assert repr(found).split() == piped.split()


def test_a_cure_that_fix_can_make_goes_before_one_that_it_cannot():
    built = exposed(network(**SMALL), "Relu")
    assert "Conv" not in operators(quantised(built, activation_type=UINT8))
    missed = labkit.why(quantised(built)).missed
    assert all((miss.cause, miss.fixable) == ("uint8", True) for miss in missed)


def test_a_local_cause_is_not_given_where_the_whole_model_needs_more():
    signed = quantised(network(width=16, blocks=2))
    still_float = operators(signed)["Conv"]  # although its weights are only stored
    found = labkit.why(list_weights_as_inputs(signed))
    assert all(len(miss.causes) == len(miss.changes) for miss in found.missed if miss.changes)
    assert sum(miss.count for miss in found.missed if "uint8" in miss.causes) >= still_float


def test_a_residual_that_the_layout_pass_would_fuse_is_blamed_on_the_listed_weights():
    text = "a = Conv(x, U) b = Conv(a, V) c = Add(b, a) y = Relu(c)"
    shape, weights = "1,32,8,8", {name: normal(32, 32, 1, 1) for name in "UV"}
    stored = model(f"g (float[{shape}] x) => (float[{shape}] y) {{ {text} }}", **weights)
    cause = "spelling" if operators(stored)["Add"] else "constant_weights"
    (miss,) = labkit.why(list_weights_as_inputs(stored)).missed
    assert (miss.pattern, miss.cause) == ("conv_residual", cause)
