"""Reads folders, zips and tar archives into one kind of tree, within limits on size."""

import os
import re
import stat
import tarfile
import time
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO

from labkit.errors import LabkitError, one_line
from labkit.grading.collecting.filenames import ARCHIVE, decode_name, decode_zip_name

Location = tuple[str, ...]  # the parts of a path, which may continue inside an archive

MB = 2**20
MAX_FILE = 50 * MB
MAX_ZIP = 500 * MB  # what one archive unpacks to, and the size of an archive inside it
MAX_TOTAL = 4000 * MB  # the same, with all the archives inside it
MAX_MEMBERS = 10_000
MAX_NESTING = 3
MAX_DEPTH = 16

_IGNORED = re.compile(r"\..*|__MACOSX|__pycache__|node_modules|venv|site-packages|_bundled")
_UTF8_NAME = 0x800


@dataclass
class Node:
    """A file that is at `path`, or a folder of `children`. An archive is both.

    `problem` says why it cannot be read. `recency` is higher for a file that was handed in later.
    """

    name: str
    path: Path | None = None
    is_folder: bool = False
    children: dict[str, "Node"] = field(default_factory=dict)
    problem: str = ""
    recency: int = 0

    def files(self, location: Location = ()) -> Iterator[tuple[Location, "Node"]]:
        """Each file at or under this node, which is at `location`."""
        if not self.is_folder:
            yield location, self
        for child in self.children.values():
            yield from child.files((*location, child.name))


@dataclass(frozen=True)
class _Member:
    """An entry of a zip or a tar archive. A folder has no `open`."""

    name: str
    size: int = 0
    modified: float = 0
    open: Callable[[], IO[bytes] | None] | None = None
    problem: str = ""


