"""What every fixed model must do: load, give the same answers, and be placed better."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from labkit.backends.mobile import NOT_LISTED
from labkit.backends.placement import Placement
from labkit.backends.targets import place
from labkit.course import (
    Work,
    Wrong,
    require_model,
    require_runs,
    require_same,
    require_type,
    tally,
)
from labkit.measure.model.graph import Graph, all_graphs
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import arrays

from ..models import running

# Words in an error that a learner's fix raises, and what they mean.
FIX_CAUSES = {
    "not found in value_infos": (
        "`Extractor` has no type for that name: it is misspelt, or shape inference has not run."
    ),
    "'NodeProto' object is not iterable": "A single node stands where a list belongs: `[node]`.",
    "Assignment not allowed": "A field that is a list changes in place, as in `field[:] = values`.",
    "bad argument type": (
        "A name is not a string. A graph's inputs and outputs have theirs in `.name`."
    ),
}
# Words in the runtime's error when it loads or runs the fixed model, and what they mean.
RUNTIME_CAUSES = {
    "Duplicate definition": "Two nodes write the same name; each new name must be unique.",
    "same node name": "Two nodes have the same `name`; a copy needs a new one, or none.",
    "Invalid attribute perm": "A Transpose's `perm` does not fit the shape of its input.",
    "does not exist in the graph": "No node writes an output of the model under its old name.",
    "'tensor(int32)' of input parameter": "Shapes, indices and trip counts must stay int64.",
    "bound to different types": (
        "A node's inputs differ in type; a Cast or a constant has the wrong one."
    ),
    "Required inputs": "It has an input that neither the original nor an earlier part gives.",
}
NAN = "Infinity over infinity is NaN, after an overflow; so is 0 times NaN, in a mask."
EXTRACTOR = (
    "Only the body of an If or a Loop reads it. `Extractor` does not look inside bodies, so it "
    "dropped what makes that tensor. Remove the If and the Loop first, and split last."
)


def _describe(model: onnx.ModelProto) -> str:
    return f"the `{model.graph.name}` model, with fresh weights"


def _call(work: Work, name: str, model: onnx.ModelProto, about: str = "") -> Any:
    """The learner gets a copy, and may change it in place."""
    return work.call(name, copy.deepcopy(model), given=about or _describe(model), causes=FIX_CAUSES)


def fixed_model(work: Work, name: str, model: onnx.ModelProto, about: str = "") -> onnx.ModelProto:
    """What the learner's function `name` makes of `model`, which `about` may describe."""
    result = require_model(_call(work, name, model, about), name)
    if lost := _first_undefined(result):
        graph, cause = Graph.of(model), ""
        if lost in graph.producers or lost in graph.initializers:
            cause = "The original had it, and whatever takes its place must keep that name."
        elif any(lost == value.name for body in all_graphs(model) for value in body.input):
            cause = (
                "That is an input of the body: give it a tensor from outside, or "
                "leave its reader out."
            )
        raise Wrong(
            f"A node reads `{lost}`, which nothing writes.", given=_describe(model), cause=cause
        )
    return result


def split_model(work: Work, name: str, model: onnx.ModelProto) -> list[onnx.ModelProto]:
    """The `network, post` that the learner's function `name` makes of `model`."""
    wanted = "two ModelProtos: `network, post`"
    parts = list(require_type(_call(work, name, model), tuple | list, name, wanted))
    if len(parts) != 2 or not all(isinstance(part, onnx.ModelProto) for part in parts):
        got = ", ".join(type(part).__name__ for part in parts)
        raise Wrong(f"`{name}` should return {wanted}.", got=got)
    graph = Graph.of(model)
    read_outside_bodies = {name for node in model.graph.node for name in node.input}
    if lost := _first_undefined(parts[0]):
        cause = ""
        if lost in graph.inputs:
            cause = "That is an input of the model, and `split` must keep every one."
        elif lost in graph.consumers and lost not in read_outside_bodies:
            cause = EXTRACTOR
        raise Wrong(
            f"`network` reads `{lost}`, which nothing writes.", given=_describe(model), cause=cause
        )
    if lost := _first_undefined(parts[1]):
        raise Wrong(
            f"`post` reads `{lost}`, which is not among its inputs.",
            given=_describe(model),
            reminder="`post` starts from every tensor that crosses the cut.",
        )
    return parts


