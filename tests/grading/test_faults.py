"""When the grader's own code or machine fails, it exits 1 and nobody loses a mark."""

import os
from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from labkit.course.result import MARKS, CheckResult, Feedback
from labkit.grading.collecting.lab_work import Version
from labkit.grading.running import preload, sandbox
from labkit.grading.running.grader_faults import ReferenceRuns
from labkit.grading.running.task import END, Settings, Task
from tests.grading import support
from tests.grading.cases import ONE, TWO, notebook
from tests.grading.support import LAB, save, zipped
from tests.support import python

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the faults are set up before a fork")

EARLIER = b"submission,lab,score,max_score\nann,01_six_nodes_to_two,8,8\n"
BROKEN_CHECK = """
from labkit import labs
def check(work, seed):
    return {}
object.__setattr__(labs.find("01_six_nodes_to_two").exercise("fusion"), "check", check)
"""
# As on a full disk, a write past this size fails.
SMALL_FILES = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0}))"
FAULTS = {
    "a NameError in a check": (BROKEN_CHECK.format("misspelt"), "ann.ipynb", "NameError"),
    "any error in a check": (BROKEN_CHECK.format("[][1]"), "ann.ipynb", "reference answer"),
    "no room to prepare": (SMALL_FILES.format(2000), "ann.ipynb", "could not start on 01_"),
    "no room to copy": (SMALL_FILES.format(2000), "two.ipynb", "File too large"),
    "no room to unpack": (SMALL_FILES.format(2000), "ann.zip", "cannot be unpacked"),
    "a disk nearly full": (
        "from labkit.grading.running import grader_faults; grader_faults.MIN_FREE = 2**60",
        "ann.ipynb",
        "no space left",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_our_fault_is_named_and_leaves_the_earlier_grades(fault, tmp_path):
    set_up, given, cause = FAULTS[fault]
    save(tmp_path / "ann.ipynb", notebook(ONE))
    save(tmp_path / "two.ipynb", notebook(TWO))
    save(tmp_path / "ann.zip", zipped({ONE: notebook(ONE)}))
    table = save(tmp_path / "out" / "grades.csv", EARLIER)
    program = f"import sys, labkit.cli\n{set_up}\nsys.exit(labkit.cli.main())"
    said = python("-B", "-c", program, "grade", tmp_path / given, "--out", table.parent).refusal()
    assert cause in said
    assert [(path, path.read_bytes()) for path in table.parent.iterdir()] == [(table, EARLIER)]


@pytest.mark.parametrize(
    ("message", "feedback", "with_reference"),
    [
        ("Code cell 3 raised an error, and was stopped. Errno", Feedback(), False),
        ("Any words.", Feedback(got="KeyError: 'x'", error="KeyError"), False),
        ("It is still running.", Feedback(failed_cells=(("Any label", "No."),)), False),
        ("Any words.", Feedback(error="KeyError", timed_out=True), True),
        ("Any words.", Feedback(got="OSError: [Errno 24]", error="OSError"), True),
    ],
)
def test_the_reference_runs_again_by_fields_and_not_by_wording(message, feedback, with_reference):
    def task(result):
        version = Version(LAB, "notebook", ("ann",))
        return Task(version, ["graph"], Settings(0), {(END, "graph"): result})

    references = ReferenceRuns()
    references.require_pass(task(CheckResult("graph", "passed", "")))
    failed = task(CheckResult("graph", "wrong", message, feedback))
    assert (references.task_for(failed) is not None) == with_reference


@pytest.mark.parametrize("status", MARKS)
def test_a_quick_run_stands_only_if_all_passed_or_nothing_was_changed(status, tmp_path):
    def needs_a_full_run(*added):
        cells = [*support.notebook(solved=False)["cells"], *map(support.code, added)]
        files = {ONE: save(tmp_path / ONE, {"cells": cells})}
        checked = {(END, "graph"): CheckResult("graph", status, "")}
        task = Task(Version(LAB, "notebook", ("ann",), files), ["graph"], Settings(0), checked)
        assert not task.in_full().needs_a_full_run
        return task.needs_a_full_run

    assert not needs_a_full_run()
    assert needs_a_full_run("x = 1") == (status != "passed")


AS_VERSION = """
import contextlib, os, pathlib, sys
from labkit.grading.running import sandbox
sandbox._landlock_version, sandbox.ALWAYS_WRITABLE = lambda: int(sys.argv[1]), ()
sandbox.confine(pathlib.Path("inside"))
with contextlib.suppress(PermissionError):
    os.truncate("outside", 0)
with contextlib.suppress(PermissionError):
    open("outside", "a").write("more")
print(sandbox.can_confine())
"""


@pytest.mark.parametrize(("version", "left"), [(2, b""), (3, b"kept")])
def test_the_sandbox_claims_to_protect_files_only_where_it_stops_truncation(
    version, left, tmp_path
):
    """The rules for an older Landlock are given to this kernel, which then acts as that one does."""
    (tmp_path / "inside").mkdir()
    outside = save(tmp_path / "outside", b"kept")
    if not sandbox.can_confine():
        pytest.skip("needs Landlock of Linux 6.2 or newer")
    claimed = python("-c", AS_VERSION, version, cwd=tmp_path).out.strip()
    assert (outside.read_bytes(), claimed) == (left, str(bool(left)))


def test_the_modules_to_preload_exist():
    """`preload` skips a module that it cannot import, so a stale name would only be slow."""
    assert all(map(find_spec, (*preload.COMMON_MODULES, *preload.NOTEBOOK_MODULES)))


# The shortage ends once the reference answer has been run.
RECOVERS = """
import os, sys, labkit.cli
from labkit.grading.running.grader_faults import ReferenceRuns
require_pass = ReferenceRuns.require_pass
ReferenceRuns.require_pass = lambda *args: (require_pass(*args), os.environ.update(RECOVERED="1"))
sys.exit(labkit.cli.main())
"""
SHORTAGES = """
    import errno, os
    if "RECOVERED" not in os.environ:
        if sys.argv[1] == "nodes":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if sys.argv[1] == "levels":
            os.kill(os.getpid(), 9)
    if sys.argv[1] == "fusion":
        bytearray(2**60)
    print(json"""


@pytest.mark.slow
def test_a_shortage_costs_a_mark_only_if_the_work_causes_it(tmp_path):
    folder = support.hand_in(tmp_path / "ann")
    support.edit(folder / "optlevel.py", "    print(json", SHORTAGES)
    ran = python("-c", RECOVERS, "grade", folder, "--out", tmp_path / "out")
    assert (ran.code, ran.err) == (0, "")
    assert list(support.Grades(tmp_path / "out").lost("ann")) == ["fusion"]


@pytest.mark.slow
def test_a_graph_too_large_for_any_machine_does_not_stop_the_grading(tmp_path):
    folder = support.hand_in(tmp_path / "ann")
    built = onnx.load(folder / "graph.onnx")
    built.graph.node[-1].output[0] = "small"
    built.graph.initializer.append(onnx.numpy_helper.from_array(np.array([2**54, 1, 1]), "size"))
    built.graph.node.extend(
        [
            onnx.helper.make_node("Expand", ["small", "size"], ["large"]),
            onnx.helper.make_node("ReduceMax", ["large"], ["y"], axes=[0], keepdims=0),
        ]
    )
    onnx.save(built, folder / "graph.onnx")
    assert "more memory" in support.grade(folder, out=tmp_path / "out").lost("ann")["report"]
