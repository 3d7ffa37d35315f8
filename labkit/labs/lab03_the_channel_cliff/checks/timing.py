"""Checks of the learner's timer. The clock is simulated, so no verdict depends on real time."""

import math
from collections.abc import Mapping
from itertools import groupby
from statistics import NormalDist

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from labkit.course.work import Work, Wrong
from labkit.labs.lab03_the_channel_cliff.checks.simulation import COLD_RUNS, Machine
from labkit.labs.lab03_the_channel_cliff.models.networks import assorted, feeds
from labkit.measure.levels import Level

__all__ = ["interval", "session", "timer"]

Rounds = dict[str, NDArray[np.float64]]


def session(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    for level in (Level.ALL, Level.EXTENDED, Level.BASIC):
        model, wanted = assorted(rng).proto, getattr(ort.GraphOptimizationLevel, level.value)
        given = f"a small CNN, {level}"
        opened = work.call("one_thread_session", model, wanted, given=given)
        if not isinstance(opened, ort.InferenceSession):
            raise Wrong("Return the session.", expected="an InferenceSession", got=opened)
        options = opened.get_session_options()
        unused = "The options were not passed to `InferenceSession`, or were set after it."
        if options.intra_op_num_threads != 1:
            raise Wrong(
                "The session may use more than one thread.",
                expected="intra_op_num_threads = 1",
                got=options.intra_op_num_threads,
                cause="`inter_op_num_threads` is another setting."
                if options.inter_op_num_threads == 1
                else f"0 means one for each core. {unused}",
            )
        if options.graph_optimization_level != wanted:
            got = options.graph_optimization_level.name
            cause = "`level` is not used."
            raise Wrong("The level is not the one asked for.", given=given, got=got, cause=cause)
        if opened.get_providers() != ["CPUExecutionProvider"]:
            cause = 'Pass `providers=["CPUExecutionProvider"]`.'
            raise Wrong("It is not on the CPU alone.", got=opened.get_providers(), cause=cause)
        if [value.shape for value in opened.get_inputs()] != [list(feeds(model)["x"].shape)]:
            raise Wrong("The session is of another model.", cause="`model` is not used.")
    return "Each session has one thread, the level asked for, and the CPU provider."


def timer(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    rounds = int(rng.integers(6, 10))
    costs = {name: float(rng.uniform(1, 3) * 1e-3) for name in "ABC"}
    trials = [
        (
            Machine(costs),
            "a perfectly steady machine",
            "Each figure is the seconds of one run: not a turn's total, nor milliseconds.",
        ),
        (
            Machine(costs, cold=20),
            f"a machine where a job's first {COLD_RUNS} runs are slow",
            "Too little warm-up: run every job 10 times, untimed, before the first round.",
        ),
        (
            Machine(costs, spike=30),
            "a machine that now and then stalls for one run",
            "A mean lets one stall in. Time each run by itself, and take the median.",
        ),
    ]
    for machine, given, cause in trials:
        for name, times in _time(work, machine, rounds, given).items():
            if not np.allclose(times, costs[name], rtol=0.01, atol=0):
                raise Wrong(
                    f"The times of job {name} are not what it really takes.",
                    given=given,
                    expected=f"{costs[name]:.5f} in every round",
                    got=times.round(5).tolist(),
                    cause=cause if times.any() else "Call the job between two readings of `clock`.",
                )
    drifting, given = Machine(costs, drift=0.02), "a machine that gets steadily slower"
    found = _time(work, drifting, rounds, given)
    for name in "BC":
        ratios, truth = found[name] / found["A"], costs[name] / costs["A"]
        if not np.allclose(ratios, truth, rtol=0.01):
            raise Wrong(
                f"Drift changed the ratio of job {name} to job A.",
                given=given,
                expected=f"{truth:.3f} in every round",
                got=ratios.round(3).tolist(),
                cause=_why_drift_won(drifting.order),
            )
    before_last_round = len(drifting.order) * (rounds - 1) / rounds
    if found["A"][-1] < costs["A"] * (1 + drifting.drift * before_last_round):
        raise Wrong(
            "The last round's figure is faster than any run in that round.",
            given=given,
            cause="Runs from earlier rounds are mixed in; start each round with empty lists.",
        )
    return "It found the true times through a cold start and stalls, and the true ratios in drift."


def _time(work: Work, machine: Machine, rounds: int, given: str) -> Rounds:
    found = work.call("time_rounds", machine.jobs, rounds, machine.clock, given=given)
    if not machine.order or not machine.readings:
        raise Wrong(
            "It never read the clock." if machine.order else "It never ran a job.",
            cause="Call `clock()`, not `time.perf_counter()`: this machine is simulated."
            if machine.order
            else "A job runs only when it is called, as in `jobs[name]()`.",
        )
    if not isinstance(found, Mapping) or set(found) != set(machine.costs):
        raise Wrong("Return a dict with each job's name.", expected=[*machine.costs], got=found)
    times = {name: np.asarray(found[name], float) for name in machine.costs}
    for name, values in times.items():
        if values.shape != (rounds,):
            raise Wrong(
                f"Job {name} should have one figure for each round.",
                expected=f"a list of {rounds} numbers",
                got=found[name],
                cause="A job has two turns in a round; take one median over both.",
            )
    return times


def _why_drift_won(order: list[str]) -> str:
    turns = "".join(name for name, _ in groupby(order))
    if "CBA" in turns:
        return "Use both of a job's turns alike: the median of its ten runs, not the least."
    return f"The jobs took turns as {turns[-12:]}, so A always ran earliest. Go there and back."


def interval(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    for count, noise in ((61, 0.04), (201, 0.1)):
        truth = float(rng.uniform(1.3, 2))
        # Even quantiles, not draws, so that the right interval is the same for every seed.
        scatter = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])
        ratios = truth * (1 + noise * scatter)
        ratios[-3:] *= 10
        a = 1e-3 * np.geomspace(1, 4, count)
        b = a * rng.permutation(ratios)
        given = f"{count} rounds on a drifting machine, three of them with a stall in b"
        found = work.call("ratio_interval", a.tolist(), b.tolist(), given=given)
        if np.shape(found) != (3,):
            raise Wrong("Return three numbers.", expected="(ratio, low, high)", got=found)
        ratio, low, high = map(float, found)
        if not math.isclose(ratio, truth, rel_tol=1e-3):
            slips = {
                1 / truth: "It is upside down: divide b by a.",
                float(ratios.mean()): "A mean lets the stalls in; take the median.",
            }
            known = (why for slip, why in slips.items() if math.isclose(ratio, slip, rel_tol=1e-3))
            cause = next(known, "Divide round by round first, and then take the median.")
            expected, got = f"{truth:.3f}", f"{ratio:.3f}"
            raise Wrong("The ratio is off.", given=given, expected=expected, got=got, cause=cause)
        reach = truth * noise * 1.96 * math.sqrt(math.pi / 2 / count)  # of a median's interval
        sides = ((ratio - low) / reach, (high - ratio) / reach)
        if not all(0.6 < side < 1.5 for side in sides):
            raise Wrong(
                "The interval is not a 95% interval for the median.",
                given=given,
                expected=f"about {truth - reach:.3f} to {truth + reach:.3f}",
                got=f"{low:.3f} to {high:.3f}",
                cause=_why_this_wide(sides),
            )
    return "The ratio ignores drift and stalls, and the interval is as wide as it should be."


def _why_this_wide(sides: tuple[float, float]) -> str:
    if min(sides) < 0:
        return "`np.percentile` counts from 0 to 100: `low` is at 2.5 and `high` at 97.5."
    if max(sides) > 1:
        return (
            "Take percentiles of the resampled medians, not of the ratios themselves; "
            "and resample the ratios, not a and b apart."
        )
    return (
        "Each draw holds as many ratios as there are rounds, taken with replacement; "
        "the percentiles are 2.5 and 97.5."
    )
