"""A learner's progress: the predictions made and the hints seen, which outlive a kernel."""

from collections import Counter
from pathlib import Path

from labkit.kernel import running_cell
from labkit.progress_file import Progress, ProgressFile

_EMPTY: Progress = {"schema": 1, "predictions": {}, "revealed": [], "hints": {}}


class Record:
    """`.progress/<lab>.json`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = ProgressFile(path, _EMPTY)

    def prediction(self, name: str) -> str | None:
        choice = self._file.read()["predictions"].get(name)
        return choice if isinstance(choice, str) else None

    def revealed(self, name: str) -> bool:
        return name in self._file.read()["revealed"]

    def predict(self, name: str, choice: str) -> None:
        """A prediction can be changed until its outcome has been seen."""
        if not self.revealed(name):
            self._file.change(lambda progress: progress["predictions"].update({name: choice}))

    def reveal(self, name: str) -> None:
        if not self.revealed(name):
            self._file.change(lambda progress: progress["revealed"].append(name))

    def hints_seen(self, name: str) -> int:
        count = self._file.read()["hints"].get(name)
        return count if isinstance(count, int) else 0

    def saw_hints(self, name: str, count: int) -> None:
        if count > self.hints_seen(name):
            self._file.change(lambda progress: progress["hints"].update({name: count}))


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
