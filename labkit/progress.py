"""Saying what long work is doing: on a terminal or in a notebook, and never on stdout."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from labkit.errors import one_line
from labkit.kernel import is_interactive

DELAY = 1.0  # seconds before a notebook shows anything, so that quick work does not flicker


@dataclass
class _Line:
    started: float = field(default_factory=time.monotonic)
    shown: int = 0
    handle: Any = None

    def show(self, text: str) -> None:
        if is_interactive():
            if time.monotonic() - self.started < DELAY:
                return
            bundle = {"text/plain": text} if text else {}
            if self.handle is not None:
                self.handle.update(bundle, raw=True)
            elif text:
                display = sys.modules["IPython.display"].display
                self.handle = display(bundle, raw=True, display_id=True)
        elif sys.stderr is not None and sys.stderr.isatty() and (text or self.shown):
            print(f"\r{' ' * self.shown}\r{text}", end="", file=sys.stderr, flush=True)
            self.shown = len(text)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def working(doing: str) -> Iterator[None]:
    """Show what is being done. Nested calls share one line, which the outermost one clears."""
    outer = _line.get()
    line = outer or _Line()
    token = _line.set(line)
    try:
        line.show(one_line(doing, 74) + " ...")
        yield
    finally:
        _line.reset(token)
        if outer is None:
            line.show("")
