"""Runs a .tflite file with LiteRT. The checks and figures take their answers from here."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from labkit.backends.litert import LITERT
from labkit.course import gap_between
from labkit.measure.sessions.runtime import captured_log

from .tflite_writer import Array

Job = Callable[[], Array]


def open_model(path: str | Path, xnnpack: bool = True) -> Any:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    content = Path(path).read_bytes()
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=kernels, num_threads=1
    )
    interpreter.allocate_tensors()
    return interpreter


def silence_startup(path: str) -> None:
    """Keep two of LiteRT's messages off stderr, because nbgrader fails a cell that writes there."""
    LITERT.require()
    _patch_delegate_destructor()
    with captured_log():  # XNNPACK announces itself once in each process
        open_model(path)


@cache
def _patch_delegate_destructor() -> None:
    """Stop a delegate that failed to load from printing a traceback when it is collected."""
    from ai_edge_litert.interpreter import Delegate

    free = Delegate.__del__

    def free_if_loaded(delegate: Any) -> None:
        with suppress(AttributeError):
            free(delegate)

    Delegate.__del__ = free_if_loaded


def delegated(interpreter: Any) -> bool:
    return any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())


def infer(interpreter: Any, image: Array) -> Array:
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


def as_input(interpreter: Any, image: Array) -> Array:
    """The image in the type that the model takes."""
    entry = interpreter.get_input_details()[0]
    if entry["dtype"] != np.int8:
        return image
    scale, zero = entry["quantization"]
    return np.asarray(np.clip(np.round(image / scale) + zero, -128, 127), np.int8)


def infer_any(interpreter: Any, image: Array) -> Array:
    """Floats in and floats out, whether the model takes float32 or int8."""
    answer = infer(interpreter, as_input(interpreter, image))
    scale, zero = interpreter.get_output_details()[0]["quantization"]
    return np.asarray((answer.astype(np.float32) - zero) * scale) if scale else answer


def cold_and_warm(path: str, xnnpack: bool, image: Array) -> tuple[Job, Job]:
    ready = open_model(path, xnnpack)
    return lambda: infer(open_model(path, xnnpack), image), lambda: infer(ready, image)


def relative_error(expected: Any, got: Any) -> float:
    """The largest difference, as a share of the largest expected magnitude."""
    return gap_between(np.asarray(expected), np.asarray(got)).relative
