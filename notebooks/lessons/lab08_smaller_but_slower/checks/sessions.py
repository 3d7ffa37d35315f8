"""Checks of opening a session with keys, and of measuring an error with it."""

from contextlib import suppress
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from labkit.course import (
    Exercise,
    Level,
    Work,
    Wrong,
    build,
    builds_on,
    require_equal,
    require_type,
)

from .. import measuring, models
from ..measuring import Config
from ..models import Array
from .support import unambiguous

KEYS = ["session.qdqisint8allowed", "session.x64quantprecision", "session.disable_prepacking"]
# With this key the runtime drops a QuantizeLinear that feeds a DequantizeLinear, from EXTENDED.
# So the level and the keys change the answers on every CPU, which saturation would not.
CLEANUP = {"session.enable_quant_qdq_cleanup": "1"}
TOLERANCE = 1e-3


def session(work: Work, seed: int) -> str:
    model = models.small_network(seed)
    [image] = models.images(model, 1, seed)
    cases = [
        (Level.ALL, {KEYS[seed % 3]: "1"}),
        (Level.BASIC, {KEYS[0]: "0", KEYS[1]: "1", KEYS[2]: "1"}),
        (Level.DISABLE_ALL, {}),  # last, to show keys that are left over from an earlier call
    ]
    for level, config in cases:
        given = f'a small network, "{level}" and {config}'
        got = work.call("open_session", deepcopy(model), str(level), dict(config), given=given)
        require_type(got, ort.InferenceSession, "open_session", "an `ort.InferenceSession`")
        defaults = _settings(ort.SessionOptions())
        require_equal(
            {"level": str(level), "intra_op_num_threads": 1, "keys": config},
            _settings(got.get_session_options()),
            "The session does not have the options that were asked for.",
            given=given,
            mistakes={"These are the defaults, so `options` did not reach the session.": defaults},
        )
        if got.get_inputs()[0].shape != list(image.shape):
            raise Wrong("This session is not of the model that was given.", given=given)
    return "Each session has its level, its keys and one thread."


def _settings(options: Any) -> dict[str, object]:
    keys = {}
    for key in KEYS:
        with suppress(RuntimeError):  # the key is not set
            keys[key] = options.get_session_config_entry(key)
    level, threads = options.graph_optimization_level.name, options.intra_op_num_threads
    return {"level": level, "intra_op_num_threads": threads, "keys": keys}


def error(work: Work, seed: int) -> str:
    # These numbers keep the result of each usual mistake apart from the others, at any seed.
    gain = np.random.RandomState(seed).uniform(1.3, 1.4)
    source, variant = _rounding(step=0.015, gain=1), _rounding(step=0.8, gain=gain)
    images = [np.linspace([-size], [size], 64, axis=1, dtype=np.float32) for size in (2, 0.4, 1.6)]
    cases = [(Level.DISABLE_ALL, {}), (Level.ALL, CLEANUP), (Level.DISABLE_ALL, CLEANUP)]
    for level, config in cases:
        given = f'two small models, three inputs, "{level}" and {config}'
        arguments = deepcopy((source, variant, images, str(level), config))
        got = work.call("relative_error", *arguments, given=given)
        require_type(got, Real, "relative_error", "one number")
        expected = measuring.outputs(source, images)
        right = measuring.relative_error(
            expected, measuring.outputs(variant, images, level, config)
        )
        require_equal(
            right,
            float(got),
            "The error is not right.",
            given=given,
            mistakes=unambiguous(_wrong_errors(source, variant, images, level, config)),
            tolerance=TOLERANCE,
        )
    return "It measures over all the images, with the variant at the given level and keys."


def _rounding(step: float, gain: float) -> onnx.ModelProto:
    """A model that rounds and clips its values to 8 bits, unless `CLEANUP` removes that."""
    nodes = """
        bent = Sinh(x)  q = QuantizeLinear(bent, step, zero)
        rounded = DequantizeLinear(q, step, zero)  y = Mul(rounded, gain)
    """
    weights: dict[str, Any] = {"step": step, "zero": np.uint8(128), "gain": float(gain)}
    return build("rounding (float[1,64] x) => (float[1,64] y)", nodes, weights)


def _wrong_errors(
    source: onnx.ModelProto,
    variant: onnx.ModelProto,
    images: list[Array],
    level: Level,
    config: Config,
) -> dict[str, float]:
    relative = measuring.relative_error
    expected = measuring.outputs(source, images)
    got = measuring.outputs(variant, images, level, config)
    each = [relative(*pair) for pair in zip(expected, got, strict=True)]
    return {
        "The difference is not divided by anything.": float(np.linalg.norm(got - expected)),
        "The difference is divided by the variant's outputs.": relative(got, expected),
        "This is a percentage. Return a fraction.": 100 * relative(expected, got),
        "Only the first image is measured.": each[0],
        "Only the last image is measured.": each[-1],
        "This is the mean of the images' errors. Put all the outputs in one array.": (
            float(np.mean(each))
        ),
        "This is the largest difference over the largest output. Use `np.linalg.norm`.": (
            float(np.abs(got - expected).max() / np.abs(expected).max())
        ),
        "The variant is opened without `config`, or not at `level`.": relative(
            expected, measuring.outputs(variant, images)
        ),
        "The variant is not opened at `level`.": relative(
            expected, measuring.outputs(variant, images, Level.ALL, config)
        ),
        "The source is opened with `level` and `config` too.": relative(
            measuring.outputs(source, images, level, config), got
        ),
    }


SESSION = Exercise("session", ("open_session",), session)
ERROR = Exercise("error", ("relative_error",), builds_on(error, SESSION))
