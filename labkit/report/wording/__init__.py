"""The report's sentences in each language. A language is one TOML file in this folder."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from labkit.errors import LabkitError
from labkit.measure.notes import Note, english

LANGUAGES = tuple(sorted(path.stem for path in Path(__file__).parent.glob("*.toml")))


@cache
def wording(lang: str) -> dict[str, Any]:
    if lang not in LANGUAGES:
        raise LabkitError(f"There is no report in {lang!r}; use one of {', '.join(LANGUAGES)}.")
    return tomllib.loads(Path(__file__).with_name(f"{lang}.toml").read_text(encoding="utf-8"))


# Language: the four section headings, without their `## `. Graders match them exactly.
HEADINGS: dict[str, tuple[str, ...]] = {
    lang: tuple(wording(lang)["headings"]) for lang in LANGUAGES
}


def say(lang: str, key: str, **values: object) -> str:
    return str(wording(lang)["report"][key].format_map(values))


def translate(lang: str, note: Note) -> str:
    return str(wording(lang).get("notes", english())[note.key].format_map(dict(note.values)))
