"""What the checks share: saving a model, and judging an interpreter, an output or a dict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit.course.asserts import gap_between, require_same, require_type
from labkit.course.work import Work, Wrong
from labkit.labs.lab06_delegates.models.tflite_writer import Array

__all__ = ["fields", "require_interpreter", "require_output", "same", "saved"]

ROUNDING = 1e-4  # XNNPACK and the built-in kernels add up in different orders


def saved(work: Work, name: str, content: bytes) -> str:
    path = work.folder / f"{name}.tflite"
    path.write_bytes(content)
    return str(path)


def same(expected: Array, got: object) -> bool:
    return isinstance(got, np.ndarray) and gap_between(expected, got).within(ROUNDING)


def fields(function: str, got: object, *keys: str) -> list[Any]:
    if not isinstance(got, Mapping) or not all(key in got for key in keys):
        raise Wrong(f"`{function}` should return a dict.", expected=f"keys {list(keys)}", got=got)
    return [got[key] for key in keys]


def require_interpreter(function: str, got: Any) -> None:
    from ai_edge_litert.interpreter import Interpreter

    if not isinstance(got, Interpreter):
        raise Wrong(f"`{function}` should give an `Interpreter`.", got=got)
    try:
        got.invoke()
    except RuntimeError as error:
        raise Wrong(
            f"The interpreter from `{function}` is not ready to run.",
            got=str(error),
            cause="`allocate_tensors()` was not called.",
        ) from None


def require_output(function: str, expected: Array, got: object, given: str, cause: str) -> None:
    require_type(got, np.ndarray, function, "the output array")
    whole = "Return what `get_tensor` gives for the output's index, with its batch axis."
    given = f"`{function}` on {given}"
    require_same(
        expected, got, ROUNDING, given=given, cause=cause, shape_cause=whole, nan_cause=cause
    )
