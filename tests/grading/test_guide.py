"""The teacher's guide, followed: every command is read from the page and run."""

import csv
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from traitlets.config import Config

from docs import examples
from labkit import labs, needs
from labkit.course import sources
from tests.grading.support import LAB, STEPS, Grades, code, edit, hand_in, notebook, save
from tests.support import ROOT, cli, python, require

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name == "nt", reason="the guide's commands are for a Unix shell"),
]

GUIDE = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
SCRIPTS = sysconfig.get_path("scripts")
NBGRADER = needs.packages("nbgrader", ["nbgrader"], "nbgrader")


def blocks(heading):
    section = GUIDE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)


def environment(*first, **more):
    return (
        os.environ
        | {"PATH": os.pathsep.join([*map(str, first), SCRIPTS, os.environ["PATH"]])}
        | more
    )


def shell(commands, cwd, *first, code=0, **env):
    done = subprocess.run(
        ["bash", "-ec", commands],
        cwd=cwd,
        env=environment(*first, **env),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == code, done.stderr
    return done.stdout + done.stderr


def without_labkit(folder):
    """An environment with every package of this one but labkit. Returns its scripts' folder."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "others.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    return folder / "bin"


def nearly_right(release):
    """A released notebook with every answer filled in, and `fusion` filled in wrongly."""
    solved = {cell["id"]: cell["source"] for cell in notebook()["cells"]}
    for cell in release["cells"]:
        marks = cell["metadata"].get("nbgrader", {})
        if marks.get("solution"):
            cell["source"] = solved[marks["grade_id"]]
        if marks.get("grade_id") == "fusion-answer":
            cell["source"] = "def fusion(path):\n    return {}"
    return release


def test_no_command_on_the_page_is_left_out():
    found = {heading: len(blocks(heading)) for heading in re.findall("^## (.*)", GUIDE, re.M)}
    assert list(found.values()) == [1, 3, 2, 2, 1, 1, 2]
    assert GUIDE.count("```") == 2 * sum(found.values())
    for option in re.findall(r"--[a-z-]+", cli("grade", "--help").out):
        assert option == "--help" or option in GUIDE


def test_collect_and_grade(tmp_path):
    for example in examples.run_block(*blocks("Collect and grade"), tmp_path):
        assert example.is_current, "\n".join(["Run `python -m docs.examples`:", *example.real])
    assert Grades(tmp_path / "grades").scores == {"anne_lee": 8, "bo_kim": 7, "cy_sato": 8}
    marks = (tmp_path / "grades" / "gradebook.csv").read_text(encoding="utf-8").splitlines()
    assert marks == [f"Name,ID,{LAB}", "Ann Lee,1001,", "Bo Kim,1002,7", "Cy Sato,1003,8"]


def test_hand_out(tmp_path):
    copy, project, slides = blocks("Hand out")
    shell(copy + slides, tmp_path)
    assert "FusedGemm" in (tmp_path / "demo.html").read_text(encoding="utf-8")
    assert (tmp_path / "answers" / "demo.ipynb").is_file()
    with subprocess.Popen(
        [*shlex.split(project), "--no-browser"],
        cwd=tmp_path,
        env=environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    ) as server:
        started = any("is running at" in line for line in server.stderr)
        server.send_signal(signal.SIGTERM)
        server.communicate()
    assert started
    for folder, solved in {"handout": False, "answers": True}.items():
        assert sources.read(tmp_path / folder / f"{LAB}.ipynb") == notebook(solved)


def test_nbconvert_alone_and_its_strict_switch(tmp_path):
    plain, strict = blocks("With nbconvert alone")
    answers = nearly_right(notebook(solved=False))
    # The pictures are tested elsewhere, and take most of the time.
    answers["cells"] = [cell for cell in answers["cells"] if cell["metadata"]]
    answers["cells"].append(code("lab.finish()") | {"id": "last"})
    save(tmp_path / f"{LAB}.ipynb", answers)
    shell(plain, tmp_path)
    assert "Score: 7 of 8" in (tmp_path / f"{LAB}.html").read_text(encoding="utf-8")
    scores = tmp_path / "scores" / f"{LAB}.json"
    assert json.loads(scores.read_bytes())["score"] == 7
    scores.unlink()
    assert "still to do: fusion" in shell(strict, tmp_path, code=1)
    assert json.loads(scores.read_bytes())["score"] == 7


def nbgrader_scores(course):
    with (course / "grades.csv").open(encoding="utf-8") as table:
        return {
            r["student_id"]: (float(r["score"]), float(r["max_score"]))
            for r in csv.DictReader(table)
        }


def test_nbgrader(tmp_path):
    require(NBGRADER)
    make, mark = blocks("With nbgrader")
    shell(make, tmp_path)
    release = sources.read(tmp_path / "release" / "lab1" / f"{LAB}.ipynb")
    assert list(map(sources.source_of, release["cells"])) == [
        sources.source_of(cell) for cell in notebook(solved=False)["cells"]
    ]
    answers = nearly_right(release)
    next(cell for cell in answers["cells"] if cell["id"] == "fusion")["source"] = "True"
    save(tmp_path / "submitted" / "ann" / "lab1" / f"{LAB}.ipynb", answers)
    assert "converted to a float" not in shell(mark, tmp_path)
    assert nbgrader_scores(tmp_path) == {"ann": (7, 8)}


def test_the_solved_notebooks_are_sources_for_nbgrader_with_its_defaults(tmp_path):
    require(NBGRADER)
    shutil.copytree(ROOT / "notebooks" / "solutions", tmp_path / "source" / "all")
    save(tmp_path / "source" / "one" / f"{LAB}.ipynb", notebook())
    shell("nbgrader generate_assignment '*'", tmp_path)
    for name in labs.names():
        cells = sources.read(tmp_path / "release" / "all" / f"{name}.ipynb")["cells"]
        points = [cell["metadata"].get("nbgrader", {}).get("points", 0) for cell in cells]
        assert sum(points) == len(labs.find(name).exercises)
        assert "SOLUTION" not in json.dumps(cells)
    # Two steps keep nbgrader's own stubs, one of which raises at the top level of its cell.
    answers = sources.read(tmp_path / "release" / "one" / f"{LAB}.ipynb")
    for cell, solved in zip(answers["cells"], notebook()["cells"], strict=True):
        if not solved["id"].startswith(("graph-answer", "report-answer")):
            cell["source"] = solved["source"]
    save(tmp_path / "submitted" / "bo" / "one" / f"{LAB}.ipynb", answers)
    shell(
        "nbgrader autograde one --Execute.timeout=120; nbgrader export --assignment=one", tmp_path
    )
    assert nbgrader_scores(tmp_path) == {"bo": (6, 8)}


def autograde(archive, root):
    """Lay the zip out as Gradescope does, and run it where no other labkit is installed."""
    with zipfile.ZipFile(archive) as opened:
        assert opened.getinfo("run_autograder").external_attr >> 16 & 0o111
        opened.extractall(root / "source")
    shutil.copy(root / "source" / "run_autograder", root)
    (root / "results").mkdir()
    scripts = without_labkit(root / "source" / "venv")
    shell("python -c 'import labkit.cli'", root, scripts, code=1, PYTHONPATH="")
    shell("bash -n source/setup.sh; bash run_autograder", root)
    return json.loads((root / "results" / "results.json").read_bytes())


def test_gradescope(tmp_path):
    assert "8 points" in shell(*blocks("With Gradescope"), tmp_path)
    folder = hand_in(tmp_path / "one" / "submission")
    edit(folder / "optlevel.py", "RandomState", "default_rng")
    results = autograde(tmp_path / "autograder.zip", tmp_path / "one")
    assert results["score"] == 7
    assert [(t["name"], t["score"]) for t in results["tests"]] == [(s, s != "equal") for s in STEPS]
    pins = (tmp_path / "one" / "source" / "requirements.txt").read_text(encoding="utf-8")
    assert f"onnxruntime=={sys.modules['onnxruntime'].__version__}\n" in pins
    assert "torch" not in pins
    setup = (tmp_path / "one" / "source" / "setup.sh").read_text(encoding="utf-8")
    assert "--python '{}.{}' ".format(*sys.version_info) in setup

    save(tmp_path / "two" / "submission" / "essay.pdf", b"")
    results = autograde(tmp_path / "autograder.zip", tmp_path / "two")
    assert (results["score"], len(results["tests"])) == (0, 8)
    assert "no notebook" in results["output"]


def test_an_installed_wheel_writes_a_working_autograder(tmp_path):
    built = python("-m", "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
    assert built.code == 0, built.err
    scripts = without_labkit(tmp_path / "env")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(next(tmp_path.glob("env/lib/*/site-packages")))
    shell("python -m labkit gradescope", tmp_path, scripts, PYTHONPATH="")
    save(tmp_path / "root" / "submission" / "my lab.ipynb", notebook())
    assert autograde(tmp_path / "autograder.zip", tmp_path / "root")["score"] == 8


def test_an_autograder_installs_its_labs_extras_or_says_that_it_cannot(tmp_path):
    def member(name, *options):
        assert cli("gradescope", tmp_path / "a.zip", *options).code == 0
        with zipfile.ZipFile(tmp_path / "a.zip") as archive:
            return archive.read(name).decode()

    assert "torch" in member("requirements.txt", "--lab", 4)
    assert "ethos-u-vela" in member("requirements.txt", "--lab", 6)
    assert "ep-webgpu" in member("requirements.txt", "--lab", 5, "--skip-unavailable")
    assert "--setup" in cli("gradescope", tmp_path / "b.zip", "--lab", 3).refusal()
    script = save(tmp_path / "node.sh", b"echo node\r\n")
    assert member("more.sh", "--lab", 3, "--setup", script) == "echo node\n"
    assert "--seed 4" in member("run_autograder", "--seed", 4)
    assert ".zip" in cli("gradescope", script).refusal()


def test_github_classroom(tmp_path):
    (route,) = blocks("With GitHub Classroom")
    for learner, set_up in {"lab-ann": route, "lab-bo": ""}.items():
        work = save(tmp_path / learner / "workbook" / f"{LAB}.ipynb", notebook()).parents[1]
        save(work / "notebooks" / f"{LAB}.ipynb", notebook(solved=False))
        for place in ("notebooks/solutions", "tests/released/v1", "labkit"):
            save(work / place / f"{LAB}.ipynb", notebook())
        shutil.copy(ROOT / ".gitignore", work)
        commit = "git -c user.name=a -c user.email=a@example.org commit -qm work"
        shell(
            f"{set_up}\ngit init -q; git add .; {commit}; git clone -q . ../class/{learner}", work
        )
    said = shell("labkit grade class --out grades", tmp_path)
    assert Grades(tmp_path / "grades").scores == {"lab-ann": 8, "lab-bo": 0}
    assert "Only untouched notebooks were found for lab-bo. If the work came by git" in said


def test_jupyterhub(tmp_path):
    quieten, settings = blocks("On JupyterHub")
    scripts = without_labkit(tmp_path / "env")
    shell(quieten, tmp_path, scripts)
    page = tmp_path / "env" / "etc" / "jupyter" / "labconfig" / "page_config.json"
    assert "announcements" in page.read_text(encoding="utf-8")
    exec(settings, {"c": (config := Config())})
    spawner = config.Spawner
    save(scripts / "jupyterhub-singleuser", b'#!/bin/sh\necho started "$@"\n').chmod(0o755)
    said = shell(shlex.join([*spawner.cmd, *spawner.args]), tmp_path, scripts, HOME=str(tmp_path))
    assert said.endswith(f"started {' '.join(spawner.args)}\n")
    assert (tmp_path / Path(spawner.default_url).relative_to("/lab/tree")).is_file()
