"""Checks of the two repairs. Any standard graph will do that keeps the answers and fuses."""

from collections import Counter
from dataclasses import dataclass

from labkit.course import Work, Wrong
from labkit.explain.why import why

from .. import models
from .support import require_changed_model, require_outputs, require_same_y


@dataclass(frozen=True)
class Repair:
    """An exercise in which the learner rewrites one pattern so that it fuses.

    Args:
        function: The name of the learner's function.
        pattern: The name that `labkit.why` has for the pattern.
        noun: The pattern's name in feedback.
        unfused_op: An operator that is left only where the pattern has not fused.
    """

    function: str
    pattern: str
    noun: str
    unfused_op: str

    def check(self, work: Work, seed: int) -> str:
        blocks = 2 + seed % 2
        model = models.encoder(seed=1 + seed % 999, width=16, blocks=blocks)
        given = f"an encoder of {blocks} blocks, with other names and weights"
        changed = require_changed_model(work, self.function, model, given=given)
        require_outputs(changed, ["y"], given)
        stored = Counter(tensor.name for tensor in changed.graph.initializer)
        if twice := [name for name, count in stored.items() if count > 1]:
            message = f"`{twice[0]}` is stored more than once, which is not valid."
            raise Wrong(message)
        require_same_y(model, changed, models.feeds_for(model, seed), given)
        before, after = models.operators(model), models.operators(changed)
        if left := after.count(self.unfused_op):
            total = before.count(self.unfused_op)
            missed = why(changed, attention=False, what_if=False).missed
            raise Wrong(
                f"The answers are the same, but not every {self.noun} fuses.",
                given=given,
                got=f"{left} of the {total} {self.unfused_op} nodes are left",
                cause=" ".join(miss.sentence for miss in missed if miss.pattern == self.pattern),
            )
        shrunk = f"in {blocks} blocks, {len(before)} nodes become {len(after)}"
        return f"The answers are the same, and every {self.noun} fuses: {shrunk}."


NORM = Repair("repair_norms", "layer_norm", "layer norm", "ReduceMean")
GELU = Repair("repair_gelus", "gelu", "GELU", "Erf")
