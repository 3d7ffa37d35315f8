"""The commands that look inside a model, and the gate for CI: compare, profile and check."""

import argparse
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from labkit import files
from labkit.backends.typos import unknown_keys
from labkit.cli.common import Parser, level, print_json, study_of, tell, with_session
from labkit.measure.levels import Level
from labkit.text import strict_json

FAILED = 3  # the exit code of a check that ran and found fault


def compare(argv: Sequence[str]) -> None:
    from labkit.views import divergence

    parser = Parser("compare")
    parser.add_model()
    add = parser.add_argument
    add("other", metavar="OTHER", type=Path, nargs="?", help="without it, two levels of MODEL")
    add("--level", type=level, help="for both files (ORT_DISABLE_ALL), or for one (ORT_ENABLE_ALL)")
    _add_tolerance(parser)
    add("--picture", type=Path, metavar="OUT.svg", help="plot the error along the graph")
    add("--json", action="store_true", help="print JSON, with every tensor, instead of a table")
    parser.add_session()
    parser.add_inputs()
    args = parser.parse_intermixed_args(argv)
    study, other = study_of(args), args.other and with_session(args.other, args)
    if args.picture:
        files.check_output(args.picture, [*study.model.files, *(other.files if other else ())])
    found = divergence.compare(study, other, level=args.level, tolerance=args.tolerance)
    if args.picture:
        found.plot().save(args.picture)
    print(strict_json(found.as_json()) if args.json else found)
    tell(unknown_keys(dict(args.config)))


def profile(argv: Sequence[str]) -> None:
    from labkit.explain import profile as profiling

    parser = Parser("profile")
    parser.add_model()
    add = parser.add_argument
    add("--level", type=level, default=Level.ALL, help="the level to run at (ORT_ENABLE_ALL)")
    add("--passes", action="store_true", help="also time the model without each pass that acts")
    add("--json", action="store_true", help="print JSON, with every node, instead of a table")
    parser.add_session()
    parser.add_inputs()
    args = parser.parse_args(argv)
    found = profiling.profile(study_of(args, search=False), args.level, passes=args.passes)
    print(strict_json(found.as_json()) if args.json else found)
    tell(unknown_keys(dict(args.config)))


def check(argv: Sequence[str]) -> int:
    from labkit.explain import check as gate

    parser = Parser("check")
    parser.add_model()
    add = parser.add_argument
    add("--against", type=Path, metavar="OTHER", help="a model whose outputs it must give")
    _add_tolerance(parser)
    repeated = partial(add, action="append", default=[])
    counts = "ORT_ENABLE_ALL must leave at {} N of this operator; may be repeated"
    repeated("--expect", type=_count, metavar="OP=N", help=counts.format("least"))
    repeated("--at-most", type=_count, metavar="OP=N", help=counts.format("most"))
    add("--level", type=level, help="judge only this level, and count its operators")
    parser.add_session()
    add("--allow-unportable", action="store_true", help="let a file that is not portable pass")
    parser.add_inputs()
    args = parser.parse_args(argv)
    found = gate.check(
        study_of(args),
        against=args.against,
        tolerance=args.tolerance,
        expect=dict(sorted(args.expect)),  # of two for one operator, the larger holds
        at_most=dict(sorted(args.at_most, reverse=True)),  # and here the smaller
        allow_unportable=args.allow_unportable,
        level=args.level,
    )
    print_json(found.as_json())
    tell(found.summary())
    return 0 if found.ok else FAILED


def _add_tolerance(parser: Parser) -> None:
    says = "the share of a tensor's magnitude that may differ, such as 1e-3"
    parser.add_argument("--tolerance", type=_share, metavar="X", help=says)


def _share(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def _count(text: str) -> tuple[str, int]:
    operator, _, count = text.rpartition("=")
    if not operator.strip() or not count.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not OP=N, such as FusedGemm=2")
    return operator.strip(), int(count)
