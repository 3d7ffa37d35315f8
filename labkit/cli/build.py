"""`labkit build`: the reference answer to the first step of lab 1."""

from pathlib import Path

from labkit import files
from labkit.cli.common import Parser, print_json, whole_number
from labkit.course.builder import six_nodes
from labkit.measure.inputs.spec import check_seed
from labkit.measure.model.graph import Graph
from labkit.report import objects


def build(argv: list[str]) -> None:
    parser = Parser("build")
    parser.add_argument("out", metavar="OUT", help="the file to write")
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="seed of the weights (0)"
    )
    args = parser.parse_args(argv)
    files.check_output(Path(args.out))
    check_seed(args.seed)
    model = six_nodes(args.seed)
    files.write(Path(args.out), model.SerializeToString())
    print_json({"out": args.out, **objects.listing(Graph.of(model))})
