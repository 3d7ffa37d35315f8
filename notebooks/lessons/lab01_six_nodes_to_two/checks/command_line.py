"""Running one of a learner's six commands: a notebook's `main`, or a folder's `optlevel.py`."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labkit.course import NotAttempted, Work, Wrong, require_type
from labkit.errors import one_line

from ..handin.folder import Folder
from .matching import Mistakes, require_match, require_plain
from .probes import Probe
from .unaided import call_unaided, environment, hidden_from_children

MAIN_HINTS = "The hints for `main` are above its cell."


@dataclass
class Run:
    """One call of the learner's code, in a folder of its own.

    Args:
        model: The probe's file in that folder.
        given: The call, in words.
        value: Its result.
        leftover_files: The files that it made and did not remove.
    """

    model: Path
    given: str
    value: Any = None
    leftover_files: list[str] = field(default_factory=list)


def require_result(
    work: Work,
    command: str,
    probe: Probe,
    expected: dict[str, Any],
    mistakes: Mistakes = (),
    args: Sequence[str | int] = (),
) -> Run:
    """Raise `Wrong` unless `command MODEL *args` gives `expected`.

    A notebook is marked on what `main` prints, as its script will be. If that is wrong, or `main`
    is not written yet, the command's own function is called, and its fault is reported first.
    """

    def compared(how: Callable[..., Run], mistakes: Mistakes = ()) -> Run:
        run = how(work, command, probe, *args)
        message = f"The result of `{command}` is not the expected one."
        require_match(expected, run.value, message, run.given, mistakes)
        return run

    if Folder.of(work):
        return compared(_run_command_line, mistakes)
    try:
        return compared(_run_command_line)
    except NotAttempted:
        return compared(_run_command_function, mistakes)
    except Wrong as error:
        compared(_run_command_function, mistakes)
        right = f"`{command}` is right when it is called directly, but not through `main`."
        error.args = (f"{right} {error} {MAIN_HINTS}",)
        raise


def dispatch(work: Work, words: list[str], given: str) -> tuple[object, str, str]:
    """Run a command line through `main` or `optlevel.py`. Returns exit code, stdout and stderr."""
    if folder := Folder.of(work):
        return folder.run_script(folder.file("optlevel.py"), words, Path.cwd())
    code = call_unaided(work, "main", words, given=given, exits=True)
    return 0 if code is None else code, work.printed, ""


def format_command_line(work: Work, words: list[str]) -> str:
    if Folder.of(work):
        return f"`{' '.join(['optlevel.py', *words])}`"
    return f"`main({json.dumps(words)})`"


def run_function(work: Work, name: str, probe: Probe, *args: str | int) -> Run:
    """Call one of a notebook's functions with the probe's path and `args`."""
    call = f"`{name}({json.dumps([probe.file_name, *args])[1:-1]})`"
    with _isolated(work, probe, call) as run:
        run.value = call_unaided(work, name, str(run.model), *args, given=run.given)
    return run


def _run_command_function(work: Work, command: str, probe: Probe, *args: str | int) -> Run:
    run = run_function(work, command, probe, *args)
    require_type(run.value, dict, command, "a dict")
    require_plain(run.value, command, run.given)
    if work.printed.strip():
        message = f"`{command}` should print nothing, because a program reads the output as JSON."
        raise Wrong(message, given=run.given, got=work.printed)
    run.value = json.loads(json.dumps(run.value))
    return run


def _run_command_line(work: Work, command: str, probe: Probe, *args: str | int) -> Run:
    rest = list(map(str, args))
    call = format_command_line(work, [command, probe.file_name, *rest])
    with _isolated(work, probe, call) as run:
        code, out, err = dispatch(work, [command, str(run.model), *rest], run.given)
        if code != 0:
            error, frames = _last_error(err)
            got = f"exit code {one_line(repr(code), 70)}. {error}"
            raise Wrong("The exit code should be 0.", given=run.given, got=got, more=frames)
    try:
        run.value = json.loads(out.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        quotes = "Python prints a dict with single quotes. `json.dumps` writes it as JSON."
        raise Wrong(
            "The output should be one JSON object and nothing else.",
            given=run.given,
            got=out if out.strip() else "no output",
            cause=quotes if out.startswith("{'") else "",
        ) from None
    return run


def _last_error(stderr: str) -> tuple[str, str]:
    """The end of what a script wrote, and apart from that the last frames of its traceback."""
    lines = stderr.rpartition("Traceback (most recent call last):")[2].splitlines()
    frames = [line for line in lines if line.startswith("  ") and line.strip(" ^~")]
    said = [line for line in lines if not line.startswith("  ") and "[W:onnxruntime" not in line]
    return " ".join(said[-6:]), " ".join(frames[-6:])


@contextmanager
def _isolated(work: Work, probe: Probe, call: str) -> Iterator[Run]:
    """Run the block in a new folder that holds the probe, and note the files that it leaves."""
    home, temporary = (Path(tempfile.mkdtemp(dir=work.folder)) for _ in range(2))
    run = Run(home / probe.file_name, f"{call}, on {probe.description}")
    run.model.write_bytes(probe.content)
    folder = Folder.of(work)
    watched = [home, folder.path] if folder else [home]
    with _temporary_files_in(temporary), chdir(home), hidden_from_children(home):
        before = _list_files(watched)
        try:
            yield run
        finally:  # this matters more than any error that was raised after it
            if not run.model.is_file() or run.model.read_bytes() != probe.content:
                raise Wrong("Your code changed the source file that it was given.", given=run.given)
    left = (_list_files(watched) - before) | set(temporary.rglob("*.onnx"))
    run.leftover_files = sorted(path.name for path in left)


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
