"""What a task's own process does: stages 2 to 4 of those that `task.py` lists."""

import faulthandler
import json
import os
import random
import re
import shutil
import signal
import site
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import psutil

from labkit import labs, worker
from labkit.course.blame import describe_error
from labkit.course.exercise import Exercise, attempt
from labkit.course.result import CheckResult, Feedback, Lines
from labkit.grading.collecting import support_files
from labkit.grading.collecting.filenames import disk_name, is_safe
from labkit.grading.collecting.lab_work import cells_of
from labkit.grading.running import sandbox, tamper_check
from labkit.grading.running.script_runner import ScriptRunner, redirect_streams
from labkit.grading.running.task import END, Task, truncated

MAX_FILE = 2**30  # bytes in any one file that a learner's code writes
MAX_FAILURES = 5  # cells named in one exercise's feedback

Report = Callable[..., None]  # writes a line of the journal


def run_task_process(
    task: Task, home: Path, token: str, shared_memory: int, done: Connection
) -> NoReturn:
    """Check the work. Then signal `done`, and wait to be killed.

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
        if fields[0] in ("done", "paused", "fault"):
            signal_done(b"")
            sleep(60)
            exit_now(1)

    try:
        journal = os.open(home / "journal", os.O_WRONLY | os.O_APPEND)
        try:
            _enter_sandbox(task, writable := home / "work-area")
            check = _check_folder if task.version.kind == "folder" else _check_notebook
            check(task, writable, report)
            report("done")
        except BaseException as error:
            report("fault", describe_error(error))
    finally:
        exit_now(1)


def _enter_sandbox(task: Task, writable: Path) -> None:
    """Copy the work into `writable`, confine the process there, and go to the work's folder."""
    version, copy, tmp = task.version, writable / "work", writable / "tmp"
    home = writable / "home"
    work = copy.joinpath(*map(disk_name, filter(is_safe, version.subfolder)))
    for folder in (work, tmp, home):
        folder.mkdir(parents=True)
    _isolate_process(tmp, task.settings.seed)
    _move_home(home)
    support_files.copy(version.support_files, copy)
    if version.kind == "folder":
        support_files.copy({(name,): path for name, path in version.files.items()}, work)
    else:
        shutil.copyfile(next(iter(version.files.values())), writable / "notebook")
    if task.settings.private_tmp:
        sandbox.hide_tmp(tmp, keep=writable)
    sandbox.confine(writable)
    os.chdir(work)
    if task.settings.fork:
        # A check's timer is a thread, so a worker that it starts cannot be a fork. It would be a
        # new Python, whose imports take longer than all of lab 1's checks.
        with worker.pooled_worker() as first:
            first.call(os.getpid)


def _report_result(report: Report, checkpoint: str, result: CheckResult) -> None:
    said = truncated((result.message, astuple(result.feedback)))
    report("result", checkpoint, result.exercise, result.status, *said)


def _check_notebook(task: Task, writable: Path, report: Report) -> None:
    # Imported here, because grading only folders does not need IPython.
    from labkit.grading.running.finish_hook import hook_finish
    from labkit.grading.running.notebook_runner import NotebookRun

    exercises, pending = task.exercises, set(task.pending)
    cells = cells_of(writable / "notebook")
    run = NotebookRun(task.version.lab, cells, task.fatal, task.quick, report)

    def check(exercise: Exercise, names: Mapping[str, Any], at: str, timed: bool) -> CheckResult:
        result = task.checked.get((at, exercise.name))  # by a process that ended early
        if result is None:
            if timed:
                report("check", at, exercise.name)
            result = _guarded_attempt(exercise, names, task.settings.seed, restore)
            if not result:
                failed = _most_relevant_failures(run.failed_cells, result)
                result = replace(result, feedback=replace(result.feedback, failed_cells=failed))
            _report_result(report, at, result)
        if result:
            pending.discard(exercise.name)
        if not pending:
            report("done")  # nothing further down can change the grade
        return result

    def at_finish(names: Mapping[str, Any]) -> list[CheckResult]:
        restore()
        calls = run.count_finish()
        # Only a statement's first call gets time of its own, or a loop of calls would never end.
        at, timed = f"{run.position}, call {calls}", calls == 1
        results = [check(exercise, names, at, timed) for exercise in exercises]
        if timed:
            report("statement", *run.position)
        return results

    hook_finish(task.version.lab, at_finish)
    restore = tamper_check.snapshot()
    namespace = run.run()
    restore()
    if not run.ends_with_finish:
        for exercise in exercises:
            if exercise.name in pending:
                check(exercise, namespace, END, timed=True)


def _guarded_attempt(
    exercise: Exercise, namespace: Mapping[str, Any], seed: int, restore: Callable[[], str]
) -> CheckResult:
    """As `attempt`, but an answer fails if it interrupts the check or replaces a part of it."""
    try:
        result = attempt(exercise, namespace, seed)
    except BaseException as error:  # such as a KeyboardInterrupt that the answer raised
        feedback = Feedback(got=describe_error(error))
        result = CheckResult(exercise.name, "wrong", "The check was cut short.", feedback)
    if (name := restore()) and result.status in ("passed", "not checked"):
        message = f"Your code replaces `{name}`, which the checks rely on."
        return CheckResult(exercise.name, "wrong", message)
    return result


def _most_relevant_failures(failures: Sequence[tuple[str, str]], result: CheckResult) -> Lines:
    """A few of the cells that failed, for the learner to read. Only their order depends on wording.

    Those that mention a name which the result quotes come first.
    """
    quoted = set(re.findall(r"[`'](\w+)[`']", repr(result)))
    ranked = sorted(failures, key=lambda failure: quoted.isdisjoint(re.findall(r"\w+", failure[1])))
    return tuple(ranked[:MAX_FAILURES])


def _check_folder(task: Task, writable: Path, report: Report) -> None:
    hand_in = labs.find(task.version.lab).hand_in
    assert hand_in is not None
    scripts = ScriptRunner(writable, task.settings.fork)
    for exercise in (each for each in task.exercises if each.name in task.pending):
        report("check", END, exercise.name)
        copy = shutil.copytree(writable / "work", writable / f"for-{exercise.name}")
        result = attempt(exercise, hand_in.load(copy, scripts.run), task.settings.seed)
        _report_result(report, END, result)
        if scripts.busy:  # the grader ends it with this process, and starts another for the rest
            report("paused")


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
    # The notebook's own calls of `lab.check` repeat too, but on other inputs than the grader's.
    os.environ["LABKIT_SEED"] = str(seed + 1)


def _move_home(home: Path) -> None:
    """Make `~` mean `home`. Packages from `pip install --user` are still found in the real one."""
    os.environ["PYTHONUSERBASE"] = site.getuserbase()
    os.environ.update(HOME=str(home), USERPROFILE=str(home))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        os.environ.pop(name, None)
