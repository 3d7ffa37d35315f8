"""Checks on running a model: opening it, and making the jobs that time it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from labkit.course import Work, Wrong, calls_to, plural

from ..models import pictures, random_network, running
from ..models.tflite_writer import Network, encode
from .support import require_interpreter, require_output, save_model

STATES = {True: "on", False: "off"}


def _cases(work: Work, random: np.random.Generator) -> Iterator[tuple[bool, Network, str, str]]:
    """For XNNPACK on and off, a random model, its path, and a description for feedback."""
    for xnnpack, state in STATES.items():
        network = random_network(random)
        path = save_model(work, state, encode(network))
        yield xnnpack, network, path, f"a random model, xnnpack={xnnpack}"


def check_interpreter(work: Work, seed: int) -> str:
    from ai_edge_litert.interpreter import Interpreter

    random = np.random.default_rng(seed)
    for xnnpack, network, path, given in _cases(work, random):
        with calls_to(Interpreter, "__init__") as opened:
            interpreter = work.call("open_model", path, xnnpack, given=given)
        require_interpreter("open_model", interpreter)
        if threads := {call.keywords.get("num_threads") for call in opened} - {None, 1}:
            raise Wrong(
                "The interpreter should use one thread.", got=f"num_threads={threads.pop()}"
            )
        if running.delegated(interpreter) != xnnpack:
            raise Wrong(
                f"XNNPACK should be {STATES[xnnpack]}, and is {STATES[not xnnpack]}.", given=given
            )
        if tuple(interpreter.get_input_details()[0]["shape"]) != network.shape:
            raise Wrong("`open_model` opened another model than the one at `path`.")
        for image in pictures(random, network.shape, 2):
            got = work.call("infer", interpreter, image, given=given)
            expected = running.infer(running.open_model(path), image)
            require_output("infer", expected, got, given)
            if not got.flags.owndata and got.base is interpreter._interpreter:
                raise Wrong(
                    "`infer` returns a view into the interpreter, which blocks the next run.",
                    cause="`tensor(index)()` is a view; `get_tensor(index)` is a copy.",
                )
    return "XNNPACK was on and off as asked, and both gave the model's answers."


def check_starts(work: Work, seed: int) -> str:
    from ai_edge_litert.interpreter import Interpreter

    random = np.random.default_rng(seed)
    for xnnpack, network, path, given in _cases(work, random):
        (image,) = pictures(random, network.shape, 1)
        expected = running.infer(running.open_model(path), image)
        jobs = work.call("cold_and_warm", path, xnnpack, image, given=given)
        if not (isinstance(jobs, tuple | list) and len(jobs) == 2 and all(map(callable, jobs))):
            each = jobs if isinstance(jobs, tuple | list) else [jobs]
            kinds = ", ".join(type(job).__name__ for job in each)
            raise Wrong("`cold_and_warm` should return two functions.", got=kinds)
        timed = Work(dict(zip(("cold", "warm"), jobs, strict=True)), work.folder)
        used: list[Any] = []
        for name in ("cold", "warm", "cold", "warm"):
            # Count the interpreter's calls, so that the mark does not depend on real timing.
            with (
                calls_to(Interpreter, "allocate_tensors") as prepared,
                calls_to(Interpreter, "invoke") as runs,
            ):
                got = timed.call(name, given=given)
            _check_calls(name, bool(prepared), [call.args[0] for call in runs], used)
            used.append(runs[0].args[0])
            if running.delegated(used[-1]) != xnnpack:
                raise Wrong(f"`{name}` should run with XNNPACK {STATES[xnnpack]}.", given=given)
            require_output(name, expected, got, given)
    return "`cold` opened the model again each time, and `warm` ran one that was already open."


def _check_calls(name: str, prepared: bool, ran: list[Any], used: list[Any]) -> None:
    if len(ran) != 1:
        raise Wrong(
            f"Each call of `{name}` should run the model once.", got=plural(len(ran), "run")
        )
    if name == "cold" and (not prepared or ran[0] in used):
        raise Wrong("`cold` runs an interpreter that was already open, so it is not cold.")
    if name == "warm" and prepared:
        raise Wrong("`warm` prepares the model again, and the timer would count that.")
