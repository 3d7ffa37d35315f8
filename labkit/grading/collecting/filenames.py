"""Decodes file names from other people's machines, and makes them safe and unique."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

# A browser or a mail program may add an extension to a notebook's.
NOTEBOOK = re.compile(r"\.ipynb((-\d+| \(\d+\))?\.(txt|json))?$", re.IGNORECASE)
ARCHIVE = re.compile(r"\.(zip|tgz|tar((-\d+| \(\d+\))?\.(gz|bz2|xz))?)$", re.IGNORECASE)
RESERVED = ("grades.csv", "grades.partial.csv", "exercises.csv", "gradebook.csv", "class.html")
MAX_BYTES = 120  # of one part of a name; most file systems allow 255

_FORBIDDEN = '/\\<>:"|?*' if os.name == "nt" else "/\\"
# Each encoding to try, with a pattern that the decoded name must contain. Keep the order: grades
# are stored under the names that it gave in release 0.1.0.
_ENCODINGS = (
    ("utf-8", ""),
    ("euc_kr", "[가-힣]{2}"),
    ("cp932", "[ぁ-ヿ一-鿿]{2}"),
    ("cp949", "[가-힣]{2}"),
)


def decode_zip_name(name: bytes, chosen: str | None) -> tuple[str, str]:
    """A name in a zip that records no encoding, and the encoding that it was read in."""
    for encoding, word in [(chosen, "")] if chosen else _ENCODINGS:
        with suppress(UnicodeDecodeError):
            if re.search(word, text := name.decode(encoding)):
                return text, encoding
    return name.decode("cp437"), "cp437"


def stem(name: str) -> str:
    """A name without the extension of a notebook or an archive."""
    return ARCHIVE.sub("", NOTEBOOK.sub("", name)) or name


def is_safe(name: str) -> bool:
    """Whether a name from an archive can be one part of a path here."""
    return len(name.encode()) < 255 and not set(name) & {"\0", *_FORBIDDEN}


def decode_name(name: str) -> str:
    """A name from the file system, whatever the locale. macOS stores Hangul decomposed."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def disk_name(name: str) -> str:
    """A name that the file system accepts even if the locale cannot encode it."""
    return name if os.name == "nt" else os.fsdecode(name.encode(errors="replace"))


def escape_formulas(text: str) -> str:
    """Text that a spreadsheet does not take for a formula, even if it splits at semicolons."""
    return re.sub(r"(^|;)(?=\s*[=+@-])", r"\1'", text)


def unique_names(locations: Sequence[Sequence[str]]) -> list[str]:
    """A name for each path: its last part, with as much more as it takes to tell them apart.

    Each is both a cell of the CSV and a folder of results, so it is safe as either.
    """
    choices = [_candidate_names(location) for location in locations]
    # The extension is tried before the folders above, and dropped again if it does not help.
    counts = Counter(name.casefold() for names in choices for name in set(names))
    counts.update(RESERVED)
    chosen: list[str] = []
    taken = set(RESERVED)
    for names in choices:
        name = base = next((name for name in names if counts[name.casefold()] == 1), names[0])
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{base} ({number})"
        taken.add(name.casefold())
        chosen.append(name)
    return chosen


def _candidate_names(location: Sequence[str]) -> list[str]:
    stems = [_safe_part(stem(part)) for part in location]
    full_names = [_safe_part(part) for part in location]
    lengths = range(1, len(location) + 1)
    return [escape_formulas("/".join(parts[-n:])) for n in lengths for parts in (stems, full_names)]


def _safe_part(name: str) -> str:
    name = "".join(c if c.isprintable() and c not in _FORBIDDEN else "_" for c in name)
    name = name.encode()[:MAX_BYTES].decode(errors="ignore").strip().rstrip(".")
    return name if name and name.casefold() not in ("results.json", "feedback.html") else f"_{name}"
