"""Checks of the two repairs. Any standard graph will do that keeps the answers and fuses."""

import math
from collections import Counter
from dataclasses import dataclass

import onnx

from labkit.course import Work, Wrong, gap_between, run_model
from labkit.explain.why import why

from .. import models
from .support import ROUNDING, require_changed_model, require_outputs, run_changed


@dataclass(frozen=True)
class Repair:
    """An exercise in which the learner rewrites one pattern so that it fuses.

    Args:
        function: The name of the learner's function.
        pattern: The name that `labkit.why` has for the pattern.
        noun: The pattern's name in feedback.
        unfused_op: An operator that is left only where the pattern has not fused.
        number: The constant that the rewrite needs.
        task: The rewrite, as a reminder.
    """

    function: str
    pattern: str
    noun: str
    unfused_op: str
    number: float
    task: str

    def check(self, work: Work, seed: int) -> str:
        blocks = 2 + seed % 2
        model = models.encoder(seed=1 + seed % 999, width=16, blocks=blocks)
        given = f"an encoder of {blocks} blocks, with other names and weights"
        changed = require_changed_model(work, self.function, model, given=given)
        require_outputs(changed, ["y"], given)
        stored = Counter(tensor.name for tensor in changed.graph.initializer)
        if twice := [name for name, count in stored.items() if count > 1]:
            message = f"`{twice[0]}` is stored more than once, which is not valid."
            raise Wrong(message, reminder="Store the constant once, under a name of its own.")
        feeds = models.feeds_for(model, seed)
        gap = gap_between(run_model(model, feeds)["y"], run_changed(changed, feeds, given)["y"])
        if not gap.within(ROUNDING):
            moved = (
                f"A difference of {gap.difference:.3g}, where the largest is {gap.magnitude:.3g}"
            )
            raise Wrong(
                "The answers changed.",
                given=given,
                got=moved if math.isfinite(gap.difference) else "NaN, infinity or another shape",
                cause=_visible_mistake(model, changed, self.number),
                reminder=self.task,
            )
        before, after = models.operators(model), models.operators(changed)
        if left := after.count(self.unfused_op):
            total = before.count(self.unfused_op)
            missed = why(changed, attention=False).missed
            raise Wrong(
                f"The answers are the same, but not every {self.noun} fuses.",
                given=given,
                got=f"{left} of the {total} {self.unfused_op} nodes are left",
                cause=" ".join(miss.sentence for miss in missed if miss.pattern == self.pattern),
                reminder=self.task,
            )
        shrunk = f"in {blocks} blocks, {len(before)} nodes become {len(after)}"
        return f"The answers are the same, and every {self.noun} fuses: {shrunk}."


NORM = Repair(
    "repair_norms", "layer_norm", "layer norm", "ReduceMean", 2, "`Mul(a, a)` becomes `Pow(a, 2)`."
)
GELU = Repair("repair_gelus", "gelu", "GELU", "Erf", 2**0.5, "`Mul(x, 1/√2)` becomes `Div(x, √2)`.")


def _visible_mistake(model: onnx.ModelProto, changed: onnx.ModelProto, number: float) -> str:
    """Compare the two graphs, and describe the first edit that would change the answers."""
    stored = {tensor.name: tensor for tensor in changed.graph.initializer}
    for tensor in model.graph.initializer:
        if stored.get(tensor.name, tensor) != tensor:
            return f"`{tensor.name}` has a new value, and other nodes read it too; store a new one."
    old = {node.output[0]: node for node in model.graph.node}
    for node in changed.graph.node:
        was = old.get(node.output[0], node)
        if node == was:
            continue
        if node.op_type != was.op_type and node.input == was.input:
            return f"A {was.op_type} became {node.op_type}, but has the same inputs as before."
        if node.op_type == was.op_type and node.input != was.input:
            return f"A node has a new input, but is still a {was.op_type}."
        if not node.output[0].endswith(("_square", "_shrunk", "_mid")):
            return f"The {was.op_type} that writes `{node.output[0]}` changed, and should not have."
    for name in stored.keys() - {tensor.name for tensor in model.graph.initializer}:
        value = onnx.numpy_helper.to_array(stored[name])
        if value.size == 1 and not math.isclose(value.item(), number, rel_tol=1e-6):
            return f"`{name}` is {value.item():.7g}, and should be {number:.7g}."
    return ""
