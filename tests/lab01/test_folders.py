"""The same checks on a folder of five files, and `labkit build`."""

import json
import shutil
import unicodedata

import onnx
import pytest
from labkit.labs.lab01_six_nodes_to_two import HAND_IN, LAB
from labkit.labs.lab01_six_nodes_to_two.checks.probes import probe

from labkit.report.wording import HEADINGS
from tests.lab01.support import check_folder, lost, write_submission
from tests.support import cli, python

COMMANDS = ["nodes", "optimize", "levels", "fusion", "equal", "portable"]


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    return write_submission(tmp_path_factory.mktemp("right"))


@pytest.fixture
def folder(right, tmp_path):
    return shutil.copytree(right, tmp_path / "과제 1")


def replace(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def test_the_notebooks_own_folder_gets_full_marks_and_is_left_as_it_was(folder):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert lost(folder) == []
    assert before == {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("name", "steps"),
    list(
        zip(
            HAND_IN, [["graph"], ["graph", "report"], COMMANDS, ["report"], ["report"]], strict=True
        )
    ),
)
def test_a_missing_file_costs_the_steps_that_need_it(folder, name, steps):
    (folder / name).unlink()
    assert lost(folder) == steps
    assert check_folder(folder, steps[0]).status == "not attempted"


@pytest.mark.parametrize(
    ("old", "new", "step", "words"),
    [
        ("first.shape[1]", "6", "equal", "invalid dimensions"),
        ("return 2", "return 0", "nodes", "exit code 2"),
        ("sorted(source - set(op_types))", "1 / 0", "fusion", "ZeroDivisionError"),
        (
            "def levels(path):",
            "def levels(path):\n    open('x.log', 'w').close()",
            "levels",
            "x.log",
        ),
    ],
)
def test_a_broken_command_costs_only_its_own_step(folder, old, new, step, words):
    replace(folder / "optlevel.py", old, new)
    assert lost(folder) == [step]
    assert words in repr(check_folder(folder, step))
    assert "Traceback" not in repr(check_folder(folder, step))


@pytest.mark.parametrize("content", [b"", b"<html>", b"\x08\x08\x3a\xff"])
def test_a_graph_that_is_not_one_is_wrong_and_says_so(folder, content):
    (folder / "graph.onnx").write_bytes(content)
    assert check_folder(folder, "graph").message == "The graph cannot be read."
    assert check_folder(folder, "report").message.endswith("cannot be repeated.")


def saved_as(text):
    yield text.encode("utf-8-sig")
    yield text.replace("\n", "\r\n").encode("utf-16")
    yield text.replace("\n", "\r").encode()
    yield text.encode("utf-16-le")
    yield text.encode("utf-16-be")
    yield unicodedata.normalize("NFD", text).encode()


@pytest.mark.parametrize(("lang", "legacy"), [("en", "cp1252"), ("ko", "cp949"), ("ja", "cp932")])
def test_labkits_own_graph_and_report_pass_however_they_are_saved(folder, lang, legacy):
    assert cli("build", folder / "graph.onnx", "--seed", 5).code == 0
    assert cli("report", folder / "graph.onnx", "--out", folder, "--lang", lang).code == 0
    assert check_folder(folder, "graph")
    paths = [folder / "opt_report.json", folder / "opt_report.md"]
    texts = [path.read_text(encoding="utf-8") for path in paths]
    forms = [[*saved_as(text), text.encode(legacy, errors="replace")] for text in texts]
    for contents in zip(*forms, strict=True):
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        assert check_folder(folder, "report"), contents


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["portable"], True),
        (["portable"], 0),
        (["nondefault_domains"], []),
        (["levels", "ORT_ENABLE_BASIC", "nodes"], ["Gemm", "Mul"]),
        (["levels", "ORT_ENABLE_ALL", "count"], {"FusedGemm": 2}),
        (["equality", "max_abs_diff"], 0.01),
        (["equality", "max_abs_diff"], float("nan")),
        (["equality", "seed"], -1),
        (["equality", "rows"], 10**9),
        (["equality"], None),
    ],
)
def test_a_report_that_a_fresh_measurement_contradicts_fails(folder, path, value):
    report = inner = json.loads((folder / "opt_report.json").read_bytes())
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    (folder / "opt_report.json").write_text(json.dumps(report), encoding="utf-8")
    found = check_folder(folder, "report")
    assert found.status == "wrong" and "could not use" not in found.message


