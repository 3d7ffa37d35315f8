"""Resets global state that a wrong answer changed.

Examples are an attribute set on the SessionOptions class itself, and a lesson's model file that was
overwritten. Such a change would make right code fail later, for no reason that the learner can see.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import onnxruntime as ort

from labkit import files
from labkit.errors import InputError

# Setting a field on the class itself replaces the field for every object, until Python restarts.
_FIELDS = {
    (kind, name): field
    for kind in (ort.SessionOptions, ort.RunOptions)
    for name, field in vars(kind).items()
    if isinstance(field, property)
}
_protected: dict[Path, bytes] = {}


@dataclass(frozen=True)
class Damage:
    """One change that was undone, and the mistake behind it, as sentences for the learner."""

    what: str
    cause: str


def protect(path: Path) -> None:
    """Remember one of a lesson's own files, which later steps need as it is now."""
    _protected[path.absolute()] = path.read_bytes()


def undo_damage() -> list[Damage]:
    """Put back the runtime's classes and the protected files, and say which had changed."""
    return [*_restore_classes(), *_restore_files()]


def _restore_classes() -> list[Damage]:
    changed = [key for key, field in _FIELDS.items() if vars(key[0]).get(key[1]) is not field]
    for kind, name in changed:
        setattr(kind, name, _FIELDS[kind, name])
    return [
        Damage(
            f"Your code changed the class `ort.{name}` itself. labkit has put it back.",
            f"The brackets are missing. Write `ort.{name}()`, which makes options of your own.",
        )
        for name in dict.fromkeys(kind.__name__ for kind, _ in changed)
    ]


def _restore_files() -> list[Damage]:
    found = []
    for path, content in _protected.items():
        with suppress(OSError, InputError):  # deleting one is a choice, and not a mistake
            if path.read_bytes() != content:
                files.write(path, content)
                what = f"Your code wrote over the lesson's `{path.name}`. labkit has put it back."
                found.append(Damage(what, "A model is saved under the path that it was read from."))
    return found
