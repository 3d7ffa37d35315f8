"""The simplest commands: `build`, and the six that a learner's `optlevel.py` must also have."""

from pathlib import Path

from labkit import files
from labkit.cli.common import Parser, level, print_json, second_opinions, study_of, whole_number
from labkit.measure.inputs.spec import check_seed
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.shipping.saving import save_optimised
from labkit.measure.study import Study
from labkit.report import objects
from labkit.worker import scratch


def _parser(command: str) -> Parser:
    parser = Parser(command)
    parser.add_model()
    parser.add_argument("--full", action="store_true", help="add keys beyond lab 1's")
    return parser


def nodes(argv: list[str]) -> None:
    args = _parser("nodes").parse_args(argv)
    print_json(objects.nodes(load(args.model).graph, args.full))


def optimize(argv: list[str]) -> None:
    parser = _parser("optimize")
    parser.add_argument("level", metavar="LEVEL", type=level, help="such as ORT_ENABLE_ALL or all")
    parser.add_argument("out", metavar="OUT", help="the file to write")
    args = parser.parse_args(argv)
    model = load(args.model)
    try:
        graph = save_optimised(model, args.level, Path(args.out))
    except SessionError:  # a study says more: what is wrong with the file, or which pass is
        Study(model, run=False).require(args.level)
        raise
    print_json(objects.optimize(graph, args.level, args.out, args.full))


def levels(argv: list[str]) -> None:
    args = _parser("levels").parse_args(argv)
    print_json(objects.levels(Study(args.model, run=False), args.full))


def fusion(argv: list[str]) -> None:
    args = _parser("fusion").parse_args(argv)
    print_json(objects.fusion(Study(args.model, run=False), args.full))


def equal(argv: list[str]) -> None:
    parser = _parser("equal")
    parser.add_argument("seed", metavar="SEED", type=whole_number(0))
    parser.add_argument("rows", metavar="ROWS", type=whole_number(1))
    parser.add_inputs(seed_and_rows=False)
    args = parser.parse_args(argv)
    print_json(objects.equal(study_of(args, search=False), args.full))


def portable(argv: list[str]) -> None:
    parser = _parser("portable")
    parser.add_verify()
    parser.add_inputs()
    args = parser.parse_args(argv)
    study = study_of(args, run=args.verify)
    found = objects.portable(study, args.full)
    if args.verify:
        with scratch() as folder:
            saved = folder / "optimised.onnx"
            save_optimised(study.model, Level.ALL, saved)
            found |= second_opinions(saved, study)
    print_json(found)


def build(argv: list[str]) -> None:
    from labkit.course.builder import six_nodes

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
