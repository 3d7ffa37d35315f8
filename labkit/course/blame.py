"""Whose code raised an exception: the learner's, or ours."""

import errno
import os
import site
import sysconfig
import traceback
from contextlib import suppress
from pathlib import Path

from labkit.course.sources import course_folders
from labkit.errors import MachineError, one_line
from labkit.measure.sessions.runtime import without_internals

MACHINE_ERRORS = (errno.EMFILE, errno.ENFILE, errno.EROFS, errno.EIO)
_LIBRARIES = (
    "<frozen",
    *(
        f"{folder}{os.sep}"
        for folder in (
            Path(__file__).parents[1],
            *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
            site.getusersitepackages(),
        )
    ),
)


def is_learners(filename: str) -> bool:
    """Whether code from this file is the learner's, and not a library's or a lesson's."""
    # Compiled Cython code, as in `numpy.random`, reports a relative path.
    if filename.startswith(_LIBRARIES) or filename.endswith((".pyx", ".pxd")):
        return False
    return not any(filename.startswith(f"{each / 'lessons'}{os.sep}") for each in course_folders())


def is_our_fault(error: Exception) -> bool:
    """Whether labkit or the machine caused an error that a check's own code raised."""
    of_machine = isinstance(error, OSError) and error.errno in MACHINE_ERRORS
    of_labkit = isinstance(error, NameError | ImportError)
    in_our_code = not _learners_frames(error)
    return isinstance(error, MachineError) or ((of_machine or of_labkit) and in_our_code)


def error_text(error: BaseException, limit: int = 550) -> str:
    """An exception's class and message, in one line."""
    with suppress(Exception):  # a learner's own exception may have a broken `__str__`
        message = without_internals(error) if "[ONNXRuntimeError]" in str(error) else error
        return f"{type(error).__name__}: {one_line(message, limit)}".removesuffix(": ")
    return type(error).__name__


def describe_error(error: BaseException, limit: int = 350) -> str:
    """An exception in one line, with the last line of the learner's own code that it passed."""
    where = ""
    if frames := _learners_frames(error):
        line = f": `{frames[-1].line}`" if frames[-1].line else ""
        where = f" (in {frames[-1].name}{line})"
    return error_text(error, limit) + where


def _learners_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if is_learners(frame.filename)]
