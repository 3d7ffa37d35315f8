"""Tells the grader's own faults from a learner's. Ours stop the run, and cost nobody a mark.

A broken library or an overloaded machine makes a right answer fail just as a wrong one does. So
when an exercise is lost, the lab's solved notebook is graded on it too, with the same seed, limits
and sandbox. If that reference run fails as well, the fault is ours. If it passes, the disk or
the memory may only have recovered, so work that ran short of either is tried once more.
"""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from labkit import labs
from labkit.course.result import CheckResult, Feedback
from labkit.course.sources import solved_path
from labkit.errors import LabkitError, one_line
from labkit.grading.collecting.lab_work import Version
from labkit.grading.running.task import Task
from labkit.worker.resources import DISK_ERRORS, NO_MEMORY, NO_THREAD

MIN_FREE = 8 * 2**20  # bytes; no check writes as much

# How Python and C++ name the errors that come and go with the state of the machine. They reach us
# as text, since a learner's script runs in another process.
_SYSTEM_ERROR = re.compile(r"Errno|WinError")
_SHORTAGE = re.compile(
    rf"MachineError|MemoryError|SIGKILL|{NO_MEMORY.pattern}|{NO_THREAD.pattern}"
    rf"|(Errno|SystemError :) ({'|'.join(map(str, DISK_ERRORS))})\b",
    re.IGNORECASE,
)


def check_space(scratch: Path) -> None:
    """Stop if the disk is nearly full, since that can make a right answer fail in many ways."""
    if shutil.disk_usage(scratch).free < MIN_FREE:
        raise LabkitError(
            f"There is no space left on the disk of {scratch.parent}, where the work is run, "
            "so grading stopped; free some, or set TMPDIR to another folder."
        )


def cannot_start(work: str, why: str) -> LabkitError:
    return LabkitError(
        f"The grader could not start on {work} ({why.rstrip('.')}); the fault is not "
        "a learner's, so check the free space, run `labkit doctor`, and grade again."
    )


class ReferenceRuns:
    """Decides when the reference answer must be run, and remembers the exercises that it passed."""

    def __init__(self) -> None:
        self._passed: set[tuple[str, str]] = set()

    def task_for(self, task: Task) -> Task | None:
        """A task that runs the reference on the exercises that `task` lost, or None if not needed.

        One pass of an exercise usually serves the whole class. It is run again after a crash, a
        timeout or an error of the operating system, since the machine's state may have changed.
        """
        lab = task.version.lab
        for result in task.results:
            if result.status == "not checked":
                raise _grader_error(
                    lab, f"the check of {'/'.join(task.version.location[-2:])}", result
                )
        # In a teacher's lab, a misspelt name in a check makes every answer look not attempted.
        doubtful = ("wrong", "not attempted") if labs.is_teachers(lab) else ("wrong",)
        names = [
            result.exercise
            for result in task.results
            if (task.stopped and not result)
            or (result.status in doubtful and (lab, result.exercise) not in self._passed)
            or _is_transient(result.feedback)
        ]
        path = solved_path(lab)
        reference = Version(lab, "notebook", ("the reference answer",), {path.name: path})
        short = not task.retried and any(
            _mentions(_SHORTAGE, result.feedback) for result in task.results if not result
        )
        again = replace(task.in_full(), retried=True) if short else None
        return Task(reference, names, task.settings, then=again) if names else None

    def require_pass(self, reference_task: Task) -> None:
        """Raise LabkitError, which stops the grading, if the reference failed an exercise."""
        for result in reference_task.results:
            if not result:
                raise _grader_error(reference_task.version.lab, "the reference answer", result)
            self._passed.add((reference_task.version.lab, result.exercise))


def _is_transient(feedback: Feedback) -> bool:
    """Whether the machine may have caused the failure, so that an earlier pass proves nothing."""
    errors = (_SYSTEM_ERROR, _SHORTAGE)
    return feedback.timed_out or any(_mentions(error, feedback) for error in errors)


def _mentions(error: re.Pattern[str], feedback: Feedback) -> bool:
    return any(
        map(error.search, [feedback.got or "", *(text for _, text in feedback.failed_cells)])
    )


def _grader_error(lab: str, what: str, result: CheckResult) -> LabkitError:
    lines = [result.message, *(text for _, text in replace(result.feedback, cause=None).lines)]
    advice = "see `labkit doctor`, or raise --seconds or --memory"
    if labs.is_teachers(lab) and not result.feedback.timed_out:
        advice = "correct the check or the solved notebook"
    return LabkitError(
        f"Grading stopped, because {what} fails on this machine in `{result.exercise}` of {lab} "
        f"({one_line(' '.join(lines), 600).rstrip('.')}); the fault is not a learner's, "
        f"so {advice}."
    )
