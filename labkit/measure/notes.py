"""Findings as a key and its values, so that a report can state them in any language."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@cache
def _table(name: str) -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def english() -> dict[str, str]:
    return _table("notes.toml")


@dataclass(frozen=True)
class Note:
    """One sentence about a model. `str()` gives it in English."""

    key: str
    values: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return english()[self.key].format_map(dict(self.values))


def note(key: str, **values: object) -> Note:
    return Note(key, tuple((name, str(value)) for name, value in values.items()))


def explain_pass(name: str) -> str:
    """What a pass does, in a sentence."""
    from labkit.measure.passes.atlas import find  # here, since few commands explain a pass

    stages = _table("stages.toml")
    return entry.summary if (entry := find(name)) else stages.get(name, stages["unknown"])
