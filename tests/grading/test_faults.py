"""When the grader's own code or machine fails, it exits 1 and nobody loses a mark."""

import os
from importlib.util import find_spec

import pytest

from labkit.course.result import CheckResult, Feedback
from labkit.grading.collecting.lab_work import Version
from labkit.grading.running import preload
from labkit.grading.running.grader_faults import ReferenceRuns
from labkit.grading.running.task import Settings, Task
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
    ("message", "feedback", "in_full", "with_reference"),
    [
        ("Code cell 3 raised an error, and was stopped. Errno", Feedback(), False, False),
        ("Any words.", Feedback(got="KeyError: 'x'", error="KeyError"), True, False),
        ("It is still running.", Feedback(failed_cells=(("Any label", "No."),)), True, False),
        ("Any words.", Feedback(error="KeyError", timed_out=True), False, True),
        ("Any words.", Feedback(got="OSError: [Errno 24]", error="OSError"), True, True),
    ],
)
def test_what_runs_again_depends_on_fields_and_not_on_wording(
    message, feedback, in_full, with_reference
):
    def task(result):
        return Task(Version(LAB, "notebook", ("ann",)), ["graph"], Settings(0), [result])

    references = ReferenceRuns()
    references.require_pass(task(CheckResult("graph", "passed", "")))
    failed = task(CheckResult("graph", "wrong", message, feedback))
    assert failed.needs_a_full_run == in_full
    assert (references.task_for(failed) is not None) == with_reference


def test_the_modules_to_preload_exist():
    """`preload` skips a module that it cannot import, so a stale name would only be slow."""
    assert all(map(find_spec, (*preload.COMMON_MODULES, *preload.NOTEBOOK_MODULES)))
