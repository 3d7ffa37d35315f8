"""Checks on the smaller builds of a model: feeding one int8, and measuring its error."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.course import Work, Wrong, calls_to, matching_cause, require_equal

from ..models import conv, pictures, quantised, random_network, running
from ..models.tflite_writer import Array, Layer, Network, encode
from .support import require_keys, require_output, save_model


def _int8_mistakes(interpreter: Any, image: Array) -> dict[str, Array]:
    """What each usual mistake would return, by its cause."""
    scale, zero = interpreter.get_input_details()[0]["quantization"]
    out_scale, out_zero = interpreter.get_output_details()[0]["quantization"]

    def raw(steps: Array) -> Array:
        return running.infer(interpreter, steps.astype(np.int32).astype(np.int8))

    def dequantised(steps: Array) -> Array:
        return np.asarray((raw(steps).astype(np.float32) - out_zero) * out_scale)

    exact = image / scale + zero
    right = np.clip(np.round(exact), -128, 127)
    return {
        "The output is still in whole steps.": raw(right).astype(np.float32),
        "Values beyond -128..127 wrap around, and are not clipped.": dequantised(np.round(exact)),
        "The input is cut towards zero, and not rounded.": dequantised(np.clip(exact, -128, 127)),
        "The input's zero point is not added.": dequantised(
            np.clip(np.round(image / scale), -128, 127)
        ),
        "The output's zero point is not subtracted.": raw(right) * out_scale,
        "The output's zero point is subtracted in int8, which overflows.": (
            (raw(right) - np.int8(out_zero)) * out_scale
        ),
        "The input's scale is used for the output.": (raw(right).astype(np.float32) - zero) * scale,
    }


def check_int8(work: Work, seed: int) -> str:
    random = np.random.default_rng(seed)
    # A final Relu and shifted images keep both zero points far from 0, so forgetting one shows.
    network = Network((1, 8, 8, 3), [conv(random, 3, 8), conv(random, 8, 8)])
    calibration = [image + np.float32(0.6) for image in pictures(random, network.shape, 8)]
    path = save_model(work, "model", quantised(network, calibration))
    reference = running.open_model(path)
    scale, zero = reference.get_input_details()[0]["quantization"]
    # No value lies half-way between two steps, where right ways of rounding may disagree.
    steps = random.integers(-150, 150, network.shape) + random.uniform(-0.4, 0.4, network.shape)
    image = ((steps - zero) * scale).astype(np.float32)
    given = "a random int8 model, and an image that goes beyond the calibrated range"
    got = work.call("infer_any", running.open_model(path), image.copy(), given=given)
    mistakes = _int8_mistakes(reference, image)
    require_output("infer_any", running.infer_any(reference, image), got, given, mistakes)

    path, given = save_model(work, "other", encode(network)), "a random float32 model"
    got = work.call("infer_any", running.open_model(path), image.copy(), given=given)
    require_output("infer_any", running.infer(running.open_model(path), image), got, given)
    return "It rounded, clipped and dequantised for int8, and did not change float32."


def _build_pairs(
    random: np.random.Generator, network: Network, images: list[Array]
) -> Iterator[tuple[bytes, bytes, str]]:
    """Test cases: a reference model, a build of it, and a description for feedback."""
    yield encode(network), encode(network, half=True), "the float16 build of a random model"
    yield encode(network), quantised(network, images[:2]), "the int8 build of a random model"
    # Rounding errors have both signs and grow with the answer. That hides two mistakes: a missing
    # `abs`, and dividing image by image. So these answers have one sign and a constant error.
    first = conv(random, 3, 8)
    for sign, word in ((1, "positive"), (-1, "negative")):
        head = Layer("CONV_2D", sign * random.uniform(0.5, 1, (4, 1, 1, 8)), np.zeros(4))
        heads = head, replace(head, bias=np.full(4, sign / 2))
        exact, shifted = (encode(Network(network.shape, [first, last])) for last in heads)
        yield exact, shifted, f"a model with {word} answers, and a build that shifts them"


def _error_mistakes(expected: Array, answers: Array) -> dict[str, float]:
    """The cause of each usual mistake, with the error that it would give."""
    apart, size = np.abs(answers - expected), np.abs(expected).max()
    one_sided = min((answers - expected).max(), (expected - answers).max())
    return {
        "The difference is taken without `abs`.": one_sided / size,
        "It is not divided by the reference's largest answer.": apart.max(),
        "It is the mean difference, not the largest.": apart.mean() / size,
        "It is a percentage, not a share.": apart.max() / size * 100,
        "It is divided by the build's largest answer.": apart.max() / np.abs(answers).max(),
    }


def check_assess(work: Work, seed: int) -> str:
    from ai_edge_litert.interpreter import Interpreter

    random = np.random.default_rng(seed)
    network = random_network(random)
    images = pictures(random, network.shape, 5)
    images[2] *= 4  # so that the worst image is neither the first nor the last
    for number, (original, build, given) in enumerate(_build_pairs(random, network, images)):
        reference = save_model(work, f"reference{number}", original)
        path = save_model(work, f"build{number}", build)
        with calls_to(Interpreter, "invoke") as runs:
            report = work.call("assess", path, reference, images, given=given)
        if not all(running.delegated(call.args[0]) for call in runs):
            raise Wrong("Both models should run with XNNPACK on, and one ran with it off.")
        size, error = require_keys("assess", report, "bytes", "error")
        require_equal(len(build), size, "`bytes` should be the size of `path`.")
        expected, answers = (
            np.array([running.infer_any(interpreter, image) for image in images])
            for interpreter in map(running.open_model, (reference, path))
        )
        right = running.relative_error(expected, answers)
        if not np.isclose(error, right, rtol=0.02, atol=2e-6):
            raise Wrong(
                "`error` is wrong.",
                given=given,
                expected=right,
                got=error,
                cause=matching_cause(error, _error_mistakes(expected, answers), 1e-3),
            )
    return "Size and error were right for a float16 build, an int8 build and two others."
