"""A full disk or too little memory is the machine's fault, and never a finding about the model."""

import ast
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import labkit
from labkit import files
from labkit.course.exercise import Exercise, attempt
from labkit.errors import InputError, MachineError
from labkit.worker import Worker
from tests.cases import model
from tests.core.test_worker import posix, until
from tests.support import ROOT, cli, python

linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces these limits.")

# It runs each command under a limit, in a fork, so that the packages are imported only once.
LIMITED = """
import os, resource, sys, psutil
import labkit.cli.explain, labkit.cli.reporting, labkit.explain.check, labkit.views.divergence
from labkit import cli, worker

name, size, commands = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
if name == "RLIMIT_AS":
    size += psutil.Process().memory_info().vms
for command in commands:
    if (child := os.fork()) == 0:
        resource.setrlimit(getattr(resource, name), (size, size))
        worker.allow_fork()
        sys.exit(cli.main(command.split()))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
COPYING = ["ship M out", "optimize M all out", "compare M", "profile M", "place M"]
OPENING = [*COPYING, "report M --out out", "levels M", "equal M 0 2", "passes M", "check M"]
OPENING += ["fusion M", "portable M", "explore M out.html", "why M", "bench M M", "ops M"]


def dense(width):
    text = f"""g (float[N,{width}] x) => (float[N,{width}] y) {{
        i = Identity(x)  p = MatMul(i, W)  a = Add(p, b)  y = Relu(a) }}"""
    return model(text, W=np.eye(width, dtype="f"), b=np.ones(width, "f"))


def limited(name, size, commands, built, folder):
    onnx.save(built, folder / "M")
    # Under a size limit Python cuts its own .pyc files short, which breaks every later import.
    env = {"TMPDIR": str(folder), "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
    return python("-c", LIMITED, name, size, *commands, cwd=folder, env=env)


@linux
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "width", "commands", "word"),
    [
        ("RLIMIT_FSIZE", 2_000, 8, OPENING, "disk"),
        ("RLIMIT_FSIZE", 100_000, 256, COPYING, "disk"),
        ("RLIMIT_AS", 4_000_000, 8, OPENING, "memory"),
        ("RLIMIT_AS", 100_000_000, 4000, [*COPYING, "report M --out out", "check M"], "memory"),
    ],
)
def test_every_command_names_the_disk_or_the_memory(name, size, width, commands, word, tmp_path):
    ran = limited(name, size, commands, dense(width), tmp_path)
    assert ran.out.split() == ["1"] * len(commands), ran
    assert [word in line for line in ran.err.splitlines()] == [True] * len(commands), ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["M"]


def test_files_are_written_together_or_not_at_all(tmp_path):
    with pytest.raises(labkit.LabkitError, match="second"):
        files.write_together({tmp_path / "first": "text", tmp_path / "second": tmp_path / "gone"})
    assert not list(tmp_path.iterdir())


def test_a_model_that_never_has_the_memory_to_run_is_not_shipped(saved, tmp_path):
    text = """g (float[1] x) => (float[1] y) { big = Expand(x, size)  y = ReduceSum(big) }"""
    path = saved(model(text, size=np.array([2**58])))
    assert "not enough memory" in cli("ship", path, tmp_path / "out.onnx").refusal()


@posix
def test_a_worker_that_the_system_kills_is_no_finding():
    with Worker() as worker, pytest.raises(MachineError, match="memory"):
        worker.call(signal.raise_signal, signal.SIGKILL)


@linux
def test_an_absurd_demand_on_a_probing_input_is_no_fault_of_the_machine(tmp_path):
    # Only an axis of one row makes it ask for terabytes.
    text = """g (float[N,2] x) => (float[1] y) {
        n = Shape<end=1>(x)  lone = Equal(n, one)  size = Where(lone, huge, one)
        c = ConstantOfShape(size)  y = ReduceSum(c) }"""
    built = model(text, one=np.array([1]), huge=np.array([2**40]))
    ran = limited("RLIMIT_AS", 2**34, ["check M"], built, tmp_path)
    assert (ran.out.split()[-1], ran.err) == ("0", "")


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_ship_that_is_killed_while_it_writes_leaves_nothing(name, saved, tmp_path):
    path = saved(dense(8))
    code = f"""
import os, signal, sys
from labkit.cli import main

def kill_before_the_last_step(event, args):
    if event == "os.rename" and ".labkit-" in str(args[0]):
        os.kill(os.getpid(), signal.{name})

sys.addaudithook(kill_before_the_last_step)
main()
"""
    ran = python("-c", code, "ship", path, tmp_path / "out.onnx", env={"TMPDIR": str(tmp_path)})
    assert ran.code == -getattr(signal, name)
    until(lambda: list(tmp_path.iterdir()) == [path])


@linux
def test_a_full_disk_inside_an_answer_is_not_a_wrong_answer():
    exercise = Exercise("save", ("save",), lambda work, seed: work.call("save"))
    result = attempt(exercise, {"save": lambda: Path("/dev/full").write_bytes(b"model")}, 0)
    assert result.status == "not checked"
    assert "disk" in result.feedback.got


def test_released_programs_still_catch_both_kinds_of_error():
    assert issubclass(MachineError, labkit.LabkitError) and not issubclass(MachineError, InputError)
    assert type(pickle.loads(pickle.dumps(labkit.LabkitError("Bad.")))) is InputError


# These only show the sentence, raise it again, or go on without saving a learner's progress.
MAY_CATCH_BOTH = (
    "cli/__init__.py",
    "course/notebook.py",
    "progress_file.py",
    "collecting/filetree.py",
    "play/guard.py",
    "views/explorer/__init__.py",
    "views/explorer/widget.py",
    "views/netron/__init__.py",
    "handin/submission.py",
    "lab02_your_own_model/figures.py",
    "lab07_why_did_it_not_fuse/figures.py",
)


def test_no_other_code_can_catch_a_fault_of_the_machine():
    catching = []
    for path in [*ROOT.glob("labkit/**/*.py"), *ROOT.glob("notebooks/lessons/**/*.py")]:
        text = path.read_text(encoding="utf-8")
        if "LabkitError" not in text or path.as_posix().endswith((*MAY_CATCH_BOTH, "/errors.py")):
            continue
        for node in ast.walk(ast.parse(text)):
            named = []
            if isinstance(node, ast.ExceptHandler) and node.type:
                named = [node.type]
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress"):
                named = node.args
            elif isinstance(node, ast.ClassDef):
                named = node.bases
            if any("LabkitError" in ast.unparse(each) for each in named):
                catching.append(f"{path}:{node.lineno}")
    assert not catching, "Name InputError there, and not LabkitError."
