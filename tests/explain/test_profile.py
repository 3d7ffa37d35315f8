from dataclasses import replace

import pytest

import labkit
from labkit.explain import profile as profiling
from labkit.timing.profiler import Samples
from labkit.timing.timer import Ratio
from labkit.views.explorer import frames
from tests.support import ROOT, cli


@pytest.mark.parametrize(
    "name",
    ["constant_nodes", "old_ir3", "fp16", "if_branch", "local_function", "external_data", "conv"],
)
def test_every_node_of_the_level_gets_a_share(cases, name):
    study = labkit.Study(cases / f"{name}.onnx", search=False)
    found = labkit.profile(study)
    assert sorted(n.op_type for n in found.nodes) == sorted(study.at("all").graph.op_types)
    assert sum(node.share for node in found.nodes) == pytest.approx(1)
    assert sum(found.operators.values()) == pytest.approx(1)
    assert len({node.name for node in found.nodes}) == len(found.nodes)


def test_a_node_is_traced_to_the_files_own_as_passes_traces_it(tmp_path):
    cli("build", path := tmp_path / "graph.onnx")
    fused = cli("profile", path, "--json").json["nodes"][0]
    last = cli("passes", path).json["passes"][-1]["rewrites"][0]
    assert [fused["op_type"]] == last["added"]
    assert fused["sources"] == last["sources"]
    plain = cli("profile", path, "--level", "disable", "--json").json["nodes"]
    assert all([node["op_type"]] == [s["op_type"] for s in node["sources"]] for node in plain)
    assert "MatMul, Add, Relu" in cli("profile", path).out


def test_each_pass_that_acts_is_timed(monkeypatch):
    monkeypatch.setattr(profiling, "SECONDS_A_PASS", 0.01)
    path = ROOT / "data" / "cnn.onnx"
    found = cli("profile", path, "--passes", "--json").json["passes"]
    acted = [each["name"] for each in cli("passes", path).json["passes"]]
    assert [each["name"] for each in found] == list(dict.fromkeys(acted))
    assert all(each["interval"][0] <= each["ratio"] <= each["interval"][1] for each in found)
    assert "No pass" in repr(labkit.profile(path, "disable", passes=True))


@pytest.mark.parametrize(
    ("ratio", "said"),
    [
        (Ratio(2, 1.9, 2.1), "saves 50%"),
        (Ratio(0.8, 0.79, 0.81), "costs 25%"),
        (Ratio(1.01, 1, 1.02), "no difference"),
        (Ratio(1.3, 0.9, 1.6), "too noisy to tell"),
    ],
)
def test_a_pass_is_worth_only_what_its_interval_shows(ratio, said):
    assert profiling.PassWorth("ConstantFolding", ratio).finding == said


def test_a_level_that_fails_is_named(cases):
    assert "ORT_ENABLE_ALL" in cli("profile", cases / "fails_when_optimised.onnx").refusal()


def samples(cpu, **nodes):
    """Samples from times in milliseconds."""
    return Samples({name: [t / 1e3 for t in times] for name, times in nodes.items()}, [cpu / 1e3])


def test_identical_layers_get_one_time_though_most_runs_were_interrupted():
    found = samples(3.5, a=[23, 1.7, 25, 1.71, 23, 1.72, 30], b=[5, 1.7, 1.7, 1.7, 1.8, 9, 1.7])
    assert found.fastest == pytest.approx({"a": 1.7e-3, "b": 1.7e-3})
    assert found.noise < profiling.MAX_NOISE


@pytest.mark.parametrize(
    ("found", "noisy"),
    [
        (samples(3.5, a=[23, 1.7, 25, 12, 23], b=[1.7] * 5), True),  # one lucky run
        (samples(3.5, a=[23] * 5, b=[1.7] * 5), True),  # interrupted alike in every run
        (samples(25, a=[23] * 5, b=[1.7] * 5), False),  # the same times, all spent on the CPU
        (samples(0.02, a=[0.009, 0, 0.001, 0.002, 0.002]), False),  # the profiler's resolution
        (samples(0.02), False),  # a graph with no nodes
    ],
)
def test_samples_are_noisy_if_they_do_not_repeat_or_exceed_the_cpu_time(found, noisy):
    assert (found.noise > profiling.MAX_NOISE) == noisy


@pytest.mark.parametrize(("noise", "noisy"), [(0.02, False), (0.6, True)])
def test_noise_is_admitted_in_the_table_the_json_and_the_explorer(cases, monkeypatch, noise, noisy):
    study = labkit.Study(cases / "conv.onnx", search=False)
    found = replace(labkit.profile(study), noise=noise)
    monkeypatch.setattr(frames, "profile", lambda *_: found)
    assert found.as_json().items() >= {"noise": noise, "noisy": noisy}.items()
    for shown in (repr(found), frames.Frames(study).time(found.level)["explanation"]):
        assert ("Too noisy" in shown) == noisy
