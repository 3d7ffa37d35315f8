"""Running a check in a process of its own.

With onnxruntime-extensions, an exception inside a Python operator aborts the whole process, and
registering one name twice breaks every later session. Neither may happen to a learner's kernel.
"""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path

from labkit.backends.child import run_python
from labkit.course.work import NotAttempted, Work, Wrong

__all__ = ["check_apart"]

JOB, OUTCOME = "job.pickle", "outcome.pickle"
SECONDS = 150


def check_apart(work: Work, name: str, check: Callable[[Work], str]) -> str:
    """`check(work)` in a new process, which is sent the learner's function `name`."""
    import cloudpickle

    function = work.value(name)
    try:
        (work.folder / JOB).write_bytes(cloudpickle.dumps(({name: function}, check)))
    except (TypeError, pickle.PicklingError) as error:
        raise Wrong(
            f"`{name}` cannot be sent to a new process.",
            got=str(error),
            cause="It uses a session or options made outside it; make them inside the function.",
        ) from None
    done = run_python(
        "-c",
        f"from {__name__} import _serve; _serve()",
        seconds=SECONDS,
        folder=str(work.folder),
        env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if done is None:
        raise Wrong(f"`{name}` was still running after {SECONDS} seconds, and was stopped.")
    if not (work.folder / OUTCOME).exists():
        log = done.stderr.decode(errors="replace")
        raise Wrong(
            "The process that ran your operator died.",
            got=log.partition("what():")[2].partition("At:")[0] or log[-400:],
            cause="The operator raised an exception, or returned something other than one array.",
        )
    kind, message, details = pickle.loads((work.folder / OUTCOME).read_bytes())
    if kind is None:
        return str(message)
    failure = kind(message)
    failure.details = details
    raise failure


def _serve() -> None:
    folder = Path.cwd()
    namespace, check = pickle.loads((folder / JOB).read_bytes())
    outcome: tuple[type[Exception] | None, str, object]
    try:
        outcome = (None, check(Work(namespace, folder)), ())
    except (NotAttempted, Wrong) as error:
        outcome = (type(error), str(error), getattr(error, "details", ()))
    (folder / OUTCOME).write_bytes(pickle.dumps(outcome))
