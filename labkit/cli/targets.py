"""The commands on how fast a model runs, and where: bench, ops and place."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from labkit import files
from labkit.backends import targets
from labkit.backends.web import WEB
from labkit.cli.common import Parser, level, whole_number
from labkit.errors import InputError
from labkit.measure.inputs.spec import InputSpec, read_npz
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.text import strict_json
from labkit.timing import bench as measuring

MAX_THREADS = 1024


def bench(argv: Sequence[str]) -> None:
    args = _bench_arguments(argv)
    levels = list(dict.fromkeys(args.level or [Level.ALL]))
    targets = list(dict.fromkeys(args.target or ["cpu"]))
    if "web" in targets:
        WEB.require()
    models = [replace(load(path), config=dict(args.config)) for path in args.models]
    given = read_npz(args.inputs) if args.inputs else {}
    feeds = measuring.feeds_for(models, InputSpec(args.seed, args.rows, dict(args.dim), given))
    entries = {}
    for target, at, (name, model, fed) in product(
        targets, levels, zip(_distinct_names(args.models), models, feeds, strict=True)
    ):
        label = name
        if len(levels) > 1:
            label += f" at {at}"
        if len(targets) > 1:
            label += f" on {target}"
        entries[label] = measuring.Entry(model, fed, at, target, args.disable)
    result = measuring.bench(entries, args.seconds or 1 + len(entries), args.threads)
    print(strict_json(result.as_json()) if args.json else result)


def _bench_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser("bench")
    add = parser.add_argument
    add("models", metavar="MODEL", type=Path, nargs="+", help="the first is the baseline")
    add("--level", type=level, action="append", help="ORT_ENABLE_ALL; repeat it to compare levels")
    add(
        "--target",
        choices=measuring.TARGETS,
        action="append",
        help="cpu, or web for onnxruntime-web under Node; repeat it to compare them",
    )
    parser.add_session()
    add("--threads", type=whole_number(1), default=1, metavar="N", help="for each session (1)")
    add("--seconds", type=_seconds, metavar="S", help="time to spend (1, and 1 more for each row)")
    parser.add_inputs()
    add("--json", action="store_true", help="print JSON instead of a table")
    args = parser.parse_intermixed_args(argv)
    if args.threads > MAX_THREADS:
        parser.error(f"--threads can be at most {MAX_THREADS}")
    return args


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _distinct_names(paths: Sequence[Path]) -> list[str]:
    """File names; paths where two would collide; and a number for a file given twice."""
    short = len({path.name for path in paths}) == len(set(paths))
    names: list[str] = []
    for path in paths:
        name = stem = path.name if short else str(path)
        while name in names:
            name = f"{stem} ({len(names) + 1})" if name == stem else f"{name}'"
        names.append(name)
    return names


def ops(argv: list[str]) -> None:
    from labkit.backends.operators import operators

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
    print(strict_json(found.as_json()) if args.json else found)


def _target(text: str) -> str:
    try:
        return targets.parse(text)
    except InputError as error:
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
    print(strict_json(found.json()) if args.json else found)
