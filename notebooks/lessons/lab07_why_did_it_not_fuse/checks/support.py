"""What the checks share: getting a changed model from the learner, and running it."""

from collections.abc import Sequence
from copy import deepcopy

import onnx

from labkit.course import (
    Work,
    Wrong,
    require_model,
    require_runs,
    run_model,
    tally,
)
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import Outputs

ROUNDING = 1e-5
# Words in an error and their cause: first for the learner's function, then for the runtime.
EDIT_CAUSES = {
    "Assignment not allowed to": "A node's inputs are changed in place: `node.input[1] = name`.",
    "has no attribute 'dtype'": "`numpy_helper.from_array` takes an array: `np.array(2, ...)`.",
    "Expected a message object": "A graph holds what `helper.make_...` returns, not a bare name.",
}
RUNTIME_CAUSES = {
    "tensor(double)": "numpy's default is float64; make the constant with `np.float32`.",
    "is not a graph input, initializer": "A node reads a name that nothing writes or stores.",
    "does not exist in the graph": "An output has a name that no node writes.",
    "Duplicate definition": "Two nodes write one name; each tensor needs its own.",
}


def require_changed_model(
    work: Work, function: str, model: onnx.ModelProto, *args: object, given: str
) -> onnx.ModelProto:
    """The model that a learner's function returns, which must leave its argument as it was."""
    argument = deepcopy(model)
    result = work.call(function, argument, *args, given=given, causes=EDIT_CAUSES)
    changed = require_model(result, function)
    if argument != model:
        raise Wrong(
            f"`{function}` changed the model that it was given.",
            given=given,
            reminder="Work on `deepcopy(model)`, as later steps compare with the original.",
        )
    if changed == model:
        raise Wrong("The model that comes back is unchanged.", given=given)
    if foreign := [node.label for node in Graph.of(changed).nodes if not node.standard]:
        raise Wrong(
            "It holds operators that are not in the standard.",
            got=tally(foreign),
            reminder="Change the source model, and leave the fusing to the runtime.",
        )
    return changed


def require_outputs(model: onnx.ModelProto, wanted: Sequence[str], given: str) -> None:
    got = [value.name for value in model.graph.output]
    if got == list(wanted):
        return
    cause = ""
    if len(set(got)) < len(got):
        cause = "A name that is an output already was added again."
    elif "y" not in got:
        cause = "The model's own output is gone."
    elif set(got) == set(wanted):
        cause = "The names are right, in another order; new outputs go at the end."
    raise Wrong("The outputs are not right.", given=given, expected=wanted, got=got, cause=cause)


def run_changed(model: onnx.ModelProto, feeds: Feeds, given: str) -> Outputs:
    with require_runs("the changed model", given=given, causes=RUNTIME_CAUSES):
        return run_model(model, feeds)
