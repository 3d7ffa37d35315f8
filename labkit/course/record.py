"""A learner's predictions and hints, kept beside the notebook so that they outlive a kernel."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError

SCHEMA = 1


class Record:
    """`.progress/<lab>.json`. A file that this release cannot read is left as it is."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stored: dict[str, Any] = {
            "schema": SCHEMA,
            "predictions": {},
            "revealed": [],
            "hints": {},
        }
        self.writable = not path.exists()
        with suppress(OSError, ValueError, TypeError, KeyError):
            found = json.loads(path.read_bytes())
            if found["schema"] == SCHEMA and all(
                type(found[k]) is type(v) for k, v in self.stored.items()
            ):
                self.stored, self.writable = found, True

    def prediction(self, name: str) -> str | None:
        choice = self.stored["predictions"].get(name)
        return choice if isinstance(choice, str) else None

    def revealed(self, name: str) -> bool:
        return name in self.stored["revealed"]

    def predict(self, name: str, choice: str) -> None:
        """A prediction can be changed until its outcome has been seen."""
        if not self.revealed(name):
            self.stored["predictions"][name] = choice
            self._save()

    def reveal(self, name: str) -> None:
        if not self.revealed(name):
            self.stored["revealed"].append(name)
            self._save()

    def hints_seen(self, name: str) -> int:
        count = self.stored["hints"].get(name)
        return count if isinstance(count, int) else 0

    def saw_hints(self, name: str, count: int) -> None:
        self.stored["hints"][name] = count
        self._save()

    def _save(self) -> None:
        if self.writable:
            with suppress(LabkitError):  # a read-only folder must not stop a lesson
                files.make_folder(self.path.parent)
                files.write(self.path, json.dumps(self.stored, indent=1))
