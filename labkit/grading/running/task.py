"""A task checks the exercises of one version of a learner's work, in a process of its own.

The life of a task has these stages. The file that does each is in brackets.

1. Start [scheduler]. The task gets a new process and an empty folder.
2. Isolate [task, sandbox]. The process copies the work there, and gives up writing elsewhere.
3. Run [notebook_runner]. A notebook's statements run one by one. A hand-in folder skips this
   stage, because its checks start its scripts themselves [script_runner].
4. Check [task]. Each exercise is checked in the same process, as `lab.finish()` does it.
5. Resume [scheduler]. If the process crashed or passed a limit, a new one starts at stage 1 and
   keeps the results so far. It skips the statement that was running. If a check was running,
   that exercise is marked wrong.
6. Run in full [scheduler]. Stage 3 first skips the calls that only show something. If that may
   have cost a mark, the task starts again and skips nothing; see `Task.needs_a_full_run`.
7. Confirm [grader_faults]. Before a lost mark counts, the reference answer must pass that exercise.

The process may die at any moment, so it returns nothing. It appends a line to its journal before
each statement and after each check, and the scheduler reads those lines as they come:

    [TOKEN, "statement", 3, 0]              about to run the first statement of code cell 3
    [TOKEN, "check"]                        the checks begin
    [TOKEN, "passed", MESSAGE, FEEDBACK]    the result of the next exercise, or another status
    [TOKEN, "paused"]                       a script is still running, so go on in a new process
    [TOKEN, "fault", ERROR]                 labkit's own code raised an error
"""

import faulthandler
import json
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import psutil

from labkit import labs
from labkit.course.causes import describe_error
from labkit.course.exercise import Exercise, attempt
from labkit.course.result import MARKS, CheckResult, Feedback, Lines, Status
from labkit.errors import one_line
from labkit.grading.collecting import support_files
from labkit.grading.collecting.filenames import disk_name, is_safe
from labkit.grading.collecting.lab_work import Version, code_cells
from labkit.grading.running import sandbox, tamper_check
from labkit.grading.running.script_runner import ScriptRunner, redirect_streams

MAX_FILE = 2**30  # bytes in any one file that a learner's code writes
MAX_LINE = 2**18  # of the journal
MAX_FAILURES = 5  # cells named in one exercise's feedback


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
        results: The results so far, for the first of `names`.
        fatal: For the position of each statement that ended a process, the reason.
        stopped: Whether any of its processes crashed or was stopped.
        timed_out: Whether any of them was stopped for taking too long.
        quick: Whether to skip bare calls of `lab` and `labkit`; see `notebook_runner`.
    """

    version: Version
    names: Sequence[str]
    settings: Settings
    results: Sequence[CheckResult] = ()
    fatal: Mapping[tuple[int, int], str] = field(default_factory=dict)
    stopped: bool = False
    timed_out: bool = False
    quick: bool = True

    @property
    def exercises(self) -> list[Exercise]:
        """The exercises that have no result yet."""
        found = map(labs.find(self.version.lab).exercise, self.names[len(self.results) :])
        return [replace(each, seconds=self.settings.seconds or each.seconds) for each in found]

    @property
    def needs_a_full_run(self) -> bool:
        """Whether a mark may have been lost because a quick run skipped a statement.

        The signs are an error in a cell or an answer, or a score below the notebook's saved one.
        """
        lost = [result.feedback for result in self.results if not result]
        saved_score, _ = self.version.saved_score or (0, 0)
        below_saved = bool(lost) and saved_score > sum(map(bool, self.results))
        suspect = below_saved or any(each.error or each.failed_cells for each in lost)
        # An endless loop is the answer's own, and a second run would wait for it again.
        loops = self.timed_out or any(each.timed_out for each in lost)
        return self.quick and self.version.kind == "notebook" and suspect and not loops

    @property
    def statement_seconds(self) -> float:
        exercises = labs.find(self.version.lab).exercises
        return self.settings.seconds or max(exercise.seconds for exercise in exercises)


class Journal:
    """The scheduler's reader of the journal in `home`, with the state that its lines add up to.

    The learner's code could write to the file too, so only lines with the secret `token` count.
    """

    def __init__(self, task: Task, home: Path, token: str) -> None:
        self._names, self._token = task.names, token
        self._file = (home / "journal").open("w+b")
        self.results = list(task.results)
        self.stage = "starting"  # then "statement" for each in a notebook, "check" or "paused"
        self.position = (0, 0)
        self.fault = ""  # an error in labkit's own part

    def read(self) -> bool:
        """Apply the new lines, and return whether there were any."""
        start = self._file.tell()
        while (line := self._file.readline(MAX_LINE)).endswith(b"\n") and self._apply(line):
            pass
        self._file.seek(-len(line), os.SEEK_CUR)
        return self._file.tell() > start

    def _apply(self, line: bytes) -> bool:
        try:
            token, kind, *fields = json.loads(line)
        except (ValueError, TypeError, RecursionError):
            return False
        if token != self._token:
            return False
        if kind == "fault":
            self.fault = fields[0]
        elif kind in MARKS:
            # Extras were looked for before the start, so "not run" cannot lower the maximum.
            status: Status = "wrong" if kind == "not run" else kind
            name = self._names[len(self.results)]
            feedback = Feedback(*_truncated(fields[1]))
            self.results.append(CheckResult(name, status, fields[0], feedback))
        else:
            self.stage, self.position = kind, tuple(fields)
        return True

    def close(self) -> None:
        self._file.close()


def _truncated(value: Any) -> Any:
    """Nested texts, each cut to one short line. JSON's lists become tuples again."""
    if isinstance(value, list | tuple):
        return tuple(map(_truncated, value))
    return one_line(value) if isinstance(value, str) else value


