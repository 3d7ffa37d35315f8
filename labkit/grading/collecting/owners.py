"""Finding out whose work is whose in a tree of folders, archives and notebooks.

A platform's download says so in its names. Elsewhere, work under the workbook's own names
(`01_six_nodes_to_two.ipynb`, `submission/`) belongs to the folder around it, and any other name
may be a learner's. A folder is one learner's unless it holds rival work for the same lab, and when
in doubt it is split, since that costs nobody a grade.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from labkit import files, labs
from labkit.grading.collecting import platforms, versions
from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK, stem
from labkit.grading.collecting.filetree import Node, Trail
from labkit.grading.collecting.platforms import Learner
from labkit.grading.collecting.versions import Version

_COPY = r"([-_. ]+(fresh|copy|old|new|backup|draft|final|solved|executed|nbconvert|v)\d*)*"
_NOT_A_NOTEBOOK = re.compile(r"\.(pdf|html?|docx?|odt|hwp|rar|7z)$", re.IGNORECASE)
_WRITTEN_BY_A_LAB = re.compile(r"scores|lab\d\d_files")
_IN_A_CHECKOUT = {"benchmarks", "data", "docs", "labkit", "tests"}  # the tests hold solved work


@dataclass(frozen=True)
class Submission:
    """One learner's work. `problems` are about files that could not be tied to any lab.

    `home` is the folder that holds it all, with its trail. `learner` is known in a download.
    """

    trail: Trail
    home: tuple[Trail, Node]
    versions: Sequence[Version] = ()
    problems: Sequence[str] = ()
    learner: Learner | None = None
    name: str = ""
    top: int = 0  # how much of `trail` lies above the path that the teacher gave

    @property
    def labs(self) -> set[str]:
        return {version.lab for version in self.versions}

    @property
    def is_empty(self) -> bool:
        return not self.versions and not self.problems


class Sorter:
    """Sorts out the path at `top`, and keeps every file that it met.

    `merged` and `split` are the folders whose loose notebooks it may have judged wrongly.
    """

    def __init__(self, top: Trail) -> None:
        self.top = top
        self.files: dict[Trail, Node] = {}
        self.merged: list[str] = []
        self.split: list[str] = []

    def sort(self, node: Node, parent: Node, one: bool) -> list[Submission]:
        """The submissions in `node`, or with `one`, a single one."""
        return self._within(node, self.top, parent, known=one)

    def _within(self, node: Node, trail: Trail, parent: Node, known: bool) -> list[Submission]:
        """`known` says that it is already known to be one learner's."""
        if not node.is_folder:
            self.files[trail] = node
            return [_of_file(node, trail, parent)]
        if node.problem:
            return [Submission(trail, (trail, node), problems=[node.problem])]
        _prune(node)
        given = trail == self.top
        homes, rest = ({}, node) if known else platforms.by_learner(node, given)
        named = []
        for learner, home in homes.items():
            at = (*trail, home.name)
            merged = _merged(at, home, self._within(home, at, node, known=True))
            named.append(replace(merged, learner=learner))
        own, others = self._sorted_out(rest, trail, known)
        named += [each for each in others if each.learner]
        others = [each for each in others if not each.learner]
        real = [each for each in others if not each.is_empty]
        # Nor does a report alone, such as a later lab writes, show that there is a second learner.
        real = [each for each in real if not _is_output(each, (".py", ".onnx"))] or real
        is_class = bool(named) or (given and node.path is None and bool(real))
        if known or not (is_class or _are_rivals(real, bool(own))):
            self._doubt_merging(trail, [*own, *real], sure=known or not real)
            return [_merged(trail, node, [*own, *real])]
        if len(own) > 1:  # someone's workbook, in which a folder without work is no learner
            self._doubt_merging(trail, own, sure=False)
            return [*named, _merged(trail, rest, own), *real]
        if not given and not named and all(each.home[0] == trail for each in (*own, *real)):
            self.split.append(self._shown(trail))
        return [*named, *own, *others]

    def _sorted_out(
        self, folder: Node, trail: Trail, known: bool
    ) -> tuple[list[Submission], list[Submission]]:
        """What is in a folder under the workbook's own names, and what is there under others."""
        own: list[Submission] = []
        others: list[Submission] = []
        for version in versions.hand_ins(folder, trail):
            found = Submission(version.trail, (trail, folder), [version])
            (own if version.trail == trail else others).append(found)
        self.files |= {(*trail, c.name): c for c in folder.children.values() if not c.is_folder}
        for child in _candidates(folder):
            inside = self._within(child, (*trail, child.name), folder, known)
            if len(inside) == 1 and not inside[0].learner and _is_standard(child.name):
                own += [each for each in inside if not each.is_empty]
            elif not _is_spare(child) or any(each.versions for each in inside):
                others += inside
        # A graph or a report that a notebook left lying about is no submission beside real work.
        if any(each.versions and not _is_output(each) for each in (*own, *others)):
            own = [each for each in own if each.trail != trail or not _is_output(each)]
        if any(not _is_output(each) for each in own):
            others = [each for each in others if not _is_output(each)]
        return own, others

    def _doubt_merging(self, trail: Trail, parts: Sequence[Submission], sure: bool) -> None:
        loose = [each.trail[-1] for each in parts if NOTEBOOK.search(each.trail[-1])]
        if len(loose) > 1 and not sure:
            self.merged.append(f"{self._shown(trail)} ({', '.join(loose)})")

    def _shown(self, trail: Trail) -> str:
        return "/".join(trail[len(self.top) - 1 :])


