"""The explorer's still form: the file against one level, on one sheet."""

from collections.abc import Sequence

from labkit.measure.changes import Change, Comparison
from labkit.measure.levels import Level
from labkit.measure.study import Study
from labkit.text import tally
from labkit.views.explorer.before_after import BeforeAfter
from labkit.views.explorer.facts import Fact, facts, failure
from labkit.views.graph import svg
from labkit.views.graph.drawing import Drawing
from labkit.views.graph.scene import shorten
from labkit.views.still import Still
from labkit.views.wording import counted, say

__all__ = ["still_form"]

SIDE = 290  # the width of the column of words
LISTED = 8  # kinds of change


def still_form(
    study: Study, level: Level, scale: float = 1, lang: str = "en", with_facts: bool = True
) -> Still:
    """The facts are in English only; a report leaves them out, having said them itself."""
    history = study.history
    comparison = Comparison(history.stages[0], history.at(level))
    pictures = BeforeAfter([comparison.before, comparison.after], lang)
    kinds = comparison.kinds
    lines = [_line(comparison, said, found, lang) for said, found in kinds.items()]
    problem = failure(study, level)
    last = comparison.after
    captions = say(lang, "file"), (last.level if problem else level) or level
    sizes = [counted(len(stage.graph.nodes), lang) for stage in (comparison.before, last)]
    graphs = []
    if pictures.small:
        graphs = [svg.panels(list(zip(captions, sizes, pictures.whole(comparison), strict=True)))]
    elif kinds:
        sides = pictures.example(comparison, next(iter(kinds.values()))[0])
        notes = [f"{size} · {say(lang, 'example')}" for size in sizes]
        graphs = [svg.panels(list(zip(captions, notes, sides, strict=True)))]

    found = facts(study, comparison, level) if with_facts else []
    side = [svg.words(shorten(study.model.name, 30), "lk-heading", SIDE)]
    side += [svg.words(problem, "lk-note lk-bad", SIDE)] if problem and with_facts else []
    side += map(_fact, found)
    for line, changes in zip(lines[:LISTED], kinds.values(), strict=False):
        passes = ", ".join(changes[0].passes)
        side.append(_entry(f"lk-{changes[0].kind}", line, passes))
    if len(lines) > LISTED:
        side.append(svg.words(say(lang, "more", count=len(lines) - LISTED)))
    if with_facts:
        side += [_entry("lk-replaced", said, name) for said, name in comparison.remarks]
    said = [
        f"{study.model.name}: {captions[0]}, {sizes[0]}; {captions[1]}, {sizes[1]}",
        *lines[:LISTED],
    ]
    said += [f"{fact.name}: {fact.value}" for fact in found if fact.name != "Nodes"]
    alt = f"{'. '.join(said)}. {problem if with_facts else ''}"
    return svg.sheet(svg.beside([*graphs, svg.stacked(side, 10)]), alt, scale)


def _line(comparison: Comparison, said: str, changes: Sequence[Change], lang: str) -> str:
    if lang != "en":  # an arrow needs no translation
        first = changes[0]
        old = tally(comparison.before.graph.nodes[i].op_type for i in first.before)
        new = tally(comparison.after.graph.nodes[i].label for i in first.after)
        said = f"{say(lang, first.kind)}: {' → '.join(filter(None, [old, new]))}"
    return say(lang, "times", what=said, times=f"{len(changes):,}") if len(changes) > 1 else said


def _fact(fact: Fact) -> Drawing:
    head = svg.words(f"{fact.name}: {fact.value}", f"lk-caption lk-{fact.tone}", SIDE)
    return svg.stacked([head, svg.words(fact.detail, width=SIDE)], 1) if fact.detail else head


def _entry(look: str, line: str, passes: str) -> Drawing:
    text = [svg.words(line, "lk-note lk-plain", SIDE - 32), svg.words(passes, width=SIDE - 32)]
    return svg.beside([svg.swatch(look, ""), svg.stacked(text, 0)], 0)
