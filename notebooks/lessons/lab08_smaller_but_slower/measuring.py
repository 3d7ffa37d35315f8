"""The size, the error and the time of variants of one network, each at a stated level."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from labkit.course import Level, for_show
from labkit.timing.timer import Ratio, race, thread_clock

from . import models
from .models import Array

Config = Mapping[str, str]

# The default on x86-64. It lets a learner on ARM see the graph that x86-64 gets.
X86_RULE = {"session.qdqisint8allowed": "0"}
SECONDS_PER_VARIANT = 0.3


@dataclass(frozen=True)
class Measured:
    """One variant. All but `size` and `unoptimised_error` are measured at ORT_ENABLE_ALL.

    Args:
        size: The file's bytes.
        error: The relative error against the float model.
        unoptimised_error: The same, with the variant at ORT_DISABLE_ALL.
        ratio: Its time on one thread over the float model's, with an interval.
        nodes: How many nodes run.
    """

    name: str
    size: int
    error: float
    unoptimised_error: float
    ratio: Ratio
    nodes: int

    @property
    def time(self) -> float:
        return self.ratio.value


def open_session(model: onnx.ModelProto, level: Level, config: Config, out: str = "") -> Any:
    """A session on one thread, which saves its graph to `out` if that is given."""
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = out
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    for key, value in config.items():
        options.add_session_config_entry(key, value)
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def optimised(model: onnx.ModelProto, config: Config, level: Level = Level.ALL) -> onnx.ModelProto:
    """The graph that runs under these session keys."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "saved.onnx")
        open_session(model, level, config, str(out))
        return onnx.load(out)


def outputs(
    model: onnx.ModelProto,
    images: Sequence[Array],
    level: Level = Level.DISABLE_ALL,
    config: Config | None = None,
) -> Array:
    """The model's first output for each image, in one array."""
    session = open_session(model, level, config or {})
    return np.array([session.run(None, {"x": image})[0] for image in images])


def relative_error(expected: Array, got: Array) -> float:
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def fuses_int8() -> bool:
    """Whether a default session here fuses a whole residual block that has int8 activations."""
    return not models.float_nodes(optimised(models.block(), {}))


@for_show
def measure(
    variants: Mapping[str, onnx.ModelProto | tuple[onnx.ModelProto, Config]],
    images: Sequence[Array],
) -> list[Measured]:
    """Measure each variant against the first, which is the float model.

    Args:
        variants: By name, a model, or a model with the session keys to open it with.
        images: The inputs for the error. The first is also the input for the time.
    """
    pairs = {name: v if isinstance(v, tuple) else (v, {}) for name, v in variants.items()}
    expected = outputs(next(iter(pairs.values()))[0], images)
    jobs = {
        name: partial(open_session(model, Level.ALL, config).run, None, {"x": images[0]})
        for name, (model, config) in pairs.items()
    }
    timing = race(jobs, SECONDS_PER_VARIANT * len(jobs), thread_clock())
    return [
        Measured(
            name,
            size=model.ByteSize(),
            error=relative_error(expected, outputs(model, images, Level.ALL, config)),
            unoptimised_error=relative_error(expected, outputs(model, images)),
            ratio=timing.ratio(name),
            nodes=len(optimised(model, config).graph.node),
        )
        for name, (model, config) in pairs.items()
    ]
