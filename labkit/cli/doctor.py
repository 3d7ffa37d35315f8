"""`labkit doctor`."""

from dataclasses import asdict

from labkit.cli.common import Parser, print_json
from labkit.labs import checkup

__all__ = ["doctor"]


def doctor(argv: list[str]) -> None:
    parser = Parser("doctor")
    parser.add_argument("--json", action="store_true", help="for scripts")
    as_json, found = parser.parse_args(argv).json, checkup.doctor()
    if as_json:
        print_json(asdict(found))
    else:
        print(found)
