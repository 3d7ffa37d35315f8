"""The files that were handed in beside a notebook or a script, for its code to import or read."""

import errno
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from labkit.grading.collecting.filenames import disk_name, is_safe
from labkit.grading.collecting.filetree import MB, Location, Node

MAX_FILES = 2000
MAX_BYTES = 200 * MB

# A name that this system refuses, or that is both a file's and a folder's, costs only that file.
_BAD_NAME_ERRORS = (
    errno.ENAMETOOLONG,
    errno.EINVAL,
    errno.ENOENT,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENOTDIR,
)


def select(
    home: Node, location: Location, work: Location, others: Collection[Location]
) -> dict[Location, Path]:
    """The files in `home`, which is at `location`, as the learner had them around the `work`.

    What lies at the trails in `others` is a classmate's. Over the limits, the largest data go.
    """
    found = dict(_walk(home, location, work, others))
    sizes = {relative: path.stat().st_size for relative, path in found.items()}
    kept, room = {}, MAX_BYTES
    for relative in sorted(found, key=lambda p: (not p[-1].endswith(".py"), sizes[p]))[:MAX_FILES]:
        room -= sizes[relative]
        if room >= 0:
            kept[relative] = found[relative]
    return kept


def _walk(
    folder: Node, location: Location, work: Location, others: Collection[Location]
) -> Iterator[tuple[Location, Path]]:
    """Archives come first, so that a file beside one wins over a namesake inside it."""
    for child in sorted(folder.children.values(), key=lambda c: not (c.is_folder and c.path)):
        child_location = (*location, child.name)
        if child_location in others or child_location == work:
            continue
        name = (child.name,) if is_safe(child.name) else ()
        # A package can be uploaded only as an archive, so one is both kept and unpacked in place.
        is_file = child.path is not None and work[: len(child_location)] != child_location
        for relative, path in _walk(child, child_location, work, others):
            yield relative if is_file else (*name, *relative), path
        if child.path and is_file and name:
            yield name, child.path


def copy(files: Mapping[Location, Path], folder: Path) -> None:
    for relative, path in files.items():
        target = folder.joinpath(*map(disk_name, relative))
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        except OSError as error:
            if error.errno not in _BAD_NAME_ERRORS:
                raise


def code_words(code: Iterable[str], scripts: Iterable[Path]) -> set[str]:
    """Every word in some cells and Python files."""
    texts = [*code, *(path.read_text(encoding="utf-8", errors="replace") for path in scripts)]
    return {"__init__", *re.findall(r"\w+", "\n".join(texts))}


def is_mentioned(file: str, code_words: set[str]) -> bool:
    """Whether code with these words may mean this file."""
    return set(re.findall(r"\w+", Path(file).stem)) <= code_words
