"""A notebook as slides, in one file that needs no network.

nbconvert's own slides load reveal.js, RequireJS and MathJax from other hosts. These follow the
same cell metadata: `slide`, `subslide`, `fragment`, `skip` and `notes`.
"""

import os
from base64 import b64encode
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jinja2
import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert.filters.ansi import strip_ansi
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath

from labkit.errors import LabkitError, one_line
from labkit.views.explorer import FOR_SLIDES, STATE, standalone

Notebook = Any  # nbformat's nodes are untyped


@dataclass(frozen=True)
class _Fragment:
    html: str
    step: int  # how many presses of a key it takes to appear on its slide


class _Renderer(IPythonRenderer):
    def image(self, text: str, url: str, title: str | None = None) -> str:
        # nbconvert looks for the file under its escaped name, and so misses spaces and Hangul.
        return super().image(text, unquote(url), title)


def read(path: Path) -> Notebook:
    content = path.read_bytes()
    try:
        notebook = nbformat.reads(content.decode(), 4)  # type: ignore[no-untyped-call]
        nbformat.validate(notebook)
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError):
        raise LabkitError(f"{path} is not a notebook; give an .ipynb file.") from None
    return notebook


def run(notebook: Notebook, folder: Path) -> None:
    """Run every cell in `folder`. Each view gives a static image, and an explorer its state."""
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        record_timing=False,
        startup_timeout=300,
        extra_arguments=["--log-level=ERROR"],
    )
    try:
        client.execute(cwd=str(folder), env=os.environ | {FOR_SLIDES: "1"})
    except CellExecutionError as error:
        cause = one_line(f"{error.ename}: {error.evalue}", 200).rstrip(".")
        raise LabkitError(f"A cell failed ({cause}); fix it in JupyterLab first.") from None
    except DeadKernelError:
        raise LabkitError("The kernel died; run the notebook in JupyterLab to see where.") from None


def deck(notebook: Notebook, title: str, folder: Path) -> str:
    """The slides as one HTML page, with the pictures that the text names in `folder`.

    A heading with no slide mark starts a slide, as does any heading if no cell is marked `slide`.
    """
    kinds = [cell.metadata.get("slideshow", {}).get("slide_type") for cell in notebook.cells]
    marked = "slide" in kinds
    slides: list[list[_Fragment]] = []
    step = 0
    for cell, kind in zip(notebook.cells, kinds, strict=True):
        if kind in ("skip", "notes") or not (html := _cell(cell, folder)):
            continue
        heading = cell.cell_type == "markdown" and cell.source.startswith("#")
        if not slides or kind in ("slide", "subslide") or (heading and not (marked and kind)):
            slides.append([])
            step = 0
        step += kind == "fragment"
        slides[-1].append(_Fragment(html, step))
    if not slides:
        raise LabkitError(f"{title} has nothing to put on a slide; add a cell to it.")
    page, style, script = (
        Path(__file__).with_name(f"deck.{suffix}").read_text(encoding="utf-8")
        for suffix in ("html", "css", "js")
    )
    style, script = standalone.style() + style, standalone.script() + script
    policy = standalone.policy(script)
    template: jinja2.Template = jinja2.Template(page, autoescape=True)
    return template.render(title=title, slides=slides, style=style, script=script, policy=policy)


def _cell(cell: Notebook, folder: Path) -> str:
    if cell.cell_type == "markdown":
        renderer = _Renderer(
            escape=False,
            embed_images=True,
            exclude_anchor_links=True,
            path=str(folder),
            attachments=cell.get("attachments", {}),
        )
        try:
            return str(MarkdownWithMath(renderer=renderer).render(cell.source))
        except InvalidNotebook as error:
            raise LabkitError(f"A cell has a {error}; attach the picture again.") from None
    if cell.cell_type != "code":
        return ""
    hidden = cell.metadata.get("jupyter", {}).get("source_hidden") or not cell.source
    code = "" if hidden else f'<pre class="code">{escape(cell.source)}</pre>'
    return code + "".join(f'<div class="output">{_output(found)}</div>' for found in cell.outputs)


def _output(output: Notebook) -> str:
    data = output.get("data", {})
    # The live explorer replaces a picture only. A playground's output has the graph's text too.
    if STATE in data and data.get("text/html", "").startswith("<img"):
        picture = _output({"data": {kind: data[kind] for kind in data if kind != STATE}})
        return f"{standalone.element(data[STATE] | {'large': True})}<noscript>{picture}</noscript>"
    if "text/html" in data:
        return str(data["text/html"])
    for kind in ("image/svg+xml", "image/png", "image/jpeg"):
        if kind in data:
            encoded = b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind]
            alt = escape(data.get("text/plain", ""))
            return f'<img src="data:{kind};base64,{escape(encoded)}" alt="{alt}">'
    text = output.get("text") or data.get("text/plain") or output.get("evalue", "")
    return f"<pre>{escape(strip_ansi(text))}</pre>"  # type: ignore[no-untyped-call]
