"""Combining drawings and text into one static image."""

from collections.abc import Sequence
from html import escape

from labkit.errors import one_line
from labkit.views.graph.drawing import Drawing, outline, text
from labkit.views.graph.scene import Box, text_width
from labkit.views.static_image import StaticImage
from labkit.views.theme import asset, inline_colours

FONT_SIZES = {"lk-heading": 16, "lk-caption": 14, "lk-note": 12}  # as in graph.css


def paragraph(content: object, css: str = "lk-note", width: float = 640) -> Drawing:
    """Text, wrapped to a width."""
    size = FONT_SIZES[css.split()[0]]
    lines = [""]
    for word in one_line(content).split():
        if lines[-1] and text_width(f"{lines[-1]} {word}", size) > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    body = "".join(text(line, css, 0, size * (1 + 1.35 * i)) for i, line in enumerate(lines))
    return Drawing(body, max(text_width(line, size) for line in lines), size * 1.35 * len(lines))


def swatch(css: str, meaning: str) -> Drawing:
    """An entry of a legend: a small box, or an arrow if `css` is an arrow's."""
    if "lk-arrow" in css:
        sample = f'<g class="{css}"><path d="M-13 0h26"/></g>'
    else:
        sample = f'<g class="lk-box {css}">{outline(Box("", css=css), 26, 14)}</g>'
    return hstack([Drawing(Drawing(sample, 0, 0).at(13, 8), 26, 16), paragraph(meaning)], 6)


def hstack(drawings: Sequence[Drawing], gap: float = 16) -> Drawing:
    body, x = "", 0.0
    for drawing in drawings:
        body += drawing.at(x, 0)
        x += drawing.width + gap
    return Drawing(body, max(x - gap, 0), max((d.height for d in drawings), default=0))


def vstack(drawings: Sequence[Drawing], gap: float = 8) -> Drawing:
    body, y = "", 0.0
    for drawing in drawings:
        body += drawing.at(0, y)
        y += drawing.height + gap
    return Drawing(body, max((d.width for d in drawings), default=0), max(y - gap, 0))


def wrap_into_rows(drawings: Sequence[Drawing], width: float, gap: float = 16) -> list[Drawing]:
    """Rows of drawings, each row as full as the width allows."""
    rows: list[list[Drawing]] = []
    for drawing in drawings:
        if not rows or sum(other.width + gap for other in rows[-1]) + drawing.width > width:
            rows.append([])
        rows[-1].append(drawing)
    return [hstack(row, gap) for row in rows]


def panels(titled: Sequence[tuple[str, str, Drawing]]) -> Drawing:
    """Graphs side by side on panels of one height, each under its caption and its note."""
    heads = []
    for caption, note, graph in titled:
        room = max(graph.width - 24, 190)
        lines = [(caption, "lk-caption"), (note, "lk-note")]
        heads.append(vstack([paragraph(line, css, room) for line, css in lines if line], 1))
    top = max(head.height for head in heads) + 10
    height = top + max(graph.height for _, _, graph in titled)
    framed = []
    for head, (_, _, graph) in zip(heads, titled, strict=True):
        width = max(graph.width, head.width + 24)
        back = f'<rect class="lk-panel" width="{width:.0f}" height="{height:.0f}" rx="10"/>'
        body = back + head.at(12, 10) + graph.at((width - graph.width) / 2, top)
        framed.append(Drawing(body, width, height))
    return hstack(framed, 10)


def to_image(drawing: Drawing, alt: str, scale: float = 1) -> StaticImage:
    """A drawing as a complete SVG, with its own background and style sheet."""
    width, height = drawing.width + 20, drawing.height + 20
    return StaticImage(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="lk-graph" role="img" '
        f'width="{width * scale:.0f}" height="{height * scale:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}"><desc>{escape(one_line(alt))}</desc>'
        f"<style>{inline_colours(asset('graph/graph.css'))}</style>"
        f'<rect class="lk-paper" width="100%" height="100%" rx="12"/>{drawing.at(10, 10)}</svg>',
        one_line(alt),
    )


def notice(sentence: str, scale: float = 1, below: Sequence[Drawing] = ()) -> StaticImage:
    """An image of the sentence that says why a view cannot show what was asked for."""
    message = paragraph(sentence, "lk-caption lk-bad", 720)
    return to_image(vstack([message, *below]), sentence, scale)
