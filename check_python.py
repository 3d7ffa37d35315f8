"""Say whether the workbook can be installed with this Python, before pip fails at length.

This file has to run on any Python 3, with nothing installed.
"""

import platform
import sys

OLDEST, NEWEST = (3, 11), (3, 14)
NEWEST_ON_OLDER_MACS = (3, 13)  # there, onnxruntime stopped at 1.23


def objection(version: tuple, macos: str, machine: str) -> str:
    """Why the install would fail, or "". `macos` is a release such as "13.6", or "" elsewhere."""
    release = int(macos.partition(".")[0] or 0)
    if 10 < release < 13:  # a Python built long ago takes every newer macOS for 10.16
        return "The workbook needs macOS 13 or newer, as onnxruntime does; update macOS."
    older_mac = release == 13 or (bool(macos) and machine == "x86_64")
    newest = NEWEST_ON_OLDER_MACS if older_mac else NEWEST
    if OLDEST <= version <= newest:
        return ""
    return (
        f"This is Python {version[0]}.{version[1]}, but on this machine the workbook needs "
        f"3.{OLDEST[1]} to 3.{newest[1]}, for which onnxruntime has wheels; install Python 3.13, "
        "and run `make lab PYTHON=python3.13`."
    )


if __name__ == "__main__":
    sys.exit(objection(sys.version_info[:2], platform.mac_ver()[0], platform.machine()) or None)
