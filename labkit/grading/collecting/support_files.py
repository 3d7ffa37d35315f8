"""The other files that a learner handed in, which their code may import or read.

They are copied into the sandbox in the learner's own layout, so that `import my_utils` and
`open("../data/x.json")` work as they did for the learner.
"""

import errno
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from labkit.errors import InputError
from labkit.grading.collecting.filenames import NOTEBOOK, disk_name, is_safe
from labkit.grading.collecting.filetree import MB, Location, Node, TreeReader
from labkit.grading.collecting.lab_work import Version, code_cells
from labkit.grading.collecting.owners import Submission

MAX_FILES = 2000
MAX_BYTES = 200 * MB

# Copying skips a file if this system rejects its name, or if a folder has the same name.
_BAD_NAME_ERRORS = (
    errno.ENAMETOOLONG,
    errno.EINVAL,
    errno.ENOENT,
    errno.EEXIST,
    errno.EISDIR,
    errno.ENOTDIR,
)


def attach(submissions: Sequence[Submission]) -> list[Submission]:
    """The submissions, with the `support_files` of every version filled in."""
    claimed = {version.location for each in submissions for version in each.versions}
    claimed |= {each.location for each in submissions if each.versions}
    attached = []
    for each in submissions:
        others = claimed - {each.location, *(version.location for version in each.versions)}
        versions = [_attach_to(version, *each.home, others) for version in each.versions]
        attached.append(replace(each, versions=versions))
    return attached


def _attach_to(version: Version, location: Location, home: Node, others: set[Location]) -> Version:
    """A notebook gets all of the learner's `home`. A hand-in folder gets only its own contents."""
    inside = version.location[len(location) :]
    if version.kind == "notebook":
        found = _select(home, location, version.location, others)
        return replace(version, support_files=found, subfolder=inside[:-1])
    for name in inside:
        home = next((c for c in home.children.values() if c.name == name), Node(name))
    return replace(version, support_files=_select(home, version.location, (), others))


def _select(
    home: Node, location: Location, work: Location, others: Collection[Location]
) -> dict[Location, Path]:
    """The files in `home`, which is at `location`, by their paths relative to it.

    The `work` itself is left out, and so is the work of classmates, which is at `others`. If the
    files exceed the limits, Python files are kept first, and then the smallest.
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
    """Archives are listed first, so that a loose file replaces one of that name in an archive."""
    for child in sorted(folder.children.values(), key=lambda c: not (c.is_folder and c.path)):
        child_location = (*location, child.name)
        if child_location in others or child_location == work:
            continue
        name = (child.name,) if is_safe(child.name) else ()
        # Platforms take a Python package only as an archive. So an archive that does not hold
        # the work is kept as a file, and its contents are also placed beside it.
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


def beside_notebook(path: Path, reader: TreeReader) -> Node:
    """The folder around a notebook that was given alone, with only what its code mentions.

    The whole folder is not read, because it may be the teacher's folder of downloads.
    """
    folder = Node(path.parent.name, is_folder=True)
    with suppress(InputError, OSError):  # an unreadable notebook is reported later
        if NOTEBOOK.search(path.name):
            words = _words_in(code_cells(path), path.parent.glob("*.py"))
            for entry in path.parent.iterdir():
                ordinary = (entry.is_file() or entry.is_dir()) and entry != path
                if ordinary and entry.name[0] != "." and _is_mentioned(entry.name, words):
                    folder.children[entry.name] = reader.read(entry, depth=1)
    return folder


def unused(files: Mapping[Location, Node], submissions: Sequence[Submission]) -> list[Location]:
    """Those of `files` that are not graded, and that no code beside them mentions."""
    graded = [version for each in submissions for version in each.versions]
    used = {path for version in graded for path in version.files.values()}
    for version in graded:
        names = {path: relative[-1] for relative, path in version.support_files.items()}
        if version.files and names.keys() - used:
            cells = code_cells(*version.files.values()) if version.kind == "notebook" else []
            words = _words_in(cells, [path for path, name in names.items() if name.endswith(".py")])
            used |= {path for path, name in names.items() if _is_mentioned(name, words)}
    work = {version.location for version in graded}
    return [each for each, node in files.items() if each not in work and node.path not in used]


def _words_in(cells: Iterable[str], scripts: Iterable[Path]) -> set[str]:
    texts = [*cells, *(path.read_text(encoding="utf-8", errors="replace") for path in scripts)]
    return {"__init__", *re.findall(r"\w+", "\n".join(texts))}


def _is_mentioned(file: str, words: set[str]) -> bool:
    """Whether the code has every word of the file's name, apart from its extension."""
    return set(re.findall(r"\w+", Path(file).stem)) <= words
