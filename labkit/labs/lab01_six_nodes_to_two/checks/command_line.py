"""Running one of a learner's six commands: a notebook's `main`, or a folder's `optlevel.py`."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.course.work import UNDEFINED, NotAttempted, Work, Wrong
from labkit.labs.lab01_six_nodes_to_two.checks.probes import Probe
from labkit.labs.lab01_six_nodes_to_two.checks.unaided import (
    BORROWED,
    call_unaided,
    environment,
    hidden_from_children,
)
from labkit.labs.lab01_six_nodes_to_two.handin.folder import Folder

__all__ = ["Reply", "ask", "dispatch"]

# What an error says: what usually lies behind it.
CAUSES = {
    "labkit'|labkit halted": BORROWED,
    "not JSON serializable": (
        "JSON takes plain Python values: put a numpy number through `float()`, and a set or a "
        "field of the model through `list()` or `sorted()`."
    ),
    "invalid dimensions": (
        "The input's width is typed in. Read it from the model: `session.get_inputs()[0].shape[1]`."
    ),
    "Required inputs|Invalid (Feed )?(input|output) name": (
        'Not every model calls its ends "x" and "y". Ask for `session.get_inputs()[0].name`, and '
        "give `None` for the outputs."
    ),
    "Unexpected input data type": "numpy draws float64; add `.astype(np.float32)`.",
    "incompatible function arguments.*arg1: str": (
        "`optimized_model_filepath` takes only a string. Set it to `str(out)`, and only `if out`."
    ),
    "incompatible function arguments.*GraphOptimizationLevel": (
        "The level arrives as text. `getattr(ort.GraphOptimizationLevel, level)` looks it up."
    ),
    "cannot be interpreted as an integer|Cannot cast scalar": (
        "SEED and ROWS arrive from the command line as text; put them through `int()`."
    ),
    "SystemError : 21|Is a directory": (
        'That path is a folder. Name a file in it: `os.path.join(folder, "saved.onnx")`.'
    ),
    r"AttributeError: (.* attribute ')?(node|initializer)\b": (
        "The nodes and initializers belong to the model's graph: `onnx.load(path).graph`."
    ),
    r"PathLike object, not list|<lambda>\(\) missing": (
        "The words go to the command one by one, with a star: `COMMANDS[argv[0]](*argv[1:])`."
    ),
    **UNDEFINED,
    "object is not callable": "A later line reused a function's name; run its `def` again.",
    "ValidationError": "The checker says no by raising an error; catch it, and report it.",
    "No such file|NO_SUCHFILE": (
        "A file's name is typed in, or the saved file is read when it is not there. Set "
        "`optimized_model_filepath`, create the session with those options, and then read it, "
        "before the `with` of a temporary folder ends."
    ),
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
        try:
            value = _parse(_printed(work, command, args, given), given)
        except Wrong as error:
            raise _explained(error) from None
    if not model.is_file() or model.read_bytes() != probe.content:
        cause = "The optimised model is saved over the source. Save it under another name."
        raise Wrong(f"`{command}` changed the file that it was given.", given=given, cause=cause)
    left = (_files(watched) - before) | set(temporary.rglob("*.onnx"))
    return Reply(value, given, home, sorted(path.name for path in left))


def dispatch(work: Work, args: list[str], given: str) -> tuple[object, str, str]:
    """The exit code, stdout and stderr of a whole command line."""
    if folder := Folder.of(work):
        return folder.run_script(folder.file("optlevel.py"), args, Path.cwd())
    code = call_unaided(work, "main", args, given=given, exits=True)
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
        raise Wrong(
            f"`{command}` should end with exit code 0.",
            given=given,
            got=f"exit code {code!r}. {_last_error(err)}",
            cause="The dispatch does not know this command." if code == 2 else "",
        )
    return out


def _last_error(stderr: str) -> str:
    """The end of what a script wrote, without the indented frames of a traceback."""
    lines = stderr.rpartition("Traceback (most recent call last):")[2].splitlines()
    said = [line for line in lines if not line.startswith("  ") and "[W:onnxruntime" not in line]
    return " ".join(said[-6:])


def _without_main(work: Work, command: str, args: tuple[str | int, ...], given: str) -> str:
    """What a right `main` would print, so that one missing step does not cost the others."""
    value = call_unaided(work, command, *args, given=given)
    try:
        return work.printed + json.dumps(value)
    except (TypeError, ValueError) as error:
        raise Wrong(f"`{command}` returns what JSON cannot hold.", got=str(error)) from None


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


def _explained(error: Wrong) -> Wrong:
    details = dict(error.details)
    for pattern, cause in CAUSES.items():
        if "Likely cause" not in details and re.search(pattern, details.get("Got", ""), re.I):
            details["Likely cause"] = cause
    error.details = tuple(details.items())
    return error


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
