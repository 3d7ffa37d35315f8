"""The errors that a user is shown as one sentence: bad input, and a fault of the machine."""

import re
from typing import Any


class LabkitError(Exception):
    """Something the user can put right. The message is one sentence: cause, then next step.

    Catch this only to show the sentence. Code that goes on after an error, or that makes a finding
    of it, catches `InputError`, so that a `MachineError` passes through. A test enforces that.
    """

    def __new__(cls, message: str = "", *args: Any, **options: Any) -> "LabkitError":
        # As `OSError` does, it picks its own subclass: a plain one is always an `InputError`.
        return super().__new__(InputError if cls is LabkitError else cls, message, *args)

    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through our code."""
        return [str(self)]


class InputError(LabkitError):
    """A model, a file or an option is at fault. `LabkitError(...)` makes one of these."""


class MachineError(LabkitError):
    """This machine or installation failed, which says nothing about a model or an answer."""

    out_of_memory = False


def one_line(text: object, limit: int = 2000) -> str:
    """Text made safe for one line of a terminal: no breaks, no control codes, bounded."""
    text = without_colours(str(text))
    # In a non-UTF-8 locale, a UTF-8 file name arrives as surrogates; make it letters again.
    flat = re.sub("[\udc80-\udcff]+", lambda run: _decoded(run[0]), " ".join(text.split()))
    flat = "".join(char if char.isprintable() else "?" for char in flat[: limit + 1])
    return flat if len(flat) <= limit else flat[: limit - 3] + "..."


def without_colours(text: str) -> str:
    """ONNX Runtime and PyTorch colour their messages with a terminal's escape codes."""
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def _decoded(surrogates: str) -> str:
    return surrogates.encode(errors="surrogateescape").decode(errors="replace")
