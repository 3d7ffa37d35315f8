"""Shows any value in a few words, however large it is, without running the learner's code."""

import inspect
import re
import reprlib
import sys
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import PurePath
from typing import Any

import numpy as np
from google.protobuf.message import Message

from labkit.course.blame import is_learners
from labkit.errors import one_line

_TYPE_NAMES = {"NoneType": "None", "bytes": "bytes", "ndarray": "a numpy array", "IO": "a file"}
# The folders above a file that a check made. They are random, and say nothing to the learner.
_SCRATCH = re.compile(r"^(?:\w:)?[\\/].{0,300}[\\/]labkit-\w+[\\/](?:.{0,300}[\\/])?")


def has_learners_class(value: object) -> bool:
    """Whether the learner wrote the class of `value`, so that any use of it may run their code."""
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    return module == "__main__" or bool(file and is_learners(file))


class _ShortRepr(reprlib.Repr):
    def __init__(self, items: int, characters: int) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxset = self.maxdict = items
        self.maxstring = self.maxother = characters
        self.maxlevel = 4

    def repr1(self, x: Any, level: int) -> str:
        name = type(x).__name__
        if has_learners_class(x):
            return f"<{name}>"
        try:
            if isinstance(x, np.ndarray):
                small = x.size <= self.maxlist and x.dtype.kind in "biuf"
                return f"<{x.dtype} array of shape {x.shape}{f': {x}' if small else ''}>"
            if isinstance(x, Message):
                names = (getattr(x, field, "") for field in ("op_type", "name"))
                return f"<{' '.join([name, *filter(None, names)])}>"
            if inspect.isroutine(x) or isinstance(x, type):
                return f"<{'class' if isinstance(x, type) else 'function'} {x.__name__}>"
            if isinstance(x, str | PurePath):
                x = type(x)(_SCRATCH.sub(".../", str(x))) if _SCRATCH.match(str(x)) else x
            if isinstance(x, bytes):
                return repr(x) if len(x) <= 16 else f"<{len(x):,} bytes>"
            if isinstance(x, Mapping):
                x = dict(islice(x.items(), self.maxdict + 1))
            elif isinstance(x, Sequence) and not isinstance(x, str | tuple | range):
                x = list(islice(x, self.maxlist + 1))  # such as a repeated field of a model
            text = super().repr1(x, level)
            return f"<{name}>" if text.startswith("<") and " at 0x" in text else text
        except Exception:
            return f"<{name}>"


def brief(value: object) -> str:
    """Shorten a value to one line of feedback. A string is shown without quotes."""
    return one_line(value if isinstance(value, str) else _ShortRepr(14, 160).repr(value), 600)


def as_code(text: str, limit: int = 120) -> str:
    """One short line between backticks."""
    return "`" + one_line(text, limit).replace("`", "'") + "`"


def type_in_words(kind: type) -> str:
    name = kind.__name__
    if name.startswith("Repeated"):  # protobuf has several classes for it
        return "a list field"
    return _TYPE_NAMES.get(name, f"{'an' if name[0] in 'aeioAEIO' else 'a'} {name}")


def with_type(value: object) -> str:
    """A short value after its type, such as "a str, `'x'`", unless the value shows its type."""
    text = _ShortRepr(5, 70).repr(value)
    if value is None or text.startswith("<"):
        return as_code(text)
    return f"{type_in_words(type(value))}, {as_code(text)}"
