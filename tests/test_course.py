"""Checks, hints, predictions and the learner's folder, on a lab made for the purpose."""

import json
import subprocess
import sys
from pathlib import Path

import onnxruntime as ort
import pytest

from labkit import LabkitError, labs
from labkit.course import sources
from labkit.course.exercise import Exercise, attempt
from labkit.course.lab import Lab, Outcome
from labkit.course.notebook import LabNotebook
from labkit.course.result import AMBER
from labkit.course.work import Wrong
from labkit.needs import packages
from tests.support import ROOT, cli

LESSON = """
title = "Toy"
exercises.double = { title = "Double it", hints = ["first hint", "second hint"] }
exercises.absent = { title = "Needs an extra", hints = [] }
predictions.coin = { question = "Which?", choices = { heads = "Heads", tails = "Tails" } }
"""


def check_double(work, seed):
    got = work.call("double", seed, given=seed)
    if got + 0 != 2 * seed:
        raise Wrong("Not double.", given=seed, expected=2 * seed, got=got, cause="<b>Maths</b>")
    return "Doubled."


DOUBLE = Exercise("double", ("double",), check_double)
ABSENT = Exercise("absent", (), check_double, (packages("Swirl", ["no_such_module"], "swirl"),))


def defined(code):
    namespace = {}
    exec(code, namespace)
    return namespace


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab99_toy").mkdir()
    (tmp_path / "lab99_toy" / "lesson.toml").write_text(LESSON)
    lab = Lab(
        tmp_path / "lab99_toy",
        [DOUBLE, ABSENT],
        {"coin": lambda: Outcome("tails", "It was tails.")},
    )
    return lambda code="": LabNotebook(lab, defined(code))


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("return n + n", "passed", "Doubled"),
        (
            "import os; os.write(2, b'noise'); os.system('echo noise'); print('noise'); return 2 * n",
            "passed",
            "Doubled",
        ),
        (
            "raise NotImplementedError",
            "not attempted",
            "in `double` with your code, and then run its cell",
        ),
        ("raise NotImplementedError('no kernel')", "wrong", "no kernel"),
        ("return 4", "wrong", "Expected: 14"),
        ("return None", "wrong", "`double` returned `None`"),
        ("return 'twice'", "wrong", "`double` returned a str, `'twice'`"),
        ("return 1 / 0", "wrong", "ZeroDivisionError"),
        ("return input()", "wrong", "nobody to answer"),
        ("raise SystemExit", "wrong", "sys.exit"),
        ("while True: print('x' * 999)", "wrong", "keeps printing"),
    ],
)
def test_what_a_check_says(body, status, words, capfd):
    result = attempt(DOUBLE, defined(f"def double(n):\n    {body}"), 7)
    assert (result.status, bool(result)) == (status, status == "passed")
    assert words in repr(result)
    assert "labkit/" not in repr(result)
    assert "<b>Maths" not in result._repr_html_()
    assert capfd.readouterr() == ("", "")


def test_a_fixed_path_is_named_only_if_the_notebooks_folder_has_that_file(start, tmp_path):
    lab = start("def double(n): open('model.onnx')")
    assert lab.check("double").feedback.cause is None
    (tmp_path / "model.onnx").touch()
    assert "`model.onnx` is in your notebook's folder" in lab.check("double").feedback.cause


def test_a_teachers_own_cause_is_still_shown():
    def check(work, seed):
        return work.call("double", 0, causes={"KeyError": "A key.", "ZeroDivision": "A zero."})

    result = attempt(Exercise("double", (), check), defined("def double(n): 1 / n"), 7)
    assert result.feedback.cause == "A zero."


def test_a_pass_with_a_warning_is_amber():
    def check(work, seed):
        for _ in range(seed):
            work.warn("`y` is <odd>.")
        return "It runs."

    plain, warned = (attempt(Exercise("graph", (), check), {}, seed) for seed in (0, 2))
    assert (warned.status, warned.details) == ("passed", (("Warning", "`y` is <odd>."),))
    assert [AMBER in result._repr_html_() for result in (plain, warned)] == [False, True]


def test_a_card_folds_long_values_and_further_detail():
    wrong = Wrong("No.", given="short", got="x" * 500 + "end", more="<i>detail")
    shown, folded = wrong.feedback.card("Heading", "No.", "red")._repr_html_().split("<details>")
    assert ("short" in shown, "xend" in shown, "detail" in shown) == (True, False, False)
    assert ("short" in folded, "xend" in folded, "&lt;i&gt;detail" in folded) == (False, True, True)


def test_a_fault_of_the_check_is_not_put_down_to_the_learner():
    # Compiled under a name inside labkit, as a check of our own would be.
    check = eval(compile("lambda work, seed: misspelt", labs.__file__, "eval"))
    result = attempt(Exercise("double", (), check), {}, 7)
    assert (result.status, result.worth) == ("not checked", 1)
    assert "nothing about your answer" in result._repr_html_()


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_a_class_used_without_brackets_is_named_and_put_back(kind, start):
    slip = f"import onnxruntime as ort\nort.{kind}.log_severity_level = 'spoilt'"
    lab = start(f"def double(n):\n  exec({slip!r})\n  return 2 * n")
    for shown in (lab.check("double"), lab.run("double", 1)):
        assert f"Write `ort.{kind}()`" in repr(shown)
        assert getattr(ort, kind)().log_severity_level == -1
    exec(slip)  # outside any check, where it is no fault of the answer that is checked next
    assert start(
        f"import onnxruntime as ort\ndef double(n): return -2 * n * ort.{kind}().log_severity_level"
    ).check("double")


