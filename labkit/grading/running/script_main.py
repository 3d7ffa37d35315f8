"""Run a learner's script as `python SCRIPT ARGS` would, but with no labkit to import.

This file is also run by its path, in a new interpreter, so it imports only the standard library.
"""

import atexit
import os
import sys
import threading
import traceback
import types
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NoReturn


@cache
def compiled(source: bytes, name: str) -> types.CodeType:
    """Kept, so that the processes forked from one that has called this need not parse again."""
    return compile(source, name, "exec", dont_inherit=True)


def run(script: str, args: list[str]) -> NoReturn:
    """Never returns. In a forked process, `forget_parent` must have been called."""
    code = 1
    try:
        code = _execute(script, args)
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        vars(sys.modules["__main__"]).clear()  # closes the files that it left open
    finally:
        for stream in (sys.stdout, sys.stderr, sys.__stdout__):
            with suppress(Exception):
                stream.flush()  # type: ignore[union-attr]
        os._exit(code)


def forget_parent() -> None:
    """Make labkit impossible to import, and drop the exit handlers inherited through a fork."""
    atexit._clear()
    weakref.finalize._registry.clear()  # type: ignore[attr-defined]
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]
    for name in [name for name in sys.modules if name.startswith("labkit.")]:
        del sys.modules[name]
    sys.modules["labkit"] = None  # type: ignore[assignment]


def _execute(script: str, args: list[str]) -> int:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__ = script
    sys.argv = [script, *args]
    sys.path.insert(0, str(Path(script).parent))
    try:
        exec(compiled(Path(script).read_bytes(), Path(script).name), vars(main))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        ours = error.__traceback__
        traceback.print_exception(type(error), error, ours.tb_next if ours else None)
        return 1
    return 0


if __name__ == "__main__":
    _module = sys.modules["__main__"]  # kept alive while the script takes its place
    forget_parent()
    run(sys.argv[1], sys.argv[2:])
