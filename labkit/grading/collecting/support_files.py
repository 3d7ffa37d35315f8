"""The files that were handed in beside a notebook or a script, for its code to import or read."""

import errno
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from labkit.grading.collecting.filenames import is_safe, on_disk
from labkit.grading.collecting.filetree import MB, Node, Trail

MAX_FILES = 2000
MAX_BYTES = 200 * MB

# A name that this system refuses, or that is both a file's and a folder's, costs only that file.
_BAD_NAME = (
    errno.ENAMETOOLONG,
    errno.EINVAL,
    errno.ENOENT,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENOTDIR,
)


def around(home: Node, trail: Trail, work: Trail, others: Collection[Trail]) -> dict[Trail, Path]:
    """The files in `home`, which is at `trail`, as the learner had them around the `work`.

    What lies at the trails in `others` is a classmate's. Over the limits, the largest data go.
    """
    found = dict(_layout(home, trail, work, others))
    sizes = {place: path.stat().st_size for place, path in found.items()}
    kept, room = {}, MAX_BYTES
    for place in sorted(found, key=lambda p: (not p[-1].endswith(".py"), sizes[p]))[:MAX_FILES]:
        room -= sizes[place]
        if room >= 0:
            kept[place] = found[place]
    return kept


def _layout(
    folder: Node, trail: Trail, work: Trail, others: Collection[Trail]
) -> Iterator[tuple[Trail, Path]]:
    """Archives come first, so that a file beside one wins over a namesake inside it."""
    for child in sorted(folder.children.values(), key=lambda c: not (c.is_folder and c.path)):
        at = (*trail, child.name)
        if at in others or at == work:
            continue
        name = (child.name,) if is_safe(child.name) else ()
        # A package can be uploaded only as an archive, so one is both kept and unpacked in place.
        is_file = child.path is not None and work[: len(at)] != at
        for place, path in _layout(child, at, work, others):
            yield place if is_file else (*name, *place), path
        if child.path and is_file and name:
            yield name, child.path


def copy(files: Mapping[Trail, Path], folder: Path) -> None:
    for place, path in files.items():
        target = folder.joinpath(*map(on_disk, place))
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        except OSError as error:
            if error.errno not in _BAD_NAME:
                raise


def words(code: Iterable[str], scripts: Iterable[Path]) -> set[str]:
    """Every word in some cells and Python files."""
    texts = [*code, *(path.read_text(encoding="utf-8", errors="replace") for path in scripts)]
    return {"__init__", *re.findall(r"\w+", "\n".join(texts))}


def is_named(file: str, words: set[str]) -> bool:
    """Whether code with these words may mean this file."""
    return set(re.findall(r"\w+", Path(file).stem)) <= words
