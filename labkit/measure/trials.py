"""Choosing the sets of inputs that a model is judged on, by trying them on it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from labkit.errors import LabkitError
from labkit.measure.compare import Outputs, vacuous
from labkit.measure.evaluation import Session
from labkit.measure.graph import all_nodes
from labkit.measure.inputs import Recipe, attempts
from labkit.measure.runtime import Feeds, Refusal

__all__ = ["QUANTISERS", "trials"]

QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
MORE_DRAWS = 6


def trials(
    session: Session, model: onnx.ModelProto, needed: list[str], recipe: Recipe
) -> Iterator[tuple[Feeds, Outputs]]:
    """Inputs with their answers: the set that was asked for, then any that the model calls for."""
    feeds, outputs = _first_that_runs(session, attempts(model, needed, recipe))
    yield feeds, outputs
    if recipe.given:
        return
    if vacuous(outputs):  # such as the sum of a Log of negative numbers
        with suppress(Refusal):
            yield _first_that_runs(session, attempts(model, needed, replace(recipe, plain=True)))
    operators = {node.op_type for node in all_nodes(model)}
    if "If" in operators:  # one run sees only one branch
        with suppress(Refusal):
            yield _first_that_runs(session, [_mirrored(feeds)])
    # A last-bit difference shows only if it tips some value over to the next integer. On a
    # quantised MiniLM, one small draw caught that less than half the time.
    for draw in range(1, MORE_DRAWS + 1) if operators & QUANTISERS else ():
        again = replace(recipe, seed=(recipe.seed + draw) % 2**32, rows=4)
        with suppress(LabkitError):
            yield _first_that_runs(session, attempts(model, needed, again, sizes=(64, 16, 224, 1)))


def _first_that_runs(session: Session, candidates: Iterable[Feeds]) -> tuple[Feeds, Outputs]:
    refusals = []
    for feeds in candidates:
        try:
            return feeds, session.run(feeds)
        except Refusal as refusal:
            refusals.append(refusal.with_traceback(None))
    raise refusals[0]


def _mirrored(feeds: Feeds) -> Feeds:
    flips = {"f": np.negative, "b": np.logical_not}
    return {
        name: np.asarray(flips[value.dtype.kind](value))
        if isinstance(value, np.ndarray) and value.dtype.kind in flips
        else value
        for name, value in feeds.items()
    }
