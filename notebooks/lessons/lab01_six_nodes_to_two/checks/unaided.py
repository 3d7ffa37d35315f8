"""Calls a learner's code, and fails it if it uses labkit to get its answer."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

from labkit.course import Exercise, Work, Wrong
from labkit.course.exercise import attempt

T = TypeVar("T")

RULE = "The work must be done with onnx, onnxruntime and numpy alone."
# The packages that can compute an answer. The others also run during a call, to capture output.
OFF_LIMITS = tuple(f"labkit.{part}" for part in ("cli", "labs", "measure", "report", "views"))
DECOY = 'open(__file__ + ".used", "w").close()\nraise ImportError("No module named \'labkit\'")\n'


def call_unaided(work: Work, name: str, *args: Any, **options: Any) -> Any:
    """`work.call`, with a profiler hook that notices any call into labkit, however imported."""
    labkit_calls: list[str] = []

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and str(frame.f_globals.get("__name__")).startswith(OFF_LIMITS):
            labkit_calls.append(f"{frame.f_globals['__name__']}.{frame.f_code.co_qualname}")

    previous, collecting = sys.getprofile(), gc.isenabled()
    gc.disable()  # a finaliser of one of labkit's objects would look like a call
    sys.setprofile(watch)
    try:
        result = work.call(name, *args, **options)
    finally:
        sys.setprofile(previous)
        if collecting:
            gc.enable()
    if labkit_calls:
        raise Wrong(f"Your code calls labkit. {RULE}", got=f"a call of `{labkit_calls[0]}`")
    return result


def run_guarded(make: Callable[[Work], T], namespace: Mapping[str, Any]) -> tuple[T | None, str]:
    """Run `make` on the learner's work, with a check's scratch folder and time limit.

    Returns its result, or None and the reason why it failed.
    """
    made: list[T] = []

    def keep(work: Work, seed: int) -> str:
        made.append(make(work))
        return ""

    result = attempt(Exercise("", (), keep), namespace, 0)
    return made[0] if made else None, " ".join(filter(None, [result.message, result.feedback.got]))


@contextmanager
def hidden_from_children(folder: Path) -> Iterator[None]:
    """Stop child processes, such as `python -m labkit nodes`, from importing labkit.

    They find a decoy `labkit.py` in `folder`, which leaves a marker file and raises ImportError.
    """
    decoy = folder / "labkit.py"
    decoy.write_text(DECOY, encoding="utf-8")
    search = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    try:
        with environment("PYTHONPATH", search):
            yield
    except Wrong:
        if decoy.with_suffix(".py.used").exists():
            raise Wrong(f"Your code runs labkit. {RULE}") from None
        raise


@contextmanager
def environment(name: str, value: str) -> Iterator[None]:
    previous, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        os.environ[name] = previous or ""
        if previous is None:
            del os.environ[name]
