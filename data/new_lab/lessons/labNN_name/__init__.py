"""The checks and predictions of the lab NN_name. Their wording is in `lesson.toml`."""

import random
from pathlib import Path

import onnx

from labkit.course import Exercise, Lab, Outcome, Study, Work, build, plural, require_equal

__all__ = ["LAB", "chain"]


def chain(*op_types: str) -> onnx.ModelProto:
    """A model that applies these operators one after another."""
    nodes = [f"t{i + 1} = {op_type}(t{i})" for i, op_type in enumerate(op_types)]
    return build(f"chain (float[N,4] t0) => (float[N,4] t{len(op_types)})", nodes)


def check_count(work: Work, seed: int) -> str:
    """Fail with `require_equal` or `Wrong`, or say what was tried. Draw the inputs from `seed`."""
    rng = random.Random(seed)
    op_types = ["Relu"] * rng.randint(2, 5) + ["Tanh"]
    rng.shuffle(op_types)
    for op_type in ("Relu", "Tanh", "Conv"):
        given = f"a chain of {', '.join(op_types)}, and {op_type!r}"
        got = work.call("count", chain(*op_types), op_type, given=given)
        # A cause is shown only if the learner's result is the one that this mistake gives.
        mistakes = {"That is the number of all the nodes.": len(op_types)}
        expected = op_types.count(op_type)
        require_equal(expected, got, "The count is wrong.", given=given, mistakes=mistakes)
    return "It counted three operators in a model that it has not seen."


def identity() -> Outcome:
    """Measure the outcome. Its first field is the key of one of the choices in `lesson.toml`."""
    left = Study(chain("Relu", "Identity", "Tanh")).at("basic").graph.op_types
    measured = f"ORT_ENABLE_BASIC leaves {plural(len(left), 'node')}: {', '.join(left)}."
    return Outcome("stays" if "Identity" in left else "goes", measured)


LAB = Lab(
    Path(__file__).parent,
    # An exercise has a name, the names that its check reads from the notebook, and the check.
    exercises=[Exercise("count", ("count",), check_count)],
    predictions={"identity": identity},
)
