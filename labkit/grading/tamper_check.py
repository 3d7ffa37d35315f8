"""Noticing a notebook that replaces part of the checks, which share a process with it."""

import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

__all__ = ["watch"]

LIBRARIES = ("math", "numpy", "numpy.testing", "onnx.checker")  # what checks judge with


def watch() -> Callable[[], str]:
    """A function that names the first of today's functions or classes to have been replaced."""
    held = [
        (where, names, name, value, getattr(value, "__code__", None))
        for where, names in _namespaces()
        for name, value in list(names.items())
        if isinstance(value, types.FunctionType | type | property | types.BuiltinFunctionType)
        or (where in LIBRARIES and callable(value))
    ]

    def replaced() -> str:
        for where, names, name, value, code in held:
            if names.get(name) is not value or getattr(value, "__code__", None) is not code:
                return f"{where}.{name}"
        return ""

    return replaced


def _namespaces() -> Iterator[tuple[str, Mapping[str, Any]]]:
    for where, module in list(sys.modules.items()):
        if module is not None and (where.startswith("labkit.") or where in LIBRARIES):
            yield where, vars(module)
            for name, value in list(vars(module).items()) if where not in LIBRARIES else ():
                if isinstance(value, type) and value.__module__ == where:
                    yield f"{where}.{name}", vars(value)
