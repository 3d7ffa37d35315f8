"""Checks of the exercises that look inside a running model. The truth is measured on the spot."""

import math
from collections.abc import Callable, Mapping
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
    require_equal,
    require_same,
    require_type,
)
from labkit.explain.profile import NodeTime
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.verdict.distance import Gap

from .. import models
from .support import ROUNDING

LEVELS = (Level.DISABLE_ALL, Level.EXTENDED)


def tensors(work: Work, seed: int) -> str:
    deep = models.four_bit(seed, [2 + seed % 3])
    cases = [
        (models.layer(seed=seed), "lab 1's graph", Level.EXTENDED),
        (deep, "a model of five layers", Level.EXTENDED),
        (deep, "a model of five layers", Level.DISABLE_ALL),
    ]
    for model, what, level in cases:
        given, feeds = f"{what}, {level}", models.feeds_for(model, seed)
        at = {each: models.tensors(model, feeds, each) for each in LEVELS}
        got = work.call("tensors", deepcopy(model), dict(feeds), level.value, given=given)
        require_type(got, Mapping, "tensors", "a dict from names to arrays")
        expected, plain = at[level], at[Level.DISABLE_ALL]
        names = {
            "That is the model's own output, with no tensor exposed.": {"y"},
            "Those are the tensors of the graph before it is optimised.": set(plain),
            f"Those are the tensors at {Level.EXTENDED}.": set(at[Level.EXTENDED]),
        }
        message = "Those are not the tensors of the graph that runs at this level."
        require_equal(set(expected), set(got), message, given=given, mistakes=names)
        values = [got[name] for name in expected]
        unfused = {"Those are the values without any fusion.": [plain[name] for name in expected]}
        require_same(list(expected.values()), values, ROUNDING, given=given, mistakes=unfused)
    return "It gives every tensor of the optimised graph, with the values that the fusions made."


def parting(work: Work, seed: int) -> str:
    first = 2 + seed % 2
    cases = [
        (models.four_bit(seed), 1e-4, "one 4-bit layer"),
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
        got = work.call("first_to_part", deepcopy(model), dict(feeds), tolerance, given=given)
        if not isinstance(got, str | None):
            raise Wrong("Return a tensor's name, or None.", given=given, got=got)
        if got != expected:
            raise Wrong(
                "It returned `None`, although a tensor moves by more than the tolerance."
                if got is None
                else "That is not the first tensor that moves by more than the tolerance.",
                given=given,
                expected=_describe_tensor(expected, gaps),
                got=_describe_tensor(got, gaps),
                more={
                    "Each moves by": ", ".join(f"`{n}` {g.relative:.2g}" for n, g in gaps.items())
                },
            )
        found.append(expected)
    where = f"first at `{found[0]}`" if found[0] else "nowhere on this CPU"
    return f"Right in every trial. The model with one 4-bit layer differs {where}."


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


def _describe_tensor(name: str | None, gaps: Mapping[str, Gap]) -> str:
    if name is None:
        return "None"
    if name not in gaps:
        return f"{name!r}, which is not a tensor of both graphs"
    return f"{name!r}, which moves by {gaps[name].relative:.3g} of its largest value"


# What one node adds to the total, given the positions that are in any place.
Part = Callable[[NodeTime, set[int]], float]
Places = tuple[tuple[int, ...], ...]


def _right_part(node: NodeTime, inside: set[int]) -> float:
    return node.share * bool(inside.intersection(node.sources))


SHARE_MISTAKES: dict[str, Part] = {
    "That is a percentage, and not a share of 1.": lambda n, inside: 100 * _right_part(n, inside),
    "That adds up `.seconds`, and not `.share`.": lambda n, inside: (
        n.seconds * bool(inside.intersection(n.sources))
    ),
    "A node is counted once for each source, and not once in all.": lambda n, inside: (
        n.share * len(inside.intersection(n.sources))
    ),
    "A node is counted only if all of its sources are in a place.": lambda n, inside: (
        _right_part(n, inside) * inside.issuperset(n.sources)
    ),
    "Only a node's first source is looked at.": lambda n, inside: (
        n.share * bool(inside.intersection(n.sources[:1]))
    ),
}


def share(work: Work, seed: int) -> str:
    rng = np.random.default_rng(seed)
    start = int(rng.integers(0, 20))
    # Unfused nodes, one fused from three, one partly outside, one in two places, and one added.
    sources = [[0], [1], [2], [3, 4, 5], [6, 7], [8], [9, 10], [11], []]
    offsets = [[[0, 1]], [[1, 2], [8, 11]], [[3, 4, 5]], [[7, 8]], [[8, 9], [10, 11]], []]
    cases = [tuple(tuple(start + i for i in place) for place in case) for case in offsets]
    shares = rng.dirichlet([8] * len(sources)).tolist()
    nodes = tuple(
        NodeTime(f"node{i}", "Add", (f"t{i}",), tuple(start + s for s in own), part / 500, part)
        for i, (own, part) in enumerate(zip(sources, shares, strict=True))
    )

    def answer(places: Places) -> float:
        got = work.call("share_in", nodes, places, given=f"{len(nodes)} nodes, places={places}")
        return float(require_type(got, Real, "share_in", "one number"))

    def total(part: Part, places: Places) -> float:
        return sum(part(node, set().union(*places)) for node in nodes)

    for places in cases:
        expected, got = total(_right_part, places), answer(places)
        if math.isclose(got, expected, rel_tol=1e-6):
            continue
        # Two mistakes can agree on one case, so a cause must give the answer on all of these.
        probes = [*cases, *(((start + i,),) for i in range(12))]
        mistakes = {
            cause: np.array([total(part, each) for each in probes])
            for cause, part in SHARE_MISTAKES.items()
        }
        counted = [node.sources for node in nodes if _right_part(node, set().union(*places))]
        raise Wrong(
            "That is not the share of the time that is spent in these places.",
            given=f"{len(nodes)} nodes, places={places}",
            expected=f"{expected:.4f}, from the nodes with the sources {counted}",
            got=f"{got:.4f}",
            cause=matching_cause(np.array([answer(each) for each in probes]), mistakes, 1e-6),
            more={f"Sources {node.sources}": f"share {node.share:.4f}" for node in nodes},
        )
    return "It counts each node once if any of its sources is in any of the places."
