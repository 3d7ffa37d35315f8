"""`labkit grade` on a class, against a Python process for each command, and against nbgrader."""

import csv
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import Ratio, python
from labkit import labs
from labkit.course import sources
from labkit.course.exercise import attempt
from labkit.grading.running.scheduler import cores
from labkit.measure.sessions.runtime import captured_log
from tests.grading.support import LAB, Grades, hand_in, notebook, save

CLASS = 20
SMALL_CLASS = 8  # nbgrader marks one notebook at a time, and twenty would take minutes
LAB2 = "02_your_own_model"


def timed(*args: object, cwd: Path | None = None) -> tuple[float, float]:
    """Seconds, and the peak MB of the largest process."""
    started = time.perf_counter()
    memory = python(*args, cwd=cwd)
    return time.perf_counter() - started, memory


def graded(folder: Path, scores: list[int], *options: object) -> tuple[float, float]:
    out = folder.with_name(f"{folder.name}-grades")
    cost = timed("-m", "labkit", "grade", folder, "--out", out, "--seed", 1, *options)
    assert list(Grades(out).scores.values()) == scores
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
    seconds, memory = sorted(graded(small, [8] * CLASS) for _ in range(3))[1]
    started = time.perf_counter()
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        assert list(pool.map(score_plainly, small.iterdir())) == [8] * CLASS
    theirs = time.perf_counter() - started
    yield Ratio("Grade 20 folders, against a process per command, all cores", seconds, theirs, 0.1)
    more_seconds, more_memory = graded(large, [8] * 10 * CLASS)
    yield Ratio("Grade 200 folders, against 20", more_seconds, seconds, 11)
    yield Ratio("Peak memory for 200 folders, against 20", more_memory, memory, 1.1, "MB")


def notebooks(folder: Path, size: int, lab: str, blank: dict) -> list[int]:
    """A class as nbgrader collects one. Every fourth learner has one answer wrong."""
    wrong = "without-answer" if lab == LAB2 else "fusion-answer"
    for number in range(size):
        book = deepcopy(blank)
        for cell, solved in zip(book["cells"], notebook(lab=lab)["cells"], strict=True):
            cell["source"] = sources.source_of(solved)
            if solved["id"] == wrong and number % 4 == 3:
                cell["source"] = cell["source"].replace("return ", "return 0 and ")
        save(folder / f"learner{number:03}" / "lab" / f"{lab}.ipynb", book)
    return [len(labs.find(lab).exercises) - (number % 4 == 3) for number in range(size)]


def at_scale(home: Path) -> Iterator[Ratio]:
    (seconds, memory), (more_seconds, more_memory) = (
        graded(folder, notebooks(folder, size, LAB, notebook()))
        for size in (CLASS, 10 * CLASS)
        for folder in [home / f"notebooks-{size}"]
    )
    yield Ratio("Grade 200 notebooks, against 20", more_seconds, seconds, 11)
    yield Ratio("Peak memory for 200 notebooks, against 20", more_memory, memory, 1.1, "MB")


def against_nbgrader(home: Path, lab: str) -> Ratio:
    """Both mark the same folder, one notebook at a time, and must give the same marks."""
    course = home / lab
    save(course / "source" / "lab" / f"{lab}.ipynb", notebook(lab=lab))
    python("-m", "nbgrader", "generate_assignment", "lab", cwd=course)
    released = sources.read(course / "release" / "lab" / f"{lab}.ipynb")
    scores = notebooks(course / "submitted", SMALL_CLASS, lab, released)
    ours, _ = graded(course / "submitted", scores, "--jobs", 1)
    theirs, _ = timed("-m", "nbgrader", "autograde", "lab", "--Execute.timeout=120", cwd=course)
    python("-m", "nbgrader", "export", cwd=course)
    with (course / "grades.csv").open(encoding="utf-8") as table:
        assert sorted(float(row["score"]) for row in csv.DictReader(table)) == sorted(scores)
    what = f"Grade a notebook of lab {int(lab[:2])}, in a class of {SMALL_CLASS}, against nbgrader"
    return Ratio(what, ours / SMALL_CLASS, theirs / SMALL_CLASS, 0.25)


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        yield from against_processes(Path(folder))
        yield from at_scale(Path(folder))
        yield from (against_nbgrader(Path(folder), lab) for lab in (LAB, LAB2))
