"""Running one of a learner's six commands: a notebook's `main`, or a folder's `optlevel.py`."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.course import NotAttempted, Work, Wrong
from labkit.course.causes import likely_cause
from labkit.errors import one_line

from ..handin.folder import Folder
from .probes import Probe
from .unaided import (
    USES_LABKIT,
    call_unaided,
    environment,
    hidden_from_children,
)

Causes = Mapping[str, str]

FIXED_NAMES = (
    'Not every model calls its ends "x" and "y". Ask for `session.get_inputs()[0].name`, and '
    "give `None` for the outputs."
)
NUMBER_AS_TEXT = (
    "A number is still text. SEED and ROWS need `int()`, and an input's `shape[0]` is a name, "
    'such as "rows"; its width is `shape[1]`.'
)
MISSING_STAR = (
    "Each word after the first is one argument, with a star: `COMMANDS[argv[0]](*argv[1:])`."
)
NO_FILE = (
    "Nothing had written a file of that name. The check runs in an empty folder, and gives your "
    "function its model in `path`."
)
UNSAVED = (
    "The file is read when it is not there. Set `optimized_model_filepath`, create the session "
    "with those options, and then read it"
)
# Likely causes in this lab, by words in the error. `course.causes` has the common ones.
CAUSES = {
    "labkit'": USES_LABKIT,
    "labkit halted": USES_LABKIT,
    "invalid dimensions": (
        "The input does not have this model's width, which is `session.get_inputs()[0].shape[1]`."
    ),
    "Required inputs": FIXED_NAMES,
    "Invalid input name": FIXED_NAMES,
    "Invalid output name": FIXED_NAMES,
    "SessionOptions, arg1: str) -> None": (
        "`optimized_model_filepath` takes only a string. Set it to `str(out)`, and only `if out`."
    ),
    "'str' object cannot be interpreted as an integer": NUMBER_AS_TEXT,
    "Cannot cast scalar from dtype('<U": NUMBER_AS_TEXT,
    "PathLike object, not list": MISSING_STAR,
    "<lambda>() missing": MISSING_STAR,
    "<lambda>() takes": MISSING_STAR,
    "ValidationError: ": "The checker says no by raising an error; catch it, and report it.",
    "No such file": NO_FILE,
    "NO_SUCHFILE": NO_FILE,
}


@dataclass(frozen=True)
class CommandResult:
    """The JSON that a command printed, the command in words, and the files that it left behind."""

    value: dict[str, Any]
    given: str
    folder: Path
    leftover_files: list[str]


def run_command(work: Work, command: str, probe: Probe, *rest: str | int) -> CommandResult:
    """Run `command MODEL *rest` in a folder of its own, and read its JSON."""
    home = Path(tempfile.mkdtemp(dir=work.folder))
    model = home / probe.file_name
    model.write_bytes(probe.content)
    args = (str(model), *rest)
    given = f"`{' '.join(map(str, [command, model.name, *rest]))}`, on {probe.description}"
    folder = Folder.of(work)
    watched = [home, folder.path] if folder else [home]
    temporary = Path(tempfile.mkdtemp(dir=work.folder))
    missing = "No such file or directory: "
    causes = {missing + repr(str(temporary))[:-1]: f"{UNSAVED} before its temporary folder ends."}
    if command == "optimize":
        causes[missing + repr(rest[-1])] = f"{UNSAVED} from `out`."
    with _temporary_files_in(temporary), chdir(home), hidden_from_children(home):
        before = _list_files(watched)
        try:
            value = _parse_json(_command_output(work, command, args, given, causes | CAUSES), given)
        finally:  # an overwritten model is the real cause of any error that was raised
            if not model.is_file() or model.read_bytes() != probe.content:
                cause = "A model is saved under `path`, which is the source. Use another name."
                message = f"`{command}` changed the file that it was given."
                raise Wrong(message, given=given, cause=cause if model.is_file() else "")
    left = (_list_files(watched) - before) | set(temporary.rglob("*.onnx"))
    return CommandResult(value, given, home, sorted(path.name for path in left))


def dispatch(
    work: Work, args: list[str], given: str, causes: Causes = CAUSES
) -> tuple[object, str, str]:
    """Run a command line through `main` or `optlevel.py`. Returns exit code, stdout and stderr."""
    if folder := Folder.of(work):
        return folder.run_script(folder.file("optlevel.py"), args, Path.cwd())
    code = call_unaided(work, "main", args, given=given, causes=causes, exits=True)
    return 0 if code is None else code, work.printed, ""


def _command_output(
    work: Work, command: str, args: tuple[str | int, ...], given: str, causes: Causes
) -> str:
    """What the command prints. In a notebook with no `main` yet, it is called directly."""
    in_notebook = Folder.of(work) is None
    try:
        code, out, err = dispatch(work, [command, *map(str, args)], given, causes)
    except NotAttempted:
        if not in_notebook:
            raise
        return _output_without_main(work, command, args, given, causes)
    except Wrong:
        if in_notebook:
            work.function(command)  # says so if the command is undefined, or no longer a function
        raise
    if code != 0:
        if in_notebook:  # `main` may have caught the real error, and a direct call shows it
            _output_without_main(work, command, args, given, causes)
        last_error = _last_error(err)
        if isinstance(code, str | dict) and "{" in str(code):
            cause = "`main` returns the result. It should `print` that, and then return 0."
        elif code == 2:
            cause = "The dispatch does not know this command, going by that code."
        else:
            cause = likely_cause(last_error, causes)
        message = f"`{command}` should end with exit code 0."
        raise Wrong(
            message,
            given=given,
            got=f"exit code {one_line(repr(code), 70)}. {last_error}",
            cause=cause,
        )
    return out


def _last_error(stderr: str) -> str:
    """The end of what a script wrote, without the indented frames of a traceback."""
    lines = stderr.rpartition("Traceback (most recent call last):")[2].splitlines()
    last_error = [
        line for line in lines if not line.startswith("  ") and "[W:onnxruntime" not in line
    ]
    return " ".join(last_error[-6:])


def _output_without_main(
    work: Work, command: str, args: tuple[str | int, ...], given: str, causes: Causes
) -> str:
    """What a correct `main` would print, so that a missing `main` costs only its own point."""
    value = call_unaided(work, command, *args, given=given, causes=causes)
    try:
        return work.printed + json.dumps(value)
    except (TypeError, ValueError) as error:
        message = f"`{command}` returns what JSON cannot hold."
        raise Wrong(message, got=str(error), cause=likely_cause(str(error))) from None


def _parse_json(out: str, given: str) -> dict[str, Any]:
    try:
        value = json.loads(out.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        if not out.strip():
            cause = "`main` ends before any `print(json.dumps(result))`."
        elif out.lstrip().startswith("{'"):
            cause = "That is Python's way to show a dict. Print `json.dumps(result)`."
        elif re.search(r'{\s*"', out):
            cause = "A stray `print` comes with the JSON. Remove it, or add `file=sys.stderr`."
        else:
            cause = ""
        raise Wrong(
            "The output should be one JSON object and nothing else.",
            given=given,
            got=out if out.strip() else "no output",
            cause=cause,
        ) from None
    if not isinstance(value, dict):
        cause = "The function has no `return`." if value is None else ""
        if isinstance(value, str) and value.startswith("{"):
            cause = "It is made into text twice. Return the dict, and leave `json.dumps` to `main`."
        raise Wrong("The result should be a dict.", given=given, got=repr(value), cause=cause)
    return value


def _list_files(folders: list[Path]) -> set[Path]:
    return {path for folder in folders for path in folder.iterdir() if path.name != "__pycache__"}


@contextmanager
def _temporary_files_in(folder: Path) -> Iterator[None]:
    previous, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        with environment("TMPDIR", str(folder)):
            yield
    finally:
        tempfile.tempdir = previous
