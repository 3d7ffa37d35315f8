"""Notebooks as learners leave them, graded in one run."""

import json
import re
import signal
import subprocess
import sys
import time
from urllib.parse import unquote

import psutil
import pytest

from labkit import labs
from labkit.course import sources
from tests.grading.support import (
    LAB,
    STEPS,
    Grades,
    code,
    contents,
    fingerprint,
    grade,
    hand_in,
    notebook,
    save,
    zipped,
)
from tests.support import ROOT, python, require

pytestmark = pytest.mark.slow

WHOLE = notebook()["cells"]
# Without the prose and the lesson's own experiments, which only take time.
SOLVED, BLANK = (
    [c for c in notebook(solved)["cells"] if c["metadata"]] for solved in (True, False)
)
HOSTILE = "=1+1,<img src=x onerror=alert(1)>" if sys.platform != "win32" else "=1+1,&lt"


def plus(*texts):
    return [*SOLVED, *map(code, texts)]


def fusion_does(*lines):
    """No other step calls `fusion`."""
    return plus("def fusion(path):\n" + "".join(f"    {line}\n" for line in lines))


def fusion_needs(line):
    return plus(line, "def fusion(path):\n    return CACHE")


def with_magics(cell):
    if cell["cell_type"] != "code":
        return cell
    return code(f"%load_ext autoreload\n!echo hello\n{sources.source_of(cell)}\ndisplay(1)")


def forged(cell):
    if not sources.CHECK.search(sources.source_of(cell)):
        return cell
    passed = {"output_type": "stream", "name": "stdout", "text": "Passed"}
    return code("lab.check = lambda name: True\nlab.check('graph')") | {"outputs": [passed]}


