"""A learner's progress: the predictions made and the hints seen, which outlive a kernel."""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError
from labkit.kernel import running_cell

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


class Hints:
    """Decides how many hints to show, so that running the whole notebook again uses none up.

    A learner asks for one more hint by running the same cell twice in a row, or by writing a new
    cell. Run All does neither, because it reaches each old cell once, from another cell.
    """

    def __init__(self, record: Record) -> None:
        self._record = record
        self._last_runs: dict[str, dict[str, int]] = {}  # by exercise, then by cell
        self._asked = Counter[str]()  # since this kernel started

    def to_show(self, exercise: str) -> int:
        seen = self._record.hints_seen(exercise)
        count = seen + 1
        if running := running_cell():
            cell, run = running
            cells = self._last_runs.setdefault(exercise, {})
            again = cells.get(cell) in (run, run - 1)
            if again or cell not in cells:
                self._asked[exercise] += 1
            if not again:  # after a restart, every cell looks new although its hint was seen
                count = max(seen, self._asked[exercise])
            cells[cell] = run
        self._record.saw_hints(exercise, count)
        return count
