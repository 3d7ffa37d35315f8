"""What every fixed model must do: load, give the same answers, and be placed better."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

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
from labkit.measure.model.graph import Graph, all_graphs, all_nodes
from labkit.measure.sessions.runtime import Feeds

from ..models import running


def _describe(model: onnx.ModelProto) -> str:
    return f"the `{model.graph.name}` model, with fresh weights"


def _call(work: Work, name: str, model: onnx.ModelProto, about: str = "") -> Any:
    """The learner gets a copy, and may change it in place."""
    return work.call(name, copy.deepcopy(model), given=about or _describe(model))


def fixed_model(work: Work, name: str, model: onnx.ModelProto, about: str = "") -> onnx.ModelProto:
    """What the learner's function `name` makes of `model`, which `about` may describe."""
    result = require_model(_call(work, name, model, about), name)
    _require_defined(result, "The fixed model", model)
    return result


def split_model(work: Work, name: str, model: onnx.ModelProto) -> list[onnx.ModelProto]:
    """The `network, post` that the learner's function `name` makes of `model`."""
    wanted = "two ModelProtos: `network, post`"
    parts = list(require_type(_call(work, name, model), tuple | list, name, wanted))
    if len(parts) != 2 or not all(isinstance(part, onnx.ModelProto) for part in parts):
        got = ", ".join(type(part).__name__ for part in parts)
        raise Wrong(f"`{name}` should return {wanted}.", got=got)
    _require_defined(parts[0], "`network`", model)
    _require_defined(parts[1], "`post`", model)
    return parts


def _require_defined(model: onnx.ModelProto, what: str, original: onnx.ModelProto) -> None:
    """Fail on the first tensor that a node or its bodies read and nothing defines."""
    graph = Graph.of(model)
    defined = {*graph.inputs, *graph.initializers, *graph.producers}
    if lost := next((name for name in graph.consumers if name not in defined), ""):
        message = f"{what} reads `{lost}`, which is not an input and which nothing writes."
        raise Wrong(f"{message} {_role_in(original, lost)}", given=_describe(original))


def _role_in(original: onnx.ModelProto, name: str) -> str:
    graph = Graph.of(original)
    if name in graph.inputs:
        return "In the original it is an input of the model."
    if any(name == value.name for body in all_graphs(original) for value in body.input):
        return "In the original it is an input of a body."
    if name in graph.consumers and all(name not in node.input for node in original.graph.node):
        return "In the original, only the body of an If or a Loop reads it."
    if name in graph.initializers:
        return "In the original it is an initializer."
    writers = [node.op_type for node in all_nodes(original) if name in node.output]
    return (
        f"In the original, a {writers[0]} writes it." if writers else "The original lacks it too."
    )


def run_for_y(
    parts: Sequence[onnx.ModelProto], inputs: Sequence[Feeds], provider: str | None = None
) -> list[Any]:
    """The output `y` of the last of `parts`, for each set of inputs."""
    with require_runs("your model"):
        outputs = running.run_stages(parts, inputs, provider)
    if "y" not in outputs[0]:
        raise Wrong("The last output should still be named `y`.", got=list(outputs[0]))
    return [each["y"] for each in outputs]


def require_same_answers(
    original: onnx.ModelProto,
    parts: Sequence[onnx.ModelProto],
    inputs: Sequence[Feeds],
    *,
    tolerance: float = running.ROUNDING,
    provider: str | None = None,
    mistakes: Mapping[str, onnx.ModelProto] | None = None,
) -> float:
    """Return the largest relative difference from the original, if it is within the tolerance.

    `mistakes` holds the model that each usual mistake would make, by its cause.
    """
    expected, got = run_for_y([original], inputs), run_for_y(parts, inputs, provider)
    wrong = {cause: run_for_y([model], inputs) for cause, model in (mistakes or {}).items()}
    given = _describe(original)
    return require_same(expected, got, tolerance, given=given, mistakes=wrong).relative


def require_one_partition(model: onnx.ModelProto, target: str) -> Placement:
    """Return the placement, if the target takes the whole model as one partition."""
    found = place(model, target)
    if (found.left or len(found.partitions) != 1) and not _lacks_only_where(found):
        why = tally(f"{found.graph.nodes[i].op_type} ({found.reasons[i]})" for i in found.left)
        raise Wrong(
            f"Some of it still falls back on {target}.",
            expected="one partition, and nothing on the CPU",
            got=f"{found.summary}. On the CPU: {why or 'nothing'}",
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
        text += " This runtime's Core ML check takes no Where, which is not a mistake of yours."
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
