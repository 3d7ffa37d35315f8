"""The explorer as one static picture: the file against one level."""

from collections.abc import Sequence
from itertools import groupby

from labkit.allocation import gc_paused
from labkit.explain.why.results import Miss
from labkit.measure.levels import Level
from labkit.measure.passes.changes import Comparison
from labkit.measure.study import Study
from labkit.views.explorer.before_after import BeforeAfter
from labkit.views.explorer.frames import MAIN, comparisons, graphs_of, most_changed
from labkit.views.explorer.sidebar import Fact, Row, change_rows, facts, level_failure, with_misses
from labkit.views.graph import svg
from labkit.views.graph.drawing import Drawing
from labkit.views.graph.scene import shorten
from labkit.views.static_image import StaticImage
from labkit.views.wording import node_count, translate

SIDEBAR_WIDTH = 290  # the width of the column of text
MAX_ROWS = 8  # kinds of change


@gc_paused()
def static_view(
    study: Study,
    level: Level,
    scale: float = 1,
    lang: str = "en",
    with_facts: bool = True,
    verdicts: bool = True,
    misses: Sequence[Miss] = (),
) -> StaticImage:
    """The facts are in English only; a report leaves them out, having said them itself."""
    history = study.history
    whole = Comparison(history.stages[0], history.at(level))
    compared = comparisons(graphs_of(history), whole.before, whole.after)
    drawn = most_changed(compared)
    rows = {name: change_rows(c, c.before.graph, lang) for name, c in compared.items()}
    problem = level_failure(study, level)
    rows[MAIN] = with_misses(rows[MAIN], () if problem else misses, whole, level)
    listed = [(name, row) for name in dict.fromkeys([drawn, *rows]) for row in rows[name]]
    captions = translate(lang, "file"), (whole.after.level if problem else level) or level
    found = facts(study, whole, level, verdicts) if with_facts else []

    side = [svg.paragraph(shorten(study.model.name, 30), "lk-heading", SIDEBAR_WIDTH)]
    side += (
        [svg.paragraph(problem, "lk-note lk-bad", SIDEBAR_WIDTH)] if problem and with_facts else []
    )
    side += map(_fact_drawing, found)
    for name, entries in groupby(listed[:MAX_ROWS], key=lambda entry: entry[0]):
        if len(compared) > 1:
            title = translate(lang, "main") if name == MAIN else shorten(name, 70)
            side.append(svg.paragraph(title, "lk-caption", SIDEBAR_WIDTH))
        side += [_row_drawing(row, _row_text(row, lang)) for _, row in entries]
    if len(listed) > MAX_ROWS:
        side.append(svg.paragraph(translate(lang, "more", count=len(listed) - MAX_ROWS)))

    old, new = (node_count(stage.size, lang) for stage in (whole.before, whole.after))
    sentences = [f"{study.model.name}: {captions[0]}, {old}; {captions[1]}, {new}"]
    sentences += [_row_text(row, lang) for _, row in listed[:MAX_ROWS]]
    sentences += [f"{fact.name}: {fact.value}" for fact in found if fact.name != "Nodes"]
    alt = f"{'. '.join(sentences)}. {problem if with_facts else ''}"
    graphs = _graphs(compared[drawn], rows[drawn], captions, lang)
    return svg.to_image(svg.hstack([*graphs, svg.vstack(side, 10)]), alt, scale)


def _graphs(
    comparison: Comparison, rows: Sequence[Row], captions: Sequence[str], lang: str
) -> list[Drawing]:
    stages = [comparison.before, comparison.after]
    pictures = BeforeAfter(stages, lang)
    notes = [node_count(len(stage.graph.nodes), lang) for stage in stages]
    if pictures.small:
        sides = pictures.whole(comparison, [mark for row in rows for mark in row.marks])
    elif rows:
        sides = pictures.example(comparison, rows[0].marks[0])
        notes = [f"{note} · {translate(lang, 'example')}" for note in notes]
    else:
        return []
    return [svg.panels(list(zip(captions, notes, sides, strict=True)))]


def _row_text(row: Row, lang: str) -> str:
    return (
        translate(lang, "times", what=row.text, times=f"{row.times:,}")
        if row.times > 1
        else row.text
    )


def _fact_drawing(fact: Fact) -> Drawing:
    head = svg.paragraph(f"{fact.name}: {fact.value}", f"lk-caption lk-{fact.tone}", SIDEBAR_WIDTH)
    return (
        svg.vstack([head, svg.paragraph(fact.detail, width=SIDEBAR_WIDTH)], 1)
        if fact.detail
        else head
    )


def _row_drawing(row: Row, line: str) -> Drawing:
    text = [
        svg.paragraph(line, "lk-note lk-plain", SIDEBAR_WIDTH - 32),
        svg.paragraph(row.detail, width=SIDEBAR_WIDTH - 32),
    ]
    return svg.hstack([svg.swatch(f"lk-{row.kind}", ""), svg.vstack(text, 0)], 0)
