"""What a release left in a learner's folder must open, run and be graded for good.

The releases wrote everything in `v1/` and `d3b2583/`, so never remake or reformat it. Most outputs
of the notebooks are removed, and `progress/` is the learner's `.progress/`, which git ignores.
"""

import csv
import re
import shutil
import zipfile

import pytest

import labkit
from tests.released.support import D3B2583, V1, code_of, missing_keys, read_json
from tests.support import ROOT, cli, nbconvert, python

POINTS = {
    "01_six_nodes_to_two": 8,
    "02_your_own_model": 7,
    "03_the_channel_cliff": 10,
    "04_unsupported_operators": 12,
    "05_falling_back_to_the_cpu": 12,
    "06_delegates": 9,
    "07_why_did_it_not_fuse": 8,
}
LAB1, LAB2, *LATER_LABS, LAB7 = POINTS


def has_changed(notebook):
    """Whether today's solved notebook, which other tests run, has other code than this one."""
    folder = ROOT / "notebooks" / ("" if notebook.stem == "demo" else "solutions")
    return code_of(notebook) != code_of(folder / notebook.name)


@pytest.fixture
def workbook(tmp_path, monkeypatch):
    """The current folder, as a learner who finished every lab left it before an upgrade."""
    folder = shutil.copytree(V1, tmp_path / "workbook")
    for part in ("progress", "scores"):
        shutil.copytree(D3B2583 / part, folder / part, dirs_exist_ok=True)
    (folder / "progress").rename(folder / ".progress")
    shutil.unpack_archive(folder / "submission.zip", folder / "submission")
    monkeypatch.chdir(folder)
    return folder


def run(notebook):
    """Run a notebook from top to bottom, and return its outputs."""
    ran = nbconvert(notebook, LABKIT_STRICT="1")
    assert ran.code == 0, ran.err
    return [output for cell in read_json(notebook)["cells"] for output in cell.get("outputs", ())]


def assert_has_released_marks(results, lab):
    """`results` has the keys and the full marks of the lab's released score file."""
    released = read_json((D3B2583 if lab == LAB7 else V1) / "scores" / f"{lab}.json")
    assert missing_keys(released | {"tests": released["tests"][0]}, results) == []
    marks = [(test["name"], test["score"], test["max_score"]) for test in results["tests"]]
    assert marks == [(test["name"], 1, 1) for test in released["tests"]]
    assert results["score"] == released["score"] == POINTS[lab]


def assert_runs_with_full_marks(workbook, lab):
    scores = workbook / "scores" / f"{lab}.json"
    # Old marks are zeroed, so that full marks can only come from this run.
    scores.write_text(scores.read_text("utf-8").replace('"score": 1', '"score": 0'), "utf-8")
    shown = str(run(workbook / f"{lab}.ipynb"))
    results = read_json(scores)
    assert all(test["score"] == test["max_score"] for test in results["tests"])
    for test in results["tests"]:
        if not test["max_score"]:  # it needs an extra, and the output says which
            pytest.skip(test["output"])
    assert_has_released_marks(results, lab)
    assert not re.search("Predict first|Nothing to show yet|Not measured", shown)


@pytest.mark.slow
def test_lab_1_gets_full_marks_and_tells_its_own_files_from_a_hand_edit(workbook):
    script = workbook / "submission" / "build_graph.py"
    edited = script.read_bytes() + b"# My own note.\n"
    script.write_bytes(edited)
    assert_runs_with_full_marks(workbook, LAB1)
    assert script.read_bytes() == edited
    # The old zip is replaced only if its stored digest shows that labkit wrote it.
    with zipfile.ZipFile(workbook / "submission.zip") as archive:
        assert archive.read("build_graph.py") == edited


@pytest.mark.slow
@pytest.mark.parametrize("lab", [LAB2, *LATER_LABS])
def test_a_solved_notebook_gets_full_marks(lab, workbook):
    assert_runs_with_full_marks(workbook, lab)


