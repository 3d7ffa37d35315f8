"""Runs tasks in parallel, each in its own process with limits on time and memory.

These are stages 1, 5 and 6 in the life of a task, which `task.py` describes.
"""

import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from labkit.course.result import CheckResult, Feedback
from labkit.grading.running import grader_faults
from labkit.grading.running.script_runner import describe_exit, if_killed
from labkit.grading.running.task import END, Journal, Task
from labkit.grading.running.task_process import run_task_process

TICK = 0.1  # seconds between looks at a task's time and memory
MAX_PROCESSES = 64
STARTUP_SECONDS = 300  # for labkit's own part, which may import PyTorch on a busy machine


def can_fork() -> bool:
    """macOS has `fork`, but its own libraries do not survive it."""
    return sys.platform == "linux"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run_tasks(queue: deque[Task], jobs: int, scratch: Path) -> Generator[Task, None, None]:
    """Yield each task with its results as it finishes. The caller may add to `queue` meanwhile.

    Closing the generator ends whatever still runs. Raises LabkitError if a task could not start.
    """
    running: list[_TaskProcess] = []
    try:
        while queue or running:
            while queue and len(running) < jobs:
                running.append(_TaskProcess(queue.popleft(), scratch))
            signalled = wait([job.done for job in running], TICK)
            for job in list(running):
                if job.is_over(job.done in signalled):
                    task = job.outcome()
                    running.remove(job)
                    job.end()
                    if not task.done:  # the process ended early, so a new one resumes
                        queue.appendleft(task)
                    elif task.needs_a_full_run:
                        queue.appendleft(task.in_full())
                    else:
                        yield task
    finally:
        for job in running:
            job.end()


class _TaskProcess:
    """One process that works on a task, as the scheduler sees it."""

    def __init__(self, task: Task, scratch: Path) -> None:
        self.task = task
        self.home = Path(tempfile.mkdtemp(dir=scratch))
        token = secrets.token_hex(16)
        self.check_seconds = {exercise.name: exercise.seconds for exercise in task.exercises}
        self.journal = Journal(task, self.home, token)
        fork = task.settings.fork
        # A forked process counts the pages that it shares with this one as its own.
        self.shared_memory = psutil.Process().memory_info().rss if fork else 0
        self.done, child_end = multiprocessing.Pipe(duplex=False)
        start = multiprocessing.get_context("fork" if fork else "spawn").Process  # type: ignore[attr-defined]
        self.process = start(
            target=run_task_process, args=(task, self.home, token, self.shared_memory, child_end)
        )
        self.known_pids = set(psutil.pids())
        self.process.start()
        child_end.close()
        self.last_progress = self.last_limit_check = time.monotonic()
        self.processes: set[psutil.Process] = set()
        self.exceeded: tuple[str, str] | None = None  # a message and its likely cause
        self.timed_out = False

    def is_over(self, signalled: bool) -> bool:
        if signalled or not self.process.is_alive():
            self.journal.read()
            return True
        if self.journal.read():
            self.last_progress = time.monotonic()
        self.exceeded = self._exceeded_limit()
        return self.exceeded is not None

    def outcome(self) -> Task:
        """The task with this process's results. If it ended early, the journal says what to blame.

        Before the learner's code ran, the fault is ours. During a statement, that statement is
        marked as fatal. During a check, that exercise is wrong at that checkpoint.
        """
        journal = self.journal
        task = replace(self.task, checked=journal.checked)
        task = replace(task, done=journal.stage == "done" or not task.pending)
        if not task.done or not all(task.results):
            grader_faults.check_space(self.home.parent)
        if task.done or journal.stage == "paused":
            return task
        message, cause = self.exceeded or self._explain_exit()
        if journal.stage == "starting":
            raise grader_faults.cannot_start(task.version.location[-1], journal.fault or message)
        task = replace(task, stopped=True)
        if journal.stage == "statement" and journal.position not in task.fatal:
            return replace(task, fatal={**task.fatal, journal.position: message})
        # If nothing new is to blame, an exercise is given up, so that resuming always ends.
        in_check = journal.stage == "check" and journal.position not in task.checked
        at, name = journal.position if in_check else (END, task.pending[0])
        seen = Feedback(got=if_killed(self.process.exitcode), cause=cause, timed_out=self.timed_out)
        lost = CheckResult(name, "wrong", message, seen)
        task = replace(task, checked={**task.checked, (at, name): lost})
        return replace(task, done=not task.pending)

    def _timeout(self) -> float:
        """The time limit, in seconds, for the stage that the process is in."""
        if self.journal.stage == "statement":
            return self.task.statement_seconds
        if self.journal.stage == "check":
            # A check stops itself on time. This is for a loop in C, or one that catches everything.
            return 2 * self.check_seconds[self.journal.position[1]] + 2
        return STARTUP_SECONDS

    def _exceeded_limit(self) -> tuple[str, str] | None:
        now = time.monotonic()
        if now - self.last_limit_check < TICK:
            return None
        self.last_limit_check = now
        if now - self.last_progress > (timeout := self._timeout()):
            self.timed_out = True
            message = f"It was still running after {timeout:g} seconds, and was stopped."
            return message, "An endless loop."
        members = self._refresh_processes()
        if len(members) > MAX_PROCESSES:
            message = f"It started over {MAX_PROCESSES} processes, and was stopped."
            return message, "A loop that starts processes and does not wait for them."
        if sum(map(self._memory, members)) > self.task.settings.memory * 2**20:
            message = f"It used over {self.task.settings.memory} MB of memory, and was stopped."
            return message, "A list or an array that keeps growing."
        return None

    def end(self) -> None:
        """End the process and all that it started, and remove its folder."""
        self._refresh_processes()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        for member in self.processes:
            with suppress(psutil.Error):  # psutil refuses if the number has been used again
                member.kill()
        self.process.kill()
        self.process.join()
        self.process.close()
        self.done.close()
        self.journal.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def _explain_exit(self) -> tuple[str, str]:
        """A message and a likely cause, for a process that ended early within its limits."""
        if self.journal.fault:
            return f"It broke the grader ({self.journal.fault}).", "It changes labkit or its files."
        self.process.join(0.5)
        # Its children have lost their parent, but still work in its folder.
        for process in psutil.process_iter(["cwd"]):
            if self.home in Path(process.info["cwd"] or "").parents:
                self.processes.add(process)
        if self.process.exitcode is None:
            return "It broke the grader's files.", "It uses files it did not open."
        cause = "A call to `os._exit` or `os.abort`, a crash in a library, or too little memory."
        return f"Your code {describe_exit(self.process.exitcode)}.", cause

    def _refresh_processes(self) -> list[psutil.Process]:
        """The task's living processes.

        psutil's own `children` reads every process on the machine, which costs more than a task.
        This reads only those that have appeared since the last look.
        """
        now = set(psutil.pids())
        parents = {}
        for number in now - self.known_pids:
            with suppress(psutil.Error):
                process = psutil.Process(number)
                parents[process] = process.ppid()
        self.known_pids = now
        ours = {self.process.pid, *(member.pid for member in self.processes)}
        while new := [p for p, parent in parents.items() if ours & {p.pid, parent}]:
            for process in new:
                del parents[process]
                ours.add(process.pid)
                self.processes.add(process)
        self.processes = {member for member in self.processes if member.pid in now}
        return list(self.processes)

    def _memory(self, process: psutil.Process) -> int:
        try:
            return max(0, int(process.memory_info().rss) - self.shared_memory)
        except psutil.Error:
            return 0
