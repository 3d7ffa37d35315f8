"""The lab's optional packages, and keeping PyTorch's exporters quiet."""

import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import wraps
from importlib import import_module
from typing import ParamSpec, TypeVar

from labkit.course import Card, not_run, packages
from labkit.measure.sessions.runtime import captured_log

P = ParamSpec("P")
T = TypeVar("T")

TORCH = packages("PyTorch", ["torch", "onnxscript"], "torch==2.13.0 onnxscript")
EXTENSIONS = packages(
    "onnxruntime-extensions",
    ["onnxruntime_extensions", "cloudpickle"],
    "onnxruntime-extensions cloudpickle",
)


@contextmanager
def quiet_torch() -> Iterator[None]:
    """Work with PyTorch without its warnings, logs and graph dumps."""
    TORCH.require()
    with captured_log(), warnings.catch_warnings(action="ignore"):
        # Before the redirection: its loggers keep whichever stream they find on import.
        import_module("torch")
        threshold, stdout = logging.root.manager.disable, os.dup(1)
        logging.disable(logging.CRITICAL)
        os.dup2(2, 1)  # the tracer dumps a failed graph from C++
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
            logging.disable(threshold)


def needs_torch(show: Callable[P, T]) -> Callable[P, T | Card]:
    """For what a notebook shows: without PyTorch it says what to install, and raises nothing."""

    @wraps(show)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | Card:
        if not TORCH.present():
            return not_run(TORCH)
        with quiet_torch():
            return show(*args, **kwargs)

    return guarded
