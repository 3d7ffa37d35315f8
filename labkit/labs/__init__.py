"""Finding the labs. Each is a package `labNN_name` whose `LAB` goes with the notebook `NN_name`.

The packages are in the `lessons` folder of the workbook's notebooks, and in that of the folder that
LABKIT_LESSONS names. Both are added to `__path__`, so each lab is `labkit.labs.labNN_name`.
"""

import pkgutil
import re
import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import ModuleType

from labkit.course.lab import Lab
from labkit.course.notebook import LabNotebook
from labkit.course.sources import course_folders
from labkit.errors import LabkitError


def _extend_path() -> list[Path]:
    folders = [folder / "lessons" for folder in course_folders()]
    __path__.extend(str(folder) for folder in folders if str(folder) not in __path__)
    return folders


_extend_path()


def _names_in(folders: list[str]) -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(folders))
    return sorted(name.removeprefix("lab") for name in modules if name.startswith("lab"))


def installed() -> list[str]:
    """The names of the labs that come with labkit."""
    return _names_in([str(_extend_path()[0])])


def is_teachers(name: str) -> bool:
    """Whether a lab is a teacher's own, which our tests have never tried."""
    return name not in installed()


def names() -> list[str]:
    """Every lab's name, in order, without importing any."""
    for folder in _extend_path()[1:]:
        theirs = _names_in([str(folder)])
        if not theirs:
            raise LabkitError(
                f"LABKIT_LESSONS is {folder.parent}, which has no lab in a folder lessons; set it "
                "to the folder that `labkit new` wrote to, or unset it."
            )
        if both := set(theirs) & set(installed()):
            raise LabkitError(f"{folder} has a second lab {min(both)}; give it another number.")
    return _names_in(__path__)


def find(name: str) -> Lab:
    if name not in names():
        raise LabkitError(
            f"There is no lab {name!r}; use one of {', '.join(names())}, or set LABKIT_LESSONS to "
            "the folder of a teacher's own labs."
        )
    try:
        lab: Lab = import_module(f"{__name__}.lab{name}").LAB
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if f"lab{name}" in Path(frame.filename).parts]
        where = f", in line {own[-1].lineno} of {own[-1].filename}" if own else ""
        raise LabkitError(
            f"The lab {name} does not load ({type(error).__name__}: {error}{where}); correct that."
        ) from None
    return lab


def __getattr__(name: str) -> ModuleType:
    """`from labkit.labs import labNN_name` says what to do if there is no such lab."""
    if not re.match(r"lab\d\d_", name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    find(name.removeprefix("lab"))
    return sys.modules[f"{__name__}.{name}"]


def start(name: str) -> LabNotebook:
    """Begin a lab. Its checks look for the answers among the calling notebook's names.

    Args:
        name: The notebook's name, such as "01_six_nodes_to_two".
    """
    return LabNotebook(find(name), sys._getframe(1).f_globals)
