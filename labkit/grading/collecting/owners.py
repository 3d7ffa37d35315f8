"""Decides whose work is whose in a tree of folders, archives and notebooks.

A teacher may give any layout, so the question is asked of every folder, from the leaves up: is this
one learner's, or does it hold several learners? An archive counts as a folder. `Sorter` answers
in five steps:

1. Remove what came from us, such as the solutions in a checkout, or the grades of an earlier run.
2. If file names follow the pattern of Canvas, Moodle or Blackboard, they say who the learner is.
   Each such learner gets one submission.
3. Sort each remaining child by these same steps, and put the results in two groups. Work under a
   standard name (a lab's own notebook or files, `submission/`, `workbook/`) is the folder's *own*,
   because every learner has those names. Anything else is *other*: its name may be a learner's.
4. The folder holds several learners if step 2 found any, or if it is the plain folder that the
   teacher gave and has other work in it, or if two of the others compete. They compete if they
   are on the same lab and are not copies of one file, as `lab2_v1` and `lab2_v2` are.
5. If it holds several learners, each of the others is a submission, and the folder's own work is
   one more. If not, everything in it is merged into one submission, named after the folder.

When in doubt a folder is split. A wrong split gives one learner two rows, but a wrong merge leaves
a learner with no grade. For example, `labkit grade class` finds:

    class/                      several learners: the teacher gave it, and it has other work
      ann/                      "ann": all the names inside are standard
        workbook/
          NN_name.ipynb
      bo.ipynb                  "bo"
      cy/                       "cy", with two versions: these are copies of one file
        lab1_v1.ipynb
        lab1_v2.ipynb
      monday/                   "dee" and "eve", with a note: the two compete for lab 1
        dee.ipynb  (lab 1)
        eve.ipynb  (lab 1)
      pair.zip                  "pair", with a note: nothing competes, so the two are merged
        fay.ipynb  (lab 1)
        gus.ipynb  (lab 2)
      hal/essay.pdf             "hal", with no work, so that the teacher sees a row for him
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from labkit import files, labs
from labkit.grading.collecting import lab_work, platforms
from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK, stem
from labkit.grading.collecting.filetree import Location, Node
from labkit.grading.collecting.lab_work import Version
from labkit.grading.collecting.platforms import Learner

_COPY_SUFFIX = r"([-_. ]+(fresh|copy|old|new|backup|draft|final|solved|executed|nbconvert|v)\d*)*"
_DOCUMENT = re.compile(r"\.(pdf|html?|docx?|odt|hwp|rar|7z)$", re.IGNORECASE)
# The folders that a notebook writes: its scores, and by convention `labNN_files` for its models.
_NOTEBOOK_OUTPUT = re.compile(r"scores|lab\d\d_files")
_CHECKOUT_FOLDERS = {"benchmarks", "data", "docs", "labkit", "tests"}  # the tests hold solved work


@dataclass(frozen=True)
class Submission:
    """One learner's work.

    Args:
        location: The learner's folder, archive or loose notebook.
        home: The location and the node of the folder that holds the work and its support files.
        versions: Every piece of work that was found, on any lab.
        problems: Why some files could not be read, where their lab is not known.
        learner: Who it is, if it came in a platform's download.
        name: Its name in the results, which `collect` gives it.
        given_depth: How many parts of `location` lie above the path that the teacher gave.
    """

    location: Location
    home: tuple[Location, Node]
    versions: Sequence[Version] = ()
    problems: Sequence[str] = ()
    learner: Learner | None = None
    name: str = ""
    given_depth: int = 0

    @property
    def labs(self) -> set[str]:
        return {version.lab for version in self.versions}

    @property
    def is_empty(self) -> bool:
        return not self.versions and not self.problems


class Sorter:
    """Applies the steps above to one path that the teacher gave, which is at `root`.

    Afterwards `files` has every file that it met. `merged` and `split` name the folders in which
    it had to guess about loose notebooks, so that the teacher can be told.
    """

    def __init__(self, root: Location) -> None:
        self.root = root
        self.files: dict[Location, Node] = {}
        self.merged: list[str] = []
        self.split: list[str] = []

    def sort(self, node: Node, parent: Node, one: bool) -> list[Submission]:
        """The submissions in `node`. With `one`, all of it is a single learner's."""
        found = self._sort_node(node, self.root, parent, one)
        return [replace(each, given_depth=len(self.root) - 1) for each in found]

    def display_path(self, location: Location) -> str:
        return "/".join(location[len(self.root) - 1 :])

    def _sort_node(
        self, node: Node, location: Location, parent: Node, one: bool
    ) -> list[Submission]:
        if not node.is_folder:
            self.files[location] = node
            return [_file_submission(node, location, parent)]
        if node.problem:
            return [Submission(location, (location, node), problems=[node.problem])]
        _remove_our_files(node)

        # Step 2: the learners that a platform's names identify.
        is_root = location == self.root
        homes, rest = ({}, node) if one else platforms.by_learner(node, is_root)
        identified = []
        for learner, home in homes.items():
            inside = (*location, home.name)
            merged = _merge(inside, home, self._sort_node(home, inside, node, one=True))
            identified.append(replace(merged, learner=learner))

        # Step 3: the rest. A child may itself be a platform's download.
        own, others = self._sort_children(rest, location, one)
        identified += [each for each in others if each.learner]
        others = [each for each in others if not each.learner]
        with_work = [each for each in others if not each.is_empty]
        # A folder with no code and no model, such as a report alone, is not a second learner.
        with_work = [s for s in with_work if not _is_only_output(s, (".py", ".onnx"))] or with_work

        # Steps 4 and 5: merge or split.
        is_class = bool(identified) or (is_root and node.path is None and bool(with_work))
        if one or not (is_class or _compete(with_work, has_own=bool(own))):
            if with_work and not one:
                self._note_merge(location, [*own, *with_work])
            return [_merge(location, node, [*own, *with_work])]
        if len(own) > 1:  # someone's workbook, so its subfolders without work are not learners
            self._note_merge(location, own)
            return [*identified, _merge(location, rest, own), *with_work]
        all_loose = all(each.home[0] == location for each in (*own, *with_work))
        if all_loose and not is_root and not identified:
            self.split.append(self.display_path(location))
        return [*identified, *own, *others]

    def _sort_children(
        self, folder: Node, location: Location, one: bool
    ) -> tuple[list[Submission], list[Submission]]:
        """The two groups of step 3: the folder's own work, and the others."""
        own: list[Submission] = []
        others: list[Submission] = []
        for version in lab_work.folder_versions(folder, location):
            found = Submission(version.location, (location, folder), [version])
            (own if version.location == location else others).append(found)
        self.files |= {(*location, c.name): c for c in folder.children.values() if not c.is_folder}
        for child in _candidates(folder):
            inside = self._sort_node(child, (*location, child.name), folder, one)
            if len(inside) == 1 and not inside[0].learner and _is_standard_name(child.name):
                own += [each for each in inside if not each.is_empty]
            elif not _is_by_product(child) or any(each.versions for each in inside):
                others += inside
        # Running a notebook leaves models and reports behind. Beside real work, drop those.
        if any(each.versions and not _is_only_output(each) for each in (*own, *others)):
            own = [each for each in own if each.location != location or not _is_only_output(each)]
        if any(not _is_only_output(each) for each in own):
            others = [each for each in others if not _is_only_output(each)]
        return own, others

    def _note_merge(self, location: Location, parts: Sequence[Submission]) -> None:
        loose = [each.location[-1] for each in parts if NOTEBOOK.search(each.location[-1])]
        if len(loose) > 1:
            self.merged.append(f"{self.display_path(location)} ({', '.join(loose)})")