def run_task_process(
    task: Task, home: Path, token: str, shared_memory: int, done: Connection
) -> NoReturn:
    """Stages 2 to 4, in the task's process. Then signal `done`, and wait to be killed.

    It waits because the scheduler can find the processes that the learner's code started only
    while their ancestor lives. `shared_memory` is the bytes that a fork shares with the grader.
    """
    # Local names, because the learner's code may replace the attributes of these modules.
    write, dumps, signal_done = os.write, json.dumps, done.send_bytes
    sleep, exit_now, me = time.sleep, os._exit, psutil.Process()

    def report(*fields: object) -> None:
        if os.getpid() != me.pid:  # a copy that the learner's code forked
            exit_now(0)
        # Wait to be stopped here, or the next statement would be blamed for this one's memory.
        while me.memory_info().rss - shared_memory > task.settings.memory * 2**20:
            sleep(0.1)
        write(journal, dumps([token, *fields]).encode() + b"\n")

    try:
        journal = os.open(home / "journal", os.O_WRONLY | os.O_APPEND)
        try:
            _enter_sandbox(task, writable := home / "work-area")
            check = _check_folder if task.version.kind == "folder" else _check_notebook
            for result in check(task, writable, report):
                report(result.status, *_truncated((result.message, astuple(result.feedback))))
        except BaseException as error:
            report("fault", describe_error(error))
        signal_done(b"")
        sleep(60)
    finally:
        exit_now(1)


def _enter_sandbox(task: Task, writable: Path) -> None:
    """Copy the work into `writable`, confine the process there, and go to the work's folder."""
    version, copy, tmp = task.version, writable / "work", writable / "tmp"
    work = copy.joinpath(*map(disk_name, filter(is_safe, version.subfolder)))
    for folder in (work, tmp):
        folder.mkdir(parents=True)
    _isolate_process(tmp, task.settings.seed)
    support_files.copy(version.support_files, copy)
    if version.kind == "folder":
        support_files.copy({(name,): path for name, path in version.files.items()}, work)
    else:
        shutil.copyfile(next(iter(version.files.values())), writable / "notebook")
    if task.settings.private_tmp:
        sandbox.hide_tmp(tmp, keep=writable)
    sandbox.confine(writable)
    os.chdir(work)


def _check_notebook(
    task: Task, writable: Path, report: Callable[..., None]
) -> Iterator[CheckResult]:
    # Imported here, because grading only folders does not need IPython.
    from labkit.grading.running.notebook_runner import run_cells

    exercises, seed, cells = task.exercises, task.settings.seed, code_cells(writable / "notebook")
    restore = tamper_check.snapshot()

    def on_statement(position: tuple[int, int]) -> None:
        report("statement", *position)

    notebook = run_cells(task.version.lab, cells, task.fatal, task.quick, on_statement)
    restore()
    report("check")
    for exercise in exercises:
        try:
            result = attempt(exercise, notebook.namespace, seed)
        except BaseException as error:  # such as a KeyboardInterrupt that the answer raised
            feedback = Feedback(got=describe_error(error))
            result = CheckResult(exercise.name, "wrong", "The check was cut short.", feedback)
        if (name := restore()) and result.status in ("passed", "not checked"):
            message = f"Your code replaces `{name}`, which the checks rely on."
            result = CheckResult(exercise.name, "wrong", message)
        if not result:
            failed = _most_relevant_failures(notebook.failures, result)
            result = replace(result, feedback=replace(result.feedback, failed_cells=failed))
        yield result


def _most_relevant_failures(failures: Sequence[tuple[str, str]], result: CheckResult) -> Lines:
    """A few of the cells that failed, for the learner to read. Only their order depends on wording.

    Those that mention a name which the result quotes come first.
    """
    quoted = set(re.findall(r"[`'](\w+)[`']", repr(result)))
    ranked = sorted(failures, key=lambda failure: quoted.isdisjoint(re.findall(r"\w+", failure[1])))
    return tuple(ranked[:MAX_FAILURES])


def _check_folder(task: Task, writable: Path, report: Callable[..., None]) -> Iterator[CheckResult]:
    hand_in = labs.find(task.version.lab).hand_in
    assert hand_in is not None
    scripts = ScriptRunner(writable, task.settings.fork)
    report("check")
    for exercise in task.exercises:
        copy = shutil.copytree(writable / "work", writable / f"for-{exercise.name}")
        yield attempt(exercise, hand_in.load(copy, scripts.run), task.settings.seed)
        if scripts.busy:  # the grader ends it with this process, and starts another for the rest
            report("paused")
            return


def _isolate_process(tmp: Path, seed: int) -> None:
    """Cut this process off from the grader's terminal, signals, caches and random state."""
    if sys.platform != "win32":
        import resource

        os.setsid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE, MAX_FILE))
    sandbox.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.disable()
    redirect_streams(os.devnull, os.devnull)
    sys.argv = [""]
    sys.dont_write_bytecode = True
    tempfile.tempdir = str(tmp)
    homes = ("TMPDIR", "TEMP", "TMP", "XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "IPYTHONDIR")
    os.environ.update(dict.fromkeys(homes, str(tmp)), MPLBACKEND="agg")
    # As in a kernel, `!python` is this Python.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    # A `%pip install` that was left in a cell must not reach the network or change our packages.
    os.environ.update(PIP_NO_INDEX="1", PIP_DRY_RUN="1", UV_OFFLINE="1", CONDA_OFFLINE="1")
    # Tasks already fill the cores, and a session's spare threads spin while they wait.
    os.environ.setdefault("ORT_INTRA_OP_NUM_THREADS", "1")
    # Code that draws unseeded numbers still gets the same grade from the same seed.
    random.seed(seed)
    import numpy as np

    np.random.seed(seed)
