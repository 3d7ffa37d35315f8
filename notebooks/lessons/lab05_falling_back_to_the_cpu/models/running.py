"""Running a model before and after a fix. The checks and the notebook's tables share it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from labkit.course import Level, load
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.sessions.runtime import Feeds, open_session, run
from labkit.measure.verdict.distance import Gap, gaps, worst
from labkit.timing.profiler import record

ROUNDING = 1e-5


def feeds(model: onnx.ModelProto, seed: int = 0) -> dict[str, Any]:
    """Random inputs for one of this lab's models. A flag is left unset."""
    rng, made = np.random.RandomState(seed), dict[str, Any]()
    for value in model.graph.input:
        declared = TensorType.of(value)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.element)
        shape = [axis if isinstance(axis, int) and axis else 1 for axis in declared.axes]
        drawn = rng.standard_normal(shape) * {"f": 1, "i": 100, "b": 0}[dtype.kind]
        made[value.name] = np.asarray(drawn).astype(dtype)
    return made


def trial_feeds(model: onnx.ModelProto, seed: int = 0) -> list[Feeds]:
    """Sets of inputs that reach each branch of the model.

    One set has the flag unset and only negative values. The unused Sqrt branch gives NaN on it,
    which shows whether a rewrite lets that branch into the result.
    """
    given = feeds(model, seed)
    if "flag" not in given:
        return [given, feeds(model, seed + 1)]
    size = np.abs(given["x"])
    return [{"x": size, "flag": np.array(True)}, given | {"x": -size}, given]


def run_stages(
    stages: Sequence[onnx.ModelProto], inputs: Sequence[Feeds], provider: str | None = None
) -> list[dict[str, Any]]:
    """The last stage's outputs. Each stage may read the inputs and any earlier stage's outputs."""
    known, outputs = [dict(given) for given in inputs], list[dict[str, Any]]()
    for stage in stages:
        providers = [provider] if provider else None
        session = open_session(load(stage), Level.DISABLE_ALL, threads=1, providers=providers)
        needed = {value.name for value in session.get_inputs()}
        outputs = [run(session, {n: v for n, v in have.items() if n in needed}) for have in known]
        known = [have | made for have, made in zip(known, outputs, strict=True)]
    return outputs


def gap(expected: Sequence[Feeds], got: Sequence[Feeds]) -> Gap:
    """The largest difference over several runs, relative to its output's largest value."""
    return worst([g for pair in zip(expected, got, strict=True) for g in gaps(*pair)], ROUNDING)


def operators_by_provider(
    model: onnx.ModelProto, providers: list[str], given: Feeds
) -> dict[str, Counter[str]]:
    """The operators that each provider ran, by the runtime's own profile of one run."""
    (kernels,) = record([(load(model), given)], providers=providers)
    found: dict[str, Counter[str]] = {}
    for kernel in kernels:
        found.setdefault(kernel.provider, Counter())[kernel.op_type] += 1
    return found
