"""The downloads of learning platforms, whose file names say who handed in what.

Canvas      name[_LATE]_USERID_FILEID_file, and name[_LATE]_USERID_text.html for a text entry
Moodle      Name_PARTICIPANT_assignsubmission_PLUGIN, as a folder or before each file's name;
            for team work, the name and the number are the group's
Blackboard  Title_username_attempt_DATE_file, and Title_username_attempt_DATE.txt as its receipt
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from labkit.grading.collecting.filenames import ARCHIVE, NOTEBOOK
from labkit.grading.collecting.filetree import Node

# Canvas keeps combining marks in a learner's name, and Python's `\w` does not match those.
_CANVAS = re.compile(
    r"(?:(?P<name>[-\w\x80-\U0010ffff]*?)_)??(?:(?:LATE|late)_)?(?P<id>[1-9]\d*|anon_[A-Za-z\d]{5})_"
    r"(?:(?P<number>[1-9]\d*)_(?P<file>.+)|(?P<entry>(?:text|link)\.html))"
)
# To a name that was uploaded before, Canvas adds `-1` to `-7`, and after that a UUID.
_CANVAS_REPEAT = re.compile(
    r"-(\d{1,2}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})(?=(\.[A-Za-z]\w*)*\.\w+$)"
)
_MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<file>.*)")
# The word "attempt" is in the course's language.
_BLACKBOARD = re.compile(r"(?P<head>.+?)_[^_]+_(?P<date>\d{4}(?:-\d\d){5})(?:\.txt|_(?P<file>.+))")
_RECEIPT = re.compile(r"[^:\n]+: *(?P<name>.+) \((?P<username>.+)\)")


@dataclass(frozen=True)
class Learner:
    """`id` is Canvas's user id, Moodle's participant or group number, or Blackboard's username."""

    platform: Literal["Canvas", "Moodle", "Blackboard"]
    id: str
    name: str

    @property
    def label(self) -> str:
        parts = [self.id] if self.platform == "Blackboard" else [self.name, self.id]
        return "_".join(filter(None, parts))


@dataclass(frozen=True)
class _Upload:
    """`node` is one entry of a download. `files` are its contents, as the learner named them."""

    learner: Learner
    node: Node
    files: Sequence[Node]
    attempt: str = ""


def by_learner(folder: Node, given: bool) -> tuple[dict[Learner, Node], Node]:
    """A new folder for each learner that the names in `folder` identify, and what is left of it.

    `given` is true if the teacher named this folder, and so it is not itself a learner's.
    """
    nodes = list(folder.children.values())
    uploads = [*_moodle_uploads(nodes), *_blackboard_uploads(nodes)] or _canvas_uploads(
        nodes, given
    )
    homes: dict[Learner, Node] = {}
    for upload in uploads:
        home = homes.setdefault(upload.learner, Node(upload.learner.label, is_folder=True))
        if upload.attempt:
            home = home.children.setdefault(upload.attempt, Node(upload.attempt, is_folder=True))
        for file in upload.files:
            name = file.name
            while name in home.children:  # an older upload of the same name
                name = f"old_{name}"
            home.children[name] = replace(file, name=name)
    taken = {id(upload.node) for upload in uploads}
    rest = {key: node for key, node in folder.children.items() if id(node) not in taken}
    return homes, replace(folder, children=rest)


def _canvas_uploads(nodes: Sequence[Node], given: bool) -> list[_Upload]:
    """The files that Canvas named, or none if the folder as a whole does not look like Canvas's.

    Ordinary names such as `cs_101_20231234_kim` fit the pattern too. So the file ids must all
    differ, and there must be several learners, unless the teacher gave one learner's upload.
    """
    files = [node for node in nodes if node.path or not node.is_folder]
    found = [(node, match) for node in files if (match := _CANVAS.fullmatch(node.name))]
    numbers = [match["number"] for _, match in found if match["number"]]
    notebooks_and_archives = [
        node for node, _ in found if NOTEBOOK.search(node.name) or ARCHIVE.search(node.name)
    ]
    people = {(match["name"], match["id"]) for _, match in found}
    is_single_upload = given and len(notebooks_and_archives) <= 1
    if len(set(numbers)) < len(numbers) or not (len(people) > 1 or is_single_upload):
        return []
    uploads = []
    for node, match in sorted(found, key=lambda each: -int(each[1]["number"] or 0)):
        # The learner's code refers to a file by its first name.
        name = match["file"] or match["entry"]
        name = name if node in notebooks_and_archives else _CANVAS_REPEAT.sub("", name)
        learner = Learner("Canvas", match["id"], match["name"] or "")
        uploads.append(
            _Upload(learner, node, [_with_recency(node, name, int(match["number"] or 0))])
        )
    return uploads


def _moodle_uploads(nodes: Sequence[Node]) -> Iterator[_Upload]:
    for node in nodes:
        if match := _MOODLE.fullmatch(node.name):
            is_folder = node.is_folder and not node.path and not match["file"]
            files = [*node.children.values()] if is_folder else [replace(node, name=match["file"])]
            yield _Upload(Learner("Moodle", match["id"] or "", match["name"]), node, files)


def _blackboard_uploads(nodes: Sequence[Node]) -> Iterator[_Upload]:
    found = [(node, match) for node in nodes if (match := _BLACKBOARD.fullmatch(node.name))]
    receipts = {match["head"]: _read_receipt(node) for node, match in found if not match["file"]}
    found = [
        (n, match) for n, match in found if "_attempt_" in n.name or receipts.get(match["head"])
    ]
    # A title and a username may both hold `_`, so without a receipt the title is what all share.
    shared = os.path.commonprefix([match["head"] for _, match in found])  # noqa: RUF071
    title = shared.rpartition("_")[0]
    for node, match in found:
        username = match["head"].removeprefix(f"{title}_")
        learner = receipts.get(match["head"]) or Learner("Blackboard", username, "")
        recency = int(match["date"].replace("-", ""))
        files = [_with_recency(node, match["file"], recency)] if match["file"] else []
        yield _Upload(learner, node, files, match["date"])


def _read_receipt(node: Node) -> Learner | None:
    text = node.path.read_text(encoding="utf-8", errors="replace") if node.path else ""
    match = _RECEIPT.match(text)
    return Learner("Blackboard", match["username"], match["name"]) if match else None


def _with_recency(node: Node, name: str, recency: int) -> Node:
    children = {
        key: _with_recency(child, child.name, recency) for key, child in node.children.items()
    }
    return replace(node, name=name, recency=recency, children=children)
