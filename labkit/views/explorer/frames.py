"""Everything that the live explorer can show, drawn ahead so that no control waits for Python."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

from labkit.allocation import gc_paused
from labkit.errors import InputError, LabkitError
from labkit.explain.profile import profile
from labkit.explain.why.results import Miss
from labkit.measure.levels import Level
from labkit.measure.notes import explain_pass
from labkit.measure.passes import atlas
from labkit.measure.passes.changes import Comparison, cause_name
from labkit.measure.passes.history import History, Stage
from labkit.measure.study import Study
from labkit.views.explorer.before_after import BeforeAfter, Sides
from labkit.views.explorer.sidebar import (
    Row,
    change_rows,
    facts,
    level_failure,
    time_rows,
    with_misses,
)
from labkit.views.wording import node_count

Json = dict[str, Any]

MAIN = "Main graph"
MAX_BODIES = 12  # the smaller ones beyond these are only counted
MAX_ROWS = 60  # rows in one layer
MAX_TIMED_ROWS = 20  # nodes of a large graph whose times are listed


class Frames:
    """A frame for each level against the file, and one for each pass against the one before.

    A frame has a layer for the main graph and for each If, Loop or Scan body. A layer holds the
    pictures before and after, and the sidebar's rows. Without `verdicts`, a frame leaves out the
    answers and portability, and there are no examples of the passes, which speak of both.
    """

    def __init__(self, study: Study, misses: Sequence[Miss] = (), verdicts: bool = True) -> None:
        self._misses = misses
        self._study, self._verdicts, self._history = study, verdicts, study.history
        self._graphs = graphs_of(self._history)
        self._pictures = {name: BeforeAfter(stages) for name, stages in self._graphs.items()}
        self._timeline = [s for s in self._history.stages if s.number != 1 or s.summary]
        self._tallest = 340.0

    @gc_paused()
    def json(self) -> Json:
        levels, passes = list(map(self._level, Level)), list(map(self._pass, self._timeline))
        return {
            "name": self._study.model.name,
            "levels": levels,
            "passes": passes,
            "examples": {
                entry.name: {"about": entry.about, "text": entry.text}
                for stage in self._history.passes
                if self._verdicts and (entry := atlas.find(stage.name)) and entry.text
            },
            "warnings": self._warnings(),
            "tallest": round(self._tallest),
        }

    def time(self, level: Level) -> Json:
        """A layer with each node's share of the time at a level, which is measured now."""
        comparison = Comparison(self._history.stages[0], self._history.at(level))
        try:
            if problem := level_failure(self._study, level):
                raise LabkitError(problem)
            measured = profile(self._study, level)
        except InputError as error:
            explanation, remarks, rows = f"Not timed. {error}", [], []
        else:
            explanation, *remarks = map(str, measured.table().notes)
            rows = time_rows(measured, comparison)
        if len(rows) > MAX_TIMED_ROWS and not self._pictures[MAIN].small:
            remarks.append(f"These are the slowest {MAX_TIMED_ROWS} of {node_count(len(rows))}.")
            rows = rows[:MAX_TIMED_ROWS]
        layer = self._layer(MAIN, comparison, rows)
        return layer | {"explanation": explanation, "remarks": remarks}

    def _warnings(self) -> list[str]:
        warnings = list(map(str, self._history.warnings))
        if undrawn := len(self._history.bodies) + 1 - len(self._graphs):
            warnings.append(f"Small bodies that are counted but not drawn: {undrawn:,}.")
        return warnings

    def _pass(self, stage: Stage) -> Json:
        captions = ("Before", cause_name(stage.name)) if stage.previous else ("The file",) * 2
        frame = self._frame(Comparison(stage.previous or stage, stage), stage.level, captions, ())
        return frame | {"explanation": stage.explanation}

    def _level(self, level: Level) -> Json:
        history = self._history
        stage, problem = history.at(level), level_failure(self._study, level)
        captions = "The file", stage.name if problem else level
        misses = () if problem else self._misses
        return self._frame(Comparison(history.stages[0], stage), level, captions, misses) | {
            "name": level.name,
            "stop": sum(stop.number <= stage.number for stop in self._timeline) - 1,
            "problem": problem,
            "fails": bool(self._study.error(level)),
            "explanation": stage.explanation if problem else _explanation(history, level),
        }

    def _frame(
        self,
        comparison: Comparison,
        level: Level | None,
        captions: Sequence[str],
        misses: Sequence[Miss],
    ) -> Json:
        after = comparison.after
        found = facts(self._study, comparison, level, self._verdicts)
        compared = comparisons(self._graphs, comparison.before, after)
        rows = {name: change_rows(c, self._graphs[name][0].graph) for name, c in compared.items()}
        rows[MAIN] = with_misses(rows[MAIN], misses, comparison, level)
        nodes = [node for stage in (after, *after.all_bodies) for node in stage.graph.nodes]
        return {
            "level": level,
            "stages": [comparison.before.number, after.number],
            "captions": list(captions),
            "nodes": after.size,
            "vendor": sum(not node.standard for node in nodes),
            "facts": list(map(asdict, found)),
            "graphs": [self._layer(name, compared[name], rows[name]) for name in compared],
            "busiest": most_changed(compared),
        }

    def _layer(self, name: str, comparison: Comparison, rows: Sequence[Row]) -> Json:
        """A small graph is drawn once with every mark, and a large one once for each row."""
        pictures = self._pictures[name]
        numbers, listed, remarks = count(), [], []
        for row in rows[:MAX_ROWS]:
            entry: Json = {"kind": row.kind, "chip": row.badge, "text": row.text}
            entry |= {"detail": row.detail, "times": row.times, "says": row.marks[0].description}
            if pictures.small:
                entry["marks"] = [next(numbers) for _ in row.marks]
            else:
                example = pictures.example(comparison, row.marks[0])
                entry |= {"marks": [0], "pictures": self._svg_elements(example)}
            listed.append(entry)
        if len(rows) > MAX_ROWS:
            remarks.append(f"And {len(rows) - MAX_ROWS} rarer kinds.")
        if comparison.steps and not comparison.changes:
            remarks.append("No node was added or removed.")
        marks = [mark for row in rows for mark in row.marks]
        whole = self._svg_elements(pictures.whole(comparison, marks)) if pictures.small else None
        prompt = "node to learn more" if pictures.small else "row to see an example"
        old, new = (len(stage.graph.nodes) for stage in (comparison.before, comparison.after))
        return {
            "name": name,
            "summary": f"{old:,} → {new:,}",
            "sizes": [node_count(old), node_count(new)],
            "rows": listed,
            "remarks": remarks,
            "invitation": f"Select a {prompt}." if rows else "",
            "pictures": whole,
        }

    def _svg_elements(self, sides: Sides) -> list[str]:
        self._tallest = max(self._tallest, *(drawing.height for drawing in sides))
        return [drawing.element() for drawing in sides]


def _explanation(history: History, level: Level) -> str:
    if level is not level.below and history.at(level) is history.at(level.below):
        return f"{level.name} finds nothing more to do here than {level.below.name}."
    return explain_pass(level)


def graphs_of(history: History) -> dict[str, Sequence[Stage]]:
    """Each graph's stages, by its name."""
    largest = sorted(history.bodies, key=lambda body: -len(body.stages[0].graph.nodes))[:MAX_BODIES]
    bodies = {body.name: body.stages for body in history.bodies if body in largest}
    return {MAIN: history.stages, **bodies}


def comparisons(
    graphs: Mapping[str, Sequence[Stage]], before: Stage, after: Stage
) -> dict[str, Comparison]:
    """Compare each graph between two stages, except bodies that are gone by the second."""
    return {
        name: Comparison(stages[before.number], stages[after.number])
        for name, stages in graphs.items()
        if after.number < len(stages)
    }


def most_changed(compared: Mapping[str, Comparison]) -> str:
    """The graph to show first: the one with the most changes, or else the largest."""
    return max(
        compared,
        key=lambda name: (len(compared[name].changes), len(compared[name].after.graph.nodes)),
    )
