"""Describing an exception that a learner's code raised, and naming its likely cause."""

import errno
import os
import re
import sysconfig
import traceback
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx

from labkit.course.sources import course_folders
from labkit.errors import MachineError, one_line

# The mistakes that occur in any lab: a pattern in the error's text, and its cause. No other error
# may match a pattern, since a learner who works alone believes the advice.
COMMON = {
    "NameError": (
        "Nothing has that name. It is misspelt, or not defined or imported before this line, or "
        "its cell has not run since the kernel started."
    ),
    "'NoneType' object (has no attribute|is not subscriptable|is not iterable)": (
        "A value on that line is `None`, which is what a function gives if it has no `return`."
    ),
    "not JSON serializable": (
        "JSON takes plain Python values: put a numpy number through `float()`, and a set or a "
        "field of the model through `list()` or `sorted()`."
    ),
    r"Unexpected input data type.*Actual: \(tensor\(double": (
        "numpy makes float64; add `.astype(np.float32)`."
    ),
    r"Invoked with: <class '[\w.]*SessionOptions'>": (
        "The brackets are missing. Write `ort.SessionOptions()`, which makes options of your own."
    ),
    r"arg1: [\w.]*GraphOptimizationLevel\) -> None Invoked with: <.*?>, '": (
        "The level arrives as text. `getattr(ort.GraphOptimizationLevel, level)` looks it up."
    ),
    "SystemError : 21|Is a directory": (
        'That path is a folder. Name a file in it: `os.path.join(folder, "saved.onnx")`.'
    ),
    r"'(ValueInfo|Tensor|Node|OperatorSetId)Proto' object is not iterable": (
        "One item stands where a list is wanted. A list of one still needs its square brackets."
    ),
    r"'[\w.]*Repeated\w*Container' object is not callable": (
        "That field of the model is a list and not a method; leave out the `()`."
    ),
    r"AttributeError: (nodes|initializers|inputs|outputs|attributes)\b": (
        "onnx names its lists in the singular, as in `graph.node` and `graph.initializer`."
    ),
}
MACHINE_ERRORS = (errno.ENOSPC, errno.EMFILE, errno.ENFILE, errno.EROFS, errno.EIO)


def likely_cause(said: str, causes: Mapping[str, str] | None = None) -> str:
    """The cause of an error of which only the text is left, or "" if none is known.

    Args:
        said: The error's text.
        causes: A check's own causes, by words in the error. They come before the common ones.
    """
    return _own_cause(said, causes) or _common_cause(said)


def cause_of(
    error: Exception, causes: Mapping[str, str] | None, namespace: Mapping[str, Any]
) -> str:
    """As `likely_cause`, but it also looks at the error's object and at the learner's names."""
    said = describe_error(error, limit=2000)
    return (
        _hard_coded_path(said, namespace)
        or _own_cause(said, causes)
        or _similar_attribute(error)
        or _common_cause(said)
    )


def _own_cause(said: str, causes: Mapping[str, str] | None) -> str:
    return next((cause for words, cause in (causes or {}).items() if words in said), "")


def _common_cause(said: str) -> str:
    return next((cause for pattern, cause in COMMON.items() if re.search(pattern, said)), "")


def _hard_coded_path(said: str, namespace: Mapping[str, Any]) -> str:
    """The cause, if the answer opened a file of the notebook instead of the path that it got."""
    for name, value in namespace.items():
        if not isinstance(value, str) or not value or name.startswith("_"):
            continue
        if f"or directory: {value!r}" in said or f"Load model from {value} failed" in said:
            return (
                f"That is `{name}`, one fixed file of your notebook. The check runs in another "
                "folder, on files of its own: use the path that your function is given."
            )
    return ""


def _similar_attribute(error: Exception) -> str:
    """For an AttributeError: where that attribute really is, or what it is really called."""
    if not isinstance(error, AttributeError) or not error.name:
        return ""
    owner, name = error.obj, error.name
    if not (isinstance(owner, ModuleType | type) or type(owner).__module__.startswith("onnx")):
        return ""  # an array or a list with a similar name is more likely the wrong object
    if isinstance(owner, onnx.ModelProto):
        fields = [field.name for field in onnx.GraphProto.DESCRIPTOR.fields]
        if close := get_close_matches(name, fields, 1, 0.85):
            return f"That belongs to the model's graph: `model.graph.{close[0]}`."
    if isinstance(owner, onnx.GraphProto) and name == "graph":
        return "That is the graph already; leave out one `.graph`."
    close = get_close_matches(name, [each for each in dir(owner) if each != name], 1, 0.85)
    kind = owner.__name__ if isinstance(owner, ModuleType | type) else type(owner).__name__
    return f"`{kind}` has no `{name}`, but it has `{close[0]}`." if close else ""


def is_our_fault(error: Exception) -> bool:
    """Whether labkit or the machine caused an error that a check's own code raised."""
    of_machine = isinstance(error, OSError) and error.errno in MACHINE_ERRORS
    of_labkit = isinstance(error, NameError | ImportError | MachineError)
    return (of_machine or of_labkit) and not _learners_frames(error)


def describe_error(error: BaseException, limit: int = 350) -> str:
    """An exception in one line, with the last line of the learner's own code that it passed."""
    where = ""
    if frames := _learners_frames(error):
        line = f": `{frames[-1].line}`" if frames[-1].line else ""
        where = f" (in {frames[-1].name}{line})"
    return f"{type(error).__name__}: {one_line(error, limit)}{where}"


def _learners_frames(error: BaseException) -> list[traceback.FrameSummary]:
    paths = sysconfig.get_paths()
    ours = (Path(__file__).parents[1], *(folder / "lessons" for folder in course_folders()))
    others = (
        *(f"{folder}{os.sep}" for folder in ours),
        paths["stdlib"],
        paths["purelib"],
        "<frozen",
    )
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(others)]
