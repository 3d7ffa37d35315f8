"""Models that are easy to get wrong. Plain ONNX Runtime measures the truth in each test."""

import numpy as np
import onnx
import pytest

import labkit
from tests import faults
from tests.core import oracle
from tests.core.oracle import LEVELS
from tests.faults import FAULTS
from tests.support import ROOT, cli, python

NONE, BASIC, EXTENDED, ALL = LEVELS


@pytest.fixture
def fault(saved):
    """A function from a fault's name to its path and the inputs that show the truth."""
    return lambda name: (saved(FAULTS[name][0], f"{name}.onnx"), FAULTS[name][1])


@pytest.fixture
def shipped(tmp_path):
    """A function from a path to the shipped file's path and what `ship` printed."""
    out = tmp_path / "shipped.onnx"
    return lambda path, *flags: (out, cli("ship", path, out, *flags).json)


def witness(found, tmp_path):
    return dict(np.load(tmp_path / "report" / found["equality"]["witness"]))


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(
    "name", ["stale_batch", "negative_start", "width_one", "saturates_on_pixels", "loses_an_axis"]
)
def test_the_search_finds_what_goes_wrong(name, fault, report, shipped, tmp_path):
    path, revealing_inputs = fault(name)
    wrong = [level for level in LEVELS if not oracle.right(path, path, revealing_inputs, level)]
    found = report(path)
    if not wrong:  # this CPU has VNNI, or this runtime lacks the faulty pass
        assert name != "stale_batch"
        assert (found["equality"]["verdict"], found["remedy"]) == ("same", None)
        return
    fails = name == "width_one"
    assert found["equality"]["verdict"] == ("undecided" if fails else "different")
    assert found["equality"]["first_level"] == (None if fails else wrong[0])
    feeds = witness(found, tmp_path)
    assert {k: list(v.shape) for k, v in feeds.items()} in found["equality"]["trials"]
    out, said = shipped(path)
    assert said["verdict"] == "same"
    for inputs in (feeds, revealing_inputs):
        assert not oracle.right(path, path, inputs, wrong[0])
        assert oracle.right(path, path, inputs, **found["remedy"])
        assert oracle.right(path, out, inputs, NONE)
        assert oracle.right(path, out, inputs, **(said["remedy"] or {"level": ALL}))
    assert (said["remedy"] is None) == oracle.right(path, out, revealing_inputs, ALL)
    np.savez(tmp_path / "witness.npz", **feeds)
    again = report(path, "--inputs", tmp_path / "witness.npz")["equality"]
    assert (again["verdict"], len(again["trials"])) == (found["equality"]["verdict"], 1)


@pytest.mark.parametrize(
    ("name", "disabled", "config"),
    [
        ("negative_start", ["GatherToSliceFusion"], {}),
        ("width_one", ["SimplifiedLayerNormFusion"], {}),
        ("saturates_on_pixels", [], {"session.x64quantprecision": "1"}),
        ("shape_from_input", ["ReshapeFusion"], {}),
        ("relu_clip_double", ["FuseReluClip"], {}),
        ("loses_an_axis", ["DivMulFusion"], {}),
    ],
)
def test_the_remedy_is_the_least_one(name, disabled, config, fault, report):
    path, revealing_inputs = fault(name)
    least = {"level": ALL, "disabled_optimizers": disabled, "config": config}
    assert oracle.right(path, path, revealing_inputs, **least)
    assert report(path)["remedy"] == (
        None if oracle.right(path, path, revealing_inputs, ALL) else least
    )


def test_a_stale_batch_is_named_and_not_shipped(fault, report, shipped, tmp_path):
    path, _ = fault("stale_batch")
    assert "value_info" in " ".join(report(path)["warnings"])
    out, said = shipped(path)
    assert (said["remedy"], said["disabled_passes"]) == (None, [])
    for rows in (1, 4, 23):
        assert oracle.right(path, out, {"x": faults.normal(rows, 6)}, ALL)


def test_a_crash_is_a_finding(fault, report, shipped):
    path, revealing_inputs = fault("crashes_at_all")

    def survives(file, **how):
        script = f"from tests.core import oracle; oracle.session({str(file)!r}, **{how!r})"
        return python("-c", script, cwd=ROOT).code == 0

    found = report(path)
    assert "error" not in found["levels"][EXTENDED]
    assert ("error" not in found["levels"][ALL]) == survives(path, level=ALL)
    if "error" in found["levels"][ALL]:
        assert survives(path, level=ALL, disabled_optimizers=[found["levels"][ALL]["pass"]])
    out, said = shipped(path)
    assert survives(out, **(said["remedy"] or {"level": ALL}))
    assert oracle.right(path, out, revealing_inputs, NONE)


def test_a_failure_to_load_is_not_blamed_on_the_inputs(fault, report):
    path, revealing_inputs = fault("shape_from_input")
    found = report(path)
    loads = oracle.right(path, path, revealing_inputs, BASIC)
    assert found["levels"][BASIC].get("pass") == (None if loads else "ReshapeFusion")
    assert found["equality"]["trials"]


