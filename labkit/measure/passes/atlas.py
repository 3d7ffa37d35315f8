"""The atlas: for each pass and rule of the runtime, a few sentences and a graph that it acts on.

Each entry is a file in `data/atlas`, named as the runtime names the pass. Its sentences and fields
are comments at the top, so the whole file can be pasted into the playground. `docs/atlas.md`
describes the fields.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from labkit.files import bundled
from labkit.measure.levels import Level

FOLDER = bundled("data") / "atlas"


@dataclass(frozen=True)
class Entry:
    """One pass or rule, with the lowest `level` that runs it.

    Attributes:
        about: What it does, what stops it, and whether its result is portable.
        text: The example's graph, or "" if the pass cannot act on the CPU.
        config: The session keys without which it does not act.
        needs: What else it needs, such as a kind of CPU, or "".
        stop: A piece of `text`, and a replacement with which it no longer acts.
    """

    name: str
    level: Level
    about: str
    text: str
    config: Mapping[str, str]
    needs: str
    stop: tuple[str, str] | None

    @property
    def summary(self) -> str:
        """The first sentence, which says what it does."""
        return re.split(r"(?<=\.) ", self.about)[0]


@cache
def entries() -> dict[str, Entry]:
    """Every entry by name, in alphabetical order."""
    names = sorted(path.stem for path in FOLDER.glob("*.txt"))
    return {name: entry for name in names if (entry := find(name))}


@cache
def find(name: str) -> Entry | None:
    """One entry, without reading the others."""
    path = FOLDER / f"{name}.txt"
    if not name.isidentifier() or not path.is_file():
        return None
    comments, _, text = path.read_text(encoding="utf-8").partition("\n\n")
    about, _, rest = re.sub(r"(?m)^# ?", "", comments).partition("\n\n")
    fields = dict(line.split(": ", 1) for line in rest.splitlines())
    old, _, new = fields.get("stop", "").partition(" -> ")
    return Entry(
        name,
        Level.parse(fields["level"]),
        " ".join(about.split()),
        text,
        dict(pair.split("=") for pair in fields.get("config", "").split()),
        fields.get("needs", ""),
        (old, new) if old else None,
    )
