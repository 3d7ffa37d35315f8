"""The timer, on simulated machines."""

import math
import time
from itertools import groupby

import numpy as np
import pytest
from labkit.labs.lab03_the_channel_cliff.checks.simulation import Machine

from labkit.errors import LabkitError
from labkit.timing.timer import Ratio, duration, race, race_with, thread_clock


def timed(machine, seconds=1):
    return race(machine.jobs, seconds, machine.clock)


def noisy(rng, cost, spread):
    return lambda runs: list(cost * rng.lognormal(0, spread) * np.ones(runs))


def test_jobs_take_turns_there_and_back():
    machine = Machine(dict.fromkeys("ABC", 1e-3))
    timed(machine)
    turns = "".join(name for name, _ in groupby(machine.order))
    assert turns.startswith("ABC" + "ABCBA" + "BCBA" * 7)


def test_true_ratios_survive_drift_a_cold_start_and_stalls():
    machine = Machine({"a": 1e-3, "same": 1e-3, "slow": 1.7e-3, "quick": 5e-4}, 0.002, 20, 30)
    timing = timed(machine, 10)
    found = {name: timing.ratio(name) for name in ("same", "slow", "quick")}
    assert [ratio.value for ratio in found.values()] == pytest.approx([1, 1.7, 0.5], rel=0.01)
    assert [ratio.verdict for ratio in found.values()] == ["no difference", "slower", "faster"]
    assert timing.ratio("slow", against="quick").value == pytest.approx(3.4, rel=0.01)


def test_one_job_twice_is_seldom_called_different_however_noisy():
    rng = np.random.default_rng(0)
    verdicts = [
        race_with(dict.fromkeys("ab", noisy(rng, 1, 0.4)), 1).ratio("b").verdict for _ in range(200)
    ]
    assert verdicts.count("too noisy to tell") >= 190


@pytest.mark.parametrize("count", [6, 8, 30, 400])
def test_the_interval_holds_the_truth_nineteen_times_in_twenty(count):
    samples = np.random.default_rng(count).lognormal(0, 0.3, (300, count))
    ratios = [Ratio.of(sample) for sample in samples]
    assert np.mean([ratio.low <= 1 <= ratio.high for ratio in ratios]) >= 0.93


def test_the_interval_has_the_sign_tests_ranks():
    assert Ratio.of(range(1, 101)) == Ratio(50.5, 40, 61)
    assert Ratio.of([2, 2, 2, 2, 2]).verdict == "too noisy to tell"


def test_slow_jobs_get_eight_rounds_and_quick_ones_keep_to_the_budget():
    assert len(timed(Machine({"a": 60})).rounds["a"]) == 8
    machine = Machine({"a": 1e-3, "b": 1e-4}, now=0)
    timed(machine, 2)
    assert 2 <= machine.now <= 2.5


def test_a_job_too_quick_for_the_clock_is_no_error():
    assert timed(Machine({"a": 0, "b": 0}), 1e-6).ratio("b").value == 1


@pytest.mark.parametrize("seconds", [0, -1, math.nan, math.inf])
def test_an_impossible_budget_is_refused(seconds):
    with pytest.raises(LabkitError, match="above 0"):
        timed(Machine({"a": 1}), seconds)


def test_a_noisy_table_says_what_to_do():
    rng = np.random.default_rng(0)
    table = repr(race_with(dict.fromkeys("ab", noisy(rng, 1, 0.4)), 1))
    assert "too noisy to tell" in table
    assert "close other programs" in table


def test_a_coarse_cpu_clock_is_not_used(monkeypatch):
    monkeypatch.setattr(time, "thread_time", lambda: 0.015625)
    assert thread_clock.__wrapped__() is time.perf_counter


def test_durations_keep_three_figures_and_no_exponent():
    found = [duration(s) for s in (1.234e-5, 9.9999e-4, 0.0456, 12.34)]
    assert found == ["12.3 µs", "1 ms", "45.6 ms", "12.3 s"]
