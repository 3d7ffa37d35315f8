"""Checks of the learner's timer. The clock is simulated, so no verdict depends on real time."""

import math
from collections.abc import Mapping
from itertools import groupby
from statistics import NormalDist

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from labkit.course import Level, Work, Wrong, matching_cause, require_type

from ..models.networks import feeds, random_network
from .simulation import COLD_RUNS, Machine

Rounds = dict[str, NDArray[np.float64]]

Z95 = 1.96  # standard deviations on each side of a 95% interval
WIDTH_TOLERANCE = 0.09  # a 90% interval is 16% narrower


def require_one_thread(options: ort.SessionOptions) -> None:
    if options.intra_op_num_threads == 1:
        return
    mixed_up = options.inter_op_num_threads == 1
    raise Wrong(
        "The session may use more than one thread.",
        expected="intra_op_num_threads = 1",
        got=options.intra_op_num_threads or "0, the default, which means one for each core",
        cause="It sets `inter_op_num_threads`, which is another setting." if mixed_up else "",
    )


def session(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    for level in (Level.ALL, Level.EXTENDED, Level.BASIC):
        model, wanted = random_network(rng).proto, getattr(ort.GraphOptimizationLevel, level.value)
        given = f"a small CNN, {level}"
        opened = work.call("one_thread_session", model, wanted, given=given)
        require_type(opened, ort.InferenceSession, "one_thread_session", "the session")
        options = opened.get_session_options()
        require_one_thread(options)
        if options.graph_optimization_level != wanted:
            got = options.graph_optimization_level.name
            raise Wrong("The level is not the one asked for.", given=given, got=got)
        if opened.get_providers() != ["CPUExecutionProvider"]:
            raise Wrong("It is not on the CPU alone.", got=opened.get_providers())
        if [value.shape for value in opened.get_inputs()] != [list(feeds(model)["x"].shape)]:
            raise Wrong("The session is of another model than `model`.")
    return "Each session has one thread, the level asked for, and the CPU provider."


def timer(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    rounds = int(rng.integers(6, 10))
    costs = {name: float(rng.uniform(1, 3) * 1e-3) for name in "ABC"}
    trials = [
        (Machine(costs), "a perfectly steady machine"),
        (Machine(costs, cold=20), f"a machine where a job's first {COLD_RUNS} runs are slow"),
        (Machine(costs, spike=30), "a machine that sometimes stalls for one run"),
    ]
    for machine, given in trials:
        for name, times in _call_timer(work, machine, rounds, given).items():
            if not np.allclose(times, costs[name], rtol=0.01, atol=0):
                raise Wrong(
                    f"The times of job {name} are not what it really takes.",
                    given=given,
                    expected=f"{costs[name]:.5f} seconds in every round",
                    got=times.round(5).tolist(),
                )
    drifting, given = Machine(costs, drift=0.02), "a machine that gets steadily slower"
    found = _call_timer(work, drifting, rounds, given)
    for name in "BC":
        ratios, truth = found[name] / found["A"], costs[name] / costs["A"]
        if not np.allclose(ratios, truth, rtol=0.01):
            turns = "".join(job for job, _ in groupby(drifting.order))
            raise Wrong(
                f"Drift changed the ratio of job {name} to job A.",
                given=given,
                expected=f"{truth:.3f} in every round",
                got=f"{ratios.round(3).tolist()}; the jobs last ran in the order {turns[-12:]}",
            )
    before_last_round = len(drifting.order) * (rounds - 1) / rounds
    if found["A"][-1] < costs["A"] * (1 + drifting.drift * before_last_round):
        raise Wrong("The last round's figure is faster than any run in that round.", given=given)
    return "It found the true times through a cold start and stalls, and the true ratios in drift."


def _call_timer(work: Work, machine: Machine, rounds: int, given: str) -> Rounds:
    found = work.call("time_rounds", machine.jobs, rounds, machine.clock, given=given)
    if not machine.order or not machine.readings:
        raise Wrong(
            "It never called `clock`, its third argument."
            if machine.order
            else "It never ran a job."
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
            )
    return times


def interval(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    # One bootstrap is too noisy to tell a 95% interval from a 90% one, so six are averaged.
    tried = [_try_interval(work, rng, count) for count in range(101, 352, 50)]
    sides = np.mean(tried, axis=0)
    if not all(abs(side - 1) < WIDTH_TOLERANCE for side in sides):
        # The level of a normal interval of that width.
        level = 2 * NormalDist().cdf(Z95 * sides.mean()) - 1
        low, high = sides
        raise Wrong(
            "The interval is not a 95% interval for the median.",
            given=f"{len(tried)} sets of rounds",
            expected="ends as far from the ratio as a 95% interval's",
            got=f"{low:.0%} as far below and {high:.0%} as far above: about a {level:.0%} interval",
        )
    return (
        f"On {len(tried)} sets of rounds the ratio ignored drift and stalls, and the interval's "
        f"width was within {WIDTH_TOLERANCE:.0%} of a 95% interval's."
    )


def _try_interval(work: Work, rng: np.random.Generator, count: int) -> tuple[float, float]:
    """The lower and upper half-widths of the learner's interval, as shares of the right one."""
    truth, noise = float(rng.uniform(1.3, 2)), float(rng.uniform(0.04, 0.1))
    # Evenly spaced quantiles, not random draws, so every seed has the same right interval.
    scatter = np.array([NormalDist().inv_cdf((i + 0.5) / count) for i in range(count)])
    ratios = truth * (1 + noise * scatter)
    ratios[-3:] *= 10
    a = 1e-3 * np.geomspace(1, 4, count)
    b = a * rng.permutation(ratios)
    given = f"{count} rounds on a drifting machine, three of them with a stall in b"
    found = work.call("ratio_interval", a.tolist(), b.tolist(), given=given)
    require_type(found, tuple | list | np.ndarray, "ratio_interval", "three numbers")
    if len(found) != 3 or any(map(np.ndim, found)):
        raise Wrong("Return three numbers.", expected="(ratio, low, high)", got=found)
    ratio, low, high = map(float, found)
    if not math.isclose(ratio, truth, rel_tol=1e-3):
        mistakes = {
            "That is a over b, and not b over a.": 1 / truth,
            "That is the mean of the ratios, which the stalls raise.": ratios.mean(),
            "That is the ratio of the medians, not the median of the ratios.": np.median(b)
            / np.median(a),
        }
        raise Wrong(
            "The first of the three numbers is not the ratio.",
            given=given,
            expected=f"{truth:.3f}",
            got=f"{ratio:.3f}",
            cause=matching_cause(ratio, mistakes, 1e-6),
        )
    half_width = truth * noise * Z95 * math.sqrt(math.pi / 2 / count)  # for a median
    sides = ((ratio - low) / half_width, (high - ratio) / half_width)
    if not all(0.6 < side < 1.5 for side in sides):
        spread = {
            "Those are percentiles of the ratios, not of the resampled medians.": np.percentile(
                ratios, [2.5, 97.5]
            )
        }
        raise Wrong(
            "The interval is not a 95% interval for the median.",
            given=given,
            expected=f"about {truth - half_width:.3f} to {truth + half_width:.3f}",
            got=f"{low:.3f} to {high:.3f}",
            cause=matching_cause(np.array([low, high]), spread, 0.02),
        )
    return sides
