"""A step of grading one submission, as its own process sees it."""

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
from labkit.course.exercise import Exercise, attempt
from labkit.course.result import MARKS, CheckResult, Status
from labkit.course.work import describe_error
from labkit.errors import one_line
from labkit.grading import execute, sandbox
from labkit.grading.filenames import on_disk
from labkit.grading.scripts import Scripts, redirect
from labkit.grading.tamper_check import seal
from labkit.grading.versions import Piece, code_cells

__all__ = ["Settings", "Task", "perform", "reached", "reported"]

MAX_FILE = 2**30  # bytes in any one file that a learner's code writes
MAX_REPORT = 2**18


@dataclass(frozen=True)
class Settings:
    """`seconds` replaces every exercise's own limit. `memory` is in MB, for each step."""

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

    piece: Piece
    names: Sequence[str]
    settings: Settings
    fatal: Mapping[int, CheckResult] = field(default_factory=dict)

    @property
    def exercises(self) -> list[Exercise]:
        found = map(labs.find(self.piece.lab).exercise, self.names)
        return [replace(task, seconds=self.settings.seconds or task.seconds) for task in found]


def perform(step: Task, home: Path, token: str, bell: Connection) -> NoReturn:
    """Write the verdicts in `home`, ring, and wait to be ended along with any children.

    The learner's code gets `home/room`. It can print or exit as it likes: only a verdict that
    comes with the `token` counts.
    """
    write, dumps, ring, sleep, leave = os.write, json.dumps, bell.send_bytes, time.sleep, os._exit
    me = os.getpid()

    def say(*said: object) -> None:
        if os.getpid() != me:  # a copy that the learner's code forked
            leave(0)
        write(report, dumps([token, *said]).encode() + b"\n")

    try:
        report = os.open(home / "verdict", os.O_WRONLY | os.O_CREAT)
        try:
            trace = os.open(home / "trace", os.O_WRONLY | os.O_CREAT)
            verdicts = _move_in(step, home / "room", lambda place: write(trace, b"%d " % place))
            broken = seal() if step.piece.kind == "notebook" else str
            for verdict in verdicts:
                if verdict.status == "passed" and (name := broken()):
                    say("wrong", f"Your code replaces `{name}`, which the checks rely on.", [])
                else:
                    say(verdict.status, verdict.message, verdict.details)
        except BaseException as error:
            say("wrong", "The check was cut short.", [("Got", describe_error(error))])
        ring(b"")
        sleep(60)
    finally:
        leave(1)


def reported(step: Task, home: Path, token: str) -> list[CheckResult]:
    """The verdicts that `perform` has written."""
    found = []
    with (
        suppress(OSError, ValueError, TypeError, RecursionError),
        (home / "verdict").open("rb") as file,
    ):
        for name in step.names:
            signed, status, message, details = json.loads(file.readline(MAX_REPORT))
            if signed != token or status not in MARKS:
                break
            lines = tuple((one_line(label), one_line(text)) for label, text in details)
            # Extras were looked for before the start, so "not run" cannot lower the maximum.
            judged: Status = "wrong" if status == "not run" else status
            found.append(CheckResult(name, judged, one_line(message), lines))
    return found


def reached(home: Path) -> int:
    """The place of the notebook's statement that was running, or -1 if none was."""
    try:
        with (home / "trace").open("rb") as file:
            return int(file.read(MAX_REPORT).split()[-1])
    except (OSError, ValueError, IndexError):
        return -1


def _move_in(step: Task, room: Path, at: Callable[[int], object]) -> Iterator[CheckResult]:
    """Copy the work, close the doors, and return what is left to do."""
    piece, seed = step.piece, step.settings.seed
    work, tmp = room / "work", room / "tmp"
    for folder in (work, tmp):
        folder.mkdir(parents=True)
    _detach(tmp, seed)
    code = code_cells(*piece.files.values()) if piece.kind == "notebook" else []
    for name, path in {**piece.helpers, **(piece.files if piece.kind == "folder" else {})}.items():
        if len(name.encode()) < 255 and Path(name).name == name:
            shutil.copyfile(path, work / on_disk(name))
    if step.settings.private_tmp:
        sandbox.hide_tmp(tmp, keep=room)
    sandbox.confine(room)
    os.chdir(work)
    if piece.kind == "folder":
        return _judge_folder(step, work)
    sys.path.append(str(work))  # last, so that a learner's file cannot stand in for a library
    return (execute.judge(piece.lab, task, code, seed, step.fatal, at) for task in step.exercises)


def _judge_folder(step: Task, work: Path) -> Iterator[CheckResult]:
    hand_in = labs.find(step.piece.lab).hand_in
    assert hand_in is not None
    scripts = Scripts(work.parent, step.settings.fork)
    for exercise in step.exercises:
        copy = shutil.copytree(work, work.with_name(f"for-{exercise.name}"))
        yield attempt(exercise, hand_in.load(copy, scripts.run), step.settings.seed)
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
    # Steps already fill the cores, and a session's spare threads spin while they wait.
    os.environ.setdefault("ORT_INTRA_OP_NUM_THREADS", "1")
    # Code that draws unseeded numbers still gets the same grade from the same seed.
    random.seed(seed)
    import numpy as np

    np.random.seed(seed)
