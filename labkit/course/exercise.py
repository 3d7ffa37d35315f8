"""An exercise, and the one way that it is checked: in a notebook or by any grader."""

import _thread
import signal
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from labkit.course.blame import error_text, is_our_fault
from labkit.course.evidence import evidence
from labkit.course.expressions import keeping_locals
from labkit.course.result import CheckResult, Feedback
from labkit.course.sources import course_folders
from labkit.course.values import with_type
from labkit.course.work import NotAttempted, Work, Wrong, resetting_global_state
from labkit.measure.sessions.runtime import captured_log
from labkit.needs import Need
from labkit.worker.resources import machine_faults


@dataclass(frozen=True)
class Exercise:
    """One point of a lab.

    Args:
        name: Its key in `lesson.toml`, and what the notebook passes to `lab.check`.
        answers: All the names that the check reads from the learner's work.
        check: Takes the `Work` and a seed. It raises `Wrong`, or returns a sentence on what it
            saw, and must judge alike for every seed.
        needs: The extras without which it is not run.
        seconds: How long the check may take before it is stopped.
    """

    name: str
    answers: tuple[str, ...]
    check: Callable[[Work, int], str]
    needs: tuple[Need, ...] = ()
    seconds: float = 30

    @property
    def missing(self) -> list[Need]:
        return [need for need in self.needs if not need.present()]


class _Timeout(BaseException):
    """Not an Exception, so that a learner's `except Exception` cannot swallow it."""


def attempt(exercise: Exercise, namespace: Mapping[str, Any], seed: int) -> CheckResult:
    """Check the answers in `namespace`, in a scratch folder and with stderr captured.

    nbgrader scores a cell 0 for any stderr, even the runtime's harmless warning at ALL.
    """
    if missing := exercise.missing:
        return CheckResult(exercise.name, "not run", missing[0].sentence)
    work = Work(namespace, Path())
    result = _run_check(exercise, work, seed)
    return replace(result, feedback=replace(result.feedback, warnings=tuple(work.warnings)))


@keeping_locals()
def _run_check(exercise: Exercise, work: Work, seed: int) -> CheckResult:
    name = exercise.name
    try:
        with (
            machine_faults(),
            tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder,
            chdir(folder),
            captured_log(),
            warnings.catch_warnings(action="ignore"),
            resetting_global_state(),
            _deadline(exercise.seconds),
        ):
            work.folder = Path(folder)
            return CheckResult(name, "passed", exercise.check(work, seed) or "It is right.")
    except NotAttempted as error:
        return CheckResult(name, "not attempted", str(error))
    except Wrong as error:
        return CheckResult(name, "wrong", str(error), error.feedback)
    except _Timeout as stop:
        message = f"It was still running after {exercise.seconds:g} seconds, and was stopped."
        return CheckResult(
            name, "wrong", message, Feedback(timed_out=True, evidence=evidence(stop)[0])
        )
    except Exception as error:
        return _check_raised(name, error, work)


def _check_raised(name: str, error: Exception, work: Work) -> CheckResult:
    """The result when the check itself raised, usually on an answer of an unexpected type."""
    feedback = Wrong("", got=error_text(error), error=error).feedback
    own_labs = tuple(map(str, course_folders()[1:]))
    frames = traceback.extract_tb(error.__traceback__)
    if lines := [
        f"line {f.lineno} of {f.filename}" for f in frames if f.filename.startswith(own_labs)
    ]:
        feedback = replace(feedback, notes=(("In the check", lines[-1]),))  # for its author
    if is_our_fault(error):
        message = "labkit or this machine failed, which says nothing about your answer; try again."
        return CheckResult(name, "not checked", message, feedback)
    if work.returned:
        function, result = work.returned
        last_call = ("Last call", f"`{function}` returned {with_type(result)}.")
        feedback = replace(feedback, notes=(*feedback.notes, last_call))
    return CheckResult(name, "wrong", "The check could not use your answer.", feedback)


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread can be interrupted
        return
    # Windows has no alarm signal, but Python can pretend that any signal arrived.
    number = getattr(signal, "SIGALRM", signal.SIGTERM)

    def stop(*_: object) -> NoReturn:
        raise _Timeout

    def interrupt() -> None:
        if hasattr(signal, "pthread_kill"):  # a real signal also ends a sleep
            signal.pthread_kill(threading.main_thread().ident or 0, number)
        else:
            _thread.interrupt_main(number)

    previous = signal.signal(number, stop)
    timer = threading.Timer(seconds, interrupt)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(number, previous)
