"""The forms in which names and ids are compared, in any script."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


def normalise(text: str) -> str:
    """Without case, width or Latin accents, which platforms drop from file names."""
    letters = re.sub("[\u0300-\u036f\u200b-\u200f'’]", "", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", letters).casefold()


@lru_cache(maxsize=2**14)
def words(text: str) -> tuple[str, ...]:
    """Runs of letters, digits and combining marks. Thai and Hindi write vowels as such marks."""
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in normalise(text))
    return tuple("".join(kept).split())


def key(text: str) -> str:
    """A name without spaces or punctuation, which Canvas removes."""
    return "".join(words(text))


def id_key(text: str) -> str:
    """A spreadsheet drops a number's leading zeros, and may add `.0`."""
    return re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", normalise(text).strip())


def rotations(name: Sequence[str]) -> set[str]:
    """The keys of a name, whose family name may come first or last."""
    return {"".join([*name[n:], *name[:n]]) for n in range(len(name))}


def script(text: str) -> str:
    """The writing system of the first letter, such as `LATIN` or `THAI`."""
    return next((unicodedata.name(c, "").partition(" ")[0] for c in key(text) if c.isalpha()), "")
