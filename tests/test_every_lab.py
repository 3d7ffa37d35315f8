"""What holds for every lab. A new lab is picked up without an edit here."""

import ast
import json
import re
import shutil
from importlib import import_module

import nbformat
import pytest

from labkit import course, labs
from labkit.course import sources
from labkit.course.exercise import attempt
from tests.support import ROOT, answers, nbconvert, require

NOTEBOOKS = ROOT / "notebooks"
FIRST, *LATER = labs.names()
each_lab = pytest.mark.parametrize("name", labs.names())


def outputs(path):
    return [output for cell in sources.read(path)["cells"] for output in cell.get("outputs", ())]


def test_every_solution_notebook_has_a_lab():
    assert sorted(path.stem for path in NOTEBOOKS.glob("solutions/*.ipynb")) == labs.names()


@each_lab
def test_a_lesson_uses_the_front_door_and_nothing_above_it(name):
    """import-linter does not follow `labkit.labs.__path__`, so the lessons' rule is here."""
    trees = (ast.parse(path.read_bytes()) for path in labs.find(name).home.rglob("*.py"))
    for found in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(found, ast.ImportFrom) and (found.module or "").startswith("labkit."):
            assert not found.module.startswith(("labkit.cli", "labkit.grading", "labkit.labs.lab"))
            for offered in {alias.name for alias in found.names} & set(course.__all__):
                same = getattr(import_module(found.module), offered) is getattr(course, offered)
                assert found.module == "labkit.course" or not same, ast.unparse(found)


@each_lab
def test_the_committed_notebooks_are_what_make_notebooks_writes(name):
    solved = sources.read(NOTEBOOKS / "solutions" / f"{name}.ipynb")
    learner = sources.read(NOTEBOOKS / f"{name}.ipynb")
    assert solved == sources.tidied(solved, name)
    assert learner == sources.for_learners(solved)
    assert not re.search("BEGIN SOLUTION|END SOLUTION", json.dumps(learner))
    assert not re.search(r"lab\.predict\([^)]*answer=", json.dumps(learner))
    nbformat.validate(nbformat.reads(json.dumps(learner), 4))


@each_lab
def test_notebook_lesson_and_checks_name_the_same_things(name):
    lab = labs.find(name)
    cells = sources.read(NOTEBOOKS / f"{name}.ipynb")["cells"]
    code = "\n".join(sources.source_of(cell) for cell in cells if cell["cell_type"] == "code")
    exercises = [exercise.name for exercise in lab.exercises]
    assert sources.CHECK.findall(code) == exercises == list(lab.lesson["exercises"])
    assert len(exercises) >= 6
    assert all(len(lab.hints(exercise)) >= 2 for exercise in exercises)
    assert all(sources.solution(name, exercise) for exercise in exercises)
    asked = re.findall(r'lab\.predict\("(\w+)"', code)
    assert asked == re.findall(r'lab\.reveal\(\s*"(\w+)"', code)
    assert set(asked) == set(lab.predictions) == set(lab.lesson["predictions"])
    assert code.endswith("lab.finish()")


@pytest.mark.parametrize(
    ("name", "exercise"),
    [(name, each.name) for name in labs.names() for each in labs.find(name).exercises],
)
def test_each_solution_passes_and_each_starter_is_not_attempted(name, exercise):
    found = labs.find(name).exercise(exercise)
    require(*found.needs)
    result = attempt(found, answers(name), 7)
    assert result, result
    assert attempt(found, answers(name, solved=False), 7).status == "not attempted"


@pytest.mark.parametrize("name", [FIRST, *(pytest.param(n, marks=pytest.mark.slow) for n in LATER)])
def test_the_solution_gets_full_marks_under_nbconvert(name, tmp_path):
    path = tmp_path / f"{name}.ipynb"
    shutil.copy(NOTEBOOKS / "solutions" / path.name, path)
    ran = nbconvert(path, LABKIT_STRICT="1")
    assert ran.code == 0, ran.err
    exercises = labs.find(name).exercises
    score = json.loads((tmp_path / "scores" / f"{name}.json").read_text())["score"]
    assert score == sum(not exercise.missing for exercise in exercises)
    require(*(need for exercise in exercises for need in exercise.needs))
    shown = json.dumps(outputs(path))
    assert not re.search("Predict first|Nothing to show yet|Not measured", shown)
    assert "jupyter.widget-view" not in shown  # it would be an empty box in the exported page


@pytest.mark.slow
@each_lab
def test_the_untouched_notebook_runs_clean_and_scores_nothing(name, tmp_path):
    path = tmp_path / f"{name}.ipynb"
    shutil.copy(NOTEBOOKS / path.name, path)
    ran = nbconvert(path)
    assert ran.code == 0, ran.err
    assert [
        o for o in outputs(path) if o["output_type"] == "error" or o.get("name") == "stderr"
    ] == []
    scores = json.loads((tmp_path / "scores" / f"{name}.json").read_text())
    assert scores["score"] == 0
    assert all(test["output"].startswith(("Not attempted", "Not run")) for test in scores["tests"])
