"""A picture with the table of its figures."""

from dataclasses import dataclass

from labkit.text import Displayed, Table
from labkit.views.static_image import StaticImage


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
