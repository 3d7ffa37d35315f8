"""Optional extras: how to tell that one is there, and advice that works where it is typed."""

import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from labkit.errors import LabkitError
from labkit.kernel import in_kernel

DISTRIBUTION = "onnx-optimization-workbook"
WIDEST_PYTHON = "3.13"  # the newest for which every extra has wheels


@dataclass(frozen=True)
class Need:
    """Something optional. pip installs it from `requirements`, or else `how` says what to do."""

    name: str
    present: Callable[[], bool]
    how: str = ""
    requirements: tuple[str, ...] = ()

    @property
    def fix(self) -> str:
        """The end of the sentence "To get it, ..."."""
        return self.how or _without_a_wheel(self.requirements) or pip_install(*self.requirements)

    @property
    def sentence(self) -> str:
        return f"This needs {self.name}, which is not installed; to get it, {self.fix}."

    def require(self) -> None:
        if not self.present():
            raise LabkitError(self.sentence)


def packages(name: str, modules: list[str], install: str) -> Need:
    """A need met by pip. Looking for the modules does not import them."""
    return Need(
        name,
        lambda: all(find_spec(module) is not None for module in modules),
        requirements=tuple(install.split()),
    )


def quoted(word: object) -> str:
    """One word for a terminal. On Windows that is PowerShell, which is what JupyterLab opens."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w.:/\\=-][\w.:/\\=@~+-]*", text):
        return text
    # A quote is escaped by doubling it, and PowerShell takes a curly one for a straight one.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def python(*args: object) -> str:
    """A line that runs this very Python. In a terminal, a bare `python` is often another one."""
    line = " ".join(map(quoted, [sys.executable, *args]))
    return f"& {line}" if sys.platform == "win32" and line.startswith("'") else line


def pip_install(*args: str) -> str:
    """Advice that installs into this Python, such as "run `%pip install tract` in a new cell"."""
    if in_kernel() and find_spec("pip"):
        # Double quotes, because on Windows the line goes to cmd.exe.
        words = " ".join(arg if shlex.quote(arg) == arg else f'"{arg}"' for arg in args)
        return f"run `%pip install {words}` in a new cell and restart the kernel"
    lines = [python("-m", "pip", "install", *args)]
    if not find_spec("pip"):  # as in an environment that uv made
        lines.insert(0, python("-m", "ensurepip"))
    place = "PowerShell" if lines[0].startswith("&") else "a terminal"
    return f"run `{'` and then `'.join(lines)}` in {place}"


def _without_a_wheel(requirements: tuple[str, ...]) -> str:
    """What to do where pip would fail. The markers in pyproject.toml say where that is."""
    from importlib import metadata

    from packaging.requirements import Requirement

    try:
        declared = metadata.metadata(DISTRIBUTION)
    except metadata.PackageNotFoundError:
        return ""
    extras = declared.get_all("Provides-Extra", [])
    offered = [Requirement(line) for line in declared.get_all("Requires-Dist", [])]

    def has_wheel(name: str, **machine: str) -> bool:
        markers = [each.marker for each in offered if each.name == name]
        return not markers or any(
            marker is None or marker.evaluate({"extra": extra, **machine})
            for marker in markers
            for extra in extras
        )

    for name in (Requirement(line).name for line in requirements):
        if not has_wheel(name, python_version=WIDEST_PYTHON):
            return f"use another machine, as {name} has no wheel for this system and CPU"
        if not has_wheel(name):
            return f"set up again with Python {WIDEST_PYTHON}, as {name} has no wheel for this one"
    return ""
