"""The `labkit` command. Each command is a function of that name, imported only when run."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from labkit import __version__
from labkit.errors import LabkitError, one_line
from labkit.worker import allow_fork

__all__ = ["main"]

# Command: (module in this package, what it does).
COMMANDS = {
    "lab": ("workbook", "copy the notebooks to a folder and open JupyterLab there"),
    "init": ("workbook", "copy the notebooks to a folder; never overwrites"),
    "slides": ("slides", "run the demo and write it as slides that work offline"),
    "report": ("reporting", "write a JSON and a Markdown report on a model"),
    "passes": ("reporting", "replay the optimiser one pass at a time"),
    "ship": ("reporting", "write the most optimised file that is portable and agrees"),
    "nodes": ("basics", "list a file's nodes and initializers"),
    "optimize": ("basics", "save a model as the runtime optimises it at one level"),
    "levels": ("basics", "list the nodes at each of the four levels"),
    "fusion": ("basics", "say which operators each level removed and added"),
    "equal": ("basics", "compare the answers of the four levels"),
    "portable": ("basics", "say whether the file saved at ORT_ENABLE_ALL can be moved"),
    "build": ("build", "write lab 1's six-node graph"),
    "bench": ("bench", "time models against each other, fairly"),
    "ops": ("ops", "check a model's operators against the runtime and an opset"),
    "place": ("place", "show which nodes an accelerator takes"),
    "grade": ("grade", "grade a class's notebooks, folders and zips"),
    "gradescope": ("grade", "write a Gradescope autograder zip"),
    "doctor": ("doctor", "show versions, providers and extras, with fixes"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0 on success, 1 for a bad model or input, and 2 for a usage error."""
    command, *rest = (sys.argv[1:] if argv is None else argv) or [""]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    if command in ("-h", "--help", "help", "--version"):
        print(f"labkit {__version__}" if command == "--version" else _usage())
        return 0
    if command not in COMMANDS:
        cause = f"{one_line(command)!r} is not a command" if command else "A command is needed"
        print(f"labkit: {cause}; use one of {', '.join(COMMANDS)}.", file=sys.stderr)
        return 2
    if argv is None:  # the real command, and not a call from someone else's program
        allow_fork()
    try:
        getattr(import_module(f"{__name__}.{COMMANDS[command][0]}"), command)(rest)
        sys.stdout.flush()
    except LabkitError as error:
        print(f"labkit: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        cause = one_line(f"{error.filename or 'A file'} cannot be used ({error.strerror})")
        print(f"labkit: {cause}; check the path and the free space.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _usage() -> str:
    lines = [f"  {name:<11} {purpose}" for name, (_, purpose) in COMMANDS.items()]
    return "\n".join(["usage: labkit COMMAND ...  (labkit COMMAND --help for more)", "", *lines])
