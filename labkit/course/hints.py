"""How many hints to show, so that running a notebook again uses none up."""

from collections import Counter

from labkit.course.record import Record
from labkit.kernel import running_cell


class Hints:
    """Asking for another hint is running the same cell twice in a row, or writing a new cell.

    Run All does neither: it comes to each old cell once, from another.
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
            if not again:  # after a restart every cell looks new, but its hint was seen before
                count = max(seen, self._asked[exercise])
            cells[cell] = run
        self._record.saw_hints(exercise, count)
        return count
