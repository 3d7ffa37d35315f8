"""Turning results into text: strict JSON, escaped Markdown, and small tables."""

import json
import math
import re
import shutil
import sys
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from labkit.errors import one_line

MAX_WIDTH = 100  # of a wrapped line


def tally(names: Iterable[str]) -> str:
    """`Conv x3, Relu`: names with their counts, in order of first appearance."""
    return ", ".join(f"{name} x{n}" if n > 1 else name for name, n in Counter(names).items())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def strict_json(value: object, indent: int | None = None, ascii_only: bool = True) -> str:
    """JSON has no NaN or infinity, so they become null and the largest float."""
    return json.dumps(_finite(value), indent=indent, ensure_ascii=ascii_only, allow_nan=False)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)
    return value


def markdown_text(text: object) -> str:
    """Text that stays text in the middle of a Markdown line, table cells included."""
    flat = escape(one_line(text), quote=False)
    # An underscore between two letters is no emphasis; `:` and `www.` would start a link.
    marks = r"[\\`*\[\]|#~$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(marks, lambda mark: "\\" + mark[0], flat, flags=re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Table:
    """Rows for people, as aligned text in a terminal and as HTML in a notebook."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    notes: Sequence[object] = ()

    def __repr__(self) -> str:
        grid = [[one_line(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(_width, column)) for column in zip(*grid, strict=True)]
        lines = [
            "  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
            for row in grid
        ]
        return "\n".join(filter(None, [one_line(self.title), *lines, *map(one_line, self.notes)]))

    def as_paragraphs(self) -> str:
        """The text of a table whose last column holds sentences, which go under their rows.

        Lines are wrapped only on a terminal, so that `grep` finds a whole sentence.
        """
        on_terminal = sys.stdout is not None and sys.stdout.isatty()
        width = min(shutil.get_terminal_size().columns, MAX_WIDTH) if on_terminal else sys.maxsize

        def wrap(text: object, indent: str = "") -> str:
            wrapper = textwrap.TextWrapper(
                width, indent, indent, break_long_words=False, break_on_hyphens=False
            )
            return wrapper.fill(one_line(text))

        lines = repr(Table(self.header[:-1], [row[:-1] for row in self.rows])).splitlines()
        for number, row in enumerate(self.rows, start=1):
            lines[number] += "\n" + wrap(row[-1], "    ")
        parts = [wrap(self.title), "\n".join(lines), *map(wrap, self.notes)]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Sequence[object]) -> str:
            start = f'<{tag} style="text-align:left">'
            return f"<tr>{''.join(f'{start}{escape(str(c))}</{tag}>' for c in cells)}</tr>"

        title = f"<p><b>{escape(self.title)}</b></p>" if self.title else ""
        head = f"<thead>{row('th', self.header)}</thead>" if self.header else ""
        body = "".join(row("td", cells) for cells in self.rows)
        notes = "".join(f"<p>{escape(str(note))}</p>" for note in self.notes)
        # The classes stop MathJax from reading a `$` in a name as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{title}'
            f'<table style="margin-left:0">{head}<tbody>{body}</tbody></table>{notes}</div>'
        )


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


class Displayed:
    """A result that shows itself as its `table()`. Dataclasses using it pass `repr=False`."""

    def table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()
