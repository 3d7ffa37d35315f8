"""What was typed and solved in the playground, which outlives a kernel."""

from pathlib import Path

from labkit.progress_file import Progress, ProgressFile

_EMPTY: Progress = {"schema": 1, "drafts": {}, "open": {}, "solved": []}


class Drafts:
    """One cell's view of `.progress/playground.json`.

    Each cell has its own draft of each item of the menu, so no cell overwrites another's. A cell
    that has none starts from the newest.
    """

    def __init__(self, folder: Path, cell: str) -> None:
        self.path, self._cell = folder / ".progress" / "playground.json", cell
        self._file = ProgressFile(self.path, _EMPTY, _holds_only_text)

    @property
    def saved(self) -> bool:
        return self._file.saved

    def text(self, item: str) -> str | None:
        by_cell: dict[str, str] = self._file.read()["drafts"].get(item, {})
        return by_cell.get(self._cell, next(reversed(by_cell.values()), None))

    def last_open(self, first: str) -> str:
        """The item that this cell showed last, when it had started from the item `first`."""
        return str(self._file.read()["open"].get(f"{self._cell} {first}", first))

    @property
    def solved(self) -> list[str]:
        return list(self._file.read()["solved"])

    def open(self, first: str, item: str) -> None:
        self._file.change(lambda progress: progress["open"].update({f"{self._cell} {first}": item}))

    def keep(self, item: str, text: str) -> None:
        def change(progress: Progress) -> None:
            by_cell = progress["drafts"].setdefault(item, {})
            by_cell.pop(self._cell, None)  # so that the newest is last
            by_cell[self._cell] = text

        self._file.change(change)

    def solve(self, puzzle: str) -> None:
        def change(progress: Progress) -> None:
            progress["solved"] = list(dict.fromkeys([*progress["solved"], puzzle]))

        self._file.change(change)


def _holds_only_text(progress: Progress) -> bool:
    texts = [text for by_cell in progress["drafts"].values() for text in by_cell.values()]
    words = [*texts, *progress["open"].values(), *progress["solved"]]
    return all(isinstance(word, str) for word in words)