class TreeReader:
    """Reads a path into a tree of nodes.

    Args:
        is_lab_file: Says which names are unpacked first if an archive is over a limit.
        scratch: Where archives are unpacked. Each file gets a number for its name, so that no name
            in an archive can lead outside this folder.
        skip: Folders that are not read.
        encoding: The encoding of names, for archives that do not record one. Without it the
            encoding is guessed, and `assumed_encodings[encoding][archive]` gets an example name.
    """

    def __init__(
        self,
        is_lab_file: Callable[[str], bool],
        scratch: Path,
        skip: Collection[Path],
        encoding: str | None = None,
    ) -> None:
        self._is_lab_file = is_lab_file
        self._scratch_paths = (scratch / str(number) for number in count())
        self._skip = skip
        self._encoding = encoding
        self._bytes_left = 0
        self.assumed_encodings: dict[str, dict[str, str]] = {}

    def read(self, path: Path, depth: int = 0) -> Node:
        name = decode_name(path.name)
        try:
            if not path.is_dir():
                self._bytes_left = MAX_TOTAL
                return self._read_file(name, path, path.stat().st_mtime, 0)
            node = Node(name, is_folder=True)
            for entry in sorted(path.iterdir()) if depth < MAX_DEPTH else ():
                # A teacher may gather links to the learners' folders; a learner's are not followed.
                if (depth and entry.is_symlink()) or _IGNORED.fullmatch(entry.name):
                    continue
                if entry.is_file() or (entry.is_dir() and entry.resolve() not in self._skip):
                    node.children[entry.name] = self.read(entry, depth + 1)
        except (OSError, RuntimeError) as error:
            problem = f"{name} cannot be read ({one_line(error, 200)})."
            return Node(name, is_folder=os.path.isdir(path), problem=problem)  # noqa: PTH112
        return node

    def _read_file(self, name: str, path: Path, modified: float, nesting: int) -> Node:
        if not ARCHIVE.search(name):
            # In minutes, so that files which were copied together are equally old.
            node = Node(name, path, recency=int(modified // 60))
            return node if path.stat().st_size <= MAX_FILE else _too_large(name, MAX_FILE)
        if nesting >= MAX_NESTING:
            return Node(name, problem=f"{name} is inside {nesting} other zips; zip the work once.")
        root = Node(name, path, is_folder=True)
        try:
            if name.lower().endswith(".zip"):
                with zipfile.ZipFile(path) as zipped:
                    return self._unpack(root, self._zip_members(name, zipped), nesting)
            with tarfile.open(path, encoding=self._encoding or "utf-8", errors="replace") as tar:
                return self._unpack(root, _tar_members(tar), nesting)
        except LabkitError:
            raise
        except Exception as error:  # damage surfaces as errors of many kinds
            return Node(name, problem=f"{name} is damaged ({one_line(error, 200)}); zip it again.")

    def _zip_members(self, archive_name: str, archive: zipfile.ZipFile) -> Iterator[_Member]:
        for info in archive.infolist():
            name, raw = info.filename, info.orig_filename
            # Python 3.12 and later may have found the real name in an extra field.
            unmarked = not info.flag_bits & _UTF8_NAME and name == raw.replace(os.sep, "/")
            if unmarked and not name.isascii():
                name, encoding = decode_zip_name(raw.encode("cp437"), self._encoding)
                if encoding != self._encoding:
                    self.assumed_encodings.setdefault(encoding, {}).setdefault(archive_name, name)
            problem = ""
            # zipfile stops at the declared size, but only deflate is unpacked in bounded pieces.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                problem = "is packed in an unusual way; use an ordinary zip."
            elif info.flag_bits & 1:
                problem = "needs a password; zip it without one."
            if name.endswith(("/", "\\")):
                yield _Member(name)
            elif not stat.S_ISLNK(info.external_attr >> 16):
                modified = time.mktime((*info.date_time, 0, 0, -1))
                yield _Member(name, info.file_size, modified, partial(archive.open, info), problem)

    def _unpack(self, root: Node, members: Iterator[_Member], nesting: int) -> Node:
        found = []
        for member in members:
            parts = re.split(r"[/\\]", unicodedata.normalize("NFC", member.name))
            parts = [part for part in parts if part not in ("", ".", "..")]
            if parts and len(parts) <= MAX_DEPTH and not any(map(_IGNORED.fullmatch, parts)):
                folder = root
                for part in parts[:-1] if member.open else parts:
                    folder = folder.children.setdefault(part, Node(part, is_folder=True))
                if member.open:
                    found.append((member, folder, parts[-1]))
        if sum(self._is_lab_file(name) for *_, name in found) > MAX_MEMBERS:
            problem = f"{root.name} holds over {MAX_MEMBERS} files; hand in fewer."
            return Node(root.name, problem=problem)
        # Smallest first, so that if space runs out, only the owner of a huge file loses it.
        room, chosen = MAX_ZIP, set[_Member]()
        for member, folder, name in sorted(
            found, key=lambda f: (not self._is_lab_file(f[2]), f[0].size)
        ):
            limit = min(MAX_ZIP if ARCHIVE.search(name) else MAX_FILE, room, self._bytes_left)
            if member.size > limit or len(chosen) >= MAX_MEMBERS:
                folder.children[name] = _too_large(name, limit)
            else:
                room -= member.size
                self._bytes_left -= member.size
                chosen.add(member)
        for member, folder, name in found:  # a compressed tar can be read quickly only in order
            if member in chosen:
                folder.children[name] = self._extract(member, name, nesting)
        return root

    def _extract(self, member: _Member, name: str, nesting: int) -> Node:
        if member.problem:
            return Node(name, problem=f"{name} {member.problem}")
        path = next(self._scratch_paths)
        try:
            with path.open("wb") as copy:
                copy.writelines(_read_chunks(member))
        except _DamagedArchiveError as error:
            return Node(name, problem=f"{name} is damaged ({error}); zip it again.")
        except OSError as error:
            raise LabkitError(
                f"{name} cannot be unpacked in {path.parent} ({error.strerror}); free some space "
                "there, or set TMPDIR to another folder."
            ) from None
        return self._read_file(name, path, member.modified, nesting + 1)


class _DamagedArchiveError(Exception):
    """Reading a member failed. It is kept apart from a failure to write, which is our fault."""


def _read_chunks(member: _Member) -> Iterator[bytes]:
    try:
        source = member.open and member.open()
        while source and (chunk := source.read(MB)):
            yield chunk
    except Exception as error:
        raise _DamagedArchiveError(one_line(error, 200)) from None


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    for number, info in enumerate(archive):
        if info.offset_data + info.size > MAX_TOTAL or number > 100 * MAX_MEMBERS:
            raise ValueError("it unpacks to too much")  # even skipping a member decompresses it
        if info.isdir():
            yield _Member(info.name)
        elif info.isfile():
            yield _Member(info.name, info.size, info.mtime, partial(archive.extractfile, info))


def _too_large(name: str, limit: int) -> Node:
    return Node(name, problem=f"{name} is over the limit of {limit // MB} MB; hand in less.")
