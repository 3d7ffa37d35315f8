"""Helpers for the checks: saving a model, and checking an interpreter, an output or a dict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit.course import Work, Wrong, gap_between, require_same, require_type

from ..models.tflite_writer import Array

ROUNDING = 1e-4  # XNNPACK and the built-in kernels add up in different orders


def save_model(work: Work, name: str, content: bytes) -> str:
    path = work.folder / f"{name}.tflite"
    path.write_bytes(content)
    return str(path)


def same_output(expected: Array, got: object) -> bool:
    return isinstance(got, np.ndarray) and gap_between(expected, got).within(ROUNDING)


def require_keys(function: str, got: object, *keys: str) -> list[Any]:
    """The values of `keys` in the dict that the learner's `function` returned."""
    found = require_type(got, Mapping, function, "a dict")
    if not all(key in found for key in keys):
        raise Wrong(
            f"The dict from `{function}` lacks a key.", expected=list(keys), got=list(found)
        )
    return [found[key] for key in keys]


def require_interpreter(function: str, got: Any) -> None:
    from ai_edge_litert.interpreter import Interpreter

    require_type(got, Interpreter, function, "an `Interpreter`")
    try:
        got.invoke()
    except RuntimeError as error:
        raise Wrong(
            f"The interpreter from `{function}` is not ready to run.", got=str(error)
        ) from None


def require_output(
    function: str,
    expected: Array,
    got: object,
    given: str,
    mistakes: Mapping[str, Array] | None = None,
) -> None:
    require_type(got, np.ndarray, function, "the output array")
    given = f"`{function}` on {given}"
    require_same(expected, got, ROUNDING, given=given, mistakes=mistakes)
