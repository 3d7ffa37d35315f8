"""Everything that the live explorer can show, drawn ahead so that no control waits for Python."""

from dataclasses import asdict
from typing import Any

from labkit.measure.changes import Comparison, cause_name
from labkit.measure.history import History, Stage
from labkit.measure.levels import Level
from labkit.measure.notes import explain_pass
from labkit.measure.study import Study
from labkit.views.explorer.before_after import BeforeAfter, Sides
from labkit.views.explorer.facts import facts, failure
from labkit.views.wording import counted

__all__ = ["frames_of"]

Json = dict[str, Any]

LISTED = 60  # kinds of change in one frame


def frames_of(study: Study) -> Json:
    """A frame for each level against the file, and one for each pass against the one before."""
    history = study.history
    source = history.stages[0]
    pictures = BeforeAfter(history.stages)
    stops = [s for s in history.stages if s.number != 1 or s.summary]
    passes = []
    for stage in stops:
        comparison = Comparison(stage.previous or stage, stage)
        frame = _frame(study, pictures, comparison, stage.level, "Before", _title(stage))
        passes.append(frame | {"explanation": stage.explanation})
    levels = []
    for level in Level:
        stage, problem = history.at(level), failure(study, level)
        title = stage.name if problem else level
        frame = _frame(study, pictures, Comparison(source, stage), level, "The file", title)
        stop = max(index for index, other in enumerate(stops) if other.number <= stage.number)
        levels.append(
            frame
            | {"name": level.name, "stop": stop, "problem": problem}
            | {
                "explanation": stage.explanation
                if problem
                else _explanation(history, level, pictures.small)
            }
        )
    return {
        "name": study.model.name,
        "levels": levels,
        "passes": passes,
        "warnings": list(map(str, history.warnings)),
    }


def _explanation(history: History, level: Level, small: bool) -> str:
    said = explain_pass(level)
    if level is not level.below and history.at(level) is history.at(level.below):
        said = f"{level.name} finds nothing more to do here than {level.below.name}."
    if history.at(level).number < 2:
        return said
    invitation = "a node to see which pass made it" if small else "a change to see an example"
    return f"{said} Select {invitation}."


def _title(stage: Stage) -> str:
    return cause_name(stage.name) if stage.previous else "The file"


def _frame(
    study: Study,
    pictures: BeforeAfter,
    comparison: Comparison,
    level: Level | None,
    before: str,
    after: str,
) -> Json:
    number = {change: index for index, change in enumerate(comparison.changes)}
    rows: list[Json] = []
    for said, changes in list(comparison.kinds.items())[:LISTED]:
        passes = dict.fromkeys(name for change in changes for name in change.passes)
        row: Json = {"kind": changes[0].kind, "text": said, "times": len(changes)}
        row["passes"] = ", ".join(passes)
        if pictures.small:
            row["changes"] = [number[change] for change in changes]
        else:
            row["pictures"] = _elements(pictures.example(comparison, changes[0]))
        rows.append(row)
    remarks = [f"{said} ({name})." for said, name in comparison.remarks]
    if len(comparison.kinds) > LISTED:
        remarks.append(f"And {len(comparison.kinds) - LISTED} rarer kinds.")
    if comparison.steps and not rows and not remarks:
        remarks.append("No node was added or removed.")
    stages = comparison.before, comparison.after
    return {
        "level": level,
        "stages": [stage.number for stage in stages],
        "captions": [before if comparison.steps else "The file", after],
        "sizes": [counted(len(stage.graph.nodes)) for stage in stages],
        "nodes": len(comparison.after.graph.nodes),
        "vendor": sum(not node.standard for node in comparison.after.graph.nodes),
        "facts": [asdict(fact) for fact in facts(study, comparison, level)],
        "rows": rows,
        "remarks": remarks,
        "pictures": _elements(pictures.whole(comparison)) if pictures.small else None,
    }


def _elements(sides: Sides) -> list[str]:
    return [drawing.element() for drawing in sides]
