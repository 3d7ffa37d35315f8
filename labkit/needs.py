"""Optional extras: how to tell that one is there, and how to get it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from labkit.errors import LabkitError

__all__ = ["Need", "packages"]


@dataclass(frozen=True)
class Need:
    """Something optional. `fix` finishes the sentence "To get it, ..."."""

    name: str
    present: Callable[[], bool]
    fix: str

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
        f"run `python -m pip install {install}` in the workbook's environment",
    )
