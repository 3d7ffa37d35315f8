"""`labkit why`: explain the fusions that were missed."""

from collections.abc import Sequence
from pathlib import Path

from labkit.cli.common import Parser, print_json, study_of
from labkit.explain.why import why as explain


def why(argv: Sequence[str]) -> None:
    parser = Parser("why")
    parser.add_model()
    parser.add_argument(
        "--fix",
        type=Path,
        metavar="OUT",
        help="write a copy with the changes that keep the answers; prove it and time it",
    )
    parser.add_inputs()
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    args = parser.parse_args(argv)
    found = explain(study_of(args, run=args.fix is not None), fix=args.fix)
    if args.json:
        print_json(found.as_json())
    else:
        print(found)
