"""The box that every message of the course appears in."""

import re
from dataclasses import dataclass
from html import escape

_MARK = (
    r'<mark style="color:inherit;background:#d9534f40;border-bottom:2px solid #d9534f">\1</mark>'
)


def prose(text: str) -> str:
    """Escaped HTML in which `backticks` mark code, and » and « mark a part of that code."""

    def code(found: re.Match[str]) -> str:
        return "<code>" + re.sub("»(.*)«", _MARK, found[1]) + "</code>"

    return re.sub(r"`([^`]+)`", code, escape(text))


@dataclass(frozen=True, repr=False)
class Card:
    """A heading, then lines of prose, labelled details and a block of code, each if given.

    `more` holds labelled details that stay folded until the reader opens them.
    """

    heading: str
    lines: tuple[str, ...] = ()
    colour: str = "#3b82c4"
    details: tuple[tuple[str, str], ...] = ()
    code: str = ""
    footer: str = ""
    more: tuple[tuple[str, str], ...] = ()

    def __repr__(self) -> str:
        details = [f"  {label}: {text}" for label, text in (*self.details, *self.more)]
        return "\n".join(
            filter(None, [self.heading, *self.lines, *details, self.code, self.footer])
        )

    def _repr_html_(self) -> str:
        body = "".join(f"<div>{prose(line)}</div>" for line in self.lines)
        body += _rows(self.details)
        if self.more:
            summary = '<summary style="cursor:pointer;opacity:.8">More detail</summary>'
            body += f"<details>{summary}{_rows(self.more)}</details>"
        if self.code:
            body += f'<pre style="margin:.5em 0;background:none">{escape(self.code)}</pre>'
        if self.footer:
            body += f'<div style="opacity:.8">{prose(self.footer)}</div>'
        return (
            f'<div class="labkit-card tex2jax_ignore mathjax_ignore" style="border-left:4px solid '
            f"{self.colour};background:{self.colour}14;padding:.5em 1em;margin:.2em 0;"
            f'line-height:1.5;overflow-wrap:anywhere"><b>{escape(self.heading)}</b>{body}</div>'
        )


def _rows(details: tuple[tuple[str, str], ...]) -> str:
    return "".join(
        f'<div style="display:flex;gap:1em"><b style="flex:0 0 7em">{escape(label)}</b>'
        f"<span>{prose(text)}</span></div>"
        for label, text in details
    )