@pytest.mark.slow
@pytest.mark.parametrize(
    "lab", [lab for lab in POINTS if lab == LAB7 or has_changed(D3B2583 / f"{lab}.ipynb")]
)
def test_a_solved_notebook_of_the_second_release_gets_full_marks(lab, workbook):
    shutil.copy(D3B2583 / f"{lab}.ipynb", workbook)
    assert_runs_with_full_marks(workbook, lab)


@pytest.mark.slow
@pytest.mark.parametrize(
    "demo",
    list(filter(has_changed, [V1 / "demo.ipynb", D3B2583 / "demo.ipynb"])),
    ids=lambda path: path.parent.name,
)
def test_the_demo_runs_and_draws(demo, workbook):
    shutil.copy(demo, workbook)
    outputs = run(workbook / "demo.ipynb")
    assert sum("image/svg+xml" in output.get("data", {}) for output in outputs) >= 5


@pytest.mark.parametrize("name", POINTS)
def test_a_reopened_lab_goes_on_from_its_hints_and_keeps_its_predictions(name, workbook):
    record = workbook / ".progress" / f"{name}.json"
    released = read_json(record)
    (exercise,) = released["hints"]
    lab = labkit.start(name)
    assert "Hint 2 of" in repr(lab.hint(exercise))
    for prediction, choice in released["predictions"].items():
        lab.predict(prediction, choice)  # refused if the choice has gone
        lab.predict(prediction, "A")  # too late, since the outcome has been seen
        assert read_json(record)["predictions"][prediction] == choice
        lab.predict(prediction, "B")
    assert read_json(record)["predictions"] == released["predictions"]


def test_a_reopened_lab_reveals_a_prediction_without_asking_again(workbook):
    assert "As you predicted" in repr(labkit.start(LAB2).reveal("misspelt"))


def test_the_notebooks_the_zip_and_the_report_get_full_marks_from_the_grader(workbook, tmp_path):
    with_report = shutil.copytree(workbook / "submission", tmp_path / "with_report")
    shutil.copytree(V1 / "report", with_report, dirs_exist_ok=True)
    handed_in = {
        shutil.copy(V1 / f"{LAB1}.ipynb", tmp_path / "first.ipynb"): LAB1,
        shutil.copy(V1 / f"{LAB2}.ipynb", tmp_path / "second.ipynb"): LAB2,
        shutil.copy(D3B2583 / f"{LAB7}.ipynb", tmp_path / "seventh.ipynb"): LAB7,
        shutil.copy(V1 / "submission.zip", tmp_path / "zipped.zip"): LAB1,
        with_report: LAB1,
    }
    out = tmp_path / "grades"
    ran = python("-m", "labkit", "grade", *handed_in, "--out", out, "--seed", 5)
    assert (ran.code, ran.err) == (0, "")
    with (out / "grades.csv").open(encoding="utf-8", newline="") as table:
        header, *rows = csv.reader(table)
    assert header[:4] == ["submission", "lab", "score", "max_score"]
    assert sorted(row[:4] for row in rows) == sorted(
        [path.stem, lab, str(POINTS[lab]), str(POINTS[lab])] for path, lab in handed_in.items()
    )
    for path, lab in handed_in.items():
        assert_has_released_marks(read_json(out / path.stem / "results.json"), lab)


def test_a_new_report_on_the_same_graph_has_the_old_keys_headings_and_findings(workbook):
    assert cli("report", "submission/graph.onnx", "--out", "new").code == 0
    old, new = (read_json(workbook / name / "opt_report.json") for name in ("report", "new"))
    assert missing_keys(old, new) == []
    for key in ("schema", "nondefault_domains", "checker", "portable"):
        assert new[key] == old[key]
    assert new["equality"]["verdict"] == old["equality"]["verdict"]
    old, new = (
        (workbook / name / "opt_report.md").read_text("utf-8") for name in ("report", "new")
    )
    assert re.findall("(?m)^## .*", new) == re.findall("(?m)^## .*", old)
