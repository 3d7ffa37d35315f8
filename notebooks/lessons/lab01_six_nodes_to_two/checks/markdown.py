"""The checks on the Markdown report's text, which may come from a notebook or a folder."""

import re
import unicodedata
from collections.abc import Sequence

from labkit.course import Level, Study, Wrong
from labkit.report.wording import HEADINGS

from .claims import check_opening

NUMBER_WORDS = {
    5: "five|다섯|五",
    6: "six|여섯|六",
    7: "seven|일곱|七",
    8: "eight|여덟|八",
    9: "nine|아홉|九",
    10: "ten|열 ?개|十",
}


def normalised(text: str) -> str:
    """The text in Unicode's NFKC form, without invisible characters, and with plain line ends."""
    visible = re.sub("[\ufeff\u200b\x1a]", "", text)
    return "\n".join(unicodedata.normalize("NFKC", visible).splitlines())


def missing_headings(text: str) -> list[str]:
    """The headings that the text lacks, in the language in which it lacks the fewest."""
    return [f"## {heading}" for heading, body in _sections(text).items() if body is None]


def sections(text: str) -> list[str]:
    """The text under each of the four headings, in the contract's order; "" if one is missing."""
    return [body or "" for body in _sections(text).values()]


def _sections(text: str) -> dict[str, str | None]:
    _, *parts = re.split(r"^ *##[ \t]+(.*)", text, flags=re.MULTILINE)
    bodies = {
        _heading_key(line): body.strip() for line, body in zip(parts[::2], parts[1::2], strict=True)
    }
    languages = (
        {h: bodies.get(_heading_key(h)) for h in headings} for headings in HEADINGS.values()
    )
    return min(languages, key=lambda found: list(found.values()).count(None))


def _heading_key(heading: str) -> str:
    """A heading without its case, numbering, emphasis and final punctuation."""
    number = r"(?:(?:section|part|step|q) ?)?\d[\d.]*|(?:[a-d]|i{1,3}|iv|[一二三四가나다라])[.)、:]"
    unnumbered = re.sub(rf"^[\W_]*(?:{number})", "", heading.casefold())
    return re.sub(r"[\W_]", "", unnumbered)


def check_markdown(text: str, study: Study, given: str) -> None:
    if missing := missing_headings(text):
        raise Wrong(
            "The Markdown report lacks a heading.",
            expected=", ".join(missing),
            got=", ".join(re.findall(r"^#.*", text, re.MULTILINE)) or "no headings",
        )
    # A Constant node becomes an initializer on loading, so "before" has two fair readings.
    before = (len(study.model.graph.nodes), len(study.at(Level.DISABLE_ALL).graph.nodes))
    check_count(text, before, "before", given)
    for domain in study.portability.nondefault_domains:
        if not re.search(rf"{re.escape(domain)}(?!\.?[a-z])", _body(text)):
            message = "The Markdown report should name each non-standard domain that remains."
            raise Wrong(message, given=given, expected=domain, got=sections(text)[3])
    portable = study.portability.portable
    check_opening(sections(text)[3], portable, "whether the file can be moved", given)


def _body(text: str) -> str:
    return re.sub(r"^ *## .*|\\", "", text, flags=re.MULTILINE)


def check_count(text: str, counts: Sequence[int], when: str, given: str) -> None:
    """Require one of `counts` in the text, as a word or a number. The 6 in 1e-6 does not count."""
    words = "|".join(filter(None, [*map(str, counts), *map(NUMBER_WORDS.get, counts)]))
    if not re.search(rf"(?<![a-z\d.])(?<!\de[-+])({words})(?![a-z\d]|\.\d)", _body(text), re.I):
        raise Wrong(
            f"The Markdown report should say how many nodes there were {when} optimisation.",
            given=given,
            expected=counts[0],
            got=sections(text)[0],
        )
