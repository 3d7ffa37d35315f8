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
BOOTSTRAP = (
    "Each draw holds as many ratios as there are rounds, taken with replacement. `low` and `high` "
    "are the percentiles 2.5 and 97.5 of the draws' medians."
)


def require_one_thread(options: ort.SessionOptions) -> None:
    if options.intra_op_num_threads == 1:
        return
    mixed_up = options.inter_op_num_threads == 1
    raise Wrong(
        "The session may use more than one thread.",
        expected="intra_op_num_threads = 1",
        got=options.intra_op_num_threads or "0, the default, which means one for each core",
        cause="`inter_op_num_threads` is another setting." if mixed_up else "",
        reminder="Set it on the options first, and then pass them to `InferenceSession`.",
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
            raise Wrong(
                "The level is not the one asked for.",
                given=given,
                got=got,
                reminder="Set `graph_optimization_level` to `level` before the session is made.",
            )
        if opened.get_providers() != ["CPUExecutionProvider"]:
            reminder = 'Pass `providers=["CPUExecutionProvider"]`.'
            raise Wrong(
                "It is not on the CPU alone.", got=opened.get_providers(), reminder=reminder
            )
        if [value.shape for value in opened.get_inputs()] != [list(feeds(model)["x"].shape)]:
            raise Wrong("The session is of another model than `model`.")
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
            "Run every job 10 times, untimed, before the first round: that is the warm-up.",
        ),
        (
            Machine(costs, spike=30),
            "a machine that now and then stalls for one run",
            "Time each run by itself, and take the median; a mean lets one stall in.",
        ),
    ]
    for machine, given, reminder in trials:
        for name, times in _call_timer(work, machine, rounds, given).items():
            if not np.allclose(times, costs[name], rtol=0.01, atol=0):
                raise Wrong(
                    f"The times of job {name} are not what it really takes.",
                    given=given,
                    expected=f"{costs[name]:.5f} in every round",
                    got=times.round(5).tolist(),
                    reminder=reminder
                    if times.any()
                    else "Call the job between two readings of `clock`.",
                )
    drifting, given = Machine(costs, drift=0.02), "a machine that gets steadily slower"
    found = _call_timer(work, drifting, rounds, given)
    for name in "BC":
        ratios, truth = found[name] / found["A"], costs[name] / costs["A"]
        if not np.allclose(ratios, truth, rtol=0.01):
            raise Wrong(
                f"Drift changed the ratio of job {name} to job A.",
                given=given,
                expected=f"{truth:.3f} in every round",
                got=ratios.round(3).tolist(),
                reminder=_drift_reminder(drifting.order),
            )
    before_last_round = len(drifting.order) * (rounds - 1) / rounds
    if found["A"][-1] < costs["A"] * (1 + drifting.drift * before_last_round):
        raise Wrong(
            "The last round's figure is faster than any run in that round.",
            given=given,
            reminder="Start each round with empty lists, so that no earlier round is mixed in.",
        )
    return "It found the true times through a cold start and stalls, and the true ratios in drift."


def _call_timer(work: Work, machine: Machine, rounds: int, given: str) -> Rounds:
    found = work.call("time_rounds", machine.jobs, rounds, machine.clock, given=given)
    if not machine.order or not machine.readings:
        raise Wrong(
            "It never read the clock." if machine.order else "It never ran a job.",
            reminder="Call `clock()`, not `time.perf_counter()`: this machine is simulated."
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
                reminder="In each of the `rounds` a job has two turns; take one median over both.",
            )
    return times


def _drift_reminder(order: list[str]) -> str:
    turns = "".join(name for name, _ in groupby(order))
    if "CBA" in turns:
        return "Use both of a job's turns alike: take the median of its ten runs in the round."
    return f"Go there and back in each round, as ABCCBA. Your last turns were {turns[-12:]}."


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
            reminder=BOOTSTRAP,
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
            "It is upside down: divide b by a.": 1 / truth,
            "A mean lets the stalls in; take the median.": ratios.mean(),
            "That is a ratio of medians; divide round by round.": np.median(b) / np.median(a),
        }
        raise Wrong(
            "The ratio is off.",
            given=given,
            expected=f"{truth:.3f}",
            got=f"{ratio:.3f}",
            cause=matching_cause(ratio, mistakes, 1e-6),
            reminder="It comes first of the three, and is the median of b over a, round by round.",
        )
    half_width = truth * noise * Z95 * math.sqrt(math.pi / 2 / count)  # for a median
    sides = ((ratio - low) / half_width, (high - ratio) / half_width)
    if not all(0.6 < side < 1.5 for side in sides):
        spread = {
            "Those are percentiles of the ratios, not of the resampled medians.": np.percentile(
                ratios, [2.5, 97.5]
            )
        }
        below = (
            "`np.percentile` counts from 0 to 100, and `high` is at 97.5. " if high < ratio else ""
        )
        raise Wrong(
            "The interval is not a 95% interval for the median.",
            given=given,
            expected=f"about {truth - half_width:.3f} to {truth + half_width:.3f}",
            got=f"{low:.3f} to {high:.3f}",
            cause=matching_cause(np.array([low, high]), spread, 0.02),
            reminder=below + BOOTSTRAP,
        )
    return sides
