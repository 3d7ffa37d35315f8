"""The words inside the pictures, in each language that the report has."""

import tomllib
from functools import cache

from labkit.views.theme import asset


@cache
def _table() -> dict[str, dict[str, str]]:
    return tomllib.loads(asset("wording.toml"))


def translate(lang: str, key: str, **values: object) -> str:
    """The text for `key` with `values` filled in. An unknown language falls back to English."""
    return _table().get(lang, _table()["en"])[key].format_map(values)


def node_count(count: int, lang: str = "en") -> str:
    return translate(lang, "one" if count == 1 else "count", count=f"{count:,}")
