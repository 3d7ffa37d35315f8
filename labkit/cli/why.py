"""The command that finds where a model loses time."""

from collections.abc import Sequence
from pathlib import Path

from labkit.cli.common import Parser, study_of
from labkit.explain.why import why as explain
from labkit.text import strict_json


def why(argv: Sequence[str]) -> None:
    parser = Parser("why")
    parser.add_model()
    add = parser.add_argument
    add("--time", action="store_true", help="profile the model, and time each whole-model change")
    add(
        "--fix",
        type=Path,
        metavar="OUT",
        help="write a copy with the changes that keep the outputs and are not slower",
    )
    add("--never-empty", action="store_true", help="tell --fix that no axis is ever of size 0")
    parser.add_inputs()
    add("--json", action="store_true", help="print JSON instead of a table")
    args = parser.parse_args(argv)
    fixing = args.fix is not None
    study = study_of(args, run=args.time or fixing, search=fixing)
    found = explain(study, fix=args.fix, time=args.time, never_empty=args.never_empty)
    print(strict_json(found.as_json()) if args.json else found)
