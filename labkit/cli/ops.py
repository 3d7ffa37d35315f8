"""`labkit ops`: a model's operators against the installed runtime and an opset."""

from labkit.backends.operators import operators
from labkit.cli.common import Parser, print_json, whole_number


def ops(argv: list[str]) -> None:
    parser = Parser("ops")
    parser.add_model()
    parser.add_argument(
        "--opset",
        type=whole_number(1),
        metavar="N",
        help="also compare with this opset of the standard domain",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    args = parser.parse_args(argv)
    found = operators(args.model, args.opset)
    if args.json:
        print_json(found.as_json())
    else:
        print(found)
