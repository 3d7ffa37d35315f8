"""Side-by-side measuring. A benchmark module yields `Ratio`s from its `measure()`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_bytecode = tempfile.TemporaryDirectory(prefix="labkit-")


@dataclass(frozen=True)
class Ratio:
    """`ours` against `theirs`, measured in one run. A peer may have no target."""

    what: str
    ours: float
    theirs: float
    at_most: float | None = None
    unit: str = "s"

    @property
    def value(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool:
        return self.at_most is None or self.value <= self.at_most


def side_by_side(
    ours: Callable[[], object], theirs: Callable[[], object], rounds: int = 5
) -> tuple[float, float]:
    """Median seconds of each, after a warm-up, taking turns to go first so that drift cancels."""
    jobs = [ours, theirs]
    times: list[list[float]] = [[], []]
    for turn in range(rounds + 1):
        for index in (0, 1) if turn % 2 else (1, 0):
            started = time.perf_counter()
            jobs[index]()
            times[index].append(time.perf_counter() - started)
    return statistics.median(times[0][1:]), statistics.median(times[1][1:])


def _start(args: tuple[object, ...], cwd: Path | None) -> subprocess.Popen[bytes]:
    # An installed package has its bytecode. Here the warm-up round makes it, for both sides.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _bytecode.name}
    return subprocess.Popen(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env=os.environ | bytecode | {"ORT_DISABLE_TELEMETRY": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def peak_memory(*args: object, cwd: Path | None = None) -> float:
    """Run Python to its end, and return the most MB that it and its children held at one time.

    On Linux a page that several processes share counts once. Watching slows it, so time it apart.
    """
    process, peak = _start(args, cwd), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            held = [each.memory_full_info() for each in (parent, *parent.children(recursive=True))]
            peak = max(peak, sum(getattr(info, "pss", info.rss) for info in held))
        time.sleep(0.002)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return peak / 2**20


def python(*args: object, cwd: Path | None = None) -> float:
    """Run Python to its end, and return the peak memory of its largest process in MB."""
    process = _start(args, cwd)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
