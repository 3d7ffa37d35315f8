"""What the lab's checks share: running a learner's model, and judging its scores."""

from collections.abc import Mapping

from labkit.course import require_runs, require_same
from labkit.measure.model import ModelLike

from ..models.agreement import TOLERANCE, Agreement, Array, scores


def require_scores(what: str, model: ModelLike, *inputs: Array | Mapping[str, Array]) -> Array:
    """The scores of a learner's model, which `what` describes. It must load and run."""
    with require_runs(what):
        return scores(model, *inputs)


def require_agreement(
    expected: Array, got: Array, given: str, mistakes: Mapping[str, Array] | None = None
) -> Agreement:
    """`require_same`, with the share of classes that the lab reports beside the difference."""
    require_same(expected, got, TOLERANCE, given=given, mistakes=mistakes)
    return Agreement.of(expected, got)