def test_shipping_gives_up_only_the_guilty_rule(fault, shipped):
    path, revealing_inputs = fault("relu_clip_double")
    out, said = shipped(path)
    assert operators(out) == ["Conv", "Cast", "Relu", "Clip"]
    assert said["disabled_passes"] == said["remedy"]["disabled_optimizers"] == ["FuseReluClip"]
    assert oracle.right(path, out, revealing_inputs, **said["remedy"])


def test_both_shapes_are_given(fault, report):
    path, revealing_inputs = fault("loses_an_axis")
    before, after = (
        list(oracle.answers(path, revealing_inputs, level)[0].shape) for level in (NONE, BASIC)
    )
    assert f"from {before} to {after}" in report(path)["equality"]["reason"]


HEALTHY = ["long_audio", "fused_embedding", "cache_with_mask", "speed_input", "one_row_only"]
HEALTHY += ["half_precision", "constant_bloat", "tied_weights", "needlessly_new_ir"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_is_the_same_and_ships_no_worse(name, fault, report, shipped):
    path, revealing_inputs = fault(name)
    assert oracle.right(path, path, revealing_inputs, ALL)
    found = report(path)
    assert (found["equality"]["verdict"], found["equality"]["witness"]) == ("same", None)
    out, said = shipped(path)
    assert (said["verdict"], said["remedy"], found["remedy"]) == ("same", None, None)
    assert (said["bytes"], said["source_bytes"]) == (out.stat().st_size, path.stat().st_size)
    assert said["bytes"] <= 1.1 * said["source_bytes"] + 64_000
    assert said["level"] != NONE
    onnx.checker.check_model(out, full_check=True)
    assert oracle.right(path, out, revealing_inputs, ALL)


def test_a_cache_is_also_filled_and_its_mask_added_up(fault, report):
    tried = report(fault("cache_with_mask")[0])["equality"]["trials"]
    assert {0, 5} <= {shapes["past_key"][1] for shapes in tried}
    assert all(s["attention_mask"][1] == s["past_key"][1] + s["k"][1] for s in tried)


def test_no_trial_costs_many_times_the_first(fault):
    path, _ = fault("speed_input")
    work = [oracle.answers(path, feeds)[0].size for feeds in labkit.Study(path).baseline.feeds]
    assert len(work) > 6
    assert max(work) <= 2 * work[0]


def test_noise_that_is_turned_off_is_judged(fault, report, shipped, tmp_path):
    path, silent = fault("noise_turned_off")
    for scale, verdict in ((0, "same"), (1, "undecided")):
        feeds = silent | {"scale": np.array([scale], np.float32)}
        session = oracle.session(path)
        assert np.array_equal(session.run(None, feeds), session.run(None, feeds)) == (scale == 0)
        np.savez(tmp_path / "in.npz", **feeds)
        flags = ("--inputs", tmp_path / "in.npz")
        assert report(path, *flags)["equality"]["verdict"] == verdict
        assert shipped(path, *flags)[1]["verdict"] == verdict


def test_rows_that_were_not_run_are_not_reported(fault, report):
    path, revealing_inputs = fault("one_row_only")
    assert oracle.answers(path, revealing_inputs)
    assert not oracle.right(path, path, {"x": faults.normal(50, 6)}, NONE)
    assert "50" in cli("equal", path, 0, 50).refusal()
    assert cli("equal", path, 0, 1).json["rows"] == 1
    equality = report(path, "--rows", 50)["equality"]
    assert (equality["rows"], {shapes["x"][0] for shapes in equality["trials"]}) == (1, {1})


def test_half_precision_stays_so(fault, shipped):
    path, _ = fault("half_precision")
    out, _ = shipped(path)
    assert operators(out) == operators(path)
    assert {w.data_type for w in onnx.load(out).graph.initializer} == {onnx.TensorProto.FLOAT16}


def test_tied_weights_stay_tied_and_the_rest_is_optimised(fault, shipped):
    path, _ = fault("tied_weights")
    assert sorted(operators(shipped(path)[0])) == ["Gather", "MatMul", "Transpose"]
    out, said = shipped(path, "--allow-growth")
    assert operators(out) == oracle.operators(path, BASIC)
    assert said["bytes"] > 1.9 * said["source_bytes"]


def test_the_ir_version_is_the_lowest_that_will_do(fault, shipped):
    found = onnx.load(shipped(fault("needlessly_new_ir")[0])[0])
    assert found.ir_version == onnx.helper.find_min_ir_version_for(found.opset_import) == 7


def test_sparse_weights_in_a_data_file_are_valid_and_kept(report, shipped, tmp_path):
    path, data = faults.sparse_external(tmp_path), tmp_path / "sparse_external.data"
    before, feeds = data.read_bytes(), {"x": faults.normal(2, 64)}
    assert report(path)["equality"]["verdict"] == "same"
    assert "overwrite" in cli("ship", path, data).refusal()
    out, said = shipped(path)
    assert (said["warnings"], data.read_bytes()) == ([], before)
    onnx.checker.check_model(out)
    assert oracle.right(path, out, feeds, ALL)
