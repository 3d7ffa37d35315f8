"""A learner's own folder of notebooks. Nothing in it is ever overwritten."""

import os
from itertools import count
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError

START_PAGE = "00_start_here.ipynb"


def _notebooks(solutions: bool) -> dict[str, Path]:
    home = files.bundled("notebooks")
    found = {path.name: path for path in sorted(home.glob("*.ipynb"))}
    if solutions:
        found |= {path.name: path for path in (home / "solutions").glob("*.ipynb")}
    return found


def _copy_if_absent(source: Path, target: Path) -> bool:
    if os.path.lexists(target):
        return False
    files.write(target, source.read_bytes())
    return True


def fill(folder: Path, solutions: bool = False) -> dict[str, bool]:
    """Copy each notebook that `folder` lacks. Says, for each, whether it was copied."""
    files.make_folder(folder)
    return {
        name: _copy_if_absent(path, folder / name) for name, path in _notebooks(solutions).items()
    }


def fresh_copy(folder: Path, lab: str, solutions: bool = False, in_use: bool = False) -> Path:
    """Write a clean copy of one notebook, and return its path.

    A notebook keeps its predictions, score and files beside itself, so a second copy of a lab
    gets a folder of its own.

    Args:
        folder: The workbook.
        lab: The notebook's number, or the start of its name.
        solutions: Whether to copy the solved notebook.
        in_use: Whether `folder` is known to hold this lab already, under whatever name.
    """
    notebooks = _notebooks(solutions)
    start = lab.zfill(2) + "_" if lab.isdecimal() else Path(lab).name
    matches = [path for name, path in notebooks.items() if name.startswith(start)]
    if len(matches) != 1:
        names = ", ".join(Path(name).stem for name in notebooks)
        raise LabkitError(f"{lab!r} does not name one notebook; use one of {names}.")
    files.make_folder(folder)
    source = matches[0]
    traces = (source.name, f".progress/{source.stem}.json", f"scores/{source.stem}.json")
    in_use = in_use or any((folder / trace).exists() for trace in traces)
    if not in_use and _copy_if_absent(source, folder / source.name):
        return folder / source.name
    homes = (folder / f"{source.stem}_fresh{number if number > 1 else ''}" for number in count(1))
    home = next(home for home in homes if not os.path.lexists(home))
    files.make_folder(home)
    files.write(home / f"{home.name}.ipynb", source.read_bytes())
    return home / f"{home.name}.ipynb"
