"""What the commands share: one-line usage errors, and the options that choose inputs."""

import argparse
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NoReturn

from labkit.cli import COMMANDS
from labkit.errors import InputError, one_line
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.study import Study
from labkit.text import strict_json


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(f"labkit {command}", description=COMMANDS[command][1], allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {one_line(message).rstrip('.')}; see `{self.prog} --help`.\n")

    def add_model(self) -> None:
        self.add_argument("model", metavar="MODEL", type=Path, help="an .onnx file")

    def add_verify(self) -> None:
        self.add_argument("--verify", action="store_true", help="run it on every second runtime")

    def add_session(self) -> None:
        """Adds `config`, a list of pairs, and `disable`, a list of names."""
        repeated = partial(self.add_argument, action="append", default=[])
        repeated("--config", type=_key, metavar="KEY=VALUE", help="a session key; may be repeated")
        repeated("--disable", metavar="NAME", help="a pass or rule to switch off; may be repeated")

    def add_inputs(self, seed_and_rows: bool = True) -> None:
        """Adds `seed`, `rows`, `inputs` and `dim`, the last a list of pairs."""
        if seed_and_rows:
            self.add_argument(
                "--seed",
                type=whole_number(0),
                default=0,
                metavar="N",
                help="seed of the generated inputs (0)",
            )
            self.add_argument(
                "--rows",
                type=whole_number(1),
                default=4,
                metavar="N",
                help="size of an open first axis (4)",
            )
        self.add_argument(
            "--inputs", type=Path, metavar="FILE.npz", help="arrays to feed, by input name"
        )
        self.add_dims()

    def add_dims(self) -> None:
        self.add_argument(
            "--dim",
            type=_dim,
            action="append",
            default=[],
            metavar="NAME=N",
            help="size of a named axis; may be repeated",
        )


def whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def level(text: str) -> Level:
    try:
        return Level.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N, such as batch=2")
    return name, int(size)


def _key(text: str) -> tuple[str, str]:
    key, _, value = map(str.strip, text.partition("="))
    if not key or not value:
        example = "session.x64quantprecision=1"
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as {example}")
    return key, value


def study_of(args: argparse.Namespace, run: bool = True, search: bool = True) -> Study:
    """The study that `add_model`, `add_inputs` and `add_session` describe."""
    model = with_session(args.model, args) if "config" in args else args.model
    chosen = {"seed": args.seed, "rows": args.rows, "dims": dict(args.dim), "inputs": args.inputs}
    return Study(model, run=run, search=search, **chosen)


def with_session(path: Path, args: argparse.Namespace) -> Model:
    """The model at `path`, whose every session gets the settings of `add_session`."""
    from labkit.backends import typos

    return typos.with_settings(load(path), dict(args.config), args.disable)


def second_opinions(file: Path, source: Study) -> dict[str, object]:
    from labkit.backends.verify import verify

    found = verify(file, source, in_worker=True)
    return {"verify": list(map(asdict, found.opinions)), "not_installed": found.absent}


def print_json(value: object) -> None:
    print(strict_json(value))


def tell(lines: Iterable[object]) -> None:
    """Print lines for people on stderr, if that is a terminal. Call it after `print_json`.

    Spaces are kept, so that code can be pasted. Control codes in a model's names are not.
    """
    if sys.stderr is not None and sys.stderr.isatty():
        sys.stdout.flush()
        for line in map(str, lines):
            print("".join(char if char.isprintable() else "?" for char in line), file=sys.stderr)
