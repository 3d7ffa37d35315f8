"""Reading what the teacher gave, and making one submission of each learner's work."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from labkit.errors import LabkitError
from labkit.grading.collecting import filenames, owners, support_files, versions
from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK
from labkit.grading.collecting.filetree import Node, Reader, Trail
from labkit.grading.collecting.owners import Submission
from labkit.grading.collecting.versions import Version

NOTHING = "It holds no notebook of this workbook, and none of the files that a lab asks for."


@dataclass(frozen=True)
class Collected:
    """`notes` tell the teacher what was assumed. `ignored` are the files that play no part."""

    submissions: Sequence[Submission]
    notes: Sequence[str]
    ignored: Sequence[str]


def collect(
    paths: Sequence[Path], scratch: Path, out: Path, one: bool = False, encoding: str | None = None
) -> Collected:
    """Every submission under `paths`, named and in order.

    Args:
        paths: Notebooks, folders and archives.
        scratch: Where archives are unpacked.
        out: The folder of results, which is not read.
        one: Each path is one learner's, whatever it holds.
        encoding: That of the names in an archive that records none.
    """
    reader = Reader(versions.is_work, scratch, {out.resolve(), scratch.resolve()}, encoding)
    found: list[Submission] = []
    merged: list[str] = []
    split: list[str] = []
    ignored: list[str] = []
    for path in {path.resolve(): path for path in paths}.values():
        _check(path)
        whole = Path(os.path.normpath(path.absolute()))
        trail = tuple(map(filenames.readable, whole.parts[1:] or whole.parts))
        node = reader.read(whole)
        sorter = owners.Sorter(trail)
        inside = sorter.sort(node, _beside(whole, reader), one)
        taken = {version.trail for each in inside for version in each.versions}
        taken |= {each.trail for each in inside if each.versions}
        inside = [replace(_with_helpers(each, taken), top=len(trail) - 1) for each in inside]
        found += inside
        merged += sorter.merged
        split += sorter.split
        ignored += ["/".join(t[len(trail) - 1 :]) for t in _ignored(sorter.files, inside)]
    found = _one_each(found)
    nobody = all(each.is_empty and not each.learner for each in found)
    if nobody and not one and all(path.is_dir() for path in paths):
        raise LabkitError(f"{paths[0]} holds no work of any lab; give the folder of submissions.")
    names = filenames.distinct([each.trail for each in found])
    named = [_explained(replace(s, name=name)) for s, name in zip(found, names, strict=True)]
    named.sort(key=lambda each: each.name.casefold())
    return Collected(named, list(_assumptions(reader, merged, split)), ignored)


def _check(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        raise LabkitError(f"{path} does not exist; give a notebook, a folder or a zip.")
    if path.is_file() and not (NOTEBOOK.search(path.name) or ARCHIVE.search(path.name)):
        raise LabkitError(f"{path} is not a notebook or a zip; give the folder that holds it.")


def _beside(path: Path, reader: Reader) -> Node:
    """For a notebook that is given by itself, what its code names in its folder."""
    folder = Node(path.parent.name, is_folder=True)
    with suppress(LabkitError, OSError):  # an unreadable notebook gets its reason later
        if NOTEBOOK.search(path.name):
            words = support_files.words(versions.code_cells(path), path.parent.glob("*.py"))
            for entry in path.parent.iterdir():
                ordinary = (entry.is_file() or entry.is_dir()) and entry != path
                if ordinary and entry.name[0] != "." and support_files.is_named(entry.name, words):
                    folder.children[entry.name] = reader.read(entry, depth=1)
    return folder


def _with_helpers(submission: Submission, taken: set[Trail]) -> Submission:
    others = taken - {submission.trail, *(version.trail for version in submission.versions)}

    def equipped(version: Version) -> Version:
        trail, home = submission.home
        if version.kind == "notebook":
            found = support_files.around(home, trail, version.trail, others)
            return replace(version, helpers=found, place=version.trail[len(trail) : -1])
        for name in version.trail[len(trail) :]:
            home = next((c for c in home.children.values() if c.name == name), Node(name))
        return replace(version, helpers=support_files.around(home, version.trail, (), others))

    return replace(submission, versions=[equipped(version) for version in submission.versions])


def _ignored(files: dict[Trail, Node], submissions: Sequence[Submission]) -> Iterator[Trail]:
    """The files that are not work, and that no code beside them names."""
    graded = [version for each in submissions for version in each.versions]
    used = {path for version in graded for path in version.files.values()}
    trails = {version.trail for version in graded}
    for version in graded:
        spare = {path: place[-1] for place, path in version.helpers.items() if path not in used}
        if spare and version.files:
            is_notebook = version.kind == "notebook"
            code = versions.code_cells(*version.files.values()) if is_notebook else []
            words = support_files.words(
                code, [p for t, p in version.helpers.items() if t[-1][-3:] == ".py"]
            )
            used |= {path for path, name in spare.items() if support_files.is_named(name, words)}
    return (t for t, node in files.items() if t not in trails and node.path not in used)


def _one_each(submissions: Sequence[Submission]) -> list[Submission]:
    """A learner may be in several downloads, and a folder may be given twice over."""
    found: dict[object, Submission] = {}
    for each in submissions:
        key = each.learner or (each.trail, tuple(version.trail for version in each.versions))
        first = found.setdefault(key, each)
        if each.learner and first is not each:
            found[key] = replace(
                first,
                versions=[*first.versions, *each.versions],
                problems=[*first.problems, *each.problems],
            )
    return list(found.values())


def _explained(submission: Submission) -> Submission:
    if not submission.is_empty:
        return submission
    trail, home = submission.home
    held = [
        node.name for t, node in home.files(trail) if t[: len(submission.trail)] == submission.trail
    ]
    what = f" It has only {', '.join(held[:5])}{' and more' if held[5:] else ''}." if held else ""
    return replace(submission, problems=[NOTHING + what])


def _assumptions(reader: Reader, merged: Sequence[str], split: Sequence[str]) -> Iterator[str]:
    if merged:
        yield (
            "Loose notebooks were merged as one learner's; if they are several people's, give "
            f"each a folder: {'; '.join(merged)}."
        )
    if split:
        yield (
            "The notebooks in each of these were taken for several learners'; if they are one "
            f"person's, grade that folder with --one: {', '.join(split)}."
        )
    for encoding, names in reader.assumed.items():
        archive, name = next(iter(names.items()))
        more = f" (nor do {len(names) - 1} more)" if len(names) > 1 else ""
        yield (
            f"{archive} does not record the encoding of its names{more}, and {encoding} was "
            f"assumed, which gives {name}. If that is wrong, pass --encoding, such as cp932 for "
            "Japanese or cp949 for Korean."
        )
