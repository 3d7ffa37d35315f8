"""`labkit place`: which nodes an accelerator takes."""

import argparse
from pathlib import Path

from labkit import files
from labkit.backends import targets
from labkit.cli.common import Parser, level, print_json
from labkit.errors import LabkitError
from labkit.measure.levels import Level


def _target(text: str) -> str:
    try:
        return targets.parse(text)
    except LabkitError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _svg(text: str) -> Path:
    if Path(text).suffix.lower() != ".svg":
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .svg")
    return Path(text)


def place(argv: list[str]) -> None:
    parser = Parser("place")
    parser.add_argument("model", metavar="MODEL", type=Path, help="an .onnx or .tflite file")
    parser.add_argument(
        "--target",
        type=_target,
        help=f"for ONNX: {', '.join(targets.ONNX)} or any installed execution provider "
        f"({targets.ONNX[0]}); for .tflite: {', '.join(targets.LITERT)} ({targets.LITERT[0]})",
    )
    parser.add_dims()
    parser.add_argument(
        "--level",
        type=level,
        choices=[Level.BASIC, Level.DISABLE_ALL],
        default=Level.BASIC,
        metavar="LEVEL",
        help="basic, as a session does before it places nodes, or disable (basic)",
    )
    parser.add_argument("--picture", type=_svg, metavar="FILE.svg", help="also save a picture")
    parser.add_argument("--json", action="store_true", help="JSON for scripts, not a table")
    args = parser.parse_args(argv)
    if args.picture:
        files.check_output(args.picture, [args.model] if args.model.exists() else [])
    found = targets.place(args.model, args.target, level=args.level, dims=dict(args.dim))
    if args.picture:
        from labkit.views.graph.placement import picture

        picture(found).save(args.picture)
    if args.json:
        print_json(found.json())
    else:
        print(found)
