"""Running one of a learner's six commands: a notebook's `main`, or a folder's `optlevel.py`."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.course.causes import likely_cause
from labkit.course.work import NotAttempted, Work, Wrong
from labkit.labs.lab01_six_nodes_to_two.checks.probes import Probe
from labkit.labs.lab01_six_nodes_to_two.checks.unaided import (
    BORROWED,
    call_unaided,
    environment,
    hidden_from_children,
)
from labkit.labs.lab01_six_nodes_to_two.handin.folder import Folder

__all__ = ["Reply", "ask", "dispatch"]

NAMES = (
    'Not every model calls its ends "x" and "y". Ask for `session.get_inputs()[0].name`, and '
    "give `None` for the outputs."
)
AS_TEXT = "SEED and ROWS arrive from the command line as text; put them through `int()`."
STAR = "The words go to the command one by one, with a star: `COMMANDS[argv[0]](*argv[1:])`."
NO_FILE = (
    "A file's name is typed in, or the saved file is read when it is not there. Set "
    "`optimized_model_filepath`, create the session with those options, and then read it, "
    "before the `with` of a temporary folder ends."
)
# The slips of this lab alone, by words in the error. `course.causes` has the common ones.
CAUSES = {
    "labkit'": BORROWED,
    "labkit halted": BORROWED,
    "invalid dimensions": (
        "The input's width is typed in. Read it from the model: `session.get_inputs()[0].shape[1]`."
    ),
    "Required inputs": NAMES,
    "Invalid input name": NAMES,
    "Invalid output name": NAMES,
    "arg1: str": (
        "`optimized_model_filepath` takes only a string. Set it to `str(out)`, and only `if out`."
    ),
    "cannot be interpreted as an integer": AS_TEXT,
    "Cannot cast scalar": AS_TEXT,
    "PathLike object, not list": STAR,
    "<lambda>() missing": STAR,
    "object is not callable": "A later line reused a function's name; run its `def` again.",
    "ValidationError": "The checker says no by raising an error; catch it, and report it.",
    "No such file": NO_FILE,
    "NO_SUCHFILE": NO_FILE,
}


@dataclass(frozen=True)
class Reply:
    """What a command printed, the command in words, and the files that it left behind."""

    value: dict[str, Any]
    given: str
    folder: Path
    left: list[str]


def ask(work: Work, command: str, probe: Probe, *rest: str | int) -> Reply:
    """Run `command MODEL *rest` in a folder of its own, and read its JSON."""
    home = Path(tempfile.mkdtemp(dir=work.folder))
    model = home / probe.file_name
    model.write_bytes(probe.content)
    args = (str(model), *rest)
    given = f"`{' '.join(map(str, [command, model.name, *rest]))}`, on {probe.description}"
    folder = Folder.of(work)
    watched = [home, folder.path] if folder else [home]
    temporary = Path(tempfile.mkdtemp(dir=work.folder))
    with _temporary_files_in(temporary), chdir(home), hidden_from_children(home):
        before = _files(watched)
        value = _parse(_printed(work, command, args, given), given)
    if not model.is_file() or model.read_bytes() != probe.content:
        cause = "The optimised model is saved over the source. Save it under another name."
        raise Wrong(f"`{command}` changed the file that it was given.", given=given, cause=cause)
    left = (_files(watched) - before) | set(temporary.rglob("*.onnx"))
    return Reply(value, given, home, sorted(path.name for path in left))


def dispatch(work: Work, args: list[str], given: str) -> tuple[object, str, str]:
    """The exit code, stdout and stderr of a whole command line."""
    if folder := Folder.of(work):
        return folder.run_script(folder.file("optlevel.py"), args, Path.cwd())
    code = call_unaided(work, "main", args, given=given, causes=CAUSES, exits=True)
    return 0 if code is None else code, work.printed, ""


def _printed(work: Work, command: str, args: tuple[str | int, ...], given: str) -> str:
    in_notebook = Folder.of(work) is None
    try:
        code, out, err = dispatch(work, [command, *map(str, args)], given)
    except NotAttempted:
        if not in_notebook:
            raise
        return _without_main(work, command, args, given)
    except Wrong:
        if in_notebook:
            work.value(command)  # a cell that was never run is no mistake
        raise
    if code != 0:
        if in_notebook:
            _without_main(work, command, args, given)  # `main` may have hidden the real error
        said = _last_error(err)
        unknown = "The dispatch does not know this command." if code == 2 else ""
        raise Wrong(
            f"`{command}` should end with exit code 0.",
            given=given,
            got=f"exit code {code!r}. {said}",
            cause=unknown or likely_cause(said, CAUSES),
        )
    return out


def _last_error(stderr: str) -> str:
    """The end of what a script wrote, without the indented frames of a traceback."""
    lines = stderr.rpartition("Traceback (most recent call last):")[2].splitlines()
    said = [line for line in lines if not line.startswith("  ") and "[W:onnxruntime" not in line]
    return " ".join(said[-6:])


def _without_main(work: Work, command: str, args: tuple[str | int, ...], given: str) -> str:
    """What a right `main` would print, so that one missing step does not cost the others."""
    value = call_unaided(work, command, *args, given=given, causes=CAUSES)
    try:
        return work.printed + json.dumps(value)
    except (TypeError, ValueError) as error:
        message = f"`{command}` returns what JSON cannot hold."
        raise Wrong(message, got=str(error), cause=likely_cause(str(error))) from None


def _parse(out: str, given: str) -> dict[str, Any]:
    try:
        value = json.loads(out.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        if not out.strip():
            cause = "`main` must `print(json.dumps(result))`, and nothing may `sys.exit` before it."
        elif out.lstrip().startswith("{'"):
            cause = "That is Python's way to show a dict. Print `json.dumps(result)`."
        else:
            cause = "A stray `print` comes with the JSON. Remove it, or add `file=sys.stderr`."
        raise Wrong(
            "The output should be one JSON object and nothing else.",
            given=given,
            got=out if out.strip() else "no output",
            cause=cause,
        ) from None
    if not isinstance(value, dict):
        cause = "The function has no `return`." if value is None else "Return a dict, as it is."
        raise Wrong("The result should be a dict.", given=given, got=repr(value), cause=cause)
    return value


def _files(folders: list[Path]) -> set[Path]:
    return {path for folder in folders for path in folder.iterdir() if path.name != "__pycache__"}


@contextmanager
def _temporary_files_in(folder: Path) -> Iterator[None]:
    previous, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        with environment("TMPDIR", str(folder)):
            yield
    finally:
        tempfile.tempdir = previous
