"""What the explorer lists beside its pictures.

The facts are the node count, the answers and portability. The rows are the changes, the missed
fusions or the nodes' times, each with the marks that highlight it in the pictures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from labkit.errors import InputError
from labkit.explain.profile import Profile
from labkit.explain.why import why
from labkit.explain.why.results import Miss
from labkit.measure.levels import Level
from labkit.measure.model.graph import Graph
from labkit.measure.passes.changes import Change, Comparison
from labkit.measure.passes.history import Stage
from labkit.measure.study import Study
from labkit.text import plural, tally
from labkit.timing.timer import duration
from labkit.views.explorer.before_after import BeforeAfter, Mark, MarkedNodes, provenance
from labkit.views.graph.scene import shorten
from labkit.views.wording import translate

HOT_SHARE = 0.1  # a node with this share of the time stands out
ON_ATTENTION = (
    "`labkit why MODEL` says whether onnxruntime.transformers.optimizer can fuse attention."
)


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    detail: str = ""
    tone: Literal["good", "bad", "plain"] = "plain"


def facts(study: Study, comparison: Comparison, level: Level | None, verdicts: bool) -> list[Fact]:
    """The facts for `level`. If it changed nothing, the stage is that of a lower level."""
    if level and level_failure(study, level):  # the stage is not this level's graph
        if not (verdicts and study.at(level).error):
            return []
        return [Fact("Answers", "none", tone="bad"), Fact("Portable", "no file", tone="bad")]
    if not verdicts:
        return [_nodes(comparison)]
    stage = comparison.after
    return [_nodes(comparison), _answers(study, stage, level), _portable(stage)]


def level_failure(study: Study, level: Level) -> str:
    """Why the history has no graph for a level, or an empty string if it has one."""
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
    summary = f"{moved} That is rounding." if gap.difference else "Largest difference 0."
    tried = f"Tried on {plural(len(study.baseline.feeds), 'set')} of inputs."
    remarks = study.equality.warnings[:1] if study.equality.verdict == "same" else ()
    return Fact("Answers", "same", " ".join([summary, tried, *map(str, remarks)]), "good")


def _portable(stage: Stage) -> Fact:
    found = stage.portability
    if found.portable:
        return Fact("Portable", "yes", "Standard operators only.", "good")
    more = f" And {len(found.reasons) - 1} more." if len(found.reasons) > 1 else ""
    return Fact("Portable", "no", f"{found.reasons[0]}{more}", "bad")


@dataclass(frozen=True)
class Row:
    """One entry, such as a fusion that occurs `times` times. `kind` chooses the colour.

    There is a mark for each occurrence. In a large graph, only the first has one.
    """

    kind: str
    badge: str
    text: str
    detail: str
    marks: Sequence[Mark]
    times: int = 1


def change_rows(comparison: Comparison, source: Graph, lang: str = "en") -> list[Row]:
    """Each distinct change, then the nodes whose bodies changed. `source` is the file's graph."""
    rows, whole = [], BeforeAfter([comparison.before, comparison.after]).small
    for summary, changes in comparison.by_description.items():
        first = changes[0]
        if lang != "en":  # an arrow needs no translation
            old = tally(comparison.before.graph.nodes[i].op_type for i in first.before)
            new = tally(comparison.after.graph.nodes[i].label for i in first.after)
            summary = f"{translate(lang, first.kind)}: {' → '.join(filter(None, [old, new]))}"
        passes = dict.fromkeys(name for change in changes for name in change.passes)
        drawn = changes if whole else [first]
        marks = [_change_mark(comparison, change, source, lang) for change in drawn]
        word = translate(lang, first.kind)
        rows.append(Row(first.kind, word, summary, ", ".join(passes), marks, len(changes)))
    return rows + _changed_body_rows(comparison, lang)


def near_misses(study: Study) -> Sequence[Miss]:
    """What `why` finds without the slow transformer optimiser, or nothing if it cannot look."""
    try:
        missed = why(study, attention=False, what_if=False).missed
    except InputError:
        return ()
    return [
        replace(miss, sentence=f"{miss.sentence} {ON_ATTENTION}")
        if miss.pattern == "attention"
        else miss
        for miss in missed
    ]


