"""What sits beside the picture: the node count, the answers and portability."""

import math
from dataclasses import dataclass
from typing import Literal

from labkit.measure.levels import Level
from labkit.measure.passes.changes import Comparison
from labkit.measure.passes.history import Stage
from labkit.measure.study import Study
from labkit.text import plural


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    detail: str = ""
    tone: Literal["good", "bad", "plain"] = "plain"


def facts(study: Study, comparison: Comparison, level: Level | None, verdicts: bool) -> list[Fact]:
    """`level` is the one being shown: above the stage's own, if it found nothing to change."""
    if level and failure(study, level):  # the stage is not this level's graph
        if not (verdicts and study.at(level).error):
            return []
        return [Fact("Answers", "none", tone="bad"), Fact("Portable", "no file", tone="bad")]
    if not verdicts:
        return [_nodes(comparison)]
    stage = comparison.after
    return [_nodes(comparison), _answers(study, stage, level), _portable(stage)]


def failure(study: Study, level: Level) -> str:
    """Why the history has no graph for a level, or nothing if it has one."""
    failed, order = study.history.failure, list(Level)
    if failed is None or order.index(level) < order.index(failed.level):
        return ""
    recovers = "" if study.at(level).error else f" With all its passes, {level} loads again."
    return f"{failed.sentence} This is the last graph before that.{recovers}"


def _nodes(comparison: Comparison) -> Fact:
    before, after = comparison.before, comparison.after
    stages = (before, after) if comparison.steps else (after,)
    sizes = " → ".join(f"{stage.size:,}" for stage in stages)
    if not any(stage.bodies for stage in stages):
        return Fact("Nodes", sizes)
    inside = " → ".join(f"{stage.size - len(stage.graph.nodes):,}" for stage in stages)
    return Fact("Nodes", sizes, f"Inside If, Loop and Scan bodies: {inside}.")


def _answers(study: Study, stage: Stage, level: Level | None) -> Fact:
    if study.cannot_run:
        return Fact("Answers", "not run", study.cannot_run)
    if level in (None, Level.DISABLE_ALL):
        return Fact("Answers", "baseline", "Every other stage is compared with this one.")
    # A level that changes no node may still run differently, and fail.
    if level and stage is study.history.at(level) and (error := study.error(level)):
        return Fact("Answers", "fails", stage.error or f"It fails to run: {error}.", "bad")
    if stage.error:
        return Fact("Answers", "fails", stage.error, "bad")
    if (gap := stage.gap) is None:
        return Fact("Answers", "not run")
    if gap.shapes:
        old, new = gap.shapes
        return Fact(
            "Answers", "different", f"The shape of {gap.output} is {new}, not {old}.", "bad"
        )
    if not math.isfinite(gap.difference):
        return Fact("Answers", "different", f"No number can say how {gap.output} differs.", "bad")
    moved = f"Largest difference {gap.difference:.2g}, in values up to {gap.magnitude:.2g}."
    if not stage.agrees:
        return Fact("Answers", "different", moved, "bad")
    if doubt := study.baseline.doubt(study.equality.tolerance):
        return Fact("Answers", "undecided", str(doubt))
    said = f"{moved} That is rounding." if gap.difference else "Largest difference 0."
    tried = f"Tried on {plural(len(study.baseline.feeds), 'set')} of inputs."
    remarks = study.equality.warnings[:1] if study.equality.verdict == "same" else ()
    return Fact("Answers", "same", " ".join([said, tried, *map(str, remarks)]), "good")


def _portable(stage: Stage) -> Fact:
    found = stage.portability
    if found.portable:
        return Fact("Portable", "yes", "Standard operators only.", "good")
    more = f" And {len(found.reasons) - 1} more." if len(found.reasons) > 1 else ""
    return Fact("Portable", "no", f"{found.reasons[0]}{more}", "bad")
