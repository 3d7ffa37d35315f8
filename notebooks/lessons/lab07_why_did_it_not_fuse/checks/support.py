"""What the checks share: getting a changed model from the learner, running it and describing it."""

from collections.abc import Sequence
from copy import deepcopy

import onnx

from labkit.course import (
    Work,
    Wrong,
    gap_between,
    require_equal,
    require_model,
    require_runs,
    run_model,
    tally,
)
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import Outputs

from .. import models

ROUNDING = 1e-5


def require_changed_model(
    work: Work, function: str, model: onnx.ModelProto, *args: object, given: str
) -> onnx.ModelProto:
    """The model that a learner's function returns, which must leave its argument as it was."""
    argument = deepcopy(model)
    result = work.call(function, argument, *args, given=given)
    changed = require_model(result, function)
    if argument != model:
        raise Wrong(
            f"`{function}` changed the model that it was given, and should change only a copy.",
            given=given,
        )
    if changed == model:
        raise Wrong("The model that comes back is unchanged.", given=given)
    if foreign := [node.label for node in Graph.of(changed).nodes if not node.standard]:
        raise Wrong("It holds operators that are not in the standard.", got=tally(foreign))
    return changed


def require_outputs(model: onnx.ModelProto, wanted: Sequence[str], given: str) -> None:
    got = [value.name for value in model.graph.output]
    require_equal(list(wanted), got, "The outputs are not right.", given=given)


def run_changed(model: onnx.ModelProto, feeds: Feeds, given: str) -> Outputs:
    with require_runs("the changed model", given=given):
        return run_model(model, feeds)


def require_same_y(
    model: onnx.ModelProto, changed: onnx.ModelProto, feeds: Feeds, given: str
) -> None:
    """If `y` moves, show the first tensor that moves, and the node that writes it in each model."""
    gap = gap_between(run_model(model, feeds)["y"], run_changed(changed, feeds, given)["y"])
    if gap.within(ROUNDING):
        return
    kept = set(models.node_outputs(changed))
    shared = [name for name in models.node_outputs(model) if name in kept]
    before, after = (
        run_changed(models.exposed(one, shared), feeds, given) for one in (model, changed)
    )
    moved = (name for name in shared if not gap_between(before[name], after[name]).within(ROUNDING))
    first = next(moved, "y")
    raise Wrong(
        f"The answers changed. The first tensor that differs is `{first}`.",
        given=given,
        expected=f"The values of {describe_writer(model, first)}",
        got=f"The values of {describe_writer(changed, first)}",
    )


def describe_writer(model: onnx.ModelProto, tensor: str) -> str:
    """The node that writes a tensor, with its attributes and numbers: `Pow(x, two=2)`."""
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    numbers = {name: f"{name}={v.item():.7g}" for name, v in stored.items() if v.size == 1}
    for node in model.graph.node:
        if tensor in node.output:
            words = [numbers.get(name, name) for name in node.input]
            words += [f"{a.name}={onnx.helper.get_attribute_value(a)}" for a in node.attribute]
            return f"`{node.op_type}({', '.join(words)})`"
    return "a constant"
