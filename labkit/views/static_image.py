"""An SVG picture that shows without a kernel or scripts, even in an untrusted notebook."""

import os
from base64 import b64encode
from dataclasses import dataclass
from html import escape
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError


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
