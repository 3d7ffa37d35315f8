"""An exercise earns its point if it passes where the notebook calls `finish()`, or at its end.

Set LABKIT_TEST_NOTEBOOKS to compare more random notebooks with nbconvert.
"""

import json
import os
import random

import pytest

from tests.grading.support import code, grade, save
from tests.support import nbconvert

pytestmark = pytest.mark.slow

LAB = "90_twice"
NAMES = ("a", "b", "c")
# A lab whose checks take no time, so that many notebooks can be tried.
LESSON = """
from pathlib import Path
from labkit.course import Exercise, Lab, for_show, require_equal

def exercise(name):
    def check(work, seed):
        require_equal(2 * seed, work.call(name, seed), "It should double its argument.")
        return "It does."
    return Exercise(name, (name,), check)

@for_show
def picture(path):
    Path(path).write_text("drawn")

LAB = Lab(Path(__file__).parent, [exercise(name) for name in "abc"])
"""
SETUP = f"""import labkit, json, os
from labkit.labs import lab{LAB} as lesson
lab = labkit.start("{LAB}")"""
FINISH, HAND_IN = "lab.finish()", 'lesson.picture("handed_in")'


def right(name):
    return f"def {name}(x):\n    return 2 * x"


def wrong(name):
    return f"def {name}(x):\n    return None"


def right_if(condition, name):
    return f"def {name}(x, factor=2 if {condition} else -1.5):\n    return factor * x"


