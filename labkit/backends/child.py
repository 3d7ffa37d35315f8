"""Running Python in a child process, for native code that can crash or never return."""

import os
import subprocess
import sys
from collections.abc import Mapping

__all__ = ["run_python"]


def run_python(
    *args: str, seconds: float, folder: str | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes] | None:
    """What the child printed and its exit code, or None if it was stopped after `seconds`."""
    # -P: a learner's own numpy.py, or a script's neighbour, must not hide the real package.
    try:
        return subprocess.run(
            [sys.executable, "-P", *args],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return None
