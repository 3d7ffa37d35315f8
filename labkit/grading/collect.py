"""Finding out whose work is whose in a heap of folders, zips and notebooks.

Work under the workbook's own names (`01_six_nodes_to_two.ipynb`, `submission/`) belongs to the
folder around it. Any other name may be a learner's. A folder is one learner's unless it holds
rival work for the same lab, and when in doubt it is split, since that costs nobody a grade.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from labkit import files, labs
from labkit.errors import LabkitError
from labkit.grading import filenames, versions
from labkit.grading.filetree import Node, Reader
from labkit.grading.versions import Trail, Version

__all__ = ["Submission", "collect"]

NOTHING = "It holds no notebook of this workbook, and none of the files that a lab asks for."
_COPY = r"([-_. ]+(fresh|copy|old|backup|final|solved|executed|nbconvert|v)\d*)*"


@dataclass(frozen=True)
class Submission:
    """One learner's work. `problems` are about files that could not be tied to any lab."""

    trail: Trail
    versions: Sequence[Version] = ()
    problems: Sequence[str] = ()
    name: str = field(default="", compare=False)

    @property
    def labs(self) -> set[str]:
        return {version.lab for version in self.versions}

    @property
    def is_empty(self) -> bool:
        return not self.versions and not self.problems


def collect(paths: Sequence[Path], scratch: Path, out: Path, one: bool = False) -> list[Submission]:
    """Every submission under `paths`, named and in order. With `one`, each path is one learner."""
    reader = Reader(versions.is_wanted, scratch, skip={out.resolve(), scratch.resolve()})
    found: list[Submission] = []
    for path in {path.resolve(): path for path in paths}.values():
        if not (path.is_dir() or path.is_file()):
            raise LabkitError(f"{path} does not exist; give a notebook, a folder or a zip.")
        if path.is_file() and path.suffix.lower() not in (".ipynb", ".zip"):
            raise LabkitError(f"{path} is not a notebook or a zip; give the folder that holds it.")
        whole = Path(os.path.normpath(path.absolute()))
        trail = tuple(map(filenames.readable, whole.parts[1:] or whole.parts))
        inside = _within(reader.read(path, trail[-1]), trail, {}, given=path.is_dir())
        found += [_merged(trail, inside)] if one else inside
    found = list({(s.trail, tuple(p.trail for p in s.versions)): s for s in found}.values())
    if not one and all(s.is_empty for s in found) and all(path.is_dir() for path in paths):
        raise LabkitError(f"{paths[0]} holds no work of any lab; give the folder of submissions.")
    chosen = filenames.distinct([submission.trail for submission in found])
    named = [replace(s, name=name) for s, name in zip(found, chosen, strict=True)]
    return sorted(named, key=lambda submission: submission.name.casefold())


def _within(
    node: Node, trail: Trail, helpers: dict[str, Path], given: bool = False
) -> list[Submission]:
    """The submissions in a file or folder. A folder that was `given` is presumed a class."""
    if node.name.lower().endswith(".ipynb") and not node.children:
        version = versions.notebook(node, trail, helpers)
        if version.lab:
            return [Submission(trail, [version])]
        return [Submission(trail, problems=[version.problem] if version.problem else [])]
    if node.problem:
        return [Submission(trail, problems=[node.problem])]
    own, others = _sorted_out(node, trail)
    real = [submission for submission in others if not submission.is_empty]
    # Nor does a report alone, such as a later lab writes, show that there is a second learner.
    real = [s for s in real if not _is_output(s, (".py", ".onnx"))] or real
    if not real or not (given or _are_rivals(real, bool(own))):
        return [_merged(trail, [*own, *real])]
    # A folder without work is a learner who handed in none, unless this is someone's workbook.
    if len(own) > 1:
        return [_merged(trail, own), *real]
    return [*own, *(real if own else others)]


def _sorted_out(folder: Node, trail: Trail) -> tuple[list[Submission], list[Submission]]:
    """What is in a folder under the workbook's own names, and what is there under others."""
    own: list[Submission] = []
    others: list[Submission] = []
    helpers = {
        child.name: child.path
        for child in folder.children.values()
        if child.path and child.name.endswith((".py", ".data"))
    }
    for version in versions.hand_ins(folder, trail, helpers):
        (own if version.trail == trail else others).append(Submission(version.trail, [version]))
    for child in _candidates(folder):
        inside = _within(child, (*trail, child.name), helpers)
        if len(inside) == 1 and _standard_name().fullmatch(child.name):
            own += [submission for submission in inside if not submission.is_empty]
        else:
            others += inside
    # A graph or a report that a notebook left lying about is no submission beside real work.
    if any(s.versions and not _is_output(s) for s in (*own, *others)):
        own = [s for s in own if s.trail != trail or not _is_output(s)]
    if any(not _is_output(s) for s in own):
        others = [s for s in others if not _is_output(s)]
    return own, others


def _is_output(submission: Submission, lacking: tuple[str, ...] = (".py",)) -> bool:
    """Whether it has files of a lab, but none of these kinds."""
    return bool(submission.versions) and all(
        version.kind == "folder" and not any(name.endswith(lacking) for name in version.files)
        for version in submission.versions
    )


def _candidates(folder: Node) -> Iterator[Node]:
    given = {path.name for path in files.bundled("notebooks").glob("*.ipynb")}
    ungraded = given - {f"{lab}.ipynb" for lab in labs.names()}
    for child in sorted(folder.children.values(), key=lambda child: child.name):
        is_folder = child.path is None and not child.problem
        # A learner who hands in the whole checkout hands in our solutions too.
        ours = child.name == "solutions" and folder.name == "notebooks"
        results = list(child.children) == ["results.json"]  # of an earlier run
        holds_work = is_folder or child.is_zip or child.name.lower().endswith(".ipynb")
        unreadable = child.problem and not versions.is_wanted(child.name)  # so it is a folder
        if (holds_work or unreadable) and not (ours or results or child.name in ungraded):
            yield child


@cache
def _standard_name() -> re.Pattern[str]:
    stems = "|".join(["submission", "workbook", "notebooks", *labs.names()])
    return re.compile(rf"({stems}){_COPY}(\.ipynb|\.zip)?", re.IGNORECASE)


def _are_rivals(submissions: Sequence[Submission], owned: bool) -> bool:
    if not owned and len(submissions) > 1 and not all(s.versions for s in submissions):
        return True  # what cannot be read may be a classmate's
    counts = Counter(lab for submission in submissions for lab in submission.labs)
    return any(count > 1 for count in counts.values())


def _merged(trail: Trail, submissions: Sequence[Submission]) -> Submission:
    return Submission(
        trail,
        [version for submission in submissions for version in submission.versions],
        [problem for submission in submissions for problem in submission.problems],
    )
