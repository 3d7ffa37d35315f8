"""What `make test-windows` and `make test-arm` run. `make test` covers the same in more depth.

Starting Python takes seconds under emulation, so commands run in this process where they can.
"""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from labkit import labs, worker
from labkit.cli import COMMANDS
from labkit.course import sources
from tests.grading.support import grade
from tests.support import ROOT, cli, python

LAB1, LAB2 = labs.names()[:2]
GRAPH = "그래프 1.onnx"

# Each command, with words that it must print or write.
EXPECTED = {
    "build": (["built.onnx"], "built.onnx"),
    "nodes": ([GRAPH], '"Identity": 1'),
    "optimize": ([GRAPH, "basic", "기본.onnx"], '"nodes": ["Gemm", "Relu", "Mul"]'),
    "levels": ([GRAPH], '"FusedGemm": 1'),
    "fusion": ([GRAPH], '"added": ["FusedGemm"], "total": 2'),
    "equal": ([GRAPH, 3, 4], '"seed": 3, "rows": 4'),
    "portable": ([GRAPH], '"nondefault_domains": ["com.microsoft"]'),
    "report": ([GRAPH, "--out", "보고서", "--html", "--lang", "ko"], "## 무엇이 줄었나"),
    "passes": ([GRAPH], "GemmActivationFusion"),
    "ship": ([GRAPH, "shipped.onnx"], '"level": "ORT_ENABLE_BASIC", "verdict": "same"'),
    "check": ([GRAPH, "--expect", "FusedGemm=1"], '"ok": true'),
    "explore": ([GRAPH, "page.html"], "GemmActivationFusion"),
    "why": ([GRAPH, "--json"], '"missed": []'),
    "compare": ([GRAPH, "--json"], '"verdict": "same"'),
    "profile": ([GRAPH, "--json"], '"op_type": "FusedGemm"'),
    "bench": ([GRAPH, "--seconds", "0.2"], "ORT_ENABLE_ALL"),
    "ops": ([GRAPH], "MatMul"),
    "place": ([GRAPH, "--target", "nnapi", "--picture", "placed.svg"], "<svg"),
    "doctor": ([], sys.executable),
    "gradescope": (["--lab", "1"], "8 points"),
    "new": (["90_mine", "내 수업"], "lab90_mine"),
    "atlas": (["atlas.html"], "act here"),
}
ELSEWHERE = {"init", "lab", "grade"}  # they have tests of their own below
LEFT_OUT = {"slides"}  # it runs one more notebook


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with a name that needs both quoting and Unicode."""
    folder = tmp_path / "내 폴더"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="module")
def workbook(tmp_path_factory):
    """A workbook in which nbconvert has run the solutions of labs 1 and 2."""
    folder = tmp_path_factory.mktemp("workbook") / "내 폴더"
    assert cli("init", folder, "--solutions").code == 0
    command = ["-m", "nbconvert", "--execute", "--inplace", f"{LAB1}.ipynb", f"{LAB2}.ipynb"]
    ran = python(*command, cwd=folder, env={"LABKIT_SEED": "11", "LABKIT_STRICT": "1"})
    assert ran.code == 0, ran.err
    return folder


def test_no_command_is_forgotten():
    assert {*EXPECTED, *ELSEWHERE, *LEFT_OUT} == set(COMMANDS)


@pytest.mark.parametrize("command", EXPECTED)
def test_command(command, folder):
    args, words = EXPECTED[command]
    assert cli("build", GRAPH).code == 0
    ran = cli(command, *args)
    assert (ran.code, ran.err) == (0, "")
    written = [path for path in folder.rglob("*") if path.suffix in (".md", ".svg", ".html")]
    assert words in ran.out + "".join(path.read_text(encoding="utf-8") for path in written)
    assert not list(folder.rglob(".labkit-*"))


def test_the_real_command_prints_only_its_json_and_leaves_nothing(folder):
    shutil.copy(ROOT / "data" / "cnn.onnx", GRAPH)
    (folder / "temp").mkdir()
    temp = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder / "temp"))
    passes = python("-m", "labkit", "passes", GRAPH, env=temp).json["passes"]
    assert "ConvActivationFusion" in [each["name"] for each in passes]
    assert not list((folder / "temp").iterdir())


def test_a_crash_or_a_hang_ends_only_the_worker():
    with worker.Worker() as helper:
        assert helper.call(os._exit, 3).kind == "crash"
        pid = helper.call(os.getpid)
        process = psutil.Process(pid)
        assert helper.call(time.sleep, 600, seconds=0.2).kind == "hang"
        process.wait(30)


@pytest.mark.parametrize("name", [LAB1, LAB2])
def test_the_lab_gets_full_marks_and_draws_its_graphs(workbook, name):
    scores = json.loads((workbook / "scores" / f"{name}.json").read_bytes())
    assert scores["score"] == len(labs.find(name).exercises)
    cells = sources.read(workbook / f"{name}.ipynb")["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
    assert "lk-graph" in json.dumps(outputs)


def test_grading_lab_1s_zip(workbook):
    """Lab 1's notebook runs `labkit grade` on what it has written."""
    assert "submission.zip scores 8 of 8" in (workbook / f"{LAB1}.ipynb").read_text("utf-8")


def test_grading_a_notebook(folder):
    with zipfile.ZipFile("민지.zip", "w") as archive:
        archive.write(ROOT / "notebooks" / "solutions" / f"{LAB2}.ipynb", "Zoë.ipynb")
    grades = grade("민지.zip", out=folder / "grades")
    assert grades.scores == {"민지": len(labs.find(LAB2).exercises)}


def test_lab_serves_the_workbook(folder):
    env = os.environ | {"JUPYTER_RUNTIME_DIR": str(folder / "runtime")}
    command = [sys.executable, "-m", "labkit", "lab", "--no-browser", "--ip=127.0.0.1"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    server = subprocess.Popen(command, env=env, **quiet)
    try:
        for _ in range(240):
            time.sleep(0.5)
            if server.poll() is not None or list(folder.glob("runtime/*-open.html")):
                break
        (about,) = [json.loads(path.read_bytes()) for path in folder.glob("runtime/*.json")]
        address = f"{about['url']}api/{{}}?token={about['token']}"
        direct = build_opener(ProxyHandler({}))
        listing = json.load(direct.open(address.format("contents"), timeout=60))
        assert f"{LAB1}.ipynb" in [entry["name"] for entry in listing["content"]]
        direct.open(address.format("shutdown"), b"", timeout=60)
        assert server.wait(60) == 0
    finally:
        server.kill()
