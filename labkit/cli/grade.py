"""The teacher's commands: grade and gradescope."""

import argparse
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit import labs
from labkit.cli.common import Parser, whole_number
from labkit.course.sources import solved_path
from labkit.errors import one_line
from labkit.text import Table
from labkit.worker import scratch

MAX_IGNORED = 40  # files named in the terminal


def grade(argv: list[str]) -> None:
    # Each submission gets one core, and PyTorch, which is loaded later, then starts no threads.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    from labkit.grading import pipeline
    from labkit.grading.running import scheduler
    from labkit.grading.running.task import Settings

    parser = _parser("grade")
    add, positive = parser.add_argument, whole_number(1)
    add("paths", metavar="PATH", type=Path, nargs="+", help="notebooks, folders and zips")
    add("--out", metavar="DIR", type=Path, required=True, help="the folder for the results")
    add("--one", action="store_true", help="each PATH is one learner's, whatever it holds")
    add("--jobs", metavar="N", type=positive, help="submissions at once (one for each core)")
    add("--seconds", metavar="N", type=positive, help="for each exercise or statement (usually 30)")
    add("--memory", metavar="MB", type=positive, default=2048, help="for each submission (2048)")
    add("--no-fork", action="store_true", help="start Python afresh, as on Windows and macOS")
    add("--roster", metavar="FILE", type=Path, help="a class list to write back with the marks")
    add("--column", metavar="NAME", help="the roster's column to fill (a new one for each lab)")
    add(
        "--match",
        metavar="WORK=LEARNER",
        type=_match,
        action="append",
        default=[],
        help="say whose work a submission is; repeatable",
    )
    add("--attempt", choices=["best", "latest"], default="best", help="the one that counts (best)")
    add("--encoding", type=_encoding, help="of the names in a zip that records none")
    args = parser.parse_intermixed_args(argv)
    if (args.column or args.match) and not args.roster:
        parser.error(f"{'--column' if args.column else '--match'} needs --roster")
    seed = secrets.randbelow(2**31) if args.seed is None else args.seed % 2**31
    fork = scheduler.can_fork() and not args.no_fork
    settings = Settings(seed, args.jobs or scheduler.cores(), args.seconds, args.memory, fork)
    options = pipeline.Options(
        only=set(args.lab),
        one=args.one,
        skip_unavailable=args.skip_unavailable,
        latest=args.attempt == "latest",
        encoding=args.encoding,
        roster=args.roster,
        column=args.column,
        match=args.match,
    )
    with _sigterm_as_interrupt():
        summary = pipeline.grade(args.paths, args.out, settings, options)
    rows = [
        (row.submission, row.lab, f"{row.score} of {row.max_score}", row.lost_names, row.note)
        for row in summary.rows
    ]
    print(Table(["Submission", "Lab", "Score", "Lost", "Note"], rows))
    for note in summary.notes:
        print(one_line(note, 10**6))
    if summary.ignored:
        more = ", and more in class.html" if summary.ignored[MAX_IGNORED:] else ""
        print(one_line(f"Ignored: {', '.join(summary.ignored[:MAX_IGNORED])}{more}.", 10**6))
    table, overview = args.out / "grades.csv", args.out / "class.html"
    print(one_line(f"Wrote {table}, {overview} and the feedback; --seed {seed} repeats this run."))
    if summary.unmatched:  # last, so that it is still on the screen
        lines = [one_line(line, 10**6) for line in summary.unmatched]
        print("\nWARNING: " + "\n  ".join(lines))


def gradescope(argv: list[str]) -> None:
    from labkit.grading.gradescope import write_autograder

    parser = _parser("gradescope")
    parser.add_argument(
        "out", metavar="OUT", type=Path, nargs="?", default=Path("autograder.zip"), help="the zip"
    )
    parser.add_argument("--setup", metavar="FILE", type=Path, help="a script for setup.sh to run")
    args = parser.parse_args(argv)
    names = sorted(set(args.lab)) or [_lab_name("1")]
    for name in filter(labs.is_teachers, names):
        _try_solution(name)
    points = write_autograder(args.out, names, args.seed, args.skip_unavailable, args.setup)
    print(f"Wrote {args.out}, the autograder for {', '.join(names)}: {points} points.")


def _try_solution(lab: str) -> None:
    """Grade a lab's solved notebook. If that loses a mark, the grader raises LabkitError."""
    from labkit.grading import pipeline
    from labkit.grading.running.task import Settings

    with scratch() as folder:
        options = pipeline.Options(only={lab}, skip_unavailable=True)
        pipeline.grade([solved_path(lab)], folder / "grades", Settings(seed=0), options)


def _parser(command: str) -> Parser:
    parser = Parser(command)
    add = parser.add_argument
    add(
        "--lab",
        type=_lab_name,
        action="append",
        default=[],
        help="grade this lab alone; repeatable",
    )
    add("--seed", type=whole_number(0), metavar="N", help="seed of the inputs (a fresh one)")
    add("--skip-unavailable", action="store_true", help="leave out what needs a missing extra")
    return parser


def _lab_name(text: str) -> str:
    for name in labs.names():
        if text.removesuffix(".ipynb") == name or name.startswith(f"{text.zfill(2)}_"):
            return name
    raise argparse.ArgumentTypeError(
        f"{text!r} is not one of {', '.join(labs.names())}; your own labs need LABKIT_LESSONS"
    )


def _match(text: str) -> tuple[str, str]:
    submission, _, learner = text.rpartition("=")
    if not submission:
        raise argparse.ArgumentTypeError(f"{text!r} is not WORK=LEARNER, such as 'ann=row 5'")
    return submission.strip(), learner.strip()


def _encoding(text: str) -> str:
    try:
        b"name".decode(text, errors="replace")
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding, such as cp932") from None
    return text


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl+C, so that no learner's process is left running."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
