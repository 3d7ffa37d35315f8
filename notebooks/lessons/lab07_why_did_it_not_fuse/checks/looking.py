"""Checks of the exercises that look inside a running model. The truth is measured on the spot."""

import math
from collections.abc import Collection, Mapping
from copy import deepcopy
from numbers import Real

import numpy as np
import onnx

from labkit.course import (
    Level,
    Work,
    Wrong,
    gap_between,
    matching_cause,
    require_same,
    require_type,
    run_model,
)
from labkit.explain.profile import NodeTime
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import Gap

from .. import models
from .support import ROUNDING

LEVELS = (Level.DISABLE_ALL, Level.EXTENDED)


def tensors(work: Work, seed: int) -> str:
    model = models.four_bit(seed, [2 + seed % 3])
    feeds = models.feeds_for(model, seed)
    for level in (Level.EXTENDED, Level.DISABLE_ALL):
        given, expected = f"a model of five layers, {level}", models.tensors(model, feeds, level)
        got = work.call("tensors", deepcopy(model), dict(feeds), level.value, given=given)
        require_type(got, Mapping, "tensors", "a dict from names to arrays")
        if got.keys() != expected.keys():
            raise Wrong(
                "Those are not the tensors of the graph that runs at this level.",
                given=given,
                expected=sorted(expected),
                got=sorted(map(str, got)),
                cause=_cause_of_wrong_names(got.keys(), model, level),
            )
        values = [got[name] for name in expected]
        plain = run_model(models.exposed(model, expected), feeds)
        mistakes = {"The source model was run, not the saved one.": [plain[n] for n in expected]}
        require_same(list(expected.values()), values, ROUNDING, given=given, mistakes=mistakes)
    return "It gives every tensor of the optimised graph, with the values that the fusions made."


def _cause_of_wrong_names(got: Collection[str], model: onnx.ModelProto, level: Level) -> str:
    if set(got) == {"y"}:
        return "No tensor was exposed in the model that was run."
    if set(got) == set(models.node_outputs(model)):
        return "These are the source's tensors, so nothing was fused. Optimise first, then expose."
    return "`level` is not used." if level is Level.DISABLE_ALL else ""


def parting(work: Work, seed: int) -> str:
    first = 2 + seed % 2
    cases = [
        (models.four_bit(seed, [first, 5]), 1e-4, "two 4-bit layers"),
        (models.four_bit(seed, [4], scale=1e-4), 1e-4, "one 4-bit layer and very small values"),
        (models.four_bit(seed, [], scale=1e4), 1e-4, "no 4-bit layer and very large values"),
        (models.four_bit(seed, [first]), 0.5, "one 4-bit layer"),
    ]
    trials = [(one, models.feeds_for(one, seed), limit, what) for one, limit, what in cases]
    found = []
    for model, feeds, tolerance, what in [*trials, *_one_sided_trials(seed)]:
        given = f"a model with {what}, tolerance={tolerance:.3g}"
        gaps = _gaps(model, feeds)
        expected = next((name for name, gap in gaps.items() if not gap.within(tolerance)), None)
        got = work.call(
            "first_to_part",
            deepcopy(model),
            dict(feeds),
            tolerance,
            given=given,
            causes={"KeyError": "A fusion leaves fewer tensors; skip names that one side lacks."},
        )
        if not isinstance(got, str | None):
            raise Wrong("Return a tensor's name, or None.", given=given, got=got)
        if got != expected:
            raise Wrong(
                "That is not the first tensor past the tolerance.",
                given=given,
                expected=expected,
                got=got,
                cause=_cause_of_wrong_first(got, expected, gaps, tolerance),
                reminder="Take the absolute difference first, and then its maximum.",
            )
        found.append(expected)
    where = f"first at `{found[0]}`" if found[0] else "nowhere on this CPU"
    return f"Right in every trial. The model with two 4-bit layers parts {where}."


def _one_sided_trials(seed: int) -> list[tuple[onnx.ModelProto, Feeds, float, str]]:
    """Two trials that an answer fails if it leaves `abs` out of the difference.

    The tolerance lies between the first tensor's largest rise and its largest fall, so only one
    direction exceeds it. Negating the input swaps the two directions.
    """
    model = models.four_bit(seed, [1])
    x, name = models.feeds_for(model, seed)["x"], "oak_product"
    plain, fused = (models.tensors(model, {"x": x}, level)[name] for level in LEVELS)
    between = float(np.ptp(plain - fused) / 2 / np.abs(plain).max())
    return [(model, {"x": each}, between, "a 4-bit first layer") for each in (x, -x)]


def _gaps(model: onnx.ModelProto, feeds: Feeds) -> dict[str, Gap]:
    plain, fused = (models.tensors(model, feeds, at) for at in LEVELS)
    shared = [name for name in models.node_outputs(model) if name in fused]
    return {name: gap_between(plain[name], fused[name]) for name in shared}


def _cause_of_wrong_first(
    got: str | None, expected: str | None, gaps: Mapping[str, Gap], tolerance: float
) -> str:
    if got is not None and got not in gaps:
        return f"The optimised graph has no tensor `{got}`; skip names that one side lacks."
    if got is not None and not gaps[got].within(tolerance):
        return f"`{got}` is past it too, but comes later than `{expected}` in `model.graph.node`."
    name = got or expected
    assert name is not None  # the two are not equal
    gap = gaps[name]
    return (
        f"`{name}` moves by {gap.difference:.2g} where its largest value is {gap.magnitude:.2g}, "
        f"a share of {gap.relative:.2g}. It is the share that is compared with `tolerance`."
    )


def share(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    start = int(rng.integers(0, 20))
    # Unfused nodes, one fused from three, one partly outside, one in two places, and one added.
    sources = [[0], [1], [2], [3, 4, 5], [6, 7], [8], [9, 10], [11], []]
    cases = [[[0, 1]], [[1, 2], [8, 11]], [[3, 4, 5]], [[7, 8]], [[8, 9], [10, 11]], []]
    shares = rng.dirichlet([8] * len(sources)).tolist()
    nodes = tuple(
        NodeTime(f"node{i}", "Add", (f"t{i}",), tuple(start + s for s in own), part / 500, part)
        for i, (own, part) in enumerate(zip(sources, shares, strict=True))
    )
    for case in cases:
        places = tuple(tuple(start + index for index in place) for place in case)
        inside = {index for place in places for index in place}
        hits = [(node.share, len(inside.intersection(node.sources)), node) for node in nodes]
        expected = sum(part for part, count, _ in hits if count)
        given = f"places={places}, and nodes with the sources {[node.sources for node in nodes]}"
        got = work.call("share_in", nodes, places, given=given)
        require_type(got, Real, "share_in", "one number")
        if not math.isclose(got, expected, rel_tol=1e-6):
            mistakes = {
                "That is a percentage; leave it as a share of 1.": 100 * expected,
                "That adds up `.seconds`, not `.share`.": expected / 500,
                "A node is counted once for each source, not once in all.": sum(
                    part * count for part, count, _ in hits
                ),
                "A node counts if any of its sources is in a place, not only if all are.": sum(
                    part for part, count, node in hits if count and count == len(node.sources)
                ),
            }
            cause = matching_cause(got, mistakes, 1e-6)
            right, answered = f"{expected:.4f}", f"{float(got):.4f}"
            raise Wrong("The share is off.", given=given, expected=right, got=answered, cause=cause)
    return "It counts each node once if any of its sources is in any of the places."
