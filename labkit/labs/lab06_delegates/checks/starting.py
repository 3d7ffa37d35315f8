"""Checks on running a model: opening it, and making the jobs that time it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np

from labkit.course.work import Work, Wrong
from labkit.labs.lab06_delegates.checks.support import require_interpreter, require_output, saved
from labkit.labs.lab06_delegates.models import pictures, random_network, running
from labkit.labs.lab06_delegates.models.tflite_writer import Network, encode

__all__ = ["check_interpreter", "check_starts"]

STATES = {True: "on", False: "off"}


@dataclass
class _Calls:
    """The interpreters that each step was called on, and the threads that new ones asked for."""

    allocate_tensors: list[Any] = field(default_factory=list)
    invoke: list[Any] = field(default_factory=list)
    threads: list[int | None] = field(default_factory=list)


@contextmanager
def _watching() -> Iterator[_Calls]:
    """Note the real interpreter's calls. Counting them judges a timed job without a clock."""
    from ai_edge_litert.interpreter import Interpreter

    def noting(name: str) -> Any:
        original = getattr(Interpreter, name)

        def method(interpreter: Any) -> Any:
            getattr(calls, name).append(interpreter)
            return original(interpreter)

        return patch.object(Interpreter, name, method)

    def opening(interpreter: Any, *args: Any, **options: Any) -> None:
        calls.threads.append(options.get("num_threads"))
        start(interpreter, *args, **options)

    calls, start = _Calls(), Interpreter.__init__
    with (
        noting("allocate_tensors"),
        noting("invoke"),
        patch.object(Interpreter, "__init__", opening),
    ):
        yield calls


def _cases(work: Work, random: np.random.Generator) -> Iterator[tuple[bool, Network, str, str]]:
    """For XNNPACK on and off, a random model, its path, and a description for feedback."""
    for xnnpack, state in STATES.items():
        network = random_network(random)
        path = saved(work, state, encode(network))
        yield xnnpack, network, path, f"a random model, xnnpack={xnnpack}"


def check_interpreter(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    for xnnpack, network, path, given in _cases(work, random):
        with _watching() as calls:
            interpreter = work.call("open_model", path, xnnpack, given=given)
        require_interpreter("open_model", interpreter)
        if set(calls.threads) - {None, 1}:
            raise Wrong(
                "The interpreter should use one thread.",
                got=f"num_threads={calls.threads[-1]}",
                cause="This lab's timer counts one thread's work, and would miss the others'.",
            )
        if running.delegated(interpreter) != xnnpack:
            raise Wrong(
                f"XNNPACK should be {STATES[xnnpack]}, and is {STATES[not xnnpack]}.",
                given=given,
                cause="`BUILTIN_WITHOUT_DEFAULT_DELEGATES` turns it off; "
                "`AUTO` and `BUILTIN` leave it on.",
            )
        if tuple(interpreter.get_input_details()[0]["shape"]) != network.shape:
            raise Wrong("`open_model` opened another model.", cause="It does not use `path`.")
        for image in pictures(random, network.shape, 2):
            got = work.call("infer", interpreter, image, given=given)
            expected = running.infer(running.open_model(path), image)
            cause = "The order is `set_tensor`, `invoke`, then `get_tensor` of the output's index."
            require_output("infer", expected, got, given, cause)
            if not got.flags.owndata and got.base is interpreter._interpreter:
                raise Wrong(
                    "`infer` returns a view into the interpreter, which blocks the next run.",
                    cause="`tensor(index)()` is a view; `get_tensor(index)` is a copy.",
                )
    return "XNNPACK was on and off as asked, and both gave the model's answers."


def check_starts(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    for xnnpack, network, path, given in _cases(work, random):
        (image,) = pictures(random, network.shape, 1)
        expected = running.infer(running.open_model(path), image)
        jobs = work.call("cold_and_warm", path, xnnpack, image, given=given)
        if not (isinstance(jobs, tuple | list) and len(jobs) == 2 and all(map(callable, jobs))):
            raise Wrong(
                "`cold_and_warm` should return two functions.",
                got=jobs,
                cause="Return `cold, warm` without calling them; the timer does that.",
            )
        timed = Work(dict(zip(("cold", "warm"), jobs, strict=True)), work.folder)
        used: list[Any] = []
        for name in ("cold", "warm", "cold", "warm"):
            with _watching() as calls:
                got = timed.call(name, given=given)
            _judge_calls(name, calls, used)
            used += calls.invoke
            if running.delegated(used[-1]) != xnnpack:
                raise Wrong(f"`{name}` should run with XNNPACK {STATES[xnnpack]}.", given=given)
            require_output(name, expected, got, given, "It does not run the model on `image`.")
    return "`cold` opened the model afresh each time, and `warm` did nothing but run it."


def _judge_calls(name: str, calls: _Calls, used: list[Any]) -> None:
    if len(calls.invoke) != 1:
        raise Wrong(
            f"Each call of `{name}` should run the model once.",
            got=f"{len(calls.invoke)} runs",
            cause="The timer does the repeating and the warming up, so a job is a single run.",
        )
    if name == "cold" and (not calls.allocate_tensors or calls.invoke[0] in used):
        raise Wrong(
            "`cold` runs an interpreter that was already open, so it is not cold.",
            cause="`open_model` belongs inside `cold`, or the two are returned in the wrong order.",
        )
    if name == "warm" and calls.allocate_tensors:
        raise Wrong(
            "`warm` prepares the model again, and the timer would count that.",
            cause="Open its interpreter once, outside `warm`.",
        )
