"""Checks on running a model: opening it, timing it, feeding it int8, and measuring its error."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import numpy as np

from labkit.course.work import Work, Wrong
from labkit.labs.lab06_delegates import running
from labkit.labs.lab06_delegates.flatfile import Array, Network, encode
from labkit.labs.lab06_delegates.models import conv, pictures, quantised, random_network

__all__ = [
    "check_assess",
    "check_int8",
    "check_interpreter",
    "check_starts",
    "fields",
    "require_interpreter",
    "same",
    "saved",
]

STATES = {True: "on", False: "off"}


def saved(work: Work, name: str, content: bytes) -> str:
    path = work.folder / f"{name}.tflite"
    path.write_bytes(content)
    return str(path)


def same(expected: Array, got: object) -> bool:
    """Equal but for rounding, which differs between XNNPACK and the built-in kernels."""
    return isinstance(got, np.ndarray) and running.relative_error(expected, got) < 1e-4


def fields(function: str, got: object, *keys: str) -> list[Any]:
    if not isinstance(got, Mapping) or not all(key in got for key in keys):
        raise Wrong(f"`{function}` should return a dict.", expected=f"keys {list(keys)}", got=got)
    return [got[key] for key in keys]


def require_interpreter(function: str, got: Any) -> None:
    from ai_edge_litert.interpreter import Interpreter

    if not isinstance(got, Interpreter):
        raise Wrong(f"`{function}` should give an `Interpreter`.", got=got)
    try:
        got.invoke()
    except RuntimeError as error:
        raise Wrong(
            f"The interpreter from `{function}` is not ready to run.",
            got=str(error),
            cause="`allocate_tensors()` was not called.",
        ) from None


def _require_output(function: str, expected: Array, got: object, given: str, cause: str) -> None:
    if not isinstance(got, np.ndarray) or got.shape != expected.shape:
        raise Wrong(
            f"`{function}` should return the whole output array.",
            given=given,
            expected=f"an array of shape {expected.shape}",
            got=f"shape {got.shape}" if isinstance(got, np.ndarray) else got,
            cause="Return what `get_tensor` gives, with its batch axis.",
        )
    if not same(expected, got):
        worst = np.abs(np.nan_to_num(got - expected, nan=np.inf)).argmax()
        raise Wrong(
            f"`{function}` gives other numbers than the model does.",
            given=given,
            expected=f"{expected.flat[worst]:.5g} where they differ most",
            got=f"{got.flat[worst]:.5g}",
            cause=cause,
        )


def check_interpreter(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    for xnnpack, state in STATES.items():
        network = random_network(random)
        path, given = saved(work, state, encode(network)), f"a random model, xnnpack={xnnpack}"
        interpreter = work.call("open_model", path, xnnpack, given=given)
        require_interpreter("open_model", interpreter)
        if running.delegated(interpreter) != xnnpack:
            raise Wrong(
                f"XNNPACK should be {state}, and is {STATES[not xnnpack]}.",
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
            _require_output("infer", expected, got, given, cause)
            if not got.flags.owndata and got.base is interpreter._interpreter:
                raise Wrong(
                    "`infer` returns a view into the interpreter, which blocks the next run.",
                    cause="`tensor(index)()` is a view; `get_tensor(index)` is a copy.",
                )
    return "XNNPACK was on and off as asked, and both gave the model's answers."


@dataclass
class _Calls:
    """The interpreters that each step was called on."""

    allocate_tensors: list[Any] = field(default_factory=list)
    invoke: list[Any] = field(default_factory=list)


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

    calls = _Calls()
    with noting("allocate_tensors"), noting("invoke"):
        yield calls


def check_starts(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    for xnnpack, state in STATES.items():
        network = random_network(random)
        path, given = saved(work, state, encode(network)), f"a random model, xnnpack={xnnpack}"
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
                raise Wrong(f"`{name}` should run with XNNPACK {state}.", given=given)
            _require_output(name, expected, got, given, "It does not run the model on `image`.")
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


def _int8_slips(interpreter: Any, image: Array) -> Iterator[tuple[Array, str]]:
    """What each usual mistake would return, with its cause."""
    scale, zero = interpreter.get_input_details()[0]["quantization"]
    out_scale, out_zero = interpreter.get_output_details()[0]["quantization"]

    def raw(steps: Array) -> Array:
        return running.infer(interpreter, steps.astype(np.int32).astype(np.int8))

    def widened(steps: Array) -> Array:
        return np.asarray((raw(steps).astype(np.float32) - out_zero) * out_scale)

    exact = image / scale + zero
    right = np.clip(np.round(exact), -128, 127)
    yield raw(right).astype(np.float32), "The output is still in whole steps; dequantise it."
    yield widened(np.round(exact)), "Values beyond the range wrap round; clip to -128..127 first."
    yield widened(np.clip(exact, -128, 127)), "`astype` cuts towards zero; round first."
    yield widened(np.clip(np.round(image / scale), -128, 127)), "Add the input's zero point."
    yield (
        (raw(right) - np.int8(out_zero)) * out_scale,
        "Subtracting the zero point overflows in int8; convert to float32 first.",
    )
    yield raw(right) * out_scale, "Subtract the output's zero point."
    yield (raw(right).astype(np.float32) - zero) * scale, "The output has a scale of its own."


def check_int8(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    # A final Relu and images off centre keep both zero points far from 0, where they would hide.
    network = Network((1, 8, 8, 3), [conv(random, 3, 8), conv(random, 8, 8)])
    calibration = [image + np.float32(0.6) for image in pictures(random, network.shape, 8)]
    path = saved(work, "model", quantised(network, calibration))
    reference = running.open_model(path)
    scale, zero = reference.get_input_details()[0]["quantization"]
    # No value lies half-way between two steps, where right ways of rounding may disagree.
    steps = random.integers(-150, 150, network.shape) + random.uniform(-0.4, 0.4, network.shape)
    image = ((steps - zero) * scale).astype(np.float32)
    given = "a random int8 model, and an image that goes beyond the calibrated range"
    got = work.call("infer_any", running.open_model(path), image.copy(), given=given)
    causes = (cause for slip, cause in _int8_slips(reference, image) if same(slip, got))
    cause = next(causes, "Use `real = (whole - zero_point) * scale`, each way round.")
    _require_output("infer_any", running.infer_any(reference, image), got, given, cause)

    path, given = saved(work, "other", encode(network)), "a random float32 model"
    got = work.call("infer_any", running.open_model(path), image.copy(), given=given)
    cause = "A float32 model has a scale of 0; give it the image as it is."
    _require_output("infer_any", running.infer(running.open_model(path), image), got, given, cause)
    return "It rounded, clipped and dequantised for int8, and left float32 alone."


def check_assess(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    network = random_network(random)
    images = pictures(random, network.shape, 5)
    images[2] *= 4  # so that the worst image is neither the first nor the last
    reference = saved(work, "reference", encode(network))
    expected = np.array([running.infer(running.open_model(reference), x) for x in images])
    builds = {"float16": encode(network, half=True), "int8": quantised(network, images[:2])}
    for number, (kind, content) in enumerate(builds.items()):
        path, given = saved(work, f"build{number}", content), f"the {kind} build of a random model"
        report = work.call("assess", path, reference, images, given=given)
        size, error = fields("assess", report, "bytes", "error")
        if size != len(content):
            raise Wrong("`bytes` should be the size of `path`.", expected=len(content), got=size)
        answers = np.array([running.infer_any(running.open_model(path), x) for x in images])
        right, apart = running.relative_error(expected, answers), np.abs(answers - expected)
        if not np.isclose(error, right, rtol=0.02, atol=2e-6):
            slips = {
                "Divide by the largest absolute value of the reference's answers.": apart.max(),
                "Take the largest difference, not the mean.": apart.mean() / np.abs(expected).max(),
                "Return a share, not a percentage.": right * 100,
                "Both sets of answers came from the same file.": 0,
            }
            causes = (cause for cause, slip in slips.items() if np.isclose(error, slip, rtol=0.02))
            cause = next(causes, "Take each of the two maxima over all the images, then divide.")
            raise Wrong("`error` is off.", given=given, expected=right, got=error, cause=cause)
    return "Size and error were right for a float16 build and an int8 build."
