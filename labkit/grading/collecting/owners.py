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
from labkit.grading.collecting.filetree import Location, Node
from labkit.grading.collecting.platforms import Learner
from labkit.grading.collecting.versions import Version

_COPY_SUFFIX = r"([-_. ]+(fresh|copy|old|new|backup|draft|final|solved|executed|nbconvert|v)\d*)*"
_DOCUMENT = re.compile(r"\.(pdf|html?|docx?|odt|hwp|rar|7z)$", re.IGNORECASE)
_NOTEBOOK_OUTPUT = re.compile(r"scores|lab\d\d_files")
_CHECKOUT_FOLDERS = {"benchmarks", "data", "docs", "labkit", "tests"}  # the tests hold solved work


@dataclass(frozen=True)
class Submission:
    """One learner's work. `problems` are about files that could not be tied to any lab.

    `home` is the folder that holds it all, with its trail. `learner` is known in a download.
    """

    location: Location
    home: tuple[Location, Node]
    versions: Sequence[Version] = ()
    problems: Sequence[str] = ()
    learner: Learner | None = None
    name: str = ""
    given_depth: int = 0  # how much of `location` lies above the path that the teacher gave

    @property
    def labs(self) -> set[str]:
        return {version.lab for version in self.versions}

    @property
    def is_empty(self) -> bool:
        return not self.versions and not self.problems


class Sorter:
    """Sorts out the path at `given_depth`, and keeps every file that it met.

    `merged` and `split` are the folders whose loose notebooks it may have judged wrongly.
    """

    def __init__(self, given_depth: Location) -> None:
        self.given_depth = given_depth
        self.files: dict[Location, Node] = {}
        self.merged: list[str] = []
        self.split: list[str] = []

    def sort(self, node: Node, parent: Node, one: bool) -> list[Submission]:
        """The submissions in `node`, or with `one`, a single one."""
        return self._sort_node(node, self.given_depth, parent, known=one)

    def _sort_node(
        self, node: Node, location: Location, parent: Node, known: bool
    ) -> list[Submission]:
        """`known` says that it is already known to be one learner's."""
        if not node.is_folder:
            self.files[location] = node
            return [_file_submission(node, location, parent)]
        if node.problem:
            return [Submission(location, (location, node), problems=[node.problem])]
        _remove_our_files(node)
        given = location == self.given_depth
        homes, rest = ({}, node) if known else platforms.by_learner(node, given)
        named = []
        for learner, home in homes.items():
            at = (*location, home.name)
            merged = _merge(at, home, self._sort_node(home, at, node, known=True))
            named.append(replace(merged, learner=learner))
        own, others = self._sort_children(rest, location, known)
        named += [each for each in others if each.learner]
        others = [each for each in others if not each.learner]
        real = [each for each in others if not each.is_empty]
        # Nor does a report alone, such as a later lab writes, show that there is a second learner.
        real = [each for each in real if not _is_only_output(each, (".py", ".onnx"))] or real
        is_class = bool(named) or (given and node.path is None and bool(real))
        if known or not (is_class or _compete(real, bool(own))):
            self._note_merge(location, [*own, *real], sure=known or not real)
            return [_merge(location, node, [*own, *real])]
        if len(own) > 1:  # someone's workbook, in which a folder without work is no learner
            self._note_merge(location, own, sure=False)
            return [*named, _merge(location, rest, own), *real]
        if not given and not named and all(each.home[0] == location for each in (*own, *real)):
            self.split.append(self._display_path(location))
        return [*named, *own, *others]

    def _sort_children(
        self, folder: Node, location: Location, known: bool
    ) -> tuple[list[Submission], list[Submission]]:
        """What is in a folder under the workbook's own names, and what is there under others."""
        own: list[Submission] = []
        others: list[Submission] = []
        for version in versions.folder_versions(folder, location):
            found = Submission(version.location, (location, folder), [version])
            (own if version.location == location else others).append(found)
        self.files |= {(*location, c.name): c for c in folder.children.values() if not c.is_folder}
        for child in _candidates(folder):
            inside = self._sort_node(child, (*location, child.name), folder, known)
            if len(inside) == 1 and not inside[0].learner and _is_standard_name(child.name):
                own += [each for each in inside if not each.is_empty]
            elif not _is_never_a_learner(child) or any(each.versions for each in inside):
                others += inside
        # A graph or a report that a notebook left lying about is no submission beside real work.
        if any(each.versions and not _is_only_output(each) for each in (*own, *others)):
            own = [each for each in own if each.location != location or not _is_only_output(each)]
        if any(not _is_only_output(each) for each in own):
            others = [each for each in others if not _is_only_output(each)]
        return own, others

    def _note_merge(self, location: Location, parts: Sequence[Submission], sure: bool) -> None:
        loose = [each.location[-1] for each in parts if NOTEBOOK.search(each.location[-1])]
        if len(loose) > 1 and not sure:
            self.merged.append(f"{self._display_path(location)} ({', '.join(loose)})")

    def _display_path(self, location: Location) -> str:
        return "/".join(location[len(self.given_depth) - 1 :])


