"""Giving a piece to the real optimiser, with one thing changed and then more, until it fuses."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import onnx

from labkit.errors import InputError
from labkit.explain.why.causes import Suspect, suspects
from labkit.explain.why.patterns import Match
from labkit.explain.why.piece import Piece
from labkit.explain.why.source import Source
from labkit.explain.why.source import optimised as optimised
from labkit.measure.model import load
from labkit.measure.verdict.agreement import agreement

MAX_COMBINED_CHANGES = 3  # past this many changes, only all of them together are tried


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


def apply_changes(source: Source, match: Match, positions: Sequence[int]) -> Piece:
    piece = Piece(source, match)
    changes = suspects(piece)
    for position in positions:
        changes[position].apply(piece)
    return piece


def investigate(source: Source, match: Match) -> Finding:
    @cache
    def attempt(*positions: int) -> tuple[bool, tuple[str, ...]]:
        """Whether the piece fused, and the operators that then do its work."""
        piece = apply_changes(source, match, positions)
        # The version converter raises the last two.
        with suppress(InputError, RuntimeError, onnx.version_converter.ConvertError):
            graph = optimised(load(piece.model()))
            return not piece.survives(graph), piece.compute_operators(graph)
        return False, ()

    def fewest(positions: Sequence[int]) -> tuple[int, ...]:
        return next((chosen for chosen in _subsets(positions) if attempt(*chosen)[0]), ())

    fused, stays = attempt()
    if fused or not stays:
        return Finding()
    changes = suspects(Piece(source, match))
    if not (cause_changes := fewest(range(len(changes)))):
        return Finding(stays)
    fix_changes = fewest(_fixable(changes))
    if fix_changes and not _keeps_answers(
        Piece(source, match), apply_changes(source, match, fix_changes)
    ):
        fix_changes = ()
    return Finding(stays, attempt(*cause_changes)[1], cause_changes, fix_changes)


def _fixable(changes: Sequence[Suspect]) -> list[int]:
    return [position for position, change in enumerate(changes) if change.fixable]


def _subsets(positions: Sequence[int]) -> Iterator[tuple[int, ...]]:
    for size in range(1, MAX_COMBINED_CHANGES + 1):
        yield from combinations(positions, size)
    if len(positions) > MAX_COMBINED_CHANGES:
        yield tuple(positions)


def _keeps_answers(before: Piece, after: Piece) -> bool:
    try:
        return agreement(before.model(), after.model()).faultless
    except InputError:  # no inputs suit the piece alone; --fix still has the whole model to try
        return True
