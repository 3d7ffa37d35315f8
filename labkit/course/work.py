"""A learner's answers as a check sees them: values to read and functions to call safely."""

import builtins
import io
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

from labkit.course.blame import error_text
from labkit.course.damage import undo_damage
from labkit.course.evidence import evidence
from labkit.course.expressions import keeping_locals
from labkit.course.result import Feedback, Lines
from labkit.course.values import brief, with_type
from labkit.worker.resources import raise_if_machine

MAX_PRINTED = 2**20  # characters that one call may print
NOT_SHOWN: Any = object()  # the default for a line of feedback, since None is a value to show


class NotAttempted(Exception):
    """The answer is missing, or is still the starter."""


class Wrong(Exception):
    """Raised by a check when an answer is wrong.

    Args:
        message: What is wrong, in a sentence. `Backticks` mark code.
        given: The input that showed it.
        expected: What a right answer gives.
        got: What this answer gave.
        cause: The mistake behind it. Leave it out unless the check has seen that it is true.
        reminder: What the task asks for at this point, which is true whatever the mistake was.
        more: Further detail, which the card folds away: a text, or values by their labels.
        error: The exception that the answer raised. The card shows where, with the values there.
        timed_out: Whether the answer was stopped because it took too long.
    """

    def __init__(
        self,
        message: str,
        *,
        given: object = NOT_SHOWN,
        expected: object = NOT_SHOWN,
        got: object = NOT_SHOWN,
        cause: object = NOT_SHOWN,
        reminder: str = "",
        more: str | Mapping[str, object] = "",
        error: BaseException | None = None,
        timed_out: bool = False,
    ) -> None:
        super().__init__(message)
        if isinstance(more, str):
            more = {"Detail": more} if more else {}
        shown, callers = evidence(error) if error else ((), ())
        self.feedback = Feedback(
            given=_feedback_line(given),
            expected=_feedback_line(expected),
            got=_feedback_line(got),
            cause=_feedback_line(cause or NOT_SHOWN),
            reminder=_feedback_line(reminder or NOT_SHOWN),
            error=type(error).__name__ if error else "",
            timed_out=timed_out,
            evidence=shown,
            more=(*((label, brief(value)) for label, value in more.items()), *callers),
        )

    @property
    def details(self) -> Lines:
        return self.feedback.lines


def _feedback_line(value: object) -> str | None:
    return None if value is NOT_SHOWN else brief(value)


class _TooMuchOutput(BaseException):
    """Not an Exception, so that a learner's `except Exception` cannot swallow it."""


class _LimitedOutput(io.StringIO):
    def write(self, text: str, /) -> int:
        if self.tell() > MAX_PRINTED:
            raise _TooMuchOutput
        return super().write(text)


class Work:
    """A learner's answers, as a check gets them.

    Args:
        namespace: The names that the learner defined.
        folder: Empty scratch space, which is also the current folder during a check.
    """

    def __init__(self, namespace: Mapping[str, Any], folder: Path) -> None:
        self.namespace = namespace
        self.folder = folder
        self._home = Path.cwd()  # the notebook's folder
        self.printed = ""  # by the last call
        self.returned: tuple[str, object] | None = None  # the last call's function and result
        self.warnings: list[str] = []

    def warn(self, sentence: str) -> None:
        """Show `sentence` on the card. The check may still pass, and the card is then amber."""
        if sentence not in self.warnings:
            self.warnings.append(sentence)

    def value(self, name: str) -> Any:
        """The learner's value of `name`. If it has none yet, the exercise is not attempted."""
        if name not in self.namespace:
            raise NotAttempted(f"`{name}` is not defined yet; run the cell that defines it.")
        if self.namespace[name] is ...:
            raise NotAttempted(f"`{name}` is still `...`; give it a value and run its cell.")
        return self.namespace[name]

    def function(self, name: str) -> Any:
        """As `value`, for a name that must be a function."""
        function = self.value(name)
        if not callable(function):
            raise Wrong(f"`{name}` should be a function.", got=with_type(function))
        return function

    @keeping_locals()
    def call(
        self,
        name: str,
        *args: Any,
        given: object = NOT_SHOWN,
        causes: Mapping[str, str] | None = None,
        exits: bool = False,
    ) -> Any:
        """Return what a learner's function returns. Whatever it raises becomes feedback.

        Args:
            name: The function.
            args: Its arguments.
            given: The arguments in words, for the feedback.
            causes: Likely causes, by words in an error's text. The first that fits is shown.
            exits: Whether `sys.exit(code)` counts as returning the code.
        """
        function = self.function(name)
        out = _LimitedOutput()
        try:
            with (
                redirect_stdout(out),
                redirect_stderr(_LimitedOutput()),
                _input_disabled(),
                _native_stdout_discarded(),
                resetting_global_state(),
            ):
                result = function(*args)
        except (Wrong, NotAttempted):
            raise
        except _TooMuchOutput as stop:
            message = f"`{name}` keeps printing, and was stopped."
            raise Wrong(message, given=given, error=stop) from None
        except SystemExit as stop:
            if exits:
                return stop.code
            raise Wrong(f"`{name}` called `sys.exit`; return the answer.", given=given) from None
        except Exception as error:
            raise_if_machine(error)
            # Libraries raise NotImplementedError too, but always with a message.
            if type(error) is NotImplementedError and not error.args:
                unfinished = traceback.extract_tb(error.__traceback__)[-1].name
                raise NotAttempted(
                    f"Replace the `raise NotImplementedError` in `{unfinished}` with your code, "
                    "and then run its cell."
                ) from None
            text = error_text(error, 2000)
            own = (cause for words, cause in (causes or {}).items() if words in text)
            cause = self._file_left_behind(text) or next(own, "")
            message = f"`{name}` raised an error."
            raise Wrong(message, given=given, got=text, cause=cause, error=error) from None
        finally:
            self.printed = out.getvalue()
        self.returned = name, result
        return result

    def _file_left_behind(self, error: str) -> str:
        """The cause, if an error names a file that exists only in the notebook's folder."""
        for path in re.findall(r"[\w.][\w./\\-]*\.\w+", error):
            if os.path.isfile(self._home / path) and not os.path.exists(path):  # noqa: PTH110, PTH113
                return (
                    f"`{path}` is in your notebook's folder, but a check runs in another folder, "
                    "on files of its own. Use the path that your function is given."
                )
        return ""


@contextmanager
def resetting_global_state() -> Iterator[None]:
    """Reset global state that the block changes, and fail the check if it changed any.

    An example is an attribute set on the `SessionOptions` class in place of an instance. That
    change is reported in place of any error that the block raised, which is usually its effect.
    """
    undo_damage()
    try:
        yield
    finally:
        if found := undo_damage():
            raise Wrong(found[0].what, cause=found[0].cause) from None


@contextmanager
def _input_disabled() -> Iterator[None]:
    def no_input(prompt: object = "", /) -> NoReturn:
        raise EOFError("input() has nobody to answer it during a check; use the arguments")

    original, builtins.input = builtins.input, no_input
    try:
        yield
    finally:
        builtins.input = original


@contextmanager
def _native_stdout_discarded() -> Iterator[None]:
    """Silence descriptor 1, where a child process or a C library writes despite `sys.stdout`."""
    original = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 1)
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)
