"""How do we call something that may crash, hang or use up the memory? In a worker.

A worker is a Python process that is sent a function and its arguments, and sends back the result.
It is not `multiprocessing`, which would run a user's script again to start one.

This file is the interface. `process` is the parent's side and `serving` is the worker's side.
`janitor` is a script that cleans up if the parent is killed. `resources` tells a fault of the
machine, which is raised as a `MachineError`, from a fault of the call.
"""

import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from labkit.errors import LabkitError
from labkit.worker import resources
from labkit.worker.process import CHILDREN, OUT_OF_MEMORY, Process
from labkit.worker.process import Stopped as Stopped

T = TypeVar("T")

_idle: list["Worker"] = []
_may_fork = False


class Worker:
    """A process that starts on the first call, and again after a call that stopped it.

    `env` adds to its environment. It works in a scratch folder, which goes when it does. `log` is
    what the last call wrote to stdout and stderr, up to a crash if there was one. Unless it must
    be `fresh`, it may be a fork of this process; see `allow_fork`.
    """

    def __init__(self, env: Mapping[str, str] | None = None, fresh: bool = True) -> None:
        self.env, self.fresh = dict(env or {}), fresh
        self.log = ""
        self._process: Process | None = None
        self._busy = False

    @property
    def running(self) -> bool:
        """Whether it still has what earlier calls left in its memory."""
        return self._process is not None and self._process.alive()

    def call(
        self, function: Callable[..., T], *args: object, seconds: float | None = None
    ) -> T | Stopped:
        """`function(*args)` in the worker, for at most `seconds`. What it raises is raised here.

        The function must be importable, and its arguments and result must pickle.
        """
        self.begin(function, *args)
        result: T | Stopped = self.finish(seconds)
        return result

    @resources.machine_faults()
    def begin(self, function: Callable[..., object], *args: object) -> None:
        """The first half of `call`, which does not wait."""
        request = pickle.dumps((function, args, resources.ordinary_bytes), pickle.HIGHEST_PROTOCOL)
        if self._process is None or self._busy or not self.running:
            self.close()
            forked = _may_fork and not self.fresh and threading.active_count() == 1
            self._process = Process(self.env, forked)
        self._busy = True
        self._process.send_request(request)

    @resources.machine_faults()
    def finish(
        self,
        seconds: float | None = None,
        megabytes: float | None = None,
        give_up: Callable[[float], bool] = lambda waited: False,
    ) -> Any:
        """The second half of `call`. It also ends, as a hang, once `give_up(seconds so far)`."""
        assert self._process is not None
        try:
            reply = self._process.wait_for_reply(
                seconds or timeout(), megabytes or _number_from_env("LABKIT_MEMORY_MB"), give_up
            )
            self.log = self._process.take_log()
        except BaseException:  # such as Ctrl-C; the call would go on with nobody waiting for it
            self.close()
            raise
        self._busy = False
        result, error = (reply, None) if isinstance(reply, Stopped) else pickle.loads(reply)
        if isinstance(error, MemoryError):
            result = OUT_OF_MEMORY
        elif error is not None:
            raise error
        if not isinstance(result, Stopped):
            self._process.count_as_ordinary()
            return result
        self.close()
        if result.kind == "crash" and resources.is_out_of_memory(self.log[-500:]):
            result = OUT_OF_MEMORY  # C++ aborts if nothing catches its bad_alloc
        resources.require_memory(result.cause)  # without memory, native code may crash or hang
        return result

    def close(self) -> None:
        process, self._process, self._busy = self._process, None, False
        if process is not None:
            process.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def pooled_worker() -> Iterator[Worker]:
    """A worker that nobody else is using. It is kept afterwards, so that only the first is slow."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = Worker(fresh=False)
    try:
        yield worker
    finally:
        if worker._busy:
            worker.close()
        if worker.running:
            _idle.append(worker)


def allow_fork() -> None:
    """Let pooled workers be forks of this process, which start in a hundredth of the time.

    Forking is safe only without other threads, so a command may call this, but a kernel may not.
    macOS has `fork` too, but its own libraries do not survive it.
    """
    global _may_fork
    _may_fork = sys.platform == "linux"


def stop_workers() -> None:
    """End every worker and remove the scratch folder. They come back when next needed."""
    CHILDREN.end_all()


def timeout(seconds: float = 600) -> float:
    """How long to wait for a call: `seconds`, unless the user has set LABKIT_TIMEOUT."""
    return _number_from_env("LABKIT_TIMEOUT") or seconds


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which is removed even if this process is killed."""
    with (
        resources.machine_faults(),
        tempfile.TemporaryDirectory(dir=CHILDREN.home(), ignore_cleanup_errors=True) as folder,
    ):
        yield Path(folder)


def _number_from_env(name: str) -> float | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise LabkitError(f"{name} is {text!r}; set it to a number above 0, or unset it.")
    return float(text) if text else None
