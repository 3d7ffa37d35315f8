"""`labkit doctor`."""

from dataclasses import asdict

from labkit.cli.common import Parser, print_json
from labkit.labs import checkup


def doctor(argv: list[str]) -> None:
    parser = Parser("doctor")
    parser.add_argument("--json", action="store_true", help="for scripts")
    args = parser.parse_args(argv)
    found = checkup.doctor()
    if args.json:
        print_json(asdict(found))
    else:
        print(found)
