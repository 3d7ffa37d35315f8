"""`labkit explore`: the live explorer as one page that needs no kernel and no network."""

from pathlib import Path

from labkit import files
from labkit.cli.common import Parser, level, study_of
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.views.explorer import exploration


def explore(argv: list[str]) -> None:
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