def with_misses(
    rows: Sequence[Row], misses: Sequence[Miss], comparison: Comparison, level: Level | None
) -> list[Row]:
    """A level's rows. From EXTENDED up, a row for each missed fusion follows the fusions."""
    if level not in (Level.EXTENDED, Level.ALL):
        return list(rows)
    after = comparison.after
    successors: dict[int, list[int]] = {}
    for index, origin in enumerate(after.origins):
        for source in origin.sources:
            successors.setdefault(source, []).append(index)
    # One cause, such as int8 activations, can stop the fusions of several operators.
    marks: dict[tuple[str, str], list[Mark]] = {}
    for miss in misses:
        for place in miss.places:
            nodes = sorted({index for source in place for index in successors.get(source, ())})
            operators = tally(after.graph.nodes[index].op_type for index in nodes)
            marks.setdefault((operators, miss.sentence), []).append(
                Mark(MarkedNodes(place), MarkedNodes(nodes, "lk-missed", "missed"), miss.sentence)
            )
    missed = [
        Row("missed", "missed", f"{operators} did not fuse", sentence, found, len(found))
        for (operators, sentence), found in marks.items()
    ]
    fusions = sum(row.kind == "fused" for row in rows)
    return [*rows[:fusions], *missed, *rows[fusions:]]


def time_rows(profile: Profile, comparison: Comparison) -> list[Row]:
    """Each node of a level by its share of the time, largest first, against the file."""
    after, rows = comparison.after, []
    for place, node in sorted(enumerate(profile.nodes), key=lambda pair: -pair[1].share):
        share = f"{node.share:.0%}" if node.share >= 0.01 else "<1%"
        kind = "hot" if node.share >= HOT_SHARE else "cool"
        index = after.graph.producers.get(next(filter(None, node.outputs)), place)
        sources = provenance(after.origins[index], comparison.before.graph)
        seconds = duration(node.seconds)
        origin = f"It comes{sources}." if sources else "The optimiser added it."
        description = f"This {node.op_type} takes {seconds}, {share} of the time. {origin}"
        mark = Mark(
            MarkedNodes(node.sources), MarkedNodes([index], f"lk-{kind}", share), description
        )
        name = shorten(after.graph.nodes[index].name, 40, tail=True)
        rows.append(Row(kind, share, f"{node.op_type}, {seconds}", name, [mark]))
    return rows


def _change_mark(comparison: Comparison, change: Change, source: Graph, lang: str) -> Mark:
    before, after = comparison.before.graph, comparison.after.graph
    passes = ", then ".join(change.passes) + ("," if len(change.passes) > 1 else "")
    old = tally(before.nodes[index].op_type for index in change.before)
    new = tally(after.nodes[index].op_type for index in change.after)
    if new:
        origin = comparison.after.origins[change.after[0]]
        description = f"{passes} made {new}{provenance(origin, source)}."
        word, css = ("fused", "lk-fused lk-stack") if change.kind == "fused" else ("new", "lk-new")
        result = MarkedNodes(change.after, css, translate(lang, word))
    elif change.kind == "folded":
        description = (
            f"{passes} put an initializer, a value stored in the file, in the place of {old}."
        )
        result = MarkedNodes(
            stored=[name for i in change.before for name in before.nodes[i].outputs]
        )
    else:
        description, result = f"{passes} removed {old}.", MarkedNodes()
    return Mark(
        MarkedNodes(change.before, f"lk-{change.kind}", translate(lang, change.kind)),
        result,
        description,
    )


def _changed_body_rows(comparison: Comparison, lang: str) -> list[Row]:
    word = translate(lang, "inside")
    marks: dict[str, list[Mark]] = {}
    for index in sorted(comparison.changed_bodies) if comparison.after.bodies else ():
        operator = comparison.after.graph.nodes[index].op_type
        description = f"This {operator} is still there, but the nodes inside it changed."
        mark = Mark(
            MarkedNodes([comparison.kept[index]]),
            MarkedNodes([index], "lk-replaced", word),
            description,
        )
        marks.setdefault(operator, []).append(mark)
    return [
        Row("replaced", word, translate(lang, "reworked", operator=operator), "", found, len(found))
        for operator, found in marks.items()
    ]