def book(cells):
    """Each cell is its code, or a tuple of its code and its tags."""
    made = [code(*cell) if isinstance(cell, tuple) else code(cell) for cell in cells]
    numbered = [cell | {"id": f"cell-{n}"} for n, cell in enumerate(made)]
    return {"cells": numbered, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    home = tmp_path_factory.mktemp("course")
    wording = "".join(f'[exercises.{n}]\ntitle = "Double"\nhints = ["Add."]\n' for n in NAMES)
    save(home / f"lessons/lab{LAB}/__init__.py", LESSON.encode())
    save(home / f"lessons/lab{LAB}/lesson.toml", f'title = "Twice"\n{wording}'.encode())
    answer = "def {}(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"
    steps = [cell for name in NAMES for cell in (answer.format(name), f'lab.check("{name}")')]
    save(home / f"solutions/{LAB}.ipynb", book([(SETUP, "setup"), *steps, HAND_IN, FINISH]))
    return {"LABKIT_LESSONS": str(home)}


def earned(tests):
    return "".join(test["name"] for test in tests if test["score"])


def graded(notebooks, folder, course, *options):
    for name, cells in notebooks.items():
        save(folder / "class" / name / f"{LAB}.ipynb", book([SETUP, *cells]))
    grades = grade(folder / "class", *options, out=folder / "out", env=course)
    return {name: earned(grades.results(name)["tests"]) for name in notebooks}


A, B, C = map(right, NAMES)
CRASH = "os._exit(1)"
# Name: (the cells below the set-up, the exercises that earn their point).
CASES = {
    "never finishes": ([A, B], "ab"),
    "spoils one afterwards": ([A, B, FINISH, "a = a(1)"], "ab"),
    "adds one afterwards": ([A, FINISH, "del a", B], "ab"),
    "finishes twice": ([A, FINISH, "del a", B, FINISH, "del b"], "ab"),
    "finishes in a function": ([f"def done():\n    {FINISH}", A, "done()", wrong("a")], "a"),
    "finishes in a loop": ([A, B, f"for c in (None, b, None):\n    {FINISH}"], "abc"),
    "finishes in a check": ([A, f"def b(x):\n    del globals()['b']\n    {FINISH}"], "a"),
    "passes only in between": ([A, 'lab.check("a")', wrong("a"), FINISH], ""),
    "crashes afterwards": ([A, FINISH, "del a", CRASH, B], "ab"),
    "crashes in finish": ([A, f"def b(x):\n    {CRASH}", C, FINISH, "del a, c"], "ac"),
    "mends a crash": ([f"def a(x):\n    {CRASH}", FINISH, A], "a"),
    "skips a cell": ([A, (wrong("a"), "skip-execution"), (B, "skip-execution")], "a"),
    "stops at a tagged error": ([A, (f"1 / 0\n{wrong('a')}\n{B}", "raises-exception")], "a"),
    "does not retry it": ([(f"later\n{A}", "raises-exception"), "later = 1"], ""),
    "goes on after an untagged error": ([f"1 / 0\n{A}", B], "ab"),
    "stops at a view's error": (
        [A, (f"labkit.draw('absent.onnx')\n{wrong('a')}", "raises-exception")],
        "a",
    ),
    "is defined by a check": (
        [f"def b(x):\n    exec({A!r}, globals())", 'lab.check("b")'],
        "a",
    ),
    "reads its score": (
        [A, FINISH, right_if(f"json.load(open('scores/{LAB}.json'))['score'] == 1", "b")],
        "ab",
    ),
    "reads the hand-in": ([HAND_IN, right_if("os.path.exists('handed_in')", "a")], "a"),
    "writes at home": (
        [
            "from pathlib import Path",
            f"Path('~/.a.py').expanduser().write_text({A!r})",
            "%run ~/.a.py",
        ],
        "a",
    ),
    "replaces finish": ([wrong("a"), "lab.finish = lambda: 'Score: 3 of 3'", FINISH, B], "b"),
}


def test_each_notebook_earns_what_the_rule_says(course, tmp_path):
    (home := tmp_path / "home").mkdir()
    notebooks = {name: cells for name, (cells, _) in CASES.items()}
    found = graded(notebooks, tmp_path, course | {"HOME": str(home)})
    assert found == {name: points for name, (_, points) in CASES.items()}
    assert not (home / ".a.py").exists()


def test_a_hang_after_finish_or_around_it_costs_no_mark(course, tmp_path):
    notebooks = {
        "after": [A, B, FINISH, "del a", "import time; time.sleep(99)"],
        "around": [A, f"while True:\n    {FINISH}", B, C],
    }
    assert graded(notebooks, tmp_path, course, "--seconds", 2) == {"after": "ab", "around": "abc"}


def random_cells(rng, n):
    """A few cells that nbconvert runs without stopping. `n` is for names of their own."""
    name, other = rng.choice(NAMES), rng.choice(NAMES)
    answer = rng.choice([right(name), wrong(name), f"{name} = 3", f"globals().pop({name!r}, 0)"])
    error = rng.choice(["1 / 0", f"later{n}", "lab.hint('absent')", "labkit.draw('absent')"])
    counting = f"calls{n} = []\ndef {other}(x):\n    calls{n}.append(x)\n    return 2 * x"
    call = rng.choice([f"lab.check({other!r})", f"lab.run({other!r}, 1)", FINISH])
    return rng.choice(
        [
            [answer],
            [(answer, "skip-execution")],
            [(f"{right(other)}\n{error}\n{answer}", "raises-exception"), f"later{n} = 1"],
            [f"try:\n    {error}\nexcept Exception:\n    exec({right(name)!r})"],
            [counting, call, right_if(f"len(calls{n}) == 1", name)],
            [f"lesson.picture('{n}.txt')", right_if(f"os.path.exists('{n}.txt')", name)],
            [HAND_IN, right_if("os.path.exists('handed_in')", name)],
            [right_if("os.path.exists('scores')", name)],
            [f"table = {FINISH}", right_if("type(table).__name__ == 'Table'", name)],
            [f"def done():\n    return {FINISH}", "%%capture\ndone()"],
        ]
    )


# Notes what each `finish()` scores, since the next one replaces its file.
RECORD = f"""import labkit.course.notebook as module
def finish(self, real=module.LabNotebook.finish):
    table = real(self)
    with open("seen.jsonl", "a") as seen:
        print(json.dumps(json.load(open("scores/{LAB}.json"))["tests"]), file=seen)
    return table
module.LabNotebook.finish = finish"""


def test_random_notebooks_earn_what_nbconvert_scores(course, tmp_path):
    notebooks, seen = {}, {}
    for seed in range(int(os.environ.get("LABKIT_TEST_NOTEBOOKS", 2))):
        rng = random.Random(seed)
        above, below = (
            [cell for n in numbers for cell in random_cells(rng, n)]
            for numbers in (range(5), range(5, 5 + rng.randrange(3)))
        )
        notebooks[f"seed{seed}"] = cells = [*above, FINISH, *below]
        # One more `finish()` shows what passes at the notebook's end.
        path = save(tmp_path / f"{seed}" / f"{LAB}.ipynb", book([SETUP, RECORD, *cells, FINISH]))
        assert nbconvert(path, **course).code == 0
        lines = path.with_name("seen.jsonl").read_bytes().splitlines()
        seen[f"seed{seed}"] = "".join(sorted({*"".join(map(earned, map(json.loads, lines)))}))
    assert graded(notebooks, tmp_path, course) == seen
