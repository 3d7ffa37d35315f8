"""Recognises work on a lab, which is either a notebook or a folder of hand-in files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from labkit import labs
from labkit.errors import InputError, LabkitError, one_line
from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK
from labkit.grading.collecting.filetree import Location, Node

_START = re.compile(r"""\bstart\(\s*\\?["'](\d\d_\w+)""")
_DEFINED = re.compile(r"^(?:def |class )?(\w+) *[(=:]", re.MULTILINE)
_SCORE = re.compile(r"Score: (\d{1,3}) of (\d{1,3})")


@dataclass(frozen=True)
class Version:
    """One piece of work on one lab. A learner may hand in several for the same lab.

    Args:
        lab: The lab's name, or "" if it could not be told.
        kind: Whether it is a notebook, or a folder of the files that the lab asks for.
        location: Where it was found.
        files: The path of each file, by the name that the file should have.
        problem: Why the notebook cannot be graded, or why the folder lacks a file.
        recency: Higher for work that was handed in later.
        saved_score: The score and the maximum that the notebook's saved output shows.
        support_files: The learner's other files, by their relative paths.
        subfolder: The folder of the work itself among those paths.
    """

    lab: str
    kind: Literal["notebook", "folder"]
    location: Location
    files: Mapping[str, Path] = field(default_factory=dict)
    problem: str = ""
    recency: int = 0
    saved_score: tuple[int, int] | None = None
    support_files: Mapping[Location, Path] = field(default_factory=dict)
    subfolder: Location = ()


@dataclass(frozen=True)
class Cell:
    """A code cell of a notebook."""

    code: str
    tags: tuple[str, ...] = ()


@cache
def _hand_in_files() -> dict[str, tuple[str, ...]]:
    found = (labs.find(name) for name in labs.names())
    return {lab.name: lab.hand_in.files for lab in found if lab.hand_in}


def is_lab_file(name: str) -> bool:
    suffixes = {Path(file).suffix for files in _hand_in_files().values() for file in files}
    known = Path(name).suffix.lower() in {".py", ".data", *suffixes}
    return known or bool(NOTEBOOK.search(name) or ARCHIVE.search(name))


def _read_notebook(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = one_line(error, 200)
    else:
        if isinstance(found, dict) and isinstance(found.get("cells"), list):
            return found
        cause = "it has no list of cells"
    raise LabkitError(f"The notebook cannot be read ({cause}); save it again from JupyterLab.")


def _cells(notebook: dict[str, Any]) -> Iterator[Cell]:
    for cell in notebook["cells"]:
        if isinstance(cell, dict) and cell.get("cell_type") == "code":
            metadata = cell.get("metadata")
            tags = metadata.get("tags") if isinstance(metadata, dict) else None
            yield Cell("".join(_texts(cell.get("source"))), _texts(tags))


def _texts(value: object) -> tuple[str, ...]:
    """The texts in a field that should be one text, or a list of them."""
    items = value if isinstance(value, list) else [value]
    return tuple(item for item in items if isinstance(item, str))


def cells_of(path: Path) -> list[Cell]:
    """A notebook's code cells. Raises LabkitError if it is no notebook."""
    return list(_cells(_read_notebook(path)))


def code_cells(path: Path) -> list[str]:
    """The text of each of `cells_of(path)`."""
    return [cell.code for cell in cells_of(path)]


def _saved_score(notebook: dict[str, Any]) -> tuple[int, int] | None:
    """The score in the saved output of the last `finish()`. It is only ever shown.

    It is read from the text, because that is all that a released notebook stores.
    """
    cells = [cell for cell in notebook["cells"] if isinstance(cell, dict)]
    shown = "".join(str(c.get("outputs")) for c in cells if "finish(" in str(c.get("source")))
    found = _SCORE.findall(shown)
    return (int(found[-1][0]), int(found[-1][1])) if found else None


def notebook(node: Node, location: Location) -> Version:
    """Read a notebook. Its lab is told by its `start` call, metadata, file name or answers."""
    named = [lab for lab in labs.names() if lab in node.name]
    if node.path is None:
        return Version(_first_lab(named), "notebook", location, {}, node.problem, node.recency)
    try:
        found = _read_notebook(node.path)
    except InputError as error:
        try:
            started = _START.findall(node.path.read_bytes().decode(errors="replace"))
        except OSError:
            started = []
        return Version(
            _first_lab([*started, *named]), "notebook", location, {}, str(error), node.recency
        )
    code = "\n".join(cell.code for cell in _cells(found))
    in_metadata = re.findall(r"'lab': '(\w+)'", str(found.get("metadata")))
    lab = _first_lab([*_START.findall(code), *in_metadata, *named]) or _lab_by_answers(code)
    files = {node.name: node.path}
    return Version(
        lab, "notebook", location, files, recency=node.recency, saved_score=_saved_score(found)
    )


def _first_lab(names: Iterable[str]) -> str:
    return next((name for name in names if name in labs.names()), "")


def _lab_by_answers(code: str) -> str:
    defined = set(_DEFINED.findall(code))
    shared = {
        lab: len(defined & {name for each in labs.find(lab).exercises for name in each.answers})
        for lab in labs.names()
    }
    return max((lab for lab in shared if shared[lab] >= 2), key=shared.__getitem__, default="")


def folder_versions(folder: Node, location: Location) -> Iterator[Version]:
    """The hand-in files in `folder`. Those with a prefix, such as `ann_`, form a separate set."""
    for lab, names in _hand_in_files().items():
        sets: dict[str, dict[str, Node]] = defaultdict(dict)
        for name in names:
            stem, suffix = map(re.escape, (Path(name).stem, Path(name).suffix))
            pattern = re.compile(rf"(.*[-_ ])?{stem}(-\d+| ?\(\d+\))?{suffix}", re.IGNORECASE)
            # The exact name sorts first, and wins.
            for node in sorted(folder.children.values(), key=lambda node: len(node.name)):
                if not node.is_folder and (match := pattern.fullmatch(node.name)):
                    prefix = (match[1] or "").rstrip("-_ ")
                    sets[prefix].setdefault(name, node)
        for prefix, nodes in sets.items():
            if prefix and len(nodes) < 2:  # one file such as `my_model.onnx` is not a set
                continue
            yield Version(
                lab,
                "folder",
                (*location, prefix) if prefix else location,
                {name: node.path for name, node in nodes.items() if node.path},
                " ".join(node.problem for node in nodes.values() if node.problem),
                max(node.recency for node in nodes.values()),
            )
