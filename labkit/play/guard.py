"""Measuring typed text in a worker of its own, so that any fault costs only that edit.

A study already opens its sessions in workers. But ONNX's parser can crash too, and a study brings
every input and output into its own process, so here the whole study is in a worker.
"""

import threading
from collections.abc import Callable
from typing import TypeVar

from labkit.errors import LabkitError, MachineError, one_line
from labkit.measure.levels import Level
from labkit.play.answer import Answer, Edit, Mistake, measure
from labkit.worker import Stopped, Worker, allow_fork, resources, timeout
from labkit.worker.process import OUT_OF_MEMORY

T = TypeVar("T")

SECONDS = 20  # for one edit
GRACE_SECONDS = 2  # for an edit that a newer one is waiting behind; a new worker costs about this
MEGABYTES = 1024  # for the study, and again for each of its sessions

_worker = Worker({"LABKIT_MEMORY_MB": str(MEGABYTES), "OPENBLAS_NUM_THREADS": "1"})
_turn = threading.Lock()


def answer(
    edit: Edit, picture_at: Level | None = None, outdated: Callable[[], bool] = lambda: False
) -> Answer:
    """`measure` in the worker. It gives up early once the edit is `outdated`."""
    try:
        return call(measure, edit, picture_at, outdated=outdated)
    except LabkitError as error:
        return Answer(Mistake(str(error)))
    except Exception as error:  # typed text can be stranger than any file
        return Answer(
            Mistake(f"labkit could not measure this graph ({one_line(repr(error), 200)}).")
        )


def call(
    function: Callable[..., T], *args: object, outdated: Callable[[], bool] = lambda: False
) -> T:
    with _turn:
        if outdated():
            raise LabkitError("A newer edit has replaced this one.")
        _worker.begin(_forking, function, *args)
        try:
            result: T | Stopped = _worker.finish(
                timeout(SECONDS), MEGABYTES, lambda waited: waited > GRACE_SECONDS and outdated()
            )
        except MachineError as error:
            if not error.out_of_memory:
                raise
            # If this process can still get memory, the graph met our own limit for an edit.
            resources.require_memory(OUT_OF_MEMORY.cause)
            result = OUT_OF_MEMORY
    if isinstance(result, Stopped):
        advice = "undo the last change" if result.kind == "crash" else "make the graph do less work"
        raise LabkitError(f"Measuring this graph stopped, because {result.cause}; {advice}.")
    return result


def _forking(function: Callable[..., T], *args: object) -> T:
    allow_fork()  # unlike a kernel, the worker has no other threads
    return function(*args)
