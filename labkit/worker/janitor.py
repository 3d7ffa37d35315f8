"""Cleaning up after a labkit process that was killed: `janitor.py FOLDER`.

`process` starts this script, and writes it a line whenever its workers or its other folders change.
The input ends when that process does, however it does. A worker cannot watch for that itself,
because native code that hangs may hold Python's lock.
"""

import os
import sys


def kill(pid: int) -> None:
    """End a worker, with the programs that it started."""
    import signal
    from contextlib import suppress

    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def _watch(home: str) -> None:
    last = "[], []"
    for line in sys.stdin:
        last = line
    # Imported late: nearly always this script is stopped before it has anything to do.
    import ast
    import shutil
    import time

    workers, folders = ast.literal_eval(last)
    for pid in workers:
        kill(pid)
    for folder in [*folders, home]:
        for _ in range(20):  # a worker that is still dying may hold a file, or add one
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):  # noqa: PTH110
                break
            time.sleep(0.1)


if __name__ == "__main__":
    _watch(sys.argv[1])
