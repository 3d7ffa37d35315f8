"""Running tasks in parallel, each in its own process with limits on time and memory."""

import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from labkit.course.result import CheckResult
from labkit.grading.scripts import ending
from labkit.grading.task import Settings, Task, last_statement, perform, read_results

__all__ = ["can_fork", "cores", "run_tasks"]

TICK = 0.1  # seconds between looks at a task's time and memory
MAX_PROCESSES = 64
MAX_RETRIES = 2


def can_fork() -> bool:
    """macOS has `fork`, but its own libraries do not survive it."""
    return sys.platform == "linux"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def run_tasks(
    tasks: Iterable[Task], settings: Settings, scratch: Path
) -> Generator[tuple[Task, CheckResult], None, None]:
    """Each task's verdict, as it comes. Closing the generator ends whatever still runs."""
    waiting = iter(tasks)
    again: list[Task] = []
    running: list[_Running] = []
    try:
        while True:
            while len(running) < settings.jobs and (
                task := again.pop() if again else next(waiting, None)
            ):
                running.append(_Running(task, scratch))
            if not running:
                return
            finished = wait([job.done for job in running], TICK)
            for job in list(running):
                if job.is_over(job.done in finished):
                    verdicts, left = job.outcome()
                    job.end()
                    running.remove(job)
                    again += left
                    yield from ((job.task, verdict) for verdict in verdicts)
    finally:
        for job in running:
            job.end()


class _Running:
    def __init__(self, task: Task, scratch: Path) -> None:
        self.task = task
        self.home = Path(tempfile.mkdtemp(dir=scratch))
        self.token = secrets.token_hex(16)
        fork = task.settings.fork
        # A forked process counts the pages that it shares with this one as its own.
        self.shared = psutil.Process().memory_info().rss if fork else 0
        self.done, theirs = multiprocessing.Pipe(duplex=False)
        start = multiprocessing.get_context("fork" if fork else "spawn").Process  # type: ignore[attr-defined]
        self.process = start(target=perform, args=(task, self.home, self.token, theirs))
        self.seen = set(psutil.pids())
        self.process.start()
        theirs.close()
        self.started = self.looked = time.monotonic()
        # A task stops itself on time. This is for a loop in C, or one that catches everything,
        # and leaves time for a line of the notebook to run out of time before the check does.
        self.patience = 2 * max(exercise.seconds for exercise in task.exercises) + (
            2 if fork else 60
        )
        self.family: set[psutil.Process] = set()
        self.excess: CheckResult | None = None

    def is_over(self, finished: bool) -> bool:
        if finished or not self.process.is_alive():
            return True
        self.excess = self._over_a_limit()
        return self.excess is not None

    def outcome(self) -> tuple[list[CheckResult], list[Task]]:
        """The verdicts that stand, and what must be tried in a new process."""
        task = self.task
        if verdicts := read_results(task, self.home, self.token):
            rest = task.names[len(verdicts) :]
            return verdicts, [replace(task, names=rest)] if rest else []
        verdict = self._unexplained() if self.excess is None else self.excess
        if (place := last_statement(self.home)) >= 0 and len(task.fatal) < MAX_RETRIES:
            # The answer may not need the statement that the process ended in.
            return [], [replace(task, fatal={**task.fatal, place: verdict})]
        return [verdict], [replace(task, names=task.names[1:])] if task.names[1:] else []

    def _over_a_limit(self) -> CheckResult | None:
        now = time.monotonic()
        if now - self.started > self.patience:
            message = f"It was still running after {self.patience:g} seconds, and was stopped."
            return self._wrong(message, "An endless loop.")
        if now - self.looked < TICK:
            return None
        self.looked = now
        members = self._members()
        if len(members) > MAX_PROCESSES:
            message = f"It started over {MAX_PROCESSES} processes, and was stopped."
            return self._wrong(message, "A loop that starts processes and does not wait for them.")
        if sum(map(self._memory, members)) > self.task.settings.memory * 2**20:
            message = f"It used over {self.task.settings.memory} MB of memory, and was stopped."
            return self._wrong(message, "A list or an array that keeps growing.")
        return None

    def end(self) -> None:
        """End the process and all that it started, and remove its folder."""
        self._members()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        for member in self.family:
            with suppress(psutil.Error):  # psutil refuses if the number has been used again
                member.kill()
        self.process.kill()
        self.process.join()
        self.process.close()
        self.done.close()
        shutil.rmtree(self.home, ignore_errors=True)

    def _unexplained(self) -> CheckResult:
        self.process.join(0.5)
        # Its children have lost their parent, but still work in its folder.
        for process in psutil.process_iter(["cwd"]):
            if self.home in Path(process.info["cwd"] or "").parents:
                self.family.add(process)
        if self.process.exitcode is None:
            return self._wrong("It broke the grader's files.", "It uses files it did not open.")
        cause = "A call to `os._exit` or `os.abort`, a crash in a library, or too little memory."
        return self._wrong(f"Your code {ending(self.process.exitcode)}.", cause)

    def _members(self) -> list[psutil.Process]:
        """The task's living processes.

        psutil's own `children` reads every process on the machine, which costs more than a task.
        This reads only those that have appeared since the last look.
        """
        now = set(psutil.pids())
        parents = {}
        for number in now - self.seen:
            with suppress(psutil.Error):
                process = psutil.Process(number)
                parents[process] = process.ppid()
        self.seen = now
        ours = {self.process.pid, *(member.pid for member in self.family)}
        while new := [p for p, parent in parents.items() if ours & {p.pid, parent}]:
            for process in new:
                del parents[process]
                ours.add(process.pid)
                self.family.add(process)
        self.family = {member for member in self.family if member.pid in now}
        return list(self.family)

    def _memory(self, process: psutil.Process) -> int:
        try:
            return max(0, int(process.memory_info().rss) - self.shared)
        except psutil.Error:
            return 0

    def _wrong(self, message: str, cause: str) -> CheckResult:
        return CheckResult(self.task.names[0], "wrong", message, (("Likely cause", cause),))
