"""The commands on what the optimiser does and what to ship."""

from pathlib import Path

from labkit import files
from labkit.cli.common import Parser, level, print_json, second_opinions, study_of, tell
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
    tell(shipment.summary())


def explore(argv: list[str]) -> None:
    from labkit.views.explorer import exploration

    parser = Parser("explore")
    parser.add_model()
    parser.add_argument("out", metavar="OUT.html", type=Path, help="the file to write")
    parser.add_argument("--level", type=level, default=Level.ALL, help="the level to open on (all)")
    parser.add_argument("--profile", action="store_true", help="add each node's share of the time")
    parser.add_inputs()
    args = parser.parse_args(argv)
    _check_page_name(args.out)
    study = study_of(args)
    files.check_output(args.out, filter(None, [*study.model.files, args.inputs]))
    exploration(study, args.level, profile=args.profile).save(args.out)
    print(f"Wrote {args.out}. It works offline, and holds the model's names but not its weights.")


def atlas(argv: list[str]) -> None:
    from labkit.measure.passes.examples import run_examples
    from labkit.views.atlas import page

    parser = Parser("atlas")
    parser.add_argument("out", metavar="OUT.html", type=Path, help="the file to write")
    parser.add_argument(
        "--models", type=Path, metavar="DIR", help="also write each example as DIR/NAME.onnx"
    )
    parser.add_argument("--json", action="store_true", help="print the entries as JSON")
    args = parser.parse_args(argv)
    _check_page_name(args.out)
    if args.models:
        files.make_folder(args.models)  # first, since the page may go inside it
    files.check_output(args.out)
    examples = run_examples()
    files.write(args.out, page(examples))
    for example in examples if args.models else ():
        if example.model:
            path = args.models / f"{example.entry.name}.onnx"
            files.check_output(path)
            files.write(path, example.model.SerializeToString())
    if args.json:
        print_json({"entries": [example.json() for example in examples]})
    else:
        acting = sum(example.acts for example in examples)
        print(f"Wrote {args.out}. Of its {len(examples)} passes and rules, {acting} act here.")


def _check_page_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise LabkitError(f"{path} is no name for a page; end it with .html.")
