"""The teacher's commands: grade and gradescope."""

import argparse
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit.cli.common import Parser, whole_number
from labkit.text import Table

__all__ = ["grade", "gradescope"]


def grade(argv: list[str]) -> None:
    # Each task gets one core, and PyTorch, which is loaded later, then starts no threads.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    from labkit.grading import marking, scheduler
    from labkit.grading.task import Settings

    parser = _parser("grade")
    add, positive = parser.add_argument, whole_number(1)
    add("paths", metavar="PATH", type=Path, nargs="+", help="notebooks, folders and zips")
    add("--out", metavar="DIR", type=Path, required=True, help="the folder for the results")
    add("--one", action="store_true", help="each PATH is one learner's, whatever it holds")
    add("--jobs", metavar="N", type=positive, help="tasks at a time (one for each core)")
    add("--seconds", metavar="N", type=positive, help="time for each exercise (the exercise's own)")
    add("--memory", metavar="MB", type=positive, default=2048, help="for each task (2048)")
    add("--no-fork", action="store_true", help="start Python afresh, as on Windows and macOS")
    args = parser.parse_intermixed_args(argv)
    seed = secrets.randbelow(2**31) if args.seed is None else args.seed % 2**31
    fork = scheduler.can_fork() and not args.no_fork
    settings = Settings(seed, args.jobs or scheduler.cores(), args.seconds, args.memory, fork)
    with _ending_tidily():
        summary = marking.grade(
            args.paths,
            args.out,
            settings,
            only=set(args.lab),
            one=args.one,
            skip_unavailable=args.skip_unavailable,
        )
    rows = [(name, lab, f"{got} of {most}", lost) for name, lab, got, most, lost, _ in summary.rows]
    wrote = f"Wrote {summary.table}, with feedback beside it; --seed {seed} repeats this run."
    print(Table(["Submission", "Lab", "Score", "Lost"], rows, notes=[*summary.notes, wrote]))


def gradescope(argv: list[str]) -> None:
    from labkit.grading.gradescope import write_autograder

    parser = _parser("gradescope")
    parser.add_argument(
        "out", metavar="OUT", type=Path, nargs="?", default=Path("autograder.zip"), help="the zip"
    )
    parser.add_argument("--setup", metavar="FILE", type=Path, help="a script for setup.sh to run")
    args = parser.parse_args(argv)
    names = sorted(set(args.lab)) or [_lab("1")]
    points = write_autograder(args.out, names, args.seed, args.skip_unavailable, args.setup)
    print(f"Wrote {args.out}, the autograder for {', '.join(names)}: {points} points.")


def _parser(command: str) -> Parser:
    parser = Parser(command)
    add = parser.add_argument
    add("--lab", type=_lab, action="append", default=[], help="grade this lab alone; repeatable")
    add("--seed", type=whole_number(0), metavar="N", help="seed of the inputs (a fresh one)")
    add("--skip-unavailable", action="store_true", help="leave out what needs a missing extra")
    return parser


def _lab(text: str) -> str:
    from labkit import labs

    for name in labs.names():
        if text.removesuffix(".ipynb") == name or name.startswith(f"{text.zfill(2)}_"):
            return name
    raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(labs.names())}")


@contextmanager
def _ending_tidily() -> Iterator[None]:
    """Being told to end is treated as Ctrl+C, so that no learner's process is left running."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
