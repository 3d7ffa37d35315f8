"""The atlas as one searchable page that needs no network."""

from collections.abc import Sequence

import jinja2

from labkit.measure.passes.changes import Comparison
from labkit.measure.passes.examples import Example
from labkit.measure.passes.history import Stage
from labkit.measure.sessions.machine import environment
from labkit.views.explorer.before_after import BeforeAfter
from labkit.views.explorer.sidebar import change_rows
from labkit.views.explorer.standalone import policy
from labkit.views.graph import svg
from labkit.views.graph.drawing import Drawing
from labkit.views.theme import asset, page_colours
from labkit.views.wording import node_count


def page(examples: Sequence[Example]) -> str:
    script = asset("atlas/atlas.js")
    template: jinja2.Template = jinja2.Template(
        asset("atlas/page.html"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return template.render(
        examples=examples,
        picture=_picture,
        machine=environment(),
        policy=policy(script),
        style=page_colours() + asset("graph/graph.css", "atlas/atlas.css"),
        script=script,
    )


def _picture(after: Stage) -> Drawing:
    """The graph as typed beside the graph at its level, marked as the explorer marks them."""
    assert after.previous and after.level
    stages = after.previous, after
    comparison = Comparison(*stages)
    marks = [mark for row in change_rows(comparison, stages[0].graph) for mark in row.marks]
    sides = BeforeAfter(stages).whole(comparison, marks)
    captions = "Before", f"After {after.level.name}"
    notes = [node_count(stage.size) for stage in stages]
    return svg.panels(list(zip(captions, notes, sides, strict=True)))
