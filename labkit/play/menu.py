"""What the playground can open: the learner's own graph, the puzzles and the atlas's examples."""

import difflib
import hashlib
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.passes.atlas import entries
from labkit.play.answer import Edit
from labkit.play.puzzles import puzzles

_FIRST_EXAMPLE = "EliminateIdentity"  # a simple one; the rest keep the order of the atlas


@dataclass(frozen=True)
class Item:
    """One entry of the menu. `about` is a puzzle's goal, or what an example's pass does."""

    kind: Literal["own", "puzzle", "example"]
    name: str
    title: str
    text: str
    level: Level = Level.ALL
    about: str = ""
    hint: str = ""

    def edit(self, text: str, disabled: Sequence[str] = ()) -> Edit:
        return Edit(text, tuple(disabled), self.name)


def own_item(text: str | None = None) -> Item:
    """It is named after its first text, so that edits of one text never replace another's."""
    if text is None:
        text = Path(__file__).with_name("first_graph.txt").read_text(encoding="utf-8")
    text = textwrap.dedent(text.replace("\r\n", "\n")).strip("\n") + "\n"
    return Item("own", digest(text), "Your graph", text)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


@cache
def bundled_items() -> dict[str, Item]:
    items = [
        Item(
            "puzzle",
            name,
            f"{n}. {puzzle.title}",
            puzzle.text,
            puzzle.level,
            puzzle.task,
            puzzle.hint,
        )
        for n, (name, puzzle) in enumerate(puzzles().items(), 1)
    ]
    for name, entry in sorted(entries().items(), key=lambda pair: pair[0] != _FIRST_EXAMPLE):
        if entry.text:
            about = [entry.about]
            about += [f"It needs {entry.needs}."] if entry.needs else []
            about += [f"The session sets `{key}={value}`." for key, value in entry.config.items()]
            stop = (
                "To prevent this pass, change `{}` to `{}`.".format(*entry.stop)
                if entry.stop
                else ""
            )
            words = " ".join(about)
            items.append(Item("example", name, name, entry.text, entry.level, words, stop))
    return {item.name: item for item in items}


def first_item(text: str | None) -> Item:
    """What `playground(text)` opens. One word is a name, since no graph is that short."""
    if text is None or not re.fullmatch(r"[\w-]+", text):
        return own_item(text)
    if text in bundled_items():
        return bundled_items()[text]
    if text in entries():
        raise LabkitError(f"{text} has no example. {entries()[text].about}")
    close = difflib.get_close_matches(text, bundled_items(), 1)
    advice = f"try {close[0]!r}" if close else "`labkit.playground()` has them all in its menu"
    raise LabkitError(f"No example or puzzle is named {text!r}; {advice}.")
