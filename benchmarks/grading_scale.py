"""`labkit grade` on ten times the class, and against a Python process for each command."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks.grading import CLASS, folders, graded, notebooks
from benchmarks.harness import Ratio
from labkit import labs
from labkit.course.exercise import attempt
from labkit.grading.running.scheduler import cores
from tests.grading.support import LAB, notebook


def in_new_python(script: Path, args: Sequence[str], cwd: Path) -> tuple[int, str, str]:
    command = [sys.executable, str(script), *args]
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout, done.stderr


def score_plainly(folder: Path) -> int:
    """The same checks with no isolation at all, so that only starting Python is paid for."""
    lab = labs.find(LAB)
    names = lab.hand_in.load(folder, in_new_python)
    return sum(bool(attempt(replace(task, seconds=600), names, 1)) for task in lab.exercises)


def against_processes(home: Path) -> Iterator[Ratio]:
    small, large = folders(home, CLASS), folders(home, 10 * CLASS)
    seconds, memory = sorted(graded(small, [8] * CLASS) for _ in range(3))[1]
    started = time.perf_counter()
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        assert list(pool.map(score_plainly, small.iterdir())) == [8] * CLASS
    theirs = time.perf_counter() - started
    yield Ratio("Grade 20 folders, against a process per command, all cores", seconds, theirs, 0.1)
    more_seconds, more_memory = graded(large, [8] * 10 * CLASS)
    yield Ratio("Grade 200 folders, against 20", more_seconds, seconds, 11)
    yield Ratio("Peak memory for 200 folders, against 20", more_memory, memory, 1.1, "MB")


def at_scale(home: Path) -> Iterator[Ratio]:
    (seconds, memory), (more_seconds, more_memory) = (
        graded(folder, notebooks(folder, size, LAB, notebook(), wrong_every=4))
        for size in (CLASS, 10 * CLASS)
        for folder in [home / f"notebooks-{size}"]
    )
    yield Ratio("Grade 200 notebooks, against 20", more_seconds, seconds, 11)
    yield Ratio("Peak memory for 200 notebooks, against 20", more_memory, memory, 1.1, "MB")


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        yield from against_processes(Path(folder))
        yield from at_scale(Path(folder))