def _file_submission(node: Node, location: Location, parent: Node) -> Submission:
    nothing = Submission(location, (location[:-1], parent))
    problem = node.problem if ARCHIVE.search(node.name) else ""
    if NOTEBOOK.search(node.name):
        version = lab_work.notebook(node, location)
        if version.lab:
            return replace(nothing, versions=[version])
        problem = version.problem
    return replace(nothing, problems=[problem] if problem else [])


def _remove_our_files(folder: Node) -> None:
    """Step 1: drop a checkout's code and solutions, notebooks that are no lab, and old grades."""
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
    """The children that may be a learner's work: folders, archives and notebooks.

    Beside loose notebooks, a document such as `cy.pdf` counts too, unless `cy.ipynb` is there.
    Its author handed in the wrong kind of file, and should get a row that says so.
    """
    children = sorted(folder.children.values(), key=lambda child: child.name)
    loose = {stem(c.name) for c in children if NOTEBOOK.search(c.name) or ARCHIVE.search(c.name)}
    for child in children:
        bare = stem(_DOCUMENT.sub("", child.name))
        is_document = loose and _DOCUMENT.search(child.name) and bare not in loose
        if child.is_folder or is_document or stem(child.name) != child.name:
            yield child


def _is_by_product(node: Node) -> bool:
    """Whether it is a notebook's output folder, an untitled file or a Python package."""
    by_name = _NOTEBOOK_OUTPUT.fullmatch(node.name) or node.name.startswith("Untitled")
    return bool(by_name) or "__init__.py" in node.children


def _is_only_output(submission: Submission, lacking: tuple[str, ...] = (".py",)) -> bool:
    """Whether it has only hand-in files of a lab, and none that ends with a suffix in `lacking`."""
    return bool(submission.versions) and all(
        version.kind == "folder" and not any(name.endswith(lacking) for name in version.files)
        for version in submission.versions
    )


def _is_standard_name(name: str) -> bool:
    return _base_name(name) in ("submission", "workbook", "notebooks", *labs.names())


def _base_name(name: str) -> str:
    """A name without the suffixes of a copy: `lab2` for `Lab2_v3-final.ipynb`."""
    return re.sub(f"{_COPY_SUFFIX}$", "", stem(name).lower(), count=1)


def _compete(submissions: Sequence[Submission], has_own: bool) -> bool:
    """Whether these seem to be the work of different learners, by the test in step 4."""
    if not has_own and len(submissions) > 1 and not all(each.versions for each in submissions):
        return True  # a file that cannot be read may be a classmate's, on the same lab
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
