"""What sits beside the picture: the node count, the answers and portability."""

import math
from dataclasses import dataclass
from typing import Literal

from labkit.errors import LabkitError
from labkit.measure.changes import Comparison
from labkit.measure.history import Stage
from labkit.measure.levels import Level
from labkit.measure.study import Study

__all__ = ["Fact", "facts", "failure"]


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    detail: str = ""
    tone: Literal["good", "bad", "plain"] = "plain"


def facts(study: Study, comparison: Comparison, level: Level | None) -> list[Fact]:
    """`level` is the one being shown: above the stage's own, if it found nothing to change."""
    old, new = (len(stage.graph.nodes) for stage in (comparison.before, comparison.after))
    if level and failure(study, level):
        return [Fact("Answers", "none", tone="bad"), Fact("Portable", "no file", tone="bad")]
    found = comparison.after.portability
    more = f" And {len(found.reasons) - 1} more." if len(found.reasons) > 1 else ""
    return [
        Fact("Nodes", f"{old:,} → {new:,}" if comparison.steps else f"{new:,}"),
        _answers(study, comparison.after, level),
        Fact("Portable", "yes", "Standard operators only.", "good")
        if found.portable
        else Fact("Portable", "no", f"{found.reasons[0]}{more}", "bad"),
    ]


def failure(study: Study, level: Level) -> str:
    """Why a level has no graph, or nothing if it has one."""
    failed, order = study.history.failure, list(Level)
    if failed is None or order.index(level) < order.index(failed.level):
        return ""
    return (
        f"After {failed.pass_name or failed.level} the model no longer loads ({failed.error}); "
        "this is the last graph that does."
    )


def _answers(study: Study, stage: Stage, level: Level | None) -> Fact:
    try:
        doubt = study.baseline.doubt()
    except LabkitError as error:
        return Fact("Answers", "not run", str(error))
    if level in (None, Level.DISABLE_ALL):
        return Fact("Answers", "baseline", "Every other stage is compared with this one.")
    if stage.gap is None:
        if stage.agrees is None:
            return Fact("Answers", "not run")
        return Fact("Answers", "none", "This graph loads, but fails when it is run.", "bad")
    gap = stage.gap
    if not math.isfinite(gap.difference):
        return Fact("Answers", "different", f"No number can say how {gap.output} differs.", "bad")
    moved = f"Largest difference {gap.difference:.2g}, in values up to {gap.magnitude:.2g}."
    if not stage.agrees:
        return Fact("Answers", "different", moved, "bad")
    if doubt:
        return Fact("Answers", "undecided", str(doubt))
    said = f"{moved} That is rounding." if gap.difference else "Largest difference 0."
    return Fact("Answers", "same", " ".join([said, *map(str, study.equality.warnings[:1])]), "good")
