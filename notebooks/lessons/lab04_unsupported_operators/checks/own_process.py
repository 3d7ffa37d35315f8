"""Running a check in a process of its own.

With onnxruntime-extensions, an exception inside a Python operator aborts the whole process, and
registering one name twice breaks every later session. Neither may happen to a learner's kernel.
"""

import contextlib
import pickle
from collections.abc import Callable
from pathlib import Path

from labkit.course import Work, Wrong
from labkit.worker import Stopped, Worker

SECONDS = 150


def check_in_worker(work: Work, name: str, check: Callable[[Work], str]) -> str:
    """`check(work)` in a new process, which is sent the learner's function `name`."""
    import cloudpickle

    function = work.value(name)
    try:
        job = cloudpickle.dumps(({name: function}, check))
    except (TypeError, pickle.PicklingError) as error:
        raise Wrong(f"`{name}` cannot be sent to a new process.", got=str(error)) from None
    with Worker() as worker:
        result = worker.call(_check, job, work.folder, seconds=SECONDS)
    if not isinstance(result, Stopped):
        return result
    if result.kind == "hang":
        message = f"`{name}` was still running after {SECONDS} seconds, and was stopped."
        raise Wrong(message, timed_out=True)
    raise Wrong(
        "The process that ran your operator crashed.",
        got=worker.log.partition("what():")[2].partition("At:")[0] or worker.log[-400:],
    )


def _check(job: bytes, folder: Path) -> str:
    namespace, check = pickle.loads(job)
    with contextlib.chdir(folder):
        return str(check(Work(namespace, folder)))
