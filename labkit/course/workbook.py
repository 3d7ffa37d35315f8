"""A learner's own folder of notebooks. Nothing in it is ever overwritten."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from labkit import files
from labkit.course import sources
from labkit.errors import LabkitError

START_PAGE = "00_start_here.ipynb"


def _notebooks(labs: Iterable[str], solutions: bool) -> dict[str, bytes]:
    """The content of every notebook, by its file name. A lab's is made from its solved one."""
    found = {path.name: path.read_bytes() for path in files.bundled("notebooks").glob("*.ipynb")}
    for lab in labs:
        solved = sources.solved(lab)
        notebook = solved if solutions else sources.for_learners(solved)
        found[f"{lab}.ipynb"] = sources.dumps(notebook).encode()
    return dict(sorted(found.items()))


def _write_if_absent(target: Path, content: bytes) -> bool:
    if os.path.lexists(target):
        return False
    files.write(target, content)
    return True


def fill(folder: Path, labs: Iterable[str], solutions: bool = False) -> dict[str, bool]:
    """Copy each notebook that `folder` lacks. Says, for each, whether it was copied."""
    notebooks = _notebooks(labs, solutions)
    files.make_folder(folder)
    return {name: _write_if_absent(folder / name, content) for name, content in notebooks.items()}


def fresh_copy(
    folder: Path, lab: str, labs: Iterable[str], solutions: bool = False, in_use: bool = False
) -> Path:
    """Write a clean copy of one notebook, and return its path.

    A notebook keeps its predictions, score and files beside itself, so a second copy of a lab
    gets a folder of its own.

    Args:
        folder: The workbook.
        lab: The notebook's number, or the start of its name.
        labs: The names of the labs to choose from.
        solutions: Whether to copy the solved notebook.
        in_use: Whether `folder` is known to hold this lab already, under whatever name.
    """
    notebooks = _notebooks(labs, solutions)
    start = lab.zfill(2) + "_" if lab.isdecimal() else Path(lab).name
    matches = [Path(name) for name in notebooks if name.startswith(start)]
    if len(matches) != 1:
        names = ", ".join(Path(name).stem for name in notebooks)
        raise LabkitError(f"{lab!r} does not name one notebook; use one of {names}.")
    files.make_folder(folder)
    source = matches[0]
    traces = (source.name, f".progress/{source.stem}.json", f"scores/{source.stem}.json")
    in_use = in_use or any((folder / trace).exists() for trace in traces)
    if not in_use and _write_if_absent(folder / source.name, notebooks[source.name]):
        return folder / source.name
    homes = (folder / f"{source.stem}_fresh{number if number > 1 else ''}" for number in count(1))
    home = next(home for home in homes if not os.path.lexists(home))
    files.make_folder(home)
    files.write(home / f"{home.name}.ipynb", notebooks[source.name])
    return home / f"{home.name}.ipynb"
