"""What was typed and solved in the playground, which outlives a kernel."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError

SCHEMA = 1


class Drafts:
    """One cell's view of `.progress/playground.json`. A file that cannot be read is left as it is.

    Each cell has its own draft of each item of the menu, so no cell overwrites another's. A cell
    that has none starts from the newest. Several kernels may share the file, so it is always read
    again before it is changed.
    """

    def __init__(self, folder: Path, cell: str) -> None:
        self.path, self._cell = folder / ".progress" / "playground.json", cell
        self.saved = True  # whether the last change reached the file
        self._stored: dict[str, Any] = {"schema": SCHEMA, "drafts": {}, "open": {}, "solved": []}
        self._read()

    def text(self, item: str) -> str | None:
        by_cell: dict[str, str] = self._stored["drafts"].get(item, {})
        return by_cell.get(self._cell, next(reversed(by_cell.values()), None))

    def last_open(self, first: str) -> str:
        """The item that this cell showed last, when it had started from the item `first`."""
        return str(self._stored["open"].get(f"{self._cell} {first}", first))

    @property
    def solved(self) -> list[str]:
        return list(self._stored["solved"])

    def open(self, first: str, item: str) -> None:
        with self._changing() as stored:
            stored["open"][f"{self._cell} {first}"] = item

    def keep(self, item: str, text: str) -> None:
        with self._changing() as stored:
            by_cell = stored["drafts"].setdefault(item, {})
            by_cell.pop(self._cell, None)  # so that the newest is last
            by_cell[self._cell] = text

    def solve(self, puzzle: str) -> None:
        with self._changing() as stored:
            stored["solved"] = list(dict.fromkeys([*stored["solved"], puzzle]))

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        writable = self._read()
        yield self._stored
        self.saved = False
        if writable:
            with suppress(LabkitError):  # a read-only folder must not stop the playground
                files.make_folder(self.path.parent)
                files.write(self.path, json.dumps(self._stored, indent=1))
                self.saved = True

    def _read(self) -> bool:
        """Whether the file may be written. What could not be saved stays in memory."""
        try:
            found = json.loads(self.path.read_bytes())
            texts = [text for by_cell in found["drafts"].values() for text in by_cell.values()]
            words = [*texts, *found["open"].values(), *found["solved"]]
        except FileNotFoundError:
            return True
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return False
        if found.get("schema") != SCHEMA or not all(isinstance(word, str) for word in words):
            return False
        if self.saved:
            self._stored = found
        return True
