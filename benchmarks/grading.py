"""`labkit grade` against its first release, which git must hold, and against nbgrader."""

import csv
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

from benchmarks.harness import Ratio, python, side_by_side
from labkit import labs
from labkit.course import sources
from labkit.measure.sessions.runtime import captured_log
from tests.grading.support import LAB, Grades, hand_in, notebook, save
from tests.support import ROOT

FIRST_RELEASE = "7cf4da8"
CLASS = 20
SMALL_CLASS = 6  # nbgrader marks one notebook at a time, and twenty would take too long
LAB2 = "02_your_own_model"


def timed(*args: object, cwd: Path | None = None) -> tuple[float, float]:
    """Seconds, and the peak MB of the largest process."""
    started = time.perf_counter()
    memory = python(*args, cwd=cwd)
    return time.perf_counter() - started, memory


def graded(
    folder: Path, scores: list[int], *options: object, source: Path = ROOT
) -> tuple[float, float]:
    """Grade with the labkit in `source`, which `-m` finds in the current folder."""
    out = folder.with_name(f"{folder.name}-graded-by-{source.name}")
    cost = timed("-m", "labkit", "grade", folder, "--out", out, "--seed", 1, *options, cwd=source)
    assert list(Grades(out).scores.values()) == scores
    return cost


def folders(home: Path, size: int) -> Path:
    with captured_log():
        one = hand_in(home / f"one-of-{size}")
    for number in range(size):
        shutil.copytree(one, home / f"class-of-{size}" / f"learner{number}")
    return home / f"class-of-{size}"


def against_first_release(home: Path) -> Ratio:
    archive, old = home / "old.zip", home / FIRST_RELEASE
    subprocess.run(["git", "archive", "--output", archive, FIRST_RELEASE], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, old)
    folder, scores = folders(home, CLASS), [8] * CLASS
    ours, theirs = side_by_side(
        lambda: graded(folder, scores), lambda: graded(folder, scores, source=old), rounds=3
    )
    return Ratio(f"Grade {CLASS} folders, against {FIRST_RELEASE}", ours, theirs, 1.2)


def notebooks(folder: Path, size: int, lab: str, blank: dict, wrong_every: int = 0) -> list[int]:
    """A class as nbgrader collects one. One learner in `wrong_every` has one answer wrong."""
    answer, scores = "without-answer" if lab == LAB2 else "fusion-answer", []
    for number in range(size):
        book, is_wrong = deepcopy(blank), bool(wrong_every) and number % wrong_every == 1
        for cell, solved in zip(book["cells"], notebook(lab=lab)["cells"], strict=True):
            cell["source"] = sources.source_of(solved)
            if solved["id"] == answer and is_wrong:
                cell["source"] = cell["source"].replace("return ", "return 0 and ")
        save(folder / f"learner{number:03}" / "lab" / f"{lab}.ipynb", book)
        scores.append(len(labs.find(lab).exercises) - is_wrong)
    return scores


def against_nbgrader(home: Path, lab: str, wrong_every: int) -> Ratio:
    """Both mark the same folder, one notebook at a time, and must give the same marks."""
    course = home / f"{lab}-{wrong_every}"
    save(course / "source" / "lab" / f"{lab}.ipynb", notebook(lab=lab))
    python("-m", "nbgrader", "generate_assignment", "lab", cwd=course)
    released = sources.read(course / "release" / "lab" / f"{lab}.ipynb")
    scores = notebooks(course / "submitted", SMALL_CLASS, lab, released, wrong_every)
    ours, _ = graded(course / "submitted", scores, "--jobs", 1)
    theirs, _ = timed("-m", "nbgrader", "autograde", "lab", "--Execute.timeout=120", cwd=course)
    python("-m", "nbgrader", "export", cwd=course)
    with (course / "grades.csv").open(encoding="utf-8") as table:
        assert sorted(float(row["score"]) for row in csv.DictReader(table)) == sorted(scores)
    kind = f"1 in {wrong_every} with a mistake" if wrong_every else "all solved"
    what = (
        f"A notebook of lab {int(lab[:2])}, in a class of {SMALL_CLASS}, {kind}, against nbgrader"
    )
    return Ratio(what, ours / SMALL_CLASS, theirs / SMALL_CLASS, None if wrong_every else 0.25)


def warm_up(home: Path, lab: str) -> None:
    """Have both sides' modules compiled, as they are when installed."""
    path = save(home / f"warm-{lab}" / f"{lab}.ipynb", notebook(lab=lab))
    python("-m", "nbconvert", "--to", "notebook", "--execute", "--stdout", path)
    python("-m", "labkit", "grade", path, "--out", home / f"warm-{lab}-grades")


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        yield against_first_release(Path(folder))
        for lab in (LAB, LAB2):
            warm_up(Path(folder), lab)
            yield from (against_nbgrader(Path(folder), lab, every) for every in (0, 2))
