"""An SVG picture that shows without a kernel or scripts, even in an untrusted notebook."""

import os
from base64 import b64encode
from dataclasses import dataclass
from html import escape
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError
from labkit.text import Displayed, Table


@dataclass(frozen=True, repr=False)
class StaticImage:
    """An SVG on its own background, so that it is legible on any page, and its description."""

    svg: str
    alt: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to an .svg file."""
        target = Path(path)
        if target.suffix.lower() != ".svg":
            raise LabkitError(f"{target} is no name for an SVG picture; end it with .svg.")
        files.check_output(target)
        files.write(target, self.svg)

    def bundle(self) -> dict[str, str]:
        """The picture as a notebook's output."""
        return {"text/html": self._repr_html_(), "image/svg+xml": self.svg, "text/plain": self.alt}

    def __repr__(self) -> str:
        return self.alt

    def _repr_svg_(self) -> str:
        return self.svg

    def _repr_html_(self) -> str:
        # An untrusted notebook shows no SVG output and strips inline SVG, but keeps an image.
        source = "data:image/svg+xml;base64," + b64encode(self.svg.encode()).decode()
        return f'<img src="{source}" alt="{escape(self.alt)}" style="max-width:100%;height:auto">'


@dataclass(frozen=True, repr=False)
class ImageAndTable:
    """The table stands beside the picture where the page is wide enough, and otherwise below."""

    picture: StaticImage
    table: Table | Displayed

    def __repr__(self) -> str:
        return f"{self.picture!r}\n\n{self.table!r}"

    def _repr_html_(self) -> str:
        return (
            '<div style="display:flex;flex-wrap:wrap;gap:.6em 1.5em">'
            f'<div style="flex:0 1 auto">{self.picture._repr_html_()}</div>'
            f'<div style="flex:1 1 22em">{self.table._repr_html_()}</div></div>'
        )