def _of_file(node: Node, trail: Trail, parent: Node) -> Submission:
    nothing = Submission(trail, (trail[:-1], parent))
    problem = node.problem if ARCHIVE.search(node.name) else ""
    if NOTEBOOK.search(node.name):
        version = versions.notebook(node, trail)
        if version.lab:
            return replace(nothing, versions=[version])
        problem = version.problem
    return replace(nothing, problems=[problem] if problem else [])


def _prune(folder: Node) -> None:
    """Drop what came from us: a checkout's code and solutions, scores, and earlier grades."""
    is_checkout = {"labkit", "notebooks"} <= folder.children.keys()
    for key, child in list(folder.children.items()):
        inside = child.children.keys()
        if (
            (is_checkout and key in _IN_A_CHECKOUT)
            or (folder.name == "notebooks" and key in ("solutions", "lessons"))
            or key in _ungraded()
            or {"results.json"} <= inside <= {"results.json", "feedback.html"}
            or {"grades.csv", "class.html"} <= inside
        ):
            del folder.children[key]


@cache
def _ungraded() -> set[str]:
    given = {path.name for path in files.bundled("notebooks").glob("*.ipynb")}
    return given - {f"{lab}.ipynb" for lab in labs.names()}


def _candidates(folder: Node) -> Iterator[Node]:
    """What may be a learner's work. Among loose notebooks, so may a PDF of one."""
    children = sorted(folder.children.values(), key=lambda child: child.name)
    loose = {stem(c.name) for c in children if NOTEBOOK.search(c.name) or ARCHIVE.search(c.name)}
    for child in children:
        bare = stem(_NOT_A_NOTEBOOK.sub("", child.name))
        is_document = loose and _NOT_A_NOTEBOOK.search(child.name) and bare not in loose
        if child.is_folder or is_document or stem(child.name) != child.name:
            yield child


def _is_spare(node: Node) -> bool:
    """Whether it is, by its name or form, something that lies beside a learner's work."""
    spare = _WRITTEN_BY_A_LAB.fullmatch(node.name) or node.name.startswith("Untitled")
    return bool(spare) or "__init__.py" in node.children


def _is_output(submission: Submission, lacking: tuple[str, ...] = (".py",)) -> bool:
    """Whether it has files of a lab, but none of these kinds."""
    return bool(submission.versions) and all(
        version.kind == "folder" and not any(name.endswith(lacking) for name in version.files)
        for version in submission.versions
    )


def _is_standard(name: str) -> bool:
    return _original(name) in ("submission", "workbook", "notebooks", *labs.names())


def _original(name: str) -> str:
    """`lab2` for `Lab2_v3-final.ipynb`."""
    return re.sub(f"{_COPY}$", "", stem(name).lower(), count=1)


def _are_rivals(submissions: Sequence[Submission], owned: bool) -> bool:
    if not owned and len(submissions) > 1 and not all(each.versions for each in submissions):
        return True  # what cannot be read may be a classmate's
    # Copies of one file, such as `lab2_v1` and `lab2_v2`, count once.
    claims = {
        (lab, each.trail[:-1], _original(each.trail[-1]))
        for each in submissions
        for lab in each.labs
    }
    return any(count > 1 for count in Counter(lab for lab, *_ in claims).values())


def _merged(trail: Trail, folder: Node, submissions: Sequence[Submission]) -> Submission:
    return Submission(
        trail,
        (trail, folder),
        [version for each in submissions for version in each.versions],
        [problem for each in submissions for problem in each.problems],
    )
