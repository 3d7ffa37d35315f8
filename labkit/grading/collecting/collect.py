"""Turns the paths that the teacher gave into a list of submissions, one for each learner."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from labkit.errors import LabkitError
from labkit.grading.collecting import filenames, lab_work, owners, support_files
from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK
from labkit.grading.collecting.filetree import TreeReader
from labkit.grading.collecting.owners import Submission

NO_WORK_FOUND = (
    "It holds no notebook of this workbook, and none of the files that a lab asks for. "
    "A teacher's own lab is found only through LABKIT_LESSONS."
)


@dataclass(frozen=True)
class Collected:
    """`notes` tell the teacher what was assumed. `ignored` lists the files that no work uses."""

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
        encoding: The encoding of file names, for an archive that does not record one.
    """
    reader = TreeReader(lab_work.is_lab_file, scratch, {out.resolve(), scratch.resolve()}, encoding)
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
        inside = sorter.sort(node, support_files.beside_notebook(absolute, reader), one)
        inside = support_files.attach(inside)
        found += inside
        merged += sorter.merged
        split += sorter.split
        ignored += map(sorter.display_path, support_files.unused(sorter.files, inside))
    found = _merge_duplicates(found)
    no_work = all(each.is_empty and not each.learner for each in found)
    if no_work and not one and all(path.is_dir() for path in paths):
        raise LabkitError(
            f"{paths[0]} holds no work of any lab; give the folder of submissions, and set "
            "LABKIT_LESSONS if the lab is your own."
        )
    names = filenames.unique_names([each.location for each in found])
    named = [_explain_empty(replace(s, name=name)) for s, name in zip(found, names, strict=True)]
    named.sort(key=lambda each: each.name.casefold())
    return Collected(named, list(_assumption_notes(reader, merged, split)), ignored)


def _check_path(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        raise LabkitError(f"{path} does not exist; give a notebook, a folder or a zip.")
    if path.is_file() and not (NOTEBOOK.search(path.name) or ARCHIVE.search(path.name)):
        raise LabkitError(f"{path} is not a notebook or a zip; give the folder that holds it.")


def _merge_duplicates(submissions: Sequence[Submission]) -> list[Submission]:
    """Merge one learner's work from several downloads, and drop a folder that was given twice."""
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


def _explain_empty(submission: Submission) -> Submission:
    """If a submission has no work, add a problem that lists the files it does have."""
    if not submission.is_empty:
        return submission
    own = submission.location
    location, home = submission.home
    held = [node.name for path, node in home.files(location) if path[: len(own)] == own]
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
