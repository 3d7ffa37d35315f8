"""The `labkit` command. Each command is a function of that name, imported only when run."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from labkit import __version__
from labkit.allocation import gc_paused
from labkit.errors import LabkitError, one_line
from labkit.worker import allow_fork, resources

# The commands by their audience. Each has its module in this package, and what it does.
GROUPS = {
    "For learners": {
        "lab": ("workbook", "copy the notebooks to a folder and open JupyterLab there"),
        "init": ("workbook", "copy the notebooks to a folder; never overwrites"),
        "doctor": ("workbook", "show versions, providers and extras, with fixes"),
    },
    "For learners: what lab 1's tool must print": {
        "build": ("basics", "write lab 1's six-node graph"),
        "nodes": ("basics", "list a file's nodes and initializers"),
        "optimize": ("basics", "save a model as the runtime optimises it at one level"),
        "levels": ("basics", "list the nodes at each of the four levels"),
        "fusion": ("basics", "say which operators each level removed and added"),
        "equal": ("basics", "compare the answers of the four levels"),
        "portable": ("basics", "say whether the file saved at ORT_ENABLE_ALL can be moved"),
    },
    "For engineers: what the optimiser did, and what to ship": {
        "report": ("reporting", "write a JSON and a Markdown report on a model"),
        "passes": ("reporting", "replay the optimiser one pass at a time"),
        "explore": ("reporting", "write the live explorer as one page that works offline"),
        "atlas": ("reporting", "write one page with an example of every pass, run here"),
        "ship": ("reporting", "write the most optimised file that is portable and agrees"),
        "check": ("explain", "a gate for CI: exit 3 unless the file is portable and right"),
    },
    "For engineers: why, how fast, and where": {
        "why": ("why", "find where a model loses time and why, and repair it"),
        "compare": ("explain", "find the first tensor where two models, or two levels, diverge"),
        "profile": ("explain", "say where the time goes, and what each pass is worth"),
        "bench": ("targets", "time models against each other, fairly"),
        "ops": ("targets", "check a model's operators against the runtime and an opset"),
        "place": ("targets", "show which nodes an accelerator takes"),
    },
    "For teachers": {
        "slides": ("workbook", "run the demo and write it as slides that work offline"),
        "new": ("workbook", "write a working lab of one exercise, to make your own"),
        "grade": ("grade", "grade a class's notebooks, folders and zips"),
        "gradescope": ("grade", "write a Gradescope autograder zip"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
START_BYTES = 2**28  # about the address space that numpy, onnx and the runtime take


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0 on success, 1 for an error, 2 for a usage error, 3 for a failed check."""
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
    try:
        return _run(command, rest, own_process=argv is None)
    except LabkitError as error:
        print(f"labkit: {error}", file=sys.stderr)
        return 1
    except ImportError as error:
        fix = "install the workbook again, as its README says"
        if "DLL load failed" in str(error):
            fix = "install Microsoft's Visual C++ Redistributable, which onnxruntime needs"
        print(f"labkit: A package does not load ({one_line(error, 300)}); {fix}.", file=sys.stderr)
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


def _run(command: str, argv: list[str], own_process: bool) -> int:
    """`own_process` is true for the real command, and false for a call from another program."""
    if "numpy" not in sys.modules:
        # Short of memory, numpy's libraries end the process while they load, in their own words.
        resources.require_memory("labkit cannot start", START_BYTES)
    try:
        with gc_paused():
            module = import_module(f"{__name__}.{COMMANDS[command][0]}")
            if own_process:
                allow_fork()
                gc.freeze()  # later collections, and those at exit, skip all that was imported
        code = getattr(module, command)(argv)
    except LabkitError:
        raise
    except Exception as error:
        if resources.is_out_of_memory(error):
            raise resources.memory_error(error) from None
        if not isinstance(error, OSError):  # without memory, libraries fail in many ways
            resources.require_memory(repr(error))
        raise
    sys.stdout.flush()
    return code or 0


def _usage() -> str:
    lines = ["usage: labkit COMMAND ...  (labkit COMMAND --help for more)"]
    for audience, group in GROUPS.items():
        lines += ["", audience, *(f"  {name:<11} {does}" for name, (_, does) in group.items())]
    return "\n".join(lines)
