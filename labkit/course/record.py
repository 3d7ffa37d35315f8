"""A learner's progress: the predictions made and the hints seen, which outlive a kernel."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError
from labkit.kernel import running_cell

SCHEMA = 1
Progress = dict[str, Any]
# The changes that could not be written, by file. They still count until the kernel stops.
_unsaved = defaultdict[Path, list[Callable[[Progress], object]]](list)


class Record:
    """`.progress/<lab>.json`. A file that this release cannot read is left as it is.

    The file is read again for each use, because other `lab` objects and kernels also change it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def prediction(self, name: str) -> str | None:
        choice = self._read()[0]["predictions"].get(name)
        return choice if isinstance(choice, str) else None

    def revealed(self, name: str) -> bool:
        return name in self._read()[0]["revealed"]

    def predict(self, name: str, choice: str) -> None:
        """A prediction can be changed until its outcome has been seen."""
        if not self.revealed(name):
            self._change(lambda progress: progress["predictions"].update({name: choice}))

    def reveal(self, name: str) -> None:
        if not self.revealed(name):
            self._change(lambda progress: progress["revealed"].append(name))

    def hints_seen(self, name: str) -> int:
        count = self._read()[0]["hints"].get(name)
        return count if isinstance(count, int) else 0

    def saw_hints(self, name: str, count: int) -> None:
        if count > self.hints_seen(name):
            self._change(lambda progress: progress["hints"].update({name: count}))

    def _read(self) -> tuple[Progress, bool]:
        """The progress so far, and whether it may replace the file."""
        progress: Progress = {"schema": SCHEMA, "predictions": {}, "revealed": [], "hints": {}}
        writable = not self.path.exists()
        with suppress(OSError, ValueError, TypeError, KeyError):
            found = json.loads(self.path.read_bytes())
            same_types = all(type(found[key]) is type(empty) for key, empty in progress.items())
            if found["schema"] == SCHEMA and same_types:
                progress, writable = found, True
        for change in _unsaved[self.path]:
            change(progress)
        return progress, writable

    def _change(self, change: Callable[[Progress], object]) -> None:
        _unsaved[self.path].append(change)
        progress, writable = self._read()
        if writable:
            with suppress(LabkitError):  # a read-only folder must not stop a lesson
                files.make_folder(self.path.parent)
                files.write(self.path, json.dumps(progress, indent=1))
                _unsaved[self.path].clear()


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
