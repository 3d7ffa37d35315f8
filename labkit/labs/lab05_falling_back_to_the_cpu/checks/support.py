"""What every fixed model must do: load, give the same answers, and be placed better."""

import copy
from collections.abc import Sequence
from typing import Any

import onnx

from labkit.backends.placement import Placement
from labkit.backends.targets import place
from labkit.course.asserts import require_same, require_type
from labkit.course.causes import likely_cause
from labkit.course.work import Work, Wrong
from labkit.errors import LabkitError
from labkit.labs.lab05_falling_back_to_the_cpu.models import running
from labkit.measure.runtime import Feeds
from labkit.text import tally

__all__ = [
    "SLIPS",
    "fixed",
    "improvement",
    "placed_whole",
    "raised",
    "ran",
    "same_answers",
    "stages",
]

# Words in an error, and the slip behind them. The first that matches is given.
SLIPS = {
    "Duplicate definition": "Two nodes write the same name; make each new name unique.",
    "same node name": "Two nodes have the same `name`; a copy needs a new one, or none.",
    "Node input 'x'": "`post` needs a tensor that is not among its inputs; cut there too.",
    "Node input 'flag'": "This model has a second input, and `split` must keep every one.",
    "Node input 'going'": "Leave out the node whose output is `body.output[0].name`.",
    "is not a graph input": "Nothing has that name any more; a replacement must keep the old one.",
    "Invalid attribute perm": "The Reshape's shape and the `perm` must change together.",
    "does not exist in the graph": "No node writes the model's output; keep the old output name.",
    "'tensor(int32)' of input parameter": "Shapes, indices and trip counts must stay int64.",
    "Type Error": "A node's inputs differ in type; a Cast or a constant has the wrong one.",
    "Required inputs": "It needs an input that the original did not have.",
    "not found in value_infos": "`Extractor` needs those types; run shape inference first.",
    "'NodeProto' object is not iterable": "`rule` must return a list, even of one node: `[node]`.",
    "'NoneType' object is not iterable": "`rule` must return a list for every node.",
    "Assignment not allowed": "Change a list in place, as in `field[:] = values`.",
    "bad argument type": "Nodes take names, and a graph's outputs have theirs in `.name`.",
    "explicitly added the CPU EP": "The CPU cannot be both listed and forbidden; use `[provider]`.",
}


def _about(model: onnx.ModelProto) -> str:
    return f"the {model.graph.name} model, with fresh weights"


def _call(work: Work, name: str, model: onnx.ModelProto) -> Any:
    """The learner gets a copy, and may change it in place."""
    return work.call(name, copy.deepcopy(model), given=_about(model), causes=SLIPS)


def fixed(work: Work, name: str, model: onnx.ModelProto) -> onnx.ModelProto:
    """What the learner's function `name` makes of `model`."""
    result: onnx.ModelProto = _call(work, name, model)
    require_type(result, onnx.ModelProto, name, "a ModelProto")
    return result


def stages(work: Work, name: str, model: onnx.ModelProto) -> list[onnx.ModelProto]:
    result = _call(work, name, model)
    parts = list(result) if isinstance(result, tuple | list) else [result]
    if len(parts) != 2 or not all(isinstance(part, onnx.ModelProto) for part in parts):
        got = ", ".join(type(part).__name__ for part in parts)
        raise Wrong(f"`{name}` should return two ModelProtos: `network, post`.", got=got)
    return parts


def raised(error: Wrong) -> str:
    """The exception that a learner's function ended in, as `Type: message`."""
    return dict(error.details).get("Got", "")


def ran(
    parts: Sequence[onnx.ModelProto], inputs: Sequence[Feeds], provider: str | None = None
) -> list[dict[str, Any]]:
    try:
        return running.answers(parts, inputs, provider)
    except LabkitError as error:
        said = str(getattr(error, "cause", error))
        raise Wrong(
            "ONNX Runtime cannot run your model.", got=said, cause=likely_cause(said, SLIPS)
        ) from None


def same_answers(
    original: onnx.ModelProto,
    parts: Sequence[onnx.ModelProto],
    inputs: Sequence[Feeds],
    cause: str,
    tolerance: float = running.ROUNDING,
    provider: str | None = None,
) -> float:
    """The largest relative difference, which is within `tolerance`."""
    expected, got = running.answers([original], inputs), ran(parts, inputs, provider)
    if "y" not in got[0]:
        raise Wrong("The output should still be named `y`.", got=list(got[0]))
    gap = require_same(
        [outputs["y"] for outputs in expected],
        [outputs["y"] for outputs in got],
        tolerance,
        given=_about(original),
        cause=cause,
        shape_cause=cause,
        nan_cause="An overflow, or a mask: infinity over infinity is NaN, and so is 0 times NaN.",
    )
    return gap.relative


def placed_whole(model: onnx.ModelProto, target: str, cause: str) -> Placement:
    found = place(model, target)
    if found.left or len(found.partitions) != 1:
        why = tally(f"{found.graph.nodes[i].op_type} ({found.reasons[i]})" for i in found.left)
        raise Wrong(
            f"Some of it still falls back on {target}.",
            expected="one partition, and nothing on the CPU",
            got=f"{found.summary}. On the CPU: {why}",
            cause=cause,
        )
    return found


def improvement(original: onnx.ModelProto, after: Placement, apart: float) -> str:
    before = place(original, after.target)
    answers = f"move by {apart:.1e} of the largest" if apart else "are identical"
    return f"On {after.target}, before: {before.summary}. Now: {after.summary}. Answers {answers}."
