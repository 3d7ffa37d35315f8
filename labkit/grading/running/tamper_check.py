"""Undoing what a notebook does to the checks, which share a process with it."""

import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

LIBRARIES = ("math", "numpy", "numpy.testing", "onnx.checker")  # what checks judge with


def watch() -> Callable[[], str]:
    """A function that puts back today's functions, classes and constants.

    It returns the name of one that had been replaced, or "".
    """
    held = [
        (where, owner, vars(owner), name, value, _code(value))
        for where, owner in _owners()
        for name, value in list(vars(owner).items())
        if callable(value) or isinstance(value, property) or name.isupper()
    ]

    def restore() -> str:
        replaced = ""
        for where, owner, names, name, value, code in held:
            if name not in names or names[name] is not value:
                setattr(owner, name, value)
                replaced = f"{where}.{name}"
            if code is not None and value.__code__ is not code:
                value.__code__ = code
                replaced = f"{where}.{name}"
        return replaced

    return restore


def _code(value: object) -> types.CodeType | None:
    return value.__code__ if isinstance(value, types.FunctionType) else None


def _owners() -> Iterator[tuple[str, Any]]:
    for where, module in list(sys.modules.items()):
        if module is not None and (where.startswith("labkit.") or where in LIBRARIES):
            yield where, module
            for name, value in list(vars(module).items()) if where not in LIBRARIES else ():
                if isinstance(value, type) and value.__module__ == where:
                    yield f"{where}.{name}", value
