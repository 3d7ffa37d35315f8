"""The labs. Each is a package `labNN_name` whose `LAB` goes with the notebook `NN_name`."""

import pkgutil
import sys
from importlib import import_module

from labkit import files
from labkit.course.lab import Lab
from labkit.course.notebook import LabNotebook
from labkit.errors import LabkitError

__path__.append(str(files.bundled("notebooks") / "lessons"))


def names() -> list[str]:
    """Every lab's name, in order, without importing any."""
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return sorted(name.removeprefix("lab") for name in modules if name.startswith("lab"))


def find(name: str) -> Lab:
    if name not in names():
        raise LabkitError(f"There is no lab {name!r}; use one of {', '.join(names())}.")
    lab: Lab = import_module(f"{__name__}.lab{name}").LAB
    return lab


def start(name: str) -> LabNotebook:
    """Begin a lab. Its checks look for the answers among the calling notebook's names.

    Args:
        name: The notebook's name, such as "01_six_nodes_to_two".
    """
    return LabNotebook(find(name), sys._getframe(1).f_globals)
