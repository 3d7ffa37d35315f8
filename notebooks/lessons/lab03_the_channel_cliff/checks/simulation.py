"""A simulated machine with drift and stalls, to test a timer without real timing."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

COLD_RUNS = 8
SPIKE_EVERY = 11  # of a job's runs, so that no block or round has a majority of them


@dataclass
class Machine:
    """Provides jobs that do nothing but advance a simulated clock.

    Args:
        costs: The true seconds of each job.
        drift: Each run takes this share of its cost longer than the run before it.
        cold: A job's first runs take this many times as long.
        spike: Every so often, one run takes this many times as long.
    """

    costs: dict[str, float]
    drift: float = 0
    cold: float = 1
    spike: float = 1
    now: float = 1000
    readings: int = 0
    order: list[str] = field(default_factory=list)
    _runs: Counter[str] = field(default_factory=Counter)

    @property
    def jobs(self) -> dict[str, Callable[[], None]]:
        return {name: partial(self._run, name) for name in self.costs}

    def clock(self) -> float:
        self.readings += 1
        return self.now

    def _run(self, name: str) -> None:
        self._runs[name] += 1
        cold = self.cold if self._runs[name] <= COLD_RUNS else 1
        spike = self.spike if self._runs[name] % SPIKE_EVERY == 0 else 1
        self.now += self.costs[name] * (1 + self.drift * len(self.order)) * cold * spike
        self.order.append(name)
