"""`labkit bench`. What it prints is tested; how long anything took is not."""

import shutil

import numpy as np
import onnx
import pytest
from labkit.labs.lab03_the_channel_cliff import cnn

from labkit.backends.web import WEB
from tests.support import cli, python, require


def bench(*args):
    return cli("bench", *args, "--seconds", "0.01")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("pair") / f"w{width}.onnx" for width in (16, 17)]
    for width, path in zip((16, 17), paths, strict=True):
        onnx.save(cnn(width), path)
    return paths


def test_json_has_a_row_for_each_model_and_level(pair):
    found = bench(pair[0], "--level", "extended", pair[1], "--level", "all", "--json").json
    assert (found["schema"], found["threads"], found["warnings"]) == (1, 1, [])
    assert [(run["model"], run["level"]) for run in found["runs"]] == [
        (path.name, f"ORT_ENABLE_{level}") for level in ("EXTENDED", "ALL") for path in pair
    ]
    first, *others = found["runs"]
    assert (first["name"], first["ratio"], first["verdict"]) == (found["baseline"], 1, "baseline")
    assert all(0 < run["interval"][0] <= run["ratio"] <= run["interval"][1] for run in others)


def test_several_threads_are_timed_by_the_wall_clock(pair):
    assert bench(pair[0], "--threads", 2, "--json").json["clock"] == "wall"


def test_the_table_points_to_convs_left_out_of_nchwc(pair, block):
    assert "w17.onnx: 2 of 5 Convs in NCHWc, 3 reorders." in bench(*pair).out
    assert "NCHWc" not in bench(pair[0]).out
    without = bench(*pair, "--disable", "NchwcTransformer", "--json").json
    assert [run["layouts"]["blocked"] for run in without["runs"]] == [0, 0]


def test_a_session_key_reaches_the_sessions_and_a_misspelt_one_is_named(pair, block):
    key = "optimization.disable_specified_optimizers"
    keys = ["--config", f"{key}=NchwcTransformer", "--config", "session.x64quantprecison=1"]
    found = bench(pair[0], *keys, "--json").json
    [run], [warning] = found["runs"], found["warnings"]
    assert (run["layouts"]["blocked"], run["config"][key]) == (0, "NchwcTransformer")
    assert "did you mean session.x64quantprecision?" in warning


def test_no_layout_is_mentioned_on_a_cpu_that_has_none(pair, no_nchwc):
    assert [run["layouts"] for run in bench(*pair, "--json").json["runs"]] == [None, None]


def test_every_row_gets_its_own_name(pair, tmp_path):
    twin = shutil.copy(pair[0], tmp_path)

    def names(*paths):
        return [run["name"] for run in bench(*paths, "--json").json["runs"]]

    assert names(pair[0], pair[0]) == ["w16.onnx", "w16.onnx (2)"]
    assert names(pair[0], twin) == [str(pair[0]), str(twin)]


def test_inputs_go_to_the_models_that_have_them(cases, tmp_path):
    np.savez(tmp_path / "in.npz", input_ids=np.ones((2, 5), np.int64))
    models = [cases / "token_ids.onnx", cases / "conv.onnx"]
    found = bench(*models, "--inputs", tmp_path / "in.npz", "--json").json
    assert found["runs"][0]["inputs"]["attention_mask"] == [2, 5]
    assert "differ in shape" in found["warnings"][0]
    assert "no axis named nope" in bench(*models, "--dim", "nope=2").refusal()


def test_both_targets_run_in_one_race(pair):
    require(WEB)
    found = bench(pair[0], "--target", "cpu", "--target", "web", "--json").json
    assert [run["name"] for run in found["runs"]] == ["w16.onnx on cpu", "w16.onnx on web"]
    assert "one thread" in bench(pair[0], "--target", "web", "--threads", 2).refusal()


def test_without_node_it_says_how_to_get_it(pair, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "npm install --prefix" in bench(*pair, "--target", "web").refusal()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "does not exist"),
        ("truncated", "cut short"),
        ("unknown_operator", "does not have"),
        ("fails_when_optimised", "fails to load at ORT_ENABLE_ALL"),
    ],
)
def test_a_bad_model_is_one_sentence(pair, cases, name, cause):
    assert cause in bench(pair[0], cases / f"{name}.onnx").refusal()


def test_a_misspelt_pass_is_refused_not_ignored(pair):
    assert "no pass or rule 'Nchwc'" in bench(*pair, "--disable", "Nchwc").refusal()


@pytest.mark.parametrize(
    "flags",
    ["--seconds 0", "--seconds nan", "--threads 0", "--threads 99999999999", "--target gpu"],
)
def test_usage_errors(pair, flags):
    assert flags.split()[0] in cli("bench", pair[0], *flags.split()).refusal(2)


def test_it_loads_no_plots_or_widgets(pair):
    ran = python("-X", "importtime", "-m", "labkit", "bench", pair[0], "--seconds", "0.01")
    assert ran.code == 0
    assert "matplotlib" not in ran.err
    assert "ipywidgets" not in ran.err
