"""The manual's commands, read from its pages and run. The teacher's guide has its own test."""

import os
import re
import shlex
import subprocess
import textwrap

import pytest

from docs import examples
from docs.examples import PAGES
from labkit import course, labs
from labkit.backends import vela, web
from labkit.cli import COMMANDS
from labkit.course.exercise import attempt
from tests.support import ROOT, cli, python, require

NEEDS = {"--target web": web.WEB, ".tflite": vela.VELA}
unix = pytest.mark.skipif(os.name == "nt", reason="the examples run in bash, on a terminal")


def blocks(page, language):
    found = re.findall(
        rf"^ *```{language}\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.M | re.S
    )
    return [textwrap.dedent(block) for block in found]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@unix
@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.name != "teaching.md" and blocks(p, "(?:console|sh)")],
    ids=lambda page: page.stem,
)
def test_the_examples_of_a_page(page, folder, monkeypatch):
    _, stale = examples.refreshed(page.read_text(encoding="utf-8"), folder)
    for example in stale:
        fix = f"`{example.command}` changed: run `python -m docs.examples {page.relative_to(ROOT)}`"
        assert example.shown == example.real, fix
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *args = shlex.split(line, comments=True)
        require(*(need for words, need in NEEDS.items() if words in line))
        examples.provide(line, folder)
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
            ran = python("-m", "labkit", *args) if "LABKIT_LESSONS" in os.environ else cli(*args)
            assert (program, ran.code, ran.err) == ("labkit", 0, ""), line


PRINTED = ["Share  Time    Node", "29.1%  980 µs  int8", "4.8%   9.5 µs  pool", "Error: 2.3e-07."]


@pytest.mark.parametrize(
    ("shown", "is_current"),
    [
        ("Share Time Node|5% 1.2 ms int8|  1%  3 s  pool|Error: 0.", True),
        ("Share Time Node|...", True),
        ("...|1% ... pool|...", True),
        ("Share ...|...|Error: -1,000.", True),
        ("Share Time Name|...", False),
        ("Share Node|...", False),
        ("...|5% 1 ms int4|...", False),
        ("...|5% 1 ms pool|5% 1 ms int8|...", False),
        ("Share Time Node|5% 1 ms int8|5% 1 ms pool", False),
        ("...|5% 1 ms pool", False),
        ("...|Error: 0.|Done.|...", False),
        ("", False),
    ],
)
def test_numbers_and_padding_may_vary_but_words_may_not(shown, is_current):
    lines = shown.split("|")
    real = examples.shortened(PRINTED, lines)
    assert examples.Example("labkit", lines, real).is_current == is_current
    assert real.count("...") == lines.count("...")
    assert examples.shortened(PRINTED, real) == real


def test_the_timers_verdict_may_vary():
    assert examples.match("0.4× (0.3 to 0.5)  faster", "1× (0 to 2) too noisy to tell")
    assert not examples.match("0.4× (0.3 to 0.5)  faster", "1× (0 to 2) baseline")


@unix
def test_an_example_shows_what_stays_on_a_terminal_and_the_exit_code(folder):
    command = r"test -t 2 && printf 'busy\r    \rsaid 5 ms to us\n' >&2; echo kept > file; exit 3"
    page = "Text\n```console\n$ {}\nsaid {} ... us\n$ echo $?\n{}\n$ cat file\n{}```\n"
    text, stale = examples.refreshed(page.format(command, "1 s", 1, ""), folder)
    assert text == page.format(command, "5 ms", 3, "kept\n")
    assert [example.command for example in stale] == ["echo $?", "cat file"]
    with pytest.raises(ValueError, match="exited 3"):
        examples.run_block(f"$ {command}\n", folder)


def test_the_python_example(folder):
    (example,) = blocks(ROOT / "docs" / "commands.md", "python")
    examples.provide(example, folder)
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
    shown = "".join(block for page in PAGES for block in blocks(page, "(?:console|sh)"))
    assert set(re.findall(r"^(?:\$ )?labkit (\w+)", shown, re.M)) == set(COMMANDS)
    for page in PAGES:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)


@pytest.mark.parametrize("page", ["README.md", "notebooks/00_start_here.ipynb"])
def test_the_labs_are_listed_with_their_own_times(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for name in labs.names():
        assert re.search(rf"{name}\.ipynb\).*\| {labs.find(name).lesson['minutes']} \|", text), name
