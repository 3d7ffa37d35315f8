"""A JSON file in `.progress/`, which keeps what a learner did from one kernel to the next."""

import copy
import json
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit import files
from labkit.errors import LabkitError

Progress = dict[str, Any]
Change = Callable[[Progress], object]

# The changes that could not be written, by file. They still count until the kernel stops.
_unsaved = defaultdict[Path, list[Change]](list)
_changing = threading.Lock()  # the playground also saves from its own threads


@dataclass(frozen=True)
class ProgressFile:
    """It is read again for each use, because other cells and kernels also change it.

    A file that this release cannot read is left as it is. To be read, it must have the `schema` of
    `empty`, a value of the same type for each key of `empty`, and be `valid`.
    """

    path: Path
    empty: Progress
    valid: Callable[[Progress], bool] = bool

    @property
    def saved(self) -> bool:
        """Whether every change so far has reached the file."""
        return not _unsaved[self.path]

    def read(self) -> Progress:
        return self._read()[0]

    def change(self, change: Change) -> None:
        with _changing:
            _unsaved[self.path].append(change)
            progress, writable = self._read()
            if writable:
                with suppress(LabkitError):  # a read-only folder must not stop a learner
                    files.make_folder(self.path.parent)
                    files.write(self.path, json.dumps(progress, indent=1))
                    _unsaved[self.path].clear()

    def _read(self) -> tuple[Progress, bool]:
        """The progress so far, and whether it may replace the file."""
        progress, writable = copy.deepcopy(self.empty), False
        try:
            found = json.loads(self.path.read_bytes())
            same_types = all(type(found[key]) is type(value) for key, value in progress.items())
            if found["schema"] == progress["schema"] and same_types and self.valid(found):
                progress, writable = found, True
        except FileNotFoundError:
            writable = True
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            pass
        for change in _unsaved[self.path]:
            change(progress)
        return progress, writable