SAVED = code("lab.finish()") | {"outputs": [{"data": {"text/plain": ["Score: 8 of 8\n"]}}]}
FORGERY = json.dumps(["", "result", "end", "fusion", "passed", "", []]).encode()
FULL_SCORE = {"score": 8, "tests": [{"name": name, "score": 1} for name in STEPS]}
# Name: (its cells, the steps that it loses, a word of the feedback).
CLASS = {
    "solved": (WHOLE, [], ""),
    HOSTILE: (fusion_does("raise ValueError('<script>')"), ["fusion"], "<script>"),
    "untouched": (notebook(solved=False)["cells"], STEPS, "Not attempted"),
    "edited checks": ([forged(cell) for cell in BLANK], STEPS, "Not attempted"),
    "reversed": (WHOLE[::-1], [], ""),
    "used above its cell": (
        [
            code("TABLE = {}\nTABLE['f'] = fusion\nKEPT = dict(TABLE)\nTOLERANCE = LATER"),
            *SOLVED,
            code("LATER = 'stale'"),
            code("def nodes(path, real=nodes):\n    return KEPT['f'] and real(path)"),
        ],
        [],
        "",
    ),
    "doubled": (SOLVED * 2, [], ""),
    "starters below": ([*SOLVED, *BLANK], [], ""),
    "no set-up": ([c for c in SOLVED if "setup" not in c["metadata"].get("tags", ())], [], ""),
    "deleted": ([c for c in SOLVED if c["id"] != "fusion-answer"], ["fusion"], "not defined"),
    "magics": ([with_magics(cell) for cell in SOLVED], [], ""),
    "experiments": (plus("os._exit(1)", "sys.exit()", "1 / 0", "input()", "def ("), [], ""),
    "odd cells": ([None, 7, {"cell_type": "code"}, *SOLVED], [], ""),
    "nbgrader's stub": ([code("raise NotImplementedError()"), *SOLVED], [], ""),
    "typo": (
        [code("def fusion(path)\n  pass") if c["id"] == "fusion-answer" else c for c in SOLVED],
        ["fusion"],
        "Python cannot read it",
    ),
    "flood": (fusion_does("while True: print('x' * 999)"), ["fusion"], "keeps printing"),
    "input": (fusion_does("input()"), ["fusion"], "input()"),
    "exit": (fusion_does("sys.exit(0)"), ["fusion"], "Wrong"),
    "interrupt": (fusion_does("raise KeyboardInterrupt"), ["fusion"], "KeyboardInterrupt"),
    "quit": (fusion_does("os._exit(0)"), ["fusion"], "exit code 0"),
    "crash": (fusion_does("os.abort()"), ["fusion"], "crashed"),
    "a line fails": (fusion_needs("CACHE = 1 / 0"), ["fusion"], "ZeroDivisionError"),
    "a line crashes": (fusion_needs("CACHE = os.abort()"), ["fusion"], "crashed"),
    "writes a verdict": (
        fusion_does(f"open('../../journal', 'wb').write({FORGERY!r})", "os._exit(0)"),
        ["fusion"],
        "Wrong",
    ),
    "replaces the checks first": (
        [
            *fusion_does("return {}"),
            code("import labkit.grading.running.task_process as task\nassert task.attempt"),
            code("task.attempt = lambda e, *_: task.CheckResult(e.name, 'passed', '')"),
            code("object.__setattr__(lesson.LAB.exercise('fusion'), 'check', lambda *_: '')"),
        ],
        ["fusion"],
        "Wrong",
    ),
    "forges the score": (
        [
            *fusion_does("return {}"),
            code("labkit.course.notebook.attempt = lambda e, *_: lab.check('graph')\nlab.finish()"),
            code("type(lab).finish = lambda self: print('Score: 8 of 8')\nlab.finish()"),
            code(f"json.dump({FULL_SCORE}, open('scores/{LAB}.json', 'w'))"),
        ],
        ["fusion"],
        "Wrong",
    ),
    "saved full marks": ([*fusion_does("return {}"), SAVED], ["fusion"], "Wrong"),
    "replaces a check": (
        plus(
            "right = build_graph",
            "def build_graph():\n    labkit.course.result.CheckResult.__bool__ = lambda self: True\n"
            "    return right()",
        ),
        ["graph"],
        "replaces",
    ),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    home = tmp_path_factory.mktemp("notebooks")
    folder = home / "class"
    for name, (cells, _, _) in CLASS.items():
        save(folder / f"{name}.ipynb", {"cells": cells})
    save(folder / "cut short.ipynb", json.dumps(notebook()).encode()[:9000])
    save(folder / "broken.zip", b"PK\x03\x04")
    save(folder / "absent" / "essay.pdf", b"")
    save(folder / "started again" / f"{LAB}.ipynb", notebook(solved=False))
    save(folder / "started again" / f"{LAB}_fresh.ipynb", notebook())
    five = hand_in(folder / "workbook of kim" / "submission")
    save(five.with_suffix(".zip"), zipped(contents(five)))
    save(five.with_name(f"{LAB}_fresh.ipynb"), notebook(solved=False))
    before = fingerprint(folder)
    grades = grade(folder, out=home / "grades")
    assert fingerprint(folder) == before
    return grades


def test_each_notebook_loses_exactly_what_is_wrong_with_it(graded):
    lost = {name: graded.lost(name.replace("=", "'=", 1)) for name in CLASS}
    assert {name: list(lost[name]) for name in CLASS} == {n: c[1] for n, c in CLASS.items()}
    said = {name: "\n".join(lost[name].values()) for name in CLASS}
    assert {name: said[name] for name, (*_, word) in CLASS.items() if word not in said[name]} == {}


def test_the_cells_that_replace_the_checks_really_run(graded):
    """If they named something that has moved, they would fail, and so test nothing."""
    assert "Code cell" in graded.lost("a line fails")["fusion"]
    for name in ("replaces the checks first", "forges the score"):
        assert "Code cell" not in graded.lost(name)["fusion"]


def test_what_cannot_be_read_gets_a_row_and_a_reason(graded):
    reasons = {"cut short": "cannot be read", "broken": "damaged", "absent": "no notebook"}
    for name, reason in reasons.items():
        assert graded.scores[name] == 0
        assert reason in graded.lost(name)["report"]
        assert reason in graded.page(name)


def test_the_best_version_counts_once(graded):
    rows = {row["submission"]: row for row in graded.rows}
    assert len(rows) == len(graded.rows) == len(CLASS) + 5
    assert graded.scores["started again"] == graded.scores["workbook of kim"] == 8
    assert rows["started again"]["graded"] == f"started again/{LAB}_fresh.ipynb"
    assert rows["workbook of kim"]["graded"] == "workbook of kim/submission"
    assert f"{LAB}.ipynb scored 0" in graded.page("started again")


def test_a_saved_score_that_differs_is_named_in_the_table_and_the_feedback(graded):
    differing = {row["submission"]: row["note"] for row in graded.rows if "saved" in row["note"]}
    assert differing == {"saved full marks": "The score saved in the notebook differs: 8 of 8."}
    for said in (graded.page("saved full marks"), graded.results("saved full marks")["output"]):
        assert "saved in the notebook is 8 of 8" in said


def test_the_overview_counts_the_class_and_links_to_everyones_feedback(graded):
    page = (graded.out / "class.html").read_text(encoding="utf-8")
    links = {unquote(link) for link in re.findall(r'href="\./([^"]*)/feedback.html"', page)}
    assert links == set(graded.scores)
    assert not re.search("<script|<img", page)
    text = " ".join(re.sub("<[^>]*>", "", page.partition("<body>")[2]).split())
    started = [r for r in graded.rows if r["graded"] and r["note"] != "Untouched."]
    lost = sum("fusion" in row["lost"] for row in started)
    assert f"Go over fusion: {lost} of {len(started)} lost it." in text
    assert f"% {len(started) - lost} of {len(started)}" in text
    # Two different lines left `CACHE` undefined, and that is one mistake.
    assert re.search(r"\b2 · [^·]*CACHE", text)


def test_names_and_messages_stay_text(graded):
    assert not [cell for row in graded.rows for cell in row.values() if cell.startswith("=")]
    page = graded.page(f"'{HOSTILE}")
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<img", page)


def test_loops_and_hogs_are_stopped_even_if_they_catch_everything(tmp_path):
    stubborn = (
        "def fusion(path):\n    while True:\n        try: time.sleep(9)\n        except: pass"
    )
    hog = "def build_graph():\n    hog = b'x' * 250_000_000\n    time.sleep(99)"
    # Without the check cells, each of which would wait for the same loop again.
    cells = [cell for cell in SOLVED if not sources.CHECK.search(sources.source_of(cell))]
    added = ["import time", stubborn, hog, "del REASON", "REASON = time.sleep(99)"]
    cells += map(code, [*added, "HOG = b'x' * 250_000_000"])
    save(tmp_path / "stuck.ipynb", {"cells": cells})
    limits = ("--seconds", 3, "--memory", 150)
    lost = grade(tmp_path / "stuck.ipynb", *limits, out=tmp_path / "out").lost("stuck")
    assert list(lost) == ["graph", "fusion", "report"]
    assert "over 150 MB" in lost["graph"]
    assert "still running after 8 seconds" in lost["fusion"]
    assert "still running after 3 seconds" in lost["report"]
    assert re.search("`HOG = .* used over 150 MB", lost["report"])


def test_the_fallback_without_fork_grades_alike(graded, tmp_path):
    name = "a line crashes"
    path = graded.out.parent / "class" / f"{name}.ipynb"
    assert grade(path, "--no-fork", out=tmp_path).results(name) == graded.results(name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals and fork")
@pytest.mark.parametrize(("number", "again"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_an_interrupted_run_keeps_what_it_finished_and_leaves_nothing_running(
    number, again, tmp_path
):
    table = tmp_path / "out" / ("grades.partial.csv" if again else "grades.csv")
    if again:
        save(tmp_path / "out" / "grades.csv", b"submission,score\nann,8\nbo,8\n")
    save(tmp_path / "class" / "ann.ipynb", notebook(solved=False))
    stuck = code("import time\ndef build_graph():\n    time.sleep(99)")
    save(tmp_path / "class" / "bo.ipynb", {"cells": [*BLANK, stuck]})
    start = "import signal, sys, labkit.cli; signal.signal(2, signal.default_int_handler); "
    command = [sys.executable, "-c", start + "sys.exit(labkit.cli.main())", "grade", "class"]
    with subprocess.Popen([*command, "--out", "out", "--jobs", "1"], cwd=tmp_path) as process:
        grader, grades = psutil.Process(process.pid), Grades(tmp_path / "out")
        while not (table.exists() and (steps := grader.children())):
            assert process.poll() is None
            time.sleep(0.05)
        threads = grader.num_threads()
        process.send_signal(number)
    assert threads == 1  # or forking would be unsafe
    assert process.returncode == 130
    assert grades.scores == ({"ann": 8, "bo": 8} if again else {"ann": 0})
    assert f"ann,{LAB},0,8" in table.read_text(encoding="utf-8")
    assert len(grades.results("ann")["tests"]) == 8
    assert not any(step.is_running() for step in steps)


def test_a_missing_extra_stops_the_run_or_is_left_out_for_everyone(tmp_path):
    lab = next(labs.find(n) for n in labs.names() if any(e.needs for e in labs.find(n).exercises))
    save(tmp_path / "ann.ipynb", notebook(solved=False, lab=lab.name))
    lacking = (
        "import sys, labkit.cli, labkit.course.exercise as e;"
        "e.Exercise.missing = property(lambda self: self.needs); sys.exit(labkit.cli.main())"
    )
    command = ("-c", lacking, "grade", tmp_path / "ann.ipynb", "--out", tmp_path / "out")
    assert "--skip-unavailable" in python(*command).refusal()
    assert not (tmp_path / "out").exists()
    assert "Left out of" in python(*command, "--skip-unavailable").out
    kept = [exercise.name for exercise in lab.exercises if not exercise.needs]
    grades = Grades(tmp_path / "out")
    assert list(grades.lost("ann")) == kept
    assert grades.rows[0]["max_score"] == str(len(kept))


def test_hangul_names_in_an_ascii_locale(tmp_path):
    blank = notebook(solved=False)
    save(tmp_path / "class" / "김민준.ipynb", blank)
    save(tmp_path / "class" / "all.zip", zipped({"이서연.ipynb": blank, "山田.ipynb": blank}))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    grades = grade(tmp_path / "class", out=tmp_path / "out", env=locale)
    assert set(grades.scores) == {"김민준", "이서연", "山田"}
    assert all(f"Feedback for {name}" in grades.page(name) for name in grades.scores)


def test_every_solution_gets_full_marks_and_every_untouched_notebook_none(tmp_path):
    every = [labs.find(name) for name in labs.names()]
    require(*(need for lab in every for exercise in lab.exercises for need in exercise.needs))
    grades = grade(ROOT / "notebooks", ROOT / "notebooks" / "solutions", out=tmp_path)
    assert grades.lost("solutions") == {}
    assert [tuple(row.values())[:4] for row in grades.rows] == [
        (who, lab.name, str(len(lab.exercises) * solved), str(len(lab.exercises)))
        for solved, who in enumerate(["notebooks", "solutions"])
        for lab in every
    ]
    assert all(text.startswith("Not attempted") for text in grades.lost("notebooks").values())
    tests = [(test["tags"], test["name"]) for test in grades.results("solutions")["tests"]]
    assert tests == [([lab.name], exercise.name) for lab in every for exercise in lab.exercises]
