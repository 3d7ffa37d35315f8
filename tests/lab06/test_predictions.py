"""Each prediction's choice follows from what was measured. No test here reads a clock."""

from dataclasses import replace

import pytest
from labkit.labs.lab06_delegates import LAB, compare_builds, compare_splits, sustain, time_starts
from labkit.labs.lab06_delegates.figures.experiments import placed

pytestmark = pytest.mark.usefixtures("extra")


def with_times(raced, **seconds):
    """A real race, with every round of each job set to its `seconds`, or else to 1."""
    rounds = {
        name: [seconds.get(name, 1.0)] * len(times) for name, times in raced.timing.rounds.items()
    }
    return replace(raced, timing=replace(raced.timing, rounds=rounds))


@pytest.mark.parametrize(
    ("name", "experiment", "job", "choices"),
    [
        ("speed", time_starts, "warm, XNNPACK on", {0.4: "much", 0.7: "some", 0.9: "none"}),
        ("leftovers", compare_splits, "convolutions", {0.4: "most", 0.6: "some", 0.8: "little"}),
        ("seams", compare_splits, "scattered", {0.5: "same", 1.5: "slower", 2.5: "double"}),
        ("half", compare_builds, "float16", {0.7: "faster", 1.1: "same", 1.3: "slower"}),
    ],
)
def test_a_timed_prediction_follows_the_ratio(name, experiment, job, choices):
    raced = experiment(seconds=0.01)
    assert set(choices.values()) == set(LAB.question(name).choices)
    for ratio, choice in choices.items():
        assert LAB.predictions[name](with_times(raced, **{job: ratio})).choice == choice


def test_heat_compares_the_last_runs_with_the_first():
    load = sustain(0.01)
    for last, choice in {0.7: "faster", 1.1: "same", 1.3: "slower"}.items():
        traces = {"XNNPACK on": [1.0] * 50 + [last] * 50}
        assert LAB.predictions["heat"](replace(load, traces=traces)).choice == choice


def test_xnnpack_leaves_a_part_of_the_int8_build():
    outcome = LAB.predictions["whole"]()
    assert outcome.choice == "split"
    assert f"Left: {placed('int8').on_cpu[0]}" in outcome.measured


def test_the_npu_takes_nothing_of_the_float32_build():
    outcome = LAB.predictions["npu"]()
    assert outcome.choice == "none"
    assert "Vela took 0 of" in outcome.measured
