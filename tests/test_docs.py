"""The manual's commands, read from its pages and run. The teacher's guide has its own test."""

import re
import shlex
import shutil
import subprocess
import textwrap

import numpy as np
import pytest

from labkit import course, labs
from labkit.backends import vela, web
from labkit.cli import COMMANDS
from labkit.course.exercise import attempt
from tests.support import ROOT, cli, python, require

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {"--target web": web.WEB, ".tflite": vela.VELA}


def blocks(page, language):
    found = re.findall(
        rf"^ *```{language}\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.M | re.S
    )
    return [textwrap.dedent(block) for block in found]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, holding the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    for name, source in {"model": "transformer", "old": "cnn", "new": "cnn"}.items():
        shutil.copy(ROOT / "data" / f"{source}.onnx", f"{name}.onnx")
    shutil.copy(ROOT / "data" / "delegates" / "int8.tflite", "model.tflite")
    np.savez("inputs.npz", input_ids=np.array([[5, 6, 7]]))
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(
    "block",
    [block for page in PAGES if page.name != "teaching.md" for block in blocks(page, "sh")],
    ids=lambda block: "_".join(block.split()[:2]),
)
def test_shell_examples(block, folder, monkeypatch):
    for line in block.splitlines():
        program, *args = shlex.split(line, comments=True)
        require(*(need for words, need in NEEDS.items() if words in line))
        if program == "make":  # these tests run under make, so only ask what it would do
            assert (
                subprocess.run(["make", "-n", *args], cwd=ROOT, capture_output=True).returncode == 0
            )
        elif program == "export":
            monkeypatch.setenv(*args[0].replace("$PWD", str(folder)).split("=", 1))
        elif args[0] == "lab":  # the browser tests start it for real
            assert cli("lab", "--help").code == 0
        else:
            # A teacher's lab, once imported, would stay among this process's labs.
            ran = python("-m", "labkit", *args) if "LABKIT_LESSONS" in block else cli(*args)
            assert (program, ran.code, ran.err) == ("labkit", 0, ""), line


def test_the_python_example(folder):
    (example,) = blocks(ROOT / "docs" / "commands.md", "python")
    exec(example, {})
    assert all((folder / name).exists() for name in ("picture.svg", "report", "shipped.onnx"))


def test_the_example_lab():
    (example,) = blocks(ROOT / "docs" / "authoring.md", "python")
    names = {"__file__": "lab99_name/__init__.py"}
    exec(example, names)
    (exercise,) = names["LAB"].exercises
    assert attempt(exercise, {"double": lambda n: n + n}, 5)
    assert not attempt(exercise, {"double": lambda n: n}, 5)


def test_the_authors_page_names_all_that_the_front_door_offers():
    page = (ROOT / "docs" / "authoring.md").read_text(encoding="utf-8")
    assert [name for name in course.__all__ if not re.search(rf"`{name}\b", page)] == []


def test_every_command_is_shown_and_every_link_leads_somewhere():
    examples = "".join(block for page in PAGES for block in blocks(page, "sh"))
    assert set(re.findall(r"^labkit (\w+)", examples, re.M)) == set(COMMANDS)
    for page in PAGES:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)


@pytest.mark.parametrize("page", ["README.md", "notebooks/00_start_here.ipynb"])
def test_the_labs_are_listed_with_their_own_times(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for name in labs.names():
        assert re.search(rf"{name}\.ipynb\).*\| {labs.find(name).lesson['minutes']} \|", text), name
