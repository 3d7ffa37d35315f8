"""The graphs that the explorer draws of a model: the main one, and If, Loop and Scan bodies."""

from collections.abc import Mapping, Sequence

from labkit.measure.passes.changes import Comparison
from labkit.measure.passes.history import History, Stage

MAIN = "Main graph"
DRAWN = 12  # bodies; the smaller ones beyond these are only counted


def graphs_of(history: History) -> dict[str, Sequence[Stage]]:
    """Each graph's stages, by its name."""
    largest = sorted(history.bodies, key=lambda body: -len(body.stages[0].graph.nodes))[:DRAWN]
    bodies = {body.name: body.stages for body in history.bodies if body in largest}
    return {MAIN: history.stages, **bodies}


def comparisons(
    graphs: Mapping[str, Sequence[Stage]], before: Stage, after: Stage
) -> dict[str, Comparison]:
    """Each graph between two stages of the main one, unless it has gone by the second."""
    return {
        name: Comparison(stages[before.number], stages[after.number])
        for name, stages in graphs.items()
        if after.number < len(stages)
    }


def busiest(compared: Mapping[str, Comparison]) -> str:
    """The graph to show first: the one with the most changes, or else the largest."""
    return max(
        compared,
        key=lambda name: (len(compared[name].changes), len(compared[name].after.graph.nodes)),
    )
