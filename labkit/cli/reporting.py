"""The commands on what the optimiser did and what to ship: report, passes, ship and explore."""

from pathlib import Path

from labkit import files
from labkit.cli.common import Parser, level, print_json, second_opinions, study_of
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.shipping import ship as shipping
from labkit.measure.study import Study
from labkit.report import objects
from labkit.report.document import Report
from labkit.report.wording import LANGUAGES


def report(argv: list[str]) -> None:
    parser = Parser("report")
    parser.add_model()
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="made if needed")
    parser.add_argument("--lang", choices=LANGUAGES, default="en")
    parser.add_argument("--html", action="store_true", help="also write one page with pictures")
    parser.add_inputs()
    args = parser.parse_args(argv)
    print(Report(study_of(args), args.lang).write(args.out, args.html))


def passes(argv: list[str]) -> None:
    parser = Parser("passes")
    parser.add_model()
    parser.add_argument("--table", action="store_true", help="a table for people, not JSON")
    args = parser.parse_args(argv)
    history = Study(args.model, run=False).history
    if args.table:
        print(history)
    else:
        print_json(objects.passes(history))


def ship(argv: list[str]) -> None:
    parser = Parser("ship")
    parser.add_model()
    parser.add_argument("out", metavar="OUT", help="the file to write")
    parser.add_argument(
        "--allow-growth", action="store_true", help="fold constants however large the file gets"
    )
    parser.add_verify()
    parser.add_inputs()
    args = parser.parse_args(argv)
    study = study_of(args)
    shipment = shipping.ship(study, Path(args.out), allow_growth=args.allow_growth)
    found = objects.ship(shipment, args.out)
    print_json(found | second_opinions(Path(args.out), study) if args.verify else found)


def explore(argv: list[str]) -> None:
    from labkit.views.explorer import exploration

    parser = Parser("explore")
    parser.add_model()
    parser.add_argument("out", metavar="OUT.html", type=Path, help="the file to write")
    parser.add_argument("--level", type=level, default=Level.ALL, help="the level to open on (all)")
    parser.add_argument("--profile", action="store_true", help="add each node's share of the time")
    parser.add_inputs()
    args = parser.parse_args(argv)
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise LabkitError(f"{args.out} is no name for a page; end it with .html.")
    study = study_of(args)
    files.check_output(args.out, filter(None, [*study.model.files, args.inputs]))
    exploration(study, args.level, profile=args.profile).save(args.out)
    print(f"Wrote {args.out}. It works offline, and holds the model's names but not its weights.")