@pytest.mark.parametrize(
    ("words", "passes"),
    [("six nodes", True), ("노드6개", True), ("６個", True), ("nodes: 6.", True), ("16", False),
     ("1e-6", False), ("6.5", False), ("sixty", False)],
)  # fmt: skip
def test_the_count_before_must_be_stated(folder, words, passes):
    replace(folder / "opt_report.md", "6 nodes", words)
    assert bool(check_folder(folder, "report")) == passes


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ("No. The", "Yes. The", False),
        ("Yes. The", "No. The", False),
        ("No. The", "It is portable according to the checker. Really it is blocked. The", True),
    ],
)
def test_a_yes_or_no_is_checked_where_it_is_present(folder, old, new, passes):
    replace(folder / "opt_report.md", old, new)
    assert bool(check_folder(folder, "report")) == passes


def test_a_right_folder_needs_no_probe_that_was_not_prepared(folder):
    probe.cache_clear()
    LAB.hand_in.prepare(0)
    prepared = probe.cache_info().misses
    assert lost(folder) == [] and probe.cache_info().misses == prepared


def test_the_scripts_run_in_a_python_without_labkit(folder, tmp_path):
    (folder / "labkit.py").write_text("raise ImportError", encoding="utf-8")
    assert python(folder / "build_graph.py", cwd=tmp_path).code == 0
    assert (tmp_path / "graph.onnx").read_bytes() == (folder / "graph.onnx").read_bytes()
    ran = python(folder / "optlevel.py", "fusion", "graph.onnx", cwd=tmp_path)
    assert ran.json == cli("fusion", folder / "graph.onnx").json


def test_build_writes_six_nodes_whose_weights_follow_the_seed(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, seed in zip(paths, (1, 1, 2), strict=True):
        assert len(cli("build", path, "--seed", seed).json["nodes"]) == 6
    assert paths[0].read_bytes() == paths[1].read_bytes() != paths[2].read_bytes()
    onnx.checker.check_model(paths[0].read_bytes(), full_check=True)


def test_build_refuses_bad_input_and_writes_nothing(tmp_path):
    assert "does not exist" in cli("build", tmp_path / "no" / "g.onnx").refusal()
    assert "is a folder" in cli("build", tmp_path).refusal()
    assert "out of range" in cli("build", tmp_path / "g.onnx", "--seed", 2**32).refusal()
    cli("build", tmp_path / "g.onnx", "--seed", "x").refusal(2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("lang", "form"),
    [
        ("en", "{n}. {heading}?"),
        ("en", "**Part {n}: {upper}**"),
        ("en", "({letter}) {heading} ##"),
        ("ko", "{n}) {heading}?"),
        ("ja", "{n}．{heading}？"),
    ],
)
def test_headings_match_whatever_their_case_numbering_or_question_mark(folder, lang, form):
    assert cli("report", folder / "graph.onnx", "--out", folder, "--lang", lang).code == 0
    text = (folder / "opt_report.md").read_text(encoding="utf-8")
    for n, heading in enumerate(HEADINGS[lang], 1):
        dressed = form.format(n=n, letter=" abcd"[n], heading=heading, upper=heading.upper())
        text = text.replace(f"## {heading}", f"## {dressed}")
    (folder / "opt_report.md").write_text(text, encoding="utf-8")
    assert check_folder(folder, "report")
