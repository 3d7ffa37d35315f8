"""A runtime that crashes, hangs or swells at one level is a finding, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys

import nbformat
import numpy as np
import onnx
import psutil
import pytest
from nbclient import NotebookClient

from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.sessions.evaluation import opened
from labkit.measure.sessions.runtime import SessionError
from tests.cases import model
from tests.core.test_worker import posix, running, until
from tests.faults import FAULTS
from tests.support import python

# Unoptimised, the costly arm is never taken. ConstantFolding computes it all the same.
COSTLY_ARM = """g (bool go) => (float[A,B,C,D] y) {
    y = If(go) <then_branch = costly () => (float[A,B,C,D] a) {
                    c = ConstantOfShape(size)  a = MaxPool<kernel_shape=[900,900]>(c) },
                else_branch = cheap () => (float[A,B,C,D] b) { b = Identity(dot) }> }"""
ENDLESS = """g (int64 turns, float[1] x) => (float[1] y) {
    y = Loop(turns, "", x) <body = step (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
        d = Identity(c)  b = Neg(a) }> }"""


def costly_arm(side):
    return model(COSTLY_ARM, size=np.array([1, 1, side, side]), dot=np.ones((1, 1, 1, 1), "f"))


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    """The model's path, and whether this runtime on this CPU really dies of it."""
    path = tmp_path_factory.mktemp("crash") / "crash.onnx"
    onnx.save(FAULTS["crashes_at_all"][0], path)
    code = "import sys, labkit, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"
    return path, python("-c", code, path).code not in (0, 1)


@pytest.mark.parametrize("command", ["levels", "equal 0 2", "optimize all out.onnx"])
def test_a_command_that_needs_the_level_names_it_and_the_pass(command, crashing, tmp_path):
    (path, crashes), (name, *rest) = crashing, command.split()
    ran = python("-m", "labkit", name, path, *rest, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    if not crashes:
        assert "crashed" not in ran.err
        return
    said = ran.refusal()
    assert all(words in said for words in ("ORT_ENABLE_ALL", "crashed", "NchwcTransformer"))
    assert list(tmp_path.iterdir()) == []


def test_a_kernel_lives_on(crashing, tmp_path):
    path, crashes = crashing
    cells = [f"import labkit; study = labkit.Study({str(path)!r}); study.history", "study.remedy"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook).execute(env=os.environ | {"TMPDIR": str(tmp_path)})
    shown = json.dumps([cell.outputs for cell in notebook.cells])
    assert ("the runtime crashed" in shown) == crashes
    assert "disabled_optimizers" in shown or not crashes
    until(lambda: not list(tmp_path.glob("labkit-*")))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("side", "limit", "words"),
    [(2000, {"LABKIT_TIMEOUT": "1.5"}, "no answer"), (9000, {"LABKIT_MEMORY_MB": "300"}, "memory")],
)
def test_a_hang_or_too_much_memory_is_a_finding(side, limit, words, saved, tmp_path):
    path, inputs = saved(costly_arm(side)), tmp_path / "inputs.npz"
    np.savez(inputs, go=False)
    ran = python("-m", "labkit", "report", path, "--out", tmp_path, "--inputs", inputs, env=limit)
    assert (ran.code, ran.err) == (0, "")
    found = json.loads((tmp_path / "opt_report.json").read_bytes())
    basic = found["levels"]["ORT_ENABLE_BASIC"]
    assert words in basic["error"] and basic["pass"] == "ConstantFolding"
    assert found["remedy"]["disabled_optimizers"] == ["ConstantFolding"]


def test_a_session_reopens_after_a_run_that_never_ends():
    x = np.ones(1, np.float32)
    with opened(load(model(ENDLESS)), Level.DISABLE_ALL) as session:
        with pytest.raises(SessionError) as refused:
            session.run({"turns": np.array(2**60), "x": x}, seconds=0.25)
        assert refused.value.stopped.kind == "hang"
        assert session.run({"turns": np.array(3), "x": x})["y"] == -1


@posix
def test_ctrl_c_ends_a_command_quietly_and_leaves_nothing(saved, tmp_path):
    path, temporary = saved(costly_arm(2000)), tmp_path / "tmp"
    temporary.mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "labkit", "optimize", path, "basic", tmp_path / "out.onnx"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        until(lambda: any(log.stat().st_size for log in temporary.rglob("log")))
        family = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(signal.SIGINT)
        assert (command.stderr.read(), command.wait()) == (b"", 130)
    assert family and not any(map(running, family))
    assert sorted(tmp_path.rglob("*")) == [path, temporary]


def test_place_goes_on_without_the_level_that_hangs(saved):
    ran = python("-m", "labkit", "place", saved(costly_arm(2000)), env={"LABKIT_TIMEOUT": "1.5"})
    assert (ran.code, ran.err) == (0, "") and "no answer" in ran.out
