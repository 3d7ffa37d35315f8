"""The colours of every view, each for a light page and for a dark one."""

import re
from functools import cache
from pathlib import Path

COLOURS = {
    "paper": ("#ffffff", "#16191f"),
    "panel": ("#f6f8fb", "#1d222b"),
    "card": ("#fefeff", "#272d38"),
    "rule": ("#d9dee7", "#39414f"),
    "line": ("#7f8a9c", "#8390a5"),
    "muted": ("#566173", "#aab4c5"),
    "ink": ("#1b2330", "#edf0f6"),
    "blue": ("#1f5fd0", "#7fb0ff"),
    "blue-tint": ("#e6efff", "#1c3054"),
    "orange": ("#a84e00", "#ffb45e"),
    "orange-tint": ("#ffeacc", "#48300f"),
    "green": ("#0b7358", "#58d6b0"),
    "green-tint": ("#dff6ee", "#123b32"),
    "purple": ("#7540c8", "#c4a2ff"),
    "purple-tint": ("#f0e8ff", "#352558"),
    "red": ("#c22942", "#ff8e9d"),
    "red-tint": ("#ffe9ec", "#4a1f28"),
}
SERIES = ("blue", "orange", "green", "purple", "red")
# JupyterLab, VS Code and Colab.
DARK_NOTEBOOKS = 'body[data-jp-theme-light="false"], body.vscode-dark, html[theme="dark"]'


@cache
def asset(*names: str) -> str:
    """Style sheets, scripts or templates of the views, by their paths from here, as one text."""
    return "".join((Path(__file__).parent / name).read_text(encoding="utf-8") for name in names)


def variables(dark: bool) -> str:
    """The colours as CSS declarations."""
    colours = "".join(f"--lk-{name}:{pair[dark]};" for name, pair in COLOURS.items())
    return f"{colours}--lk-scheme:{'dark' if dark else 'light'};"


def notebook_colours() -> str:
    """Rules that give a widget of the class `lk-view` the colours for the notebook's theme."""
    return f".lk-view{{{variables(False)}}}:is({DARK_NOTEBOOKS}) .lk-view{{{variables(True)}}}"


def page_colours() -> str:
    """Rules that give a page of our own the colours for the system's theme."""
    light, dark = (f":root{{{variables(dark)}}}" for dark in (False, True))
    return f"{light}@media (prefers-color-scheme:dark){{{dark}}}"


def inline_colours(css: str) -> str:
    """A style sheet for a standalone SVG file, with the colours in place of their CSS variables.

    SVG converters do not support variables or media queries, so the light colours come first.
    """
    css = re.sub(r"\s+", " ", re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL))
    colour = re.compile(r"var\(--lk-([\w-]+)\)")
    light = colour.sub(lambda found: COLOURS[found[1]][0], css)
    dark = colour.sub(lambda found: COLOURS[found[1]][1], css)
    return f"{light}@media (prefers-color-scheme:dark){{{dark}}}"
