"""A fair timer: warm-up, interleaved ABCCBA blocks, medians, and an interval on each ratio."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal

from labkit.errors import LabkitError
from labkit.progress import working
from labkit.text import Displayed, Table

Clock = Callable[[], float]
Stopwatch = Callable[[int], Sequence[float]]  # runs a job so many times; the seconds of each run
SpeedVerdict = Literal["slower", "faster", "no difference", "too noisy to tell"]

MARGIN = 1.05  # "no difference" means that the whole interval is within this factor of 1
NOISE_FLOOR = (
    1.02  # two sessions of one model can differ by this much, from where their memory lies
)
MIN_ROUNDS, MAX_ROUNDS = 8, 400  # below six rounds there is no 95% interval
BLOCK_SECONDS, MAX_BLOCK = 0.004, 200  # short blocks keep the jobs close together in time
WARM_UP_RUNS, WARM_UP_SHARE = 3, 0.1
MIN_SECONDS = 1e-9  # a run too quick for the clock must not divide by zero


@dataclass(frozen=True)
class Ratio:
    """One job's time over another's: the median of the rounds, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "Ratio":
        """The sign test's interval, which assumes no distribution and is robust to outliers."""
        ordered, count = sorted(ratios), len(ratios)
        # The chance that at most 0, 1, 2... of the ratios fall below the true median.
        chances = accumulate(math.comb(count, below) / 2**count for below in range(count))
        rank = sum(chance <= 0.025 for chance in chances)
        if rank == 0:
            return cls(statistics.median(ordered), 0, math.inf)
        return cls(statistics.median(ordered), ordered[rank - 1], ordered[-rank])

    @property
    def verdict(self) -> SpeedVerdict:
        if self.low >= 1 / MARGIN and self.high <= MARGIN:
            return "no difference"
        if self.low > NOISE_FLOOR:
            return "slower"
        return "faster" if self.high < 1 / NOISE_FLOOR else "too noisy to tell"

    def __str__(self) -> str:
        return f"{self.value:.2f}× ({self.low:.2f} to {self.high:.2f})"


@dataclass(frozen=True, repr=False)
class Timing(Displayed):
    """For each job, its seconds per run in each round. The first job is the baseline."""

    rounds: Mapping[str, Sequence[float]]

    @property
    def baseline(self) -> str:
        return next(iter(self.rounds))

    def median(self, name: str) -> float:
        return statistics.median(self.rounds[name])

    def ratio(self, name: str, against: str | None = None) -> Ratio:
        """Compared round by round, so that what slowed a whole round cancels."""
        base = self.rounds[self.baseline if against is None else against]
        return Ratio.of([a / b for a, b in zip(self.rounds[name], base, strict=True)])

    def table(self) -> Table:
        first, *others = self.rounds
        rows = [(first, duration(self.median(first)), "1", "baseline")]
        for name in others:
            ratio = self.ratio(name)
            rows.append((name, duration(self.median(name)), str(ratio), ratio.verdict))
        advice = {
            "no difference": f'"No difference" means within {MARGIN - 1:.0%}.',
            "too noisy to tell": "For a narrower interval, close other programs or time longer.",
        }
        notes = [text for verdict, text in advice.items() if any(r[3] == verdict for r in rows)]
        return Table(["Run", "Median", "Ratio (95% interval)", "Verdict"], rows, notes=notes)


def duration(seconds: float) -> str:
    """Three figures, in a unit that suits them."""
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def race(
    jobs: Mapping[str, Callable[[], object]], seconds: float = 2, clock: Clock = time.perf_counter
) -> Timing:
    """Time `jobs` against the first, for about `seconds` in all but never under eight rounds."""
    return race_with({name: stopwatch(job, clock) for name, job in jobs.items()}, seconds)


@cache
def thread_clock() -> Clock:
    """The best clock for a job that runs wholly on the calling thread.

    The thread's CPU time leaves out the moments when another program had the core, which fall
    on long runs more than on short ones. Windows counts it too coarsely, and gets the wall clock.
    """
    readings = {time.thread_time() for _ in range(2000)}
    return time.thread_time if len(readings) > 50 else time.perf_counter


def stopwatch(job: Callable[[], object], clock: Clock = time.perf_counter) -> Stopwatch:
    def once() -> float:
        started = clock()
        job()
        return clock() - started

    return lambda runs: [once() for _ in range(runs)]


def race_with(watches: Mapping[str, Stopwatch], seconds: float = 2) -> Timing:
    """Like `race`, for jobs that time themselves, such as those in another process."""
    if not watches:
        raise LabkitError("There is nothing to time; give at least one job.")
    if not 0 < seconds < math.inf:
        raise LabkitError(f"Timing cannot last {seconds} seconds; give a number above 0.")
    with working("Warming up"):
        share = seconds * WARM_UP_SHARE / len(watches)
        typical = {name: _warm_up(watch, share) for name, watch in watches.items()}
        # The rounds are capped, so a long budget is spent on longer blocks.
        block = max(BLOCK_SECONDS, seconds / (2 * MAX_ROUNDS * len(watches)))
        runs = {name: min(math.ceil(block / t), MAX_BLOCK) for name, t in typical.items()}
        rounds: dict[str, list[float]] = {name: [] for name in watches}
        spent = 0.0
        for number in range(1, MAX_ROUNDS + 1):
            if number > MIN_ROUNDS and spent >= seconds:
                break
            halves: dict[str, list[float]] = {name: [] for name in watches}
            with working(f"Timing, round {number}"):
                for name in [*watches, *reversed(list(watches))]:
                    times = watches[name](runs[name])
                    halves[name].append(statistics.median(times))
                    spent += sum(times)
            # A job's two blocks lie either side of the round's middle, so steady drift cancels.
            for name, pair in halves.items():
                rounds[name].append(max(statistics.fmean(pair), MIN_SECONDS))
    return Timing(rounds)


def _warm_up(watch: Stopwatch, seconds: float) -> float:
    """Run until memory is allocated and code compiled, and say how long a run then takes."""
    times = list(watch(WARM_UP_RUNS))
    while sum(times) < seconds and len(times) < 10 * MAX_BLOCK:
        times += watch(len(times) // 2)
    return max(statistics.median(times[len(times) // 2 :]), MIN_SECONDS)
