"""Writes `submission/` and its zip, and never overwrites a file that the learner has edited."""

import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from labkit import files

from . import modules
from .folder import HAND_IN

SCHEMA = 1
FOLDER, ZIP = "submission", "submission.zip"


class Writer:
    """Writes the files of a submission.

    The digest of each written file is stored in `.progress/`. If a file on disk has another
    digest, the learner has edited it, and it is kept.

    Attributes:
        states: What happened to each file, in words for the learner.
        originals: What each file held before this run first tried to write it, or None. A script
            is written once for each draft, and only the last draft is compared with this.
    """

    def __init__(self, home: Path) -> None:
        self.home, self.path = home, home / FOLDER
        self.states: dict[str, str] = {}
        self.originals: dict[str, bytes | None] = {}
        self._record = home / ".progress" / "01_submission.json"
        self._digests: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(self._record.read_bytes())
            self._digests = dict(stored["written"]) if stored["schema"] == SCHEMA else {}

    def present(self) -> list[str]:
        return [name for name in HAND_IN if (self.path / name).is_file()]

    def put(self, name: str, content: str | bytes) -> bool:
        """Write a file in `submission/`. Returns False if the learner's edit was kept instead."""
        new = content.encode(errors="replace") if isinstance(content, str) else content
        return self._put(f"{FOLDER}/{name}", new)

    def put_script(self, name: str, text: str) -> bool:
        """Like `put`, but also writes the learner's own modules that the script imports."""
        text, imported = modules.with_local_modules(text, self.home)
        written = self.put(name, text)
        for helper, content in imported.items():
            self.put(helper, content)
        return written

    def put_zip(self) -> Path:
        """Zip the five files and the modules beside them, and return the zip's path."""
        beside = (path.relative_to(self.path).as_posix() for path in self.path.rglob("*"))
        more = [n for n in beside if n.endswith(".py") or f"{FOLDER}/{n}" in self._digests]
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name in dict.fromkeys([*self.present(), *sorted(more)]):
                entry = zipfile.ZipInfo(name)  # undated, so that the same files give the same zip
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, (self.path / name).read_bytes(), zipfile.ZIP_DEFLATED)
        self._put(ZIP, content.getvalue())
        return self.home / ZIP

    def skip(self, names: Sequence[str], why: str) -> None:
        """Record why these files are not written this time."""
        for name in names:
            state = "An earlier one is kept." if (self.path / name).exists() else "Not written."
            self.states[f"{FOLDER}/{name}"] = f"{state} {why.replace('`', '')}"

    def _put(self, name: str, new: bytes) -> bool:
        path = self.home / name
        old = path.read_bytes() if path.is_file() else None
        original = self.originals.setdefault(name, old)
        if old is not None and old != new and _digest(old) != self._digests.get(name):
            kept = "Kept, because you edited it. Delete or rename it to get it from your cells."
            self.states[name] = kept
            return False
        files.make_folder(path.parent)
        files.write(path, new)
        self._digests[name] = _digest(new)
        files.make_folder(self._record.parent)
        files.write(self._record, json.dumps({"schema": SCHEMA, "written": self._digests}))
        again = "Up to date." if original == new else "Refreshed."
        self.states[name] = "Written." if original is None else again
        return True


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
