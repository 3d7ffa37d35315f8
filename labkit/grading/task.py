"""A task: the part of a submission that one sandboxed process checks."""

import faulthandler
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from labkit import labs
from labkit.course.causes import describe_error
from labkit.course.exercise import Exercise, attempt
from labkit.course.result import MARKS, CheckResult, Status
from labkit.errors import one_line
from labkit.grading import execute, sandbox
from labkit.grading.filenames import on_disk
from labkit.grading.scripts import Scripts, redirect
from labkit.grading.tamper_check import watch
from labkit.grading.versions import Version, code_cells

__all__ = ["Settings", "Task", "last_statement", "perform", "read_results"]

MAX_FILE = 2**30  # bytes in any one file that a learner's code writes
MAX_REPORT = 2**18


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
    """One exercise of a notebook, or several of a folder, whose code has processes of its own.

    `fatal` says how a notebook's statements, by place, ended the earlier tries.
    """

    version: Version
    names: Sequence[str]
    settings: Settings
    fatal: Mapping[int, CheckResult] = field(default_factory=dict)

    @property
    def exercises(self) -> list[Exercise]:
        found = map(labs.find(self.version.lab).exercise, self.names)
        return [replace(each, seconds=self.settings.seconds or each.seconds) for each in found]


def perform(task: Task, home: Path, token: str, done: Connection) -> NoReturn:
    """Write the results in `home`, signal `done`, and wait for the scheduler to end the process.

    The learner's code gets `home/work-area`. It can print or exit as it likes: only a result
    that comes with the `token` counts.
    """
    write, dumps, signal_done, sleep, leave = (
        os.write,
        json.dumps,
        done.send_bytes,
        time.sleep,
        os._exit,
    )
    me = os.getpid()

    def say(*said: object) -> None:
        if os.getpid() != me:  # a copy that the learner's code forked
            leave(0)
        write(report, dumps([token, *said]).encode() + b"\n")

    try:
        report = os.open(home / "verdict", os.O_WRONLY | os.O_CREAT)
        try:
            trace = os.open(home / "trace", os.O_WRONLY | os.O_CREAT)
            verdicts = _enter_sandbox(
                task, home / "work-area", lambda place: write(trace, b"%d " % place)
            )
            replaced = watch() if task.version.kind == "notebook" else str
            for verdict in verdicts:
                if verdict.status == "passed" and (name := replaced()):
                    say("wrong", f"Your code replaces `{name}`, which the checks rely on.", [])
                else:
                    say(verdict.status, verdict.message, verdict.details)
        except BaseException as error:
            say("wrong", "The check was cut short.", [("Got", describe_error(error))])
        signal_done(b"")
        sleep(60)
    finally:
        leave(1)


def read_results(task: Task, home: Path, token: str) -> list[CheckResult]:
    """The verdicts that `perform` has written."""
    found = []
    with (
        suppress(OSError, ValueError, TypeError, RecursionError),
        (home / "verdict").open("rb") as file,
    ):
        for name in task.names:
            signed, status, message, details = json.loads(file.readline(MAX_REPORT))
            if signed != token or status not in MARKS:
                break
            lines = tuple((one_line(label), one_line(text)) for label, text in details)
            # Extras were looked for before the start, so "not run" cannot lower the maximum.
            judged: Status = "wrong" if status == "not run" else status
            found.append(CheckResult(name, judged, one_line(message), lines))
    return found


def last_statement(home: Path) -> int:
    """The place of the notebook's statement that was running, or -1 if none was."""
    try:
        with (home / "trace").open("rb") as file:
            return int(file.read(MAX_REPORT).split()[-1])
    except (OSError, ValueError, IndexError):
        return -1


def _enter_sandbox(
    task: Task, writable: Path, at: Callable[[int], object]
) -> Iterator[CheckResult]:
    """Copy the work to `writable` and confine the process there. The checks run on iteration."""
    version, seed = task.version, task.settings.seed
    work, tmp = writable / "work", writable / "tmp"
    for folder in (work, tmp):
        folder.mkdir(parents=True)
    _detach(tmp, seed)
    code = code_cells(*version.files.values()) if version.kind == "notebook" else []
    for name, path in {
        **version.helpers,
        **(version.files if version.kind == "folder" else {}),
    }.items():
        if len(name.encode()) < 255 and Path(name).name == name:
            shutil.copyfile(path, work / on_disk(name))
    if task.settings.private_tmp:
        sandbox.hide_tmp(tmp, keep=writable)
    sandbox.confine(writable)
    os.chdir(work)
    if version.kind == "folder":
        return _judge_folder(task, work)
    sys.path.append(str(work))  # last, so that a learner's file cannot stand in for a library
    return (
        execute.judge(version.lab, exercise, code, seed, task.fatal, at)
        for exercise in task.exercises
    )


def _judge_folder(task: Task, work: Path) -> Iterator[CheckResult]:
    hand_in = labs.find(task.version.lab).hand_in
    assert hand_in is not None
    scripts = Scripts(work.parent, task.settings.fork)
    for exercise in task.exercises:
        copy = shutil.copytree(work, work.with_name(f"for-{exercise.name}"))
        yield attempt(exercise, hand_in.load(copy, scripts.run), task.settings.seed)
        if scripts.busy:  # the grader ends it with this process, and starts another for the rest
            return


def _detach(tmp: Path, seed: int) -> None:
    if sys.platform != "win32":
        import resource

        os.setsid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE, MAX_FILE))
    sandbox.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.disable()
    redirect(os.devnull, os.devnull)
    sys.argv = [""]
    sys.dont_write_bytecode = True
    tempfile.tempdir = str(tmp)
    homes = ("TMPDIR", "TEMP", "TMP", "XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR")
    os.environ.update(dict.fromkeys(homes, str(tmp)), MPLBACKEND="agg")
    # Tasks already fill the cores, and a session's spare threads spin while they wait.
    os.environ.setdefault("ORT_INTRA_OP_NUM_THREADS", "1")
    # Code that draws unseeded numbers still gets the same grade from the same seed.
    random.seed(seed)
    import numpy as np

    np.random.seed(seed)
