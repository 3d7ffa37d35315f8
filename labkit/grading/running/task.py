"""A task checks the exercises of one version of a learner's work, in a process of its own.

There is one rule for a notebook: an exercise earns its point if it passes where the notebook calls
`lab.finish()`, or at the notebook's end. Each of those places is a *checkpoint*.

The life of a task has these stages. The file that does each is in brackets.

1. Start [scheduler]. The task gets a new process and an empty folder.
2. Isolate [task_process, sandbox]. The process copies the work there, and gives up writing
   elsewhere.
3. Run [notebook_runner]. A notebook's statements run one by one. A hand-in folder skips this
   stage, because its checks start its scripts themselves [script_runner].
4. Check [task_process]. At each checkpoint, the exercises are checked in that same process.
5. Resume [scheduler]. If the process crashed or passed a limit, a new one starts at stage 1 and
   keeps the results so far. It skips the statement that was running. If a check was running,
   that exercise is wrong at that checkpoint.
6. Run in full [scheduler]. The first run is a quick one, which skips the lesson's own calls of
   labkit. If an exercise is still not passed, the task starts again and makes those calls.
7. Confirm [grader_faults]. Before a lost mark counts, the reference answer must pass that exercise.
   If the disk or the memory may have cost the mark, the learner's work then gets a second try.

The process may die at any moment, so it returns nothing. It appends a line to its journal before
each statement and around each check, and the scheduler reads those lines as they come:

    [TOKEN, "statement", 3, 0]              about to run the first statement of code cell 3
    [TOKEN, "check", CHECKPOINT, EXERCISE]  about to check an exercise
    [TOKEN, "result", CHECKPOINT, EXERCISE, STATUS, MESSAGE, FEEDBACK]
    [TOKEN, "paused"]                       a script is still running, so go on in a new process
    [TOKEN, "done"]                         nothing is left to check
    [TOKEN, "fault", ERROR]                 labkit's own code raised an error
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from labkit import labs
from labkit.course.exercise import Exercise
from labkit.course.result import CheckResult, Feedback, Status
from labkit.errors import MachineError, one_line
from labkit.grading.collecting.lab_work import Version, cells_of
from labkit.grading.running.given_code import given_code

MAX_LINE = 2**18  # of the journal
END = "end"  # the last checkpoint, and the only one of a hand-in folder


@dataclass(frozen=True)
class Settings:
    """`seconds` replaces every exercise's own limit. `memory` is in MB, for each task."""

    seed: int
    jobs: int = 1
    seconds: float | None = None
    memory: int = 2048
    fork: bool = False
    private_tmp: bool = False


@dataclass(frozen=True)
class Task:
    """The exercises to check in one version, and what its earlier processes achieved.

    Args:
        version: The work to check.
        names: The exercises, in order.
        settings: The seed and the limits.
        checked: The results of this run so far, by checkpoint and exercise.
        fatal: For the position of each statement that ended a process, the reason.
        stopped: Whether any of its processes crashed or was stopped.
        done: Whether this run has nothing left to check.
        quick_results: The results of the quick run, once that is over.
        retried: Whether this is the second try, after what may have been the machine's fault.
        then: For a reference run, the second try that follows if it passes.
    """

    version: Version
    names: Sequence[str]
    settings: Settings
    checked: Mapping[tuple[str, str], CheckResult] = field(default_factory=dict)
    fatal: Mapping[tuple[int, int], str] = field(default_factory=dict)
    stopped: bool = False
    done: bool = False
    quick_results: Sequence[CheckResult] = ()
    retried: bool = False
    then: "Task | None" = None

    @property
    def quick(self) -> bool:
        return not self.quick_results

    @property
    def exercises(self) -> list[Exercise]:
        found = map(labs.find(self.version.lab).exercise, self.names)
        return [replace(each, seconds=self.settings.seconds or each.seconds) for each in found]

    @property
    def results(self) -> list[CheckResult]:
        """The result that counts for each exercise: a pass, or else the latest attempt."""
        in_order = [*self.quick_results, *self.checked.values()]
        ranked = sorted(in_order, key=lambda each: (bool(each), each.status != "not attempted"))
        best = {result.exercise: result for result in ranked}
        return [best[name] for name in self.names if name in best]

    @property
    def pending(self) -> list[str]:
        """The exercises that have neither passed, nor been checked at the end of this run."""
        passed = {result.exercise for result in self.results if result}
        return [n for n in self.names if n not in passed and (END, n) not in self.checked]

    @property
    def needs_a_full_run(self) -> bool:
        """Whether a quick run left an exercise unpassed in a notebook that a learner has changed.

        "Not attempted" counts too, because an answer may be defined only after a skipped call.
        """
        if not self.quick or self.version.kind != "notebook" or all(self.results):
            return False
        given = given_code(self.version.lab).cells
        return any(
            cell.code.strip() not in given for cell in cells_of(*self.version.files.values())
        )

    def in_full(self) -> Self:
        """The task for the full run. It keeps the passes, and retries what ended a process."""
        return replace(self, checked={}, fatal={}, done=False, quick_results=self.results)

    @property
    def statement_seconds(self) -> float:
        exercises = labs.find(self.version.lab).exercises
        return self.settings.seconds or max(exercise.seconds for exercise in exercises)


class Journal:
    """The scheduler's reader of the journal in `home`, with the state that its lines add up to.

    The learner's code could write to the file too, so only lines with the secret `token` count.
    """

    def __init__(self, task: Task, home: Path, token: str) -> None:
        self._token = token
        self._file = (home / "journal").open("w+b")
        self.checked = dict(task.checked)
        self.stage = "starting"  # then "statement", "check", "paused" or "done"
        self.position: Any = ()  # of the statement, or the check's checkpoint and exercise
        self.steps = 0  # how many statements and checks have begun
        self.fault = ""  # an error in labkit's own part

    def read(self) -> bool:
        """Apply the new lines, and return whether another statement or check has begun."""
        before = self.steps
        while (line := self._file.readline(MAX_LINE)).endswith(b"\n") and self._apply(line):
            pass
        self._file.seek(-len(line), os.SEEK_CUR)
        return self.steps > before

    def _apply(self, line: bytes) -> bool:
        try:
            token, kind, *fields = json.loads(line)
        except (ValueError, TypeError, RecursionError):
            return False
        if token != self._token:
            return False
        if kind == "fault":
            self.fault = fields[0]
        elif kind == "result":
            checkpoint, name, found, message, feedback = truncated(fields)
            # Extras were looked for before the start, so "not run" cannot lower the maximum.
            status: Status = "wrong" if found == "not run" else found
            seen = Feedback(*feedback)
            if seen.error == MachineError.__name__:
                # An answer can cause this too. It counts only once stage 7 has cleared the machine.
                status, message = "wrong", "It needs more memory or disk than the grader has."
            self.checked[checkpoint, name] = CheckResult(name, status, message, seen)
        else:
            self.stage, self.position, self.steps = kind, tuple(fields), self.steps + 1
        return True

    def close(self) -> None:
        self._file.close()


def truncated(value: Any) -> Any:
    """Nested texts, each cut to one short line. JSON's lists become tuples again."""
    if isinstance(value, list | tuple):
        return tuple(map(truncated, value))
    return one_line(value) if isinstance(value, str) else value
