"""The runtime's own profiler: which kernels ran, on which provider, and for how long."""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnxruntime as ort

from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.sessions.runtime import Feeds, Session, open_session, run
from labkit.timing.timer import stopwatch, thread_clock
from labkit.worker.resources import require_disk

SUFFIX = "_kernel_time"
RUNS_PER_TURN = 5  # runs in a row before the next model has its turn
MIN_RUNS = 5
TICK = 1e-6  # the profiler counts whole microseconds


@dataclass(frozen=True)
class Kernel:
    """One run of one node. The time of an If or a Loop includes that of its body's nodes."""

    name: str
    op_type: str
    provider: str
    microseconds: float


@dataclass(frozen=True)
class Samples:
    """The seconds of each run of each node, by name, and the CPU seconds of each whole run.

    The profiler reads the wall clock, so a node's time includes any wait for the core.
    """

    nodes: Mapping[str, Sequence[float]]
    cpu_seconds: Sequence[float]

    @property
    def fastest(self) -> dict[str, float]:
        """Each node's fastest run. Other programs can only add time, and so can a cold cache."""
        return {name: max(min(times), TICK) for name, times in self.nodes.items()}

    @property
    def noise(self) -> float:
        """How uncertain the `fastest` times are, as a share of their total. It has two parts.

        One is how far each node's third fastest run is behind its fastest. That misses a long node
        which was interrupted in every run. So the other is the excess over a run's CPU time.
        """
        total = sum(self.fastest.values())
        best = [sorted(times)[:3] for times in self.nodes.values()]
        spread = sum(max(times[-1] - times[0] - 2 * TICK, 0) for times in best)
        waiting = max(total - min(self.cpu_seconds), 0)
        return min((spread + waiting) / total, 1) if total else 0.0


def kernels(trace: Iterable[Mapping[str, Any]]) -> list[Kernel]:
    """The nodes' runs among the events of a profile."""
    return [
        Kernel(
            event["name"].removesuffix(SUFFIX),
            event["args"]["op_name"],
            event["args"].get("provider", ""),
            event["dur"],
        )
        for event in trace
        if event["name"].endswith(SUFFIX)
    ]


def medians(runs: Iterable[Kernel]) -> list[Kernel]:
    """Each node once, with the median of its times."""
    times = defaultdict(list)
    for kernel in runs:
        times[replace(kernel, microseconds=0)].append(kernel.microseconds)
    return [replace(node, microseconds=statistics.median(own)) for node, own in times.items()]


def record(
    jobs: Sequence[tuple[Model, Feeds]],
    level: Level = Level.ALL,
    runs: int = 1,
    providers: list[str] | None = None,
) -> list[list[Kernel]]:
    """Profile `runs` runs of each model on one thread. They take turns, to even out drift."""
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        sessions = [
            _open_profiled_session(model, level, providers, Path(folder, str(number)))
            for number, (model, _) in enumerate(jobs)
        ]
        for done in range(0, runs, RUNS_PER_TURN):
            for session, (_, feeds) in zip(sessions, jobs, strict=True):
                for _ in range(min(RUNS_PER_TURN, runs - done)):
                    run(session, feeds)
        return list(map(_end_profiling, sessions))


def sample(model: Model, feeds: Feeds, runs: int, seconds: float, folder: Path) -> Samples:
    """Profile `model` unoptimised on one thread, `runs` times or for about `seconds`.

    Those are CPU seconds, so a busy machine gets as many runs as an idle one.
    """
    session = _open_profiled_session(model, Level.DISABLE_ALL, None, folder / "profile")
    watch = stopwatch(lambda: run(session, feeds), thread_clock())
    cpu_seconds = list(watch(MIN_RUNS))
    while len(cpu_seconds) < runs and sum(cpu_seconds) < seconds:
        cpu_seconds += watch(1)
    times: dict[str, list[float]] = {node.name: [] for node in model.graph.nodes}
    for kernel in _end_profiling(session):
        if kernel.name in times:  # and not a node in a body
            times[kernel.name].append(kernel.microseconds * TICK)
    return Samples({name: own for name, own in times.items() if own}, cpu_seconds)


def _end_profiling(session: Session) -> list[Kernel]:
    trace = Path(session.end_profiling())
    require_disk(trace)
    return kernels(json.loads(trace.read_bytes()))


def _open_profiled_session(
    model: Model, level: Level, providers: list[str] | None, prefix: Path
) -> Session:
    def configure(options: ort.SessionOptions) -> None:
        options.enable_profiling = True
        options.profile_file_prefix = str(prefix)

    return open_session(model, level, threads=1, configure=configure, providers=providers)