def _file_submission(node: Node, location: Location, parent: Node) -> Submission:
    nothing = Submission(location, (location[:-1], parent))
    problem = node.problem if ARCHIVE.search(node.name) else ""
    if NOTEBOOK.search(node.name):
        version = versions.notebook(node, location)
        if version.lab:
            return replace(nothing, versions=[version])
        problem = version.problem
    return replace(nothing, problems=[problem] if problem else [])


def _remove_our_files(folder: Node) -> None:
    """Drop what came from us: a checkout's code and solutions, scores, and earlier grades."""
    is_checkout = {"labkit", "notebooks"} <= folder.children.keys()
    for key, child in list(folder.children.items()):
        inside = child.children.keys()
        if (
            (is_checkout and key in _CHECKOUT_FOLDERS)
            or (folder.name == "notebooks" and key in ("solutions", "lessons"))
            or key in _ungraded_notebooks()
            or {"results.json"} <= inside <= {"results.json", "feedback.html"}
            or {"grades.csv", "class.html"} <= inside
        ):
            del folder.children[key]


@cache
def _ungraded_notebooks() -> set[str]:
    given = {path.name for path in files.bundled("notebooks").glob("*.ipynb")}
    return given - {f"{lab}.ipynb" for lab in labs.names()}


def _candidates(folder: Node) -> Iterator[Node]:
    """What may be a learner's work. Among loose notebooks, so may a PDF of one."""
    children = sorted(folder.children.values(), key=lambda child: child.name)
    loose = {stem(c.name) for c in children if NOTEBOOK.search(c.name) or ARCHIVE.search(c.name)}
    for child in children:
        bare = stem(_DOCUMENT.sub("", child.name))
        is_document = loose and _DOCUMENT.search(child.name) and bare not in loose
        if child.is_folder or is_document or stem(child.name) != child.name:
            yield child


def _is_never_a_learner(node: Node) -> bool:
    """Whether it is, by its name or form, something that lies beside a learner's work."""
    spare = _NOTEBOOK_OUTPUT.fullmatch(node.name) or node.name.startswith("Untitled")
    return bool(spare) or "__init__.py" in node.children


def _is_only_output(submission: Submission, lacking: tuple[str, ...] = (".py",)) -> bool:
    """Whether it has files of a lab, but none of these kinds."""
    return bool(submission.versions) and all(
        version.kind == "folder" and not any(name.endswith(lacking) for name in version.files)
        for version in submission.versions
    )


def _is_standard_name(name: str) -> bool:
    return _base_name(name) in ("submission", "workbook", "notebooks", *labs.names())


def _base_name(name: str) -> str:
    """`lab2` for `Lab2_v3-final.ipynb`."""
    return re.sub(f"{_COPY_SUFFIX}$", "", stem(name).lower(), count=1)


def _compete(submissions: Sequence[Submission], owned: bool) -> bool:
    if not owned and len(submissions) > 1 and not all(each.versions for each in submissions):
        return True  # what cannot be read may be a classmate's
    # Copies of one file, such as `lab2_v1` and `lab2_v2`, count once.
    claims = {
        (lab, each.location[:-1], _base_name(each.location[-1]))
        for each in submissions
        for lab in each.labs
    }
    return any(count > 1 for count in Counter(lab for lab, *_ in claims).values())


def _merge(location: Location, folder: Node, submissions: Sequence[Submission]) -> Submission:
    return Submission(
        location,
        (location, folder),
        [version for each in submissions for version in each.versions],
        [problem for each in submissions for problem in each.problems],
    )
