"""`labkit grade` on a class, against a Python process for each command, and against nbgrader."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import Ratio, python
from labkit import labs
from labkit.course import sources
from labkit.course.exercise import attempt
from labkit.grading.scheduler import cores
from labkit.measure.runtime import captured_log
from tests.grading.support import LAB, Grades, hand_in, notebook, save

CLASS = 20
SAMPLE = 4  # nbgrader marks one notebook at a time, and all twenty would take minutes


def timed(*args: object, cwd: Path | None = None) -> tuple[float, float]:
    """Seconds, and the peak MB of the largest process."""
    started = time.perf_counter()
    memory = python(*args, cwd=cwd)
    return time.perf_counter() - started, memory


def graded(folder: Path, size: int, *options: object) -> tuple[float, float]:
    out = folder.with_name(f"{folder.name}-grades")
    cost = timed("-m", "labkit", "grade", folder, "--out", out, "--seed", 1, *options)
    assert list(Grades(out).scores.values()) == [8] * size
    return cost


def folders(home: Path, size: int) -> Path:
    with captured_log():
        one = hand_in(home / f"one-of-{size}")
    for number in range(size):
        shutil.copytree(one, home / f"class-of-{size}" / f"learner{number}")
    return home / f"class-of-{size}"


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
    seconds, memory = sorted(graded(small, CLASS) for _ in range(3))[1]
    started = time.perf_counter()
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        assert list(pool.map(score_plainly, small.iterdir())) == [8] * CLASS
    theirs = time.perf_counter() - started
    yield Ratio("Grade 20 folders, against a process per command, all cores", seconds, theirs, 0.1)
    more_seconds, more_memory = graded(large, 10 * CLASS)
    yield Ratio("Grade 200 folders, against 20", more_seconds, seconds, 11)
    yield Ratio("Peak memory for 200 folders, against 20", more_memory, memory, 1.1, "MB")


def against_nbgrader(home: Path) -> Iterator[Ratio]:
    course, solved = home / "course", notebook()
    save(course / "source" / "lab1" / f"{LAB}.ipynb", solved)
    python("-m", "nbgrader", "generate_assignment", "lab1", cwd=course)
    answers = sources.read(course / "release" / "lab1" / f"{LAB}.ipynb")
    for cell, answer in zip(answers["cells"], solved["cells"], strict=True):
        cell["source"] = answer["source"]
    for number in range(CLASS):
        save(home / "notebooks-20" / f"learner{number}.ipynb", answers)
    for number in range(SAMPLE):
        save(course / "submitted" / f"learner{number}" / "lab1" / f"{LAB}.ipynb", answers)
    ours, _ = graded(home / "notebooks-20", CLASS, "--jobs", 1)
    theirs, _ = timed("-m", "nbgrader", "autograde", "lab1", cwd=course)
    python("-m", "nbgrader", "export", cwd=course)
    assert (course / "grades.csv").read_text(encoding="utf-8").count(",8.0,8.0") == SAMPLE
    what = f"Grade a notebook, one at a time (class of {CLASS}), against nbgrader (of {SAMPLE})"
    yield Ratio(what, ours / CLASS, theirs / SAMPLE, 0.5)


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        yield from against_processes(Path(folder))
        yield from against_nbgrader(Path(folder))