def test_nbgrader_gets_an_error_or_no_value(start, monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    lab = start("def double(n): return 2 * n")
    assert (lab.check("double"), lab.check("absent")) == (None, None)
    with pytest.raises(LabkitError, match="Not attempted"):
        start().check("double")


def test_an_endless_loop_is_stopped_even_if_it_catches_errors():
    code = "def double(n):\n  while True:\n    try: sum(range(99))\n    except Exception: pass"
    hasty = Exercise("double", ("double",), check_double, seconds=0.1)
    assert attempt(hasty, defined(code), 7).feedback.timed_out


def test_a_check_leaves_the_learners_folder_alone(start, tmp_path):
    assert start("def double(n):\n  open('graph.onnx', 'w').close()\n  return 2 * n").check(
        "double"
    )
    assert not (tmp_path / "graph.onnx").exists()


def test_hints_come_one_at_a_time_and_outlive_the_kernel(start):
    assert "second" not in repr(start().hint("double"))
    assert all(
        words in repr(start().hint("double")) for words in ("first", "second", "lab.solution")
    )
    with pytest.raises(LabkitError, match="use one of double"):
        start().hint("duoble")


def test_the_reveal_waits_for_a_prediction_and_then_locks_it(start):
    assert "tails" not in repr(start().reveal("coin"))
    start().predict("coin", "a")
    assert repr(start().reveal("coin")).startswith("A surprise")
    start().predict("coin", "B")
    assert "You predicted: Heads" in repr(start().reveal("coin"))


@pytest.mark.parametrize("content", ['{"schema": 2}', "{broken", "[]"])
def test_a_progress_file_that_cannot_be_read_is_kept(content, start, tmp_path):
    path = tmp_path / ".progress" / "99_toy.json"
    path.parent.mkdir()
    path.write_text(content)
    assert "first hint" in repr(start().hint("double"))
    assert "second hint" in repr(start().hint("double"))  # it still counts in this kernel
    assert path.read_text() == content


def test_an_old_lab_object_a_new_one_and_another_kernel_share_one_record(start, tmp_path):
    old, new = start(), start()
    path = tmp_path / ".progress" / "99_toy.json"
    new.hint("double")
    other_kernel = (
        "import pathlib, sys; from labkit.course.record import Record;"
        "Record(pathlib.Path(sys.argv[1])).saw_hints('absent', 3)"
    )
    subprocess.run([sys.executable, "-c", other_kernel, path], check=True, cwd=ROOT)
    old.predict("coin", "B")
    assert repr(new.reveal("coin")).startswith("As you predicted")
    old.predict("coin", "A")
    stored = json.loads(path.read_text())
    assert (stored["hints"], stored["predictions"]) == (
        {"double": 1, "absent": 3},
        {"coin": "tails"},
    )


def test_the_score_file_and_the_strict_switch(start, tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_STRICT", "1")
    assert start("def double(n): return 2 * n").finish().title == "Score: 1 of 1"
    with pytest.raises(LabkitError, match="0 of 1"):
        start().finish()
    scores = json.loads((tmp_path / "scores" / "99_toy.json").read_text())
    assert [(t["name"], t["score"], t["max_score"]) for t in scores["tests"]] == [
        ("double", 0, 1),
        ("absent", 0, 0),
    ]
    assert "pip install swirl" in scores["tests"][1]["output"]


def test_a_score_after_a_restart_says_why_it_is_low(start):
    assert "Run All" in repr(start().finish())
    assert "Run All" not in repr(start("def double(n): return 0").finish())


def test_starters_hide_the_answers():
    source = "A = 1\n### BEGIN SOLUTION\nB = 41\n### END SOLUTION\ndef f():\n    ### BEGIN SOLUTION\n    return 42\n    ### END SOLUTION"
    (cell,) = sources.for_learners({"cells": [{"cell_type": "code", "source": source}]})["cells"]
    namespace = defined(sources.source_of(cell))
    assert (namespace["A"], namespace["B"]) == (1, ...)
    with pytest.raises(NotImplementedError):
        namespace["f"]()


def test_init_adds_what_is_missing_and_touches_nothing(tmp_path):
    first, *_, last = (tmp_path / f"{name}.ipynb" for name in labs.names())
    assert cli("init", tmp_path).code == 0
    assert first.read_bytes() == (ROOT / "notebooks" / first.name).read_bytes()
    first.write_text("my work")
    last.unlink()
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    assert "Copied 1 " in cli("init", tmp_path, "--solutions").out
    assert "BEGIN SOLUTION" in last.read_text(encoding="utf-8")
    for suffix in ("_fresh", "_fresh2"):
        copy = tmp_path / f"{first.stem}{suffix}" / f"{first.stem}{suffix}.ipynb"
        assert str(copy) in cli("init", tmp_path, "--fresh", "1").out
    assert first.read_text() == "my work"
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert "does not name" in cli("init", tmp_path, "--fresh", "77").refusal()


def test_a_fresh_copy_shares_nothing_with_the_first(tmp_path, monkeypatch):
    name = "02_your_own_model"
    monkeypatch.chdir(tmp_path)
    assert str(Path("new", f"{name}.ipynb")) in cli("init", "new", "--fresh", "2").out
    first = labs.start(name)  # from a notebook that was renamed, and has saved nothing yet
    assert f"{name}_fresh" in repr(first.fresh_copy())
    first.predict("misspelt", "A")
    first.reveal("misspelt")
    first.finish()
    (tmp_path / "scores" / f"{name}.json").write_text("full marks")
    (copy,) = tmp_path.rglob("*_fresh.ipynb")
    monkeypatch.chdir(copy.parent)
    second = labs.start(name)
    assert "Predict first" in repr(second.reveal("misspelt"))
    second.finish()
    assert (tmp_path / "scores" / f"{name}.json").read_text() == "full marks"
