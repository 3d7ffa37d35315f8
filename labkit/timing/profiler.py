"""The runtime's own profiler: which kernels ran, on which provider, and for how long."""

import json
import math
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnxruntime as ort

from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.sessions.runtime import Feeds, Session, open_session, run

SUFFIX = "_kernel_time"
RUNS_PER_TURN = 5  # runs in a row before the next model has its turn


@dataclass(frozen=True)
class Kernel:
    """One run of one node. The time of an If or a Loop includes that of its body's nodes."""

    name: str
    op_type: str
    provider: str
    microseconds: float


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
    seconds: float = math.inf,
) -> list[list[Kernel]]:
    """Profile `runs` runs of each model on one thread. They take turns, to even out drift.

    No new turn begins after `seconds`.
    """
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        sessions = [
            _open_profiled_session(model, level, providers, Path(folder, str(number)))
            for number, (model, _) in enumerate(jobs)
        ]
        deadline = time.monotonic() + seconds
        for done in range(0, runs, RUNS_PER_TURN):
            if done and time.monotonic() > deadline:
                break
            for session, (_, feeds) in zip(sessions, jobs, strict=True):
                for _ in range(min(RUNS_PER_TURN, runs - done)):
                    run(session, feeds)
        return [kernels(json.loads(Path(s.end_profiling()).read_bytes())) for s in sessions]


def _open_profiled_session(
    model: Model, level: Level, providers: list[str] | None, prefix: Path
) -> Session:
    def configure(options: ort.SessionOptions) -> None:
        options.enable_profiling = True
        options.profile_file_prefix = str(prefix)

    return open_session(model, level, threads=1, configure=configure, providers=providers)
