"""Reading what the teacher gave, and making one submission of each learner's work."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from labkit.errors import LabkitError
from labkit.grading.collecting import filenames, owners, support_files, versions
from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK
from labkit.grading.collecting.filetree import Location, Node, TreeReader
from labkit.grading.collecting.owners import Submission
from labkit.grading.collecting.versions import Version

NO_WORK_FOUND = "It holds no notebook of this workbook, and none of the files that a lab asks for."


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
    reader = TreeReader(versions.is_lab_file, scratch, {out.resolve(), scratch.resolve()}, encoding)
    found: list[Submission] = []
    merged: list[str] = []
    split: list[str] = []
    ignored: list[str] = []
    for path in {path.resolve(): path for path in paths}.values():
        _check_path(path)
        absolute = Path(os.path.normpath(path.absolute()))
        location = tuple(map(filenames.decode_name, absolute.parts[1:] or absolute.parts))
        node = reader.read(absolute)
        sorter = owners.Sorter(location)
        inside = sorter.sort(node, _files_mentioned_beside(absolute, reader), one)
        claimed = {version.location for each in inside for version in each.versions}
        claimed |= {each.location for each in inside if each.versions}
        inside = [
            replace(_with_support_files(each, claimed), given_depth=len(location) - 1)
            for each in inside
        ]
        found += inside
        merged += sorter.merged
        split += sorter.split
        ignored += ["/".join(t[len(location) - 1 :]) for t in _ignored_files(sorter.files, inside)]
    found = _merge_duplicates(found)
    no_work = all(each.is_empty and not each.learner for each in found)
    if no_work and not one and all(path.is_dir() for path in paths):
        raise LabkitError(f"{paths[0]} holds no work of any lab; give the folder of submissions.")
    names = filenames.unique_names([each.location for each in found])
    named = [
        _with_reason_if_empty(replace(s, name=name)) for s, name in zip(found, names, strict=True)
    ]
    named.sort(key=lambda each: each.name.casefold())
    return Collected(named, list(_assumption_notes(reader, merged, split)), ignored)


def _check_path(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        raise LabkitError(f"{path} does not exist; give a notebook, a folder or a zip.")
    if path.is_file() and not (NOTEBOOK.search(path.name) or ARCHIVE.search(path.name)):
        raise LabkitError(f"{path} is not a notebook or a zip; give the folder that holds it.")


def _files_mentioned_beside(path: Path, reader: TreeReader) -> Node:
    """For a notebook that is given by itself, what its code names in its folder."""
    folder = Node(path.parent.name, is_folder=True)
    with suppress(LabkitError, OSError):  # an unreadable notebook gets its reason later
        if NOTEBOOK.search(path.name):
            code_words = support_files.code_words(
                versions.code_cells(path), path.parent.glob("*.py")
            )
            for entry in path.parent.iterdir():
                ordinary = (entry.is_file() or entry.is_dir()) and entry != path
                if (
                    ordinary
                    and entry.name[0] != "."
                    and support_files.is_mentioned(entry.name, code_words)
                ):
                    folder.children[entry.name] = reader.read(entry, depth=1)
    return folder


def _with_support_files(submission: Submission, claimed: set[Location]) -> Submission:
    others = claimed - {submission.location, *(version.location for version in submission.versions)}

    def with_files(version: Version) -> Version:
        location, home = submission.home
        if version.kind == "notebook":
            found = support_files.select(home, location, version.location, others)
            return replace(
                version, support_files=found, subfolder=version.location[len(location) : -1]
            )
        for name in version.location[len(location) :]:
            home = next((c for c in home.children.values() if c.name == name), Node(name))
        return replace(
            version, support_files=support_files.select(home, version.location, (), others)
        )

    return replace(submission, versions=[with_files(version) for version in submission.versions])


def _ignored_files(
    files: dict[Location, Node], submissions: Sequence[Submission]
) -> Iterator[Location]:
    """The files that are not work, and that no code beside them names."""
    graded = [version for each in submissions for version in each.versions]
    used = {path for version in graded for path in version.files.values()}
    locations = {version.location for version in graded}
    for version in graded:
        unused = {
            path: subfolder[-1]
            for subfolder, path in version.support_files.items()
            if path not in used
        }
        if unused and version.files:
            is_notebook = version.kind == "notebook"
            code = versions.code_cells(*version.files.values()) if is_notebook else []
            code_words = support_files.code_words(
                code, [p for t, p in version.support_files.items() if t[-1][-3:] == ".py"]
            )
            used |= {
                path
                for path, name in unused.items()
                if support_files.is_mentioned(name, code_words)
            }
    return (t for t, node in files.items() if t not in locations and node.path not in used)


def _merge_duplicates(submissions: Sequence[Submission]) -> list[Submission]:
    """A learner may be in several downloads, and a folder may be given twice over."""
    found: dict[object, Submission] = {}
    for each in submissions:
        key = each.learner or (each.location, tuple(version.location for version in each.versions))
        first = found.setdefault(key, each)
        if each.learner and first is not each:
            found[key] = replace(
                first,
                versions=[*first.versions, *each.versions],
                problems=[*first.problems, *each.problems],
            )
    return list(found.values())


def _with_reason_if_empty(submission: Submission) -> Submission:
    if not submission.is_empty:
        return submission
    location, home = submission.home
    held = [
        node.name
        for t, node in home.files(location)
        if t[: len(submission.location)] == submission.location
    ]
    what = f" It has only {', '.join(held[:5])}{' and more' if held[5:] else ''}." if held else ""
    return replace(submission, problems=[NO_WORK_FOUND + what])


def _assumption_notes(
    reader: TreeReader, merged: Sequence[str], split: Sequence[str]
) -> Iterator[str]:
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
    for encoding, names in reader.assumed_encodings.items():
        archive, name = next(iter(names.items()))
        more = f" (nor do {len(names) - 1} more)" if len(names) > 1 else ""
        yield (
            f"{archive} does not record the encoding of its names{more}, and {encoding} was "
            f"assumed, which gives {name}. If that is wrong, pass --encoding, such as cp932 for "
            "Japanese or cp949 for Korean."
        )
