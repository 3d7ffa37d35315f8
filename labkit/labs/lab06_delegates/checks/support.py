"""What the checks share: saving a model, and judging an interpreter, an output or a dict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit.course.work import Work, Wrong
from labkit.labs.lab06_delegates.models import running
from labkit.labs.lab06_delegates.models.tflite_writer import Array

__all__ = ["fields", "require_interpreter", "require_output", "same", "saved"]


def saved(work: Work, name: str, content: bytes) -> str:
    path = work.folder / f"{name}.tflite"
    path.write_bytes(content)
    return str(path)


def same(expected: Array, got: object) -> bool:
    """Equal but for rounding, which differs between XNNPACK and the built-in kernels."""
    return isinstance(got, np.ndarray) and running.relative_error(expected, got) < 1e-4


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
    if not isinstance(got, np.ndarray) or got.shape != expected.shape:
        raise Wrong(
            f"`{function}` should return the whole output array.",
            given=given,
            expected=f"an array of shape {expected.shape}",
            got=f"shape {got.shape}" if isinstance(got, np.ndarray) else got,
            cause="Return what `get_tensor` gives for the output's index, with its batch axis.",
        )
    if not same(expected, got):
        worst = np.abs(np.nan_to_num(got - expected, nan=np.inf)).argmax()
        raise Wrong(
            f"`{function}` gives other numbers than the model does.",
            given=given,
            expected=f"{expected.flat[worst]:.5g} where they differ most",
            got=f"{got.flat[worst]:.5g}",
            cause=cause,
        )
