"""Restores what a notebook replaced in labkit, because the checks share a process with it."""

import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

LIBRARIES = ("math", "numpy", "numpy.testing", "onnx.checker")  # the checks rely on these too


def snapshot() -> Callable[[], str]:
    """Record the functions, classes and constants as they are now, and return their restorer.

    That function returns the name of one that had been replaced, or "" if none had.
    """
    originals = [
        (prefix, owner, vars(owner), name, value, _code(value))
        for prefix, owner in _modules_and_classes()
        for name, value in list(vars(owner).items())
        if callable(value) or isinstance(value, property) or name.isupper()
    ]

    def restore() -> str:
        replaced = ""
        for prefix, owner, names, name, value, code in originals:
            if name not in names or names[name] is not value:
                setattr(owner, name, value)
                replaced = f"{prefix}.{name}"
            if code is not None and value.__code__ is not code:
                value.__code__ = code
                replaced = f"{prefix}.{name}"
        return replaced

    return restore


def _code(value: object) -> types.CodeType | None:
    return value.__code__ if isinstance(value, types.FunctionType) else None


def _modules_and_classes() -> Iterator[tuple[str, Any]]:
    for prefix, module in list(sys.modules.items()):
        if module is not None and (prefix.startswith("labkit.") or prefix in LIBRARIES):
            yield prefix, module
            for name, value in list(vars(module).items()) if prefix not in LIBRARIES else ():
                if isinstance(value, type) and value.__module__ == prefix:
                    yield f"{prefix}.{name}", value
