"""Giving a piece to the real optimiser, with one thing changed and then more, until it fuses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import onnx

from labkit.errors import InputError
from labkit.explain.why.causes import Suspect, suspects
from labkit.explain.why.patterns import Match
from labkit.explain.why.piece import DUMMY_CONSUMER, Piece, is_copy
from labkit.explain.why.source import Source
from labkit.explain.why.source import optimised as optimised
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.model.tensor_types import Axis, tensor_types
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.verdict.agreement import agreement

MAX_COMBINED_CHANGES = 3  # past this many changes, only all of them together are tried
# The version converter raises the last two.
REJECTIONS = (InputError, RuntimeError, onnx.version_converter.ConvertError)
# These work on shapes, or give another view of the same memory.
FREE_OPS = {"Shape", "Gather", "Slice", "Concat", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
FREE_OPS |= {DUMMY_CONSUMER}  # it stands for nodes that run with or without a change


@dataclass(frozen=True)
class Finding:
    """What the experiments on one piece showed. Changes are positions in `suspects(piece)`.

    `stays` and `becomes` are its operators before and after the repair; `stays` is empty if the
    piece fuses once it is cut out. `cause_changes` are the fewest changes after which it fused, and
    `fix_changes` the fewest that also kept its inputs, outputs and answers. `missed` is false if
    the experiments showed that there is nothing to report.
    """

    stays: tuple[str, ...] = ()
    becomes: tuple[str, ...] = ()
    cause_changes: tuple[int, ...] = ()
    fix_changes: tuple[int, ...] = ()
    missed: bool = True


def apply_changes(
    source: Source, match: Match, positions: Sequence[int], *, context: bool = False
) -> Piece:
    piece = Piece(source, match)
    changes = suspects(piece)
    if context:
        piece.include_context()
    for position in positions:
        changes[position].apply(piece)
    return piece


def investigate(source: Source, match: Match) -> Finding:
    @cache
    def attempt(*positions: int) -> tuple[bool, tuple[str, ...]]:
        """Whether the piece fused, and the operators that then do its work."""
        piece = apply_changes(source, match, positions)
        with suppress(*REJECTIONS):
            graph = optimised(load(piece.model()))
            return not piece.survives(graph), piece.compute_operators(graph)
        return False, ()

    def fewest(positions: Sequence[int]) -> tuple[int, ...]:
        chosen = next((chosen for chosen in _subsets(positions) if attempt(*chosen)[0]), ())
        for position in chosen if len(chosen) > MAX_COMBINED_CHANGES else ():
            others = tuple(other for other in chosen if other != position)
            chosen = others if attempt(*others)[0] else chosen
        return chosen

    def gains(positions: Sequence[int]) -> bool:
        """Whether fewer kernels run afterwards. If not, it undid a fusion that was as good."""
        try:
            before, after = (_count_kernels(source, match, each) for each in ((), positions))
        except REJECTIONS:  # the surroundings cannot be cut out, so they give no evidence
            return not common
        return after < before

    common = match.pattern.common
    fused, stays = attempt()
    if fused or not stays:
        return Finding(missed=not common)
    changes = suspects(Piece(source, match))
    if not (cause_changes := fewest(range(len(changes)))):
        return Finding(stays, missed=not common)
    if not gains(cause_changes):
        return Finding(missed=False)
    fix_changes = fewest(_fixable(changes))
    if fix_changes and not (
        (fix_changes == cause_changes or gains(fix_changes))
        and _keeps_behaviour(Piece(source, match), apply_changes(source, match, fix_changes))
    ):
        fix_changes = ()
    return Finding(stays, attempt(*cause_changes)[1], cause_changes, fix_changes)


def _count_kernels(source: Source, match: Match, positions: Sequence[int]) -> int:
    """How many nodes do work, once the changed piece is optimised together with its context."""
    piece = apply_changes(source, match, positions, context=True)
    graph = optimised(load(piece.model()), layout=match.pattern.layout)
    return sum(node.op_type not in FREE_OPS and not is_copy(node) for node in graph.nodes)


def _fixable(changes: Sequence[Suspect]) -> list[int]:
    return [position for position, change in enumerate(changes) if change.fixable]


def _subsets(positions: Sequence[int]) -> Iterator[tuple[int, ...]]:
    for size in range(1, MAX_COMBINED_CHANGES + 1):
        yield from combinations(positions, size)
    if len(positions) > MAX_COMBINED_CHANGES:
        yield tuple(positions)


def _keeps_behaviour(before: Piece, after: Piece) -> bool:
    """Whether `after` takes every input that `before` takes, and gives the same answers."""
    if set(before.input_weights) - set(after.input_weights):  # a caller's value would be ignored
        return False
    old, new = load(before.model()), load(after.model())
    try:
        agreed = agreement(old, new)
    except InputError:  # no inputs suit the piece alone; --fix still has the whole model to try
        return True
    return agreed.faultless and takes_empty_axes(old, new, agreed.feeds)


def takes_empty_axes(old: Model, new: Model, feeds: Feeds) -> bool:
    """Whether `new` still works with each open axis of `feeds` emptied, wherever `old` does.

    The search for inputs tries no empty tensor, and a Reshape treats a size of 0 specially.
    """
    places: dict[Axis, list[tuple[str, int]]] = defaultdict(list)
    for name, declared in tensor_types(old.outline.graph).items():
        for index, axis in enumerate(declared.axes if name in feeds else ()):
            if not isinstance(axis, int) and isinstance(feeds[name], np.ndarray):
                places[axis or index].append((name, index))
    trials = [
        {**feeds, **{name: np.take(feeds[name], [], index) for name, index in own}}
        for own in places.values()
    ]
    if not trials:
        return True
    expected, got = (evaluate(m, Level.ALL, feeds=trials, save=False).outcome for m in (old, new))
    if isinstance(expected, SessionError) or isinstance(got, SessionError):
        return isinstance(expected, SessionError)
    return all(
        isinstance(one, SessionError) or not isinstance(other, SessionError)
        for one, other in zip(expected, got, strict=True)
    )
