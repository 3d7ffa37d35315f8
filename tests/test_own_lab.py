"""A teacher's own lab, written by `labkit new` and found through LABKIT_LESSONS."""

import json
import shutil
import zipfile

import pytest

from labkit import LabkitError
from tests.grading.support import Grades, edit, fingerprint
from tests.support import cli, nbconvert, python

NAME = "90_my_lab"
SOLVED, LESSON = f"solutions/{NAME}.ipynb", f"lessons/lab{NAME}"


@pytest.fixture
def course(tmp_path, monkeypatch):
    """The teacher's folder, which is named to the commands by a relative path."""
    monkeypatch.chdir(tmp_path)
    assert cli("new", NAME, "my course").code == 0
    return tmp_path / "my course"


def labkit(*args, lessons="my course"):
    return python("-m", "labkit", *args, env={"LABKIT_LESSONS": lessons})


def test_the_lab_is_handed_out_run_and_graded(course, tmp_path):
    edit(course / SOLVED, "Here is a model", "Here is my model")
    assert labkit("init", "handout").code == labkit("init", "answers", "--solutions").code == 0
    blank, solved = (tmp_path / folder / f"{NAME}.ipynb" for folder in ("handout", "answers"))
    assert "Here is my model" in blank.read_text("utf-8")
    assert not any(word in blank.read_text("utf-8") for word in ("SOLUTION", "sum(", "answer="))

    ran = nbconvert(solved, LABKIT_LESSONS=str(course), LABKIT_STRICT="1")
    assert ran.code == 0, ran.err
    assert "As you predicted" in solved.read_text("utf-8")

    (tmp_path / "class").mkdir()
    for learner, source in {"right": solved, "blank": blank, "wrong": solved}.items():
        shutil.copy(source, tmp_path / "class" / f"{learner}.ipynb")
    edit(tmp_path / "class" / "wrong.ipynb", "node.op_type ==", "node.kind ==")
    ran = labkit("grade", "class", "--out", "grades")
    assert (ran.code, ran.err) == (0, "")
    grades = Grades(tmp_path / "grades")
    assert grades.scores == {"right": 1, "blank": 0, "wrong": 0}
    assert "»node.kind«" in grades.lost("wrong")["count"]


@pytest.mark.slow
def test_the_gradescope_zip_carries_the_lab_and_what_it_needs(course, tmp_path):
    lesson = course / LESSON / "__init__.py"
    edit(lesson, "build, plural", "build, packages, plural")
    edit(lesson, "check_count)]", 'check_count, (packages("pytest", ["pytest"], "pytest"),))]')
    assert labkit("gradescope", "grader.zip", "--lab", "90").code == 0
    zipfile.ZipFile("grader.zip").extractall("source")
    assert f"pytest=={pytest.__version__}\n" in (tmp_path / "source/requirements.txt").read_text()
    shutil.move(course / SOLVED, "ann.ipynb")
    shutil.rmtree(course)
    unzipped = {"PYTHONPATH": str(tmp_path / "source")}
    ran = python("-P", "-m", "labkit", "grade", "ann.ipynb", "--out", "grades", env=unzipped)
    assert (ran.code, ran.err) == (0, "")
    assert json.loads((tmp_path / "grades/ann/results.json").read_bytes())["score"] == 1


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (NAME, f"already a lab {NAME}"),
        ("90_other", f"already a lab {NAME}"),
        ("01_mine", "already a lab 01_six"),
        ("my_lab", "two digits"),
        ("91_my-lab", "two digits"),
        ("91_../x", "two digits"),
        ("92_drafted", "exists already"),
    ],
)
def test_new_refuses_a_bad_or_taken_name_and_writes_nothing(name, said, course):
    (course / "solutions" / "92_drafted.ipynb").write_text("my draft")
    before = fingerprint(course)
    assert said in cli("new", name, course).refusal()
    assert fingerprint(course) == before


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        (SOLVED, "### END SOLUTION", "## END SOLUTION", "Cell 7 of"),
        (SOLVED, "def count(", "def count((", "is not plain Python"),
        (SOLVED, " SOLUTION", "", "has no answer for `count`"),
        (SOLVED, "lab.check(", "print(", "has no answer for `count`"),
        (SOLVED, 'hint(\\"count', 'hint(\\"cuont', 'lab.hint("cuont")'),
        (f"{LESSON}/__init__.py", '("count",)', '("count")', "not a tuple of names"),
        (f"{LESSON}/__init__.py", '("count",)', '("cuont",)', "not a tuple of names"),
        (SOLVED, '"cells": [', '"cells": ', "cannot be read"),
        (f"{LESSON}/__init__.py", "Path(__file__)", "Paht(__file__)", "NameError"),
        (f"{LESSON}/lesson.toml", "minutes = 10", "minutes = ten", "line 2"),
        (f"{LESSON}/lesson.toml", "exercises.count", "exercises.cuont", "under [exercises.count]"),
    ],
)
def test_a_teachers_mistake_gets_one_sentence_before_anything_is_handed_out(
    file, old, new, said, course, tmp_path
):
    edit(course / file, old, new)
    assert said in labkit("init", "handout").refusal()
    assert not (tmp_path / "handout").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('call("count"', 'call("cuont"', "`cuont` is not defined"),
        ("rng.shuffle", "rng.shufle", "line 23 of"),
    ],
)
def test_a_broken_check_costs_no_mark_and_gets_no_autograder(old, new, said, course, tmp_path):
    edit(course / LESSON / "__init__.py", old, new)
    shutil.copy(course / SOLVED, "ann.ipynb")
    for command in (["grade", "ann.ipynb", "--out", "grades"], ["gradescope", "--lab", "90"]):
        refusal = labkit(*command).refusal()
        assert said in refusal
        assert "correct the check" in refusal
    assert not list(tmp_path.glob("**/grades.csv")) + list(tmp_path.glob("*.zip"))


def test_without_the_setting_the_notebooks_import_names_it():
    with pytest.raises(LabkitError, match="LABKIT_LESSONS"):
        exec(f"from labkit.labs import lab{NAME}")


def test_a_setting_that_leads_to_no_lab_is_named(course):
    assert "LABKIT_LESSONS is" in labkit("init", "handout", lessons="my corse").refusal()
    (course / LESSON).rename(course / "lessons" / "lab01_six_nodes_to_two")
    assert "a second lab 01_six" in labkit("init", "handout").refusal()