def _first_undefined(model: onnx.ModelProto) -> str:
    """The first tensor that a node or its bodies read and nothing defines, if there is one."""
    graph = Graph.of(model)
    defined = {*graph.inputs, *graph.initializers, *graph.producers}
    return next((name for name in graph.consumers if name not in defined), "")


def run_for_y(
    parts: Sequence[onnx.ModelProto], inputs: Sequence[Feeds], provider: str | None = None
) -> list[Any]:
    """The output `y` of the last of `parts`, for each set of inputs."""
    with require_runs("your model", causes=RUNTIME_CAUSES):
        outputs = running.run_stages(parts, inputs, provider)
    if "y" not in outputs[0]:
        raise Wrong("The last output should still be named `y`.", got=list(outputs[0]))
    return [each["y"] for each in outputs]


def require_same_answers(
    original: onnx.ModelProto,
    parts: Sequence[onnx.ModelProto],
    inputs: Sequence[Feeds],
    reminder: str,
    *,
    tolerance: float = running.ROUNDING,
    provider: str | None = None,
    mistakes: Mapping[str, onnx.ModelProto] | None = None,
) -> float:
    """Return the largest relative difference from the original, if it is within the tolerance.

    `mistakes` holds the model that each usual mistake would make, by its cause.
    """
    expected, got = run_for_y([original], inputs), run_for_y(parts, inputs, provider)
    if any(np.isnan(array).any() for array in arrays(got) if array.dtype.kind == "f"):
        reminder = f"{reminder} {NAN}"
    wrong = {cause: run_for_y([model], inputs) for cause, model in (mistakes or {}).items()}
    given = _describe(original)
    return require_same(
        expected, got, tolerance, given=given, reminder=reminder, mistakes=wrong
    ).relative


def require_one_partition(model: onnx.ModelProto, target: str, reminder: str = "") -> Placement:
    """Return the placement, if the target takes the whole model as one partition."""
    found = place(model, target)
    if (found.left or len(found.partitions) != 1) and not _lacks_only_where(found):
        why = tally(f"{found.graph.nodes[i].op_type} ({found.reasons[i]})" for i in found.left)
        raise Wrong(
            f"Some of it still falls back on {target}.",
            expected="one partition, and nothing on the CPU",
            got=f"{found.summary}. On the CPU: {why or 'nothing'}",
            reminder=reminder,
        )
    return found


def _lacks_only_where(found: Placement) -> bool:
    """Older runtimes, such as the last one for Intel Macs, have no Where on their Core ML list."""
    unlisted = all(found.reasons[index] == NOT_LISTED for index in found.left)
    return found.target == "coreml" and set(found.on_cpu) == {"Where"} and unlisted


def describe_placements(original: onnx.ModelProto, after: Placement) -> str:
    """How the model was placed before the fix, and how it is now."""
    text = (
        f"On {after.target}, before: {place(original, after.target).summary}. Now: {after.summary}."
    )
    if _lacks_only_where(after):
        text += " This runtime's Core ML check takes no Where, which is no fault of yours."
    return text


def wide_tensors(model: onnx.ModelProto) -> list[str]:
    """The 64-bit tensors that the model computes, each with its type."""
    found = place(model, "coreml")  # any check that needs no device knows the types
    types = {name: found.types[name] for name in found.graph.producers if name in found.types}
    return [f"{name} ({each.dtype})" for name, each in types.items() if each.dtype.endswith("64")]


def describe_improvement(original: onnx.ModelProto, after: Placement, difference: float) -> str:
    answers = f"move by {difference:.1e} of the largest" if difference else "are identical"
    placements = describe_placements(original, after)
    return f"{placements} With fresh weights and random inputs, the answers {answers}."
