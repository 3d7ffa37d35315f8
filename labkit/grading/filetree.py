"""Folders and zips as one kind of tree. A zip is unpacked within limits, under names of ours."""

import os
import re
import stat
import unicodedata
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from labkit.errors import one_line
from labkit.grading.filenames import decoded, readable

__all__ = ["Node", "Reader"]

MB = 2**20
MAX_FILE = 50 * MB
MAX_ZIP = 500 * MB  # what one zip unpacks to, and the size of a zip inside it
MAX_TOTAL = 4000 * MB  # the same, with all the zips inside it
MAX_MEMBERS = 10_000
MAX_NESTING = 3
MAX_DEPTH = 16

_CLUTTER = re.compile(r"\..*|__MACOSX|__pycache__|node_modules|venv|site-packages|_bundled")
_UTF8_NAME = 0x800


@dataclass
class Node:
    """A file that is at `path`, or else a folder or zip of `children`, or else a `problem`."""

    name: str
    path: Path | None = None
    children: dict[str, "Node"] = field(default_factory=dict)
    problem: str = ""

    @property
    def is_zip(self) -> bool:
        return self.name.lower().endswith(".zip")


class Reader:
    """Reads the files whose names are `wanted`, leaving out the folders in `skip`.

    No name from a zip reaches the disk, so none can lead out of `scratch`.
    """

    def __init__(self, wanted: Callable[[str], bool], scratch: Path, skip: Collection[Path]):
        self._wanted = wanted
        self._places = (scratch / str(number) for number in count())
        self._skip = skip
        self._room = 0

    def read(self, path: Path, name: str, depth: int = 0) -> Node:
        try:
            if not path.is_dir():
                self._room = MAX_TOTAL
                return self._file(name, path, 0)
            node = Node(name)
            for entry in sorted(path.iterdir()) if depth < MAX_DEPTH else ():
                # A teacher may gather links to the learners' folders; a learner's are not followed.
                if (depth and entry.is_symlink()) or _CLUTTER.fullmatch(entry.name):
                    continue
                inner = readable(entry.name)
                useful = entry.is_dir() or (entry.is_file() and self._wanted(inner))
                if useful and entry.resolve() not in self._skip:
                    node.children[entry.name] = self.read(entry, inner, depth + 1)
        except (OSError, RuntimeError) as error:
            return Node(name, problem=f"{name} cannot be read ({one_line(error, 200)}).")
        return node

    def _file(self, name: str, path: Path, nesting: int) -> Node:
        node = Node(name, path)
        if not node.is_zip:
            return node if path.stat().st_size <= MAX_FILE else _too_large(name, MAX_FILE)
        if nesting >= MAX_NESTING:
            return Node(name, problem=f"{name} is inside {nesting} other zips; zip the work once.")
        try:
            with zipfile.ZipFile(path) as archive:
                return self._unpack(name, archive, nesting)
        except Exception as error:  # damage surfaces as errors of many kinds
            return _damaged(name, error)

    def _unpack(self, name: str, archive: zipfile.ZipFile, nesting: int) -> Node:
        root = Node(name)
        members = []
        for info in archive.infolist():
            parts = _parts(info)
            if parts and len(parts) <= MAX_DEPTH and not any(map(_CLUTTER.fullmatch, parts)):
                folder = root
                for part in parts if info.is_dir() else parts[:-1]:
                    folder = folder.children.setdefault(part, Node(part))
                is_file = not info.is_dir() and not stat.S_ISLNK(info.external_attr >> 16)
                if is_file and self._wanted(parts[-1]):
                    members.append((info, folder, parts[-1]))
        if len(members) > MAX_MEMBERS:
            return Node(name, problem=f"{name} holds over {MAX_MEMBERS} files; hand in fewer.")
        room = MAX_ZIP
        # Smallest first: if the room runs out, the cost falls on whoever took it.
        for info, folder, inner in sorted(members, key=lambda member: member[0].file_size):
            limit = min(MAX_ZIP if Node(inner).is_zip else MAX_FILE, room, self._room)
            if info.file_size > limit:
                folder.children[inner] = _too_large(inner, limit)
                continue
            room -= info.file_size
            self._room -= info.file_size
            folder.children[inner] = self._extract(archive, info, inner, nesting)
        return root

    def _extract(
        self, archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str, nesting: int
    ) -> Node:
        # zipfile stops at the declared size, but only deflate is also unpacked in bounded pieces.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return Node(name, problem=f"{name} is packed in an unusual way; use an ordinary zip.")
        if info.flag_bits & 1:
            return Node(name, problem=f"{name} needs a password; zip it without one.")
        path = next(self._places)
        with path.open("wb") as copy:
            try:
                with archive.open(info) as member:
                    while piece := member.read(MB):
                        copy.write(piece)
            except Exception as error:
                return _damaged(name, error)
        return self._file(name, path, nesting + 1)


def _parts(info: zipfile.ZipInfo) -> list[str]:
    name = info.filename
    # Python 3.12 and later may have found the real name in an extra field.
    if not info.flag_bits & _UTF8_NAME and name == info.orig_filename.replace(os.sep, "/"):
        name = decoded(info.orig_filename.encode("cp437"))
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", name))
    return [part for part in parts if part not in ("", ".", "..")]


def _too_large(name: str, limit: int) -> Node:
    return Node(name, problem=f"{name} is over the limit of {limit // MB} MB; hand in less.")


def _damaged(name: str, error: Exception) -> Node:
    return Node(name, problem=f"{name} is damaged ({one_line(error, 200)}); zip it again.")
