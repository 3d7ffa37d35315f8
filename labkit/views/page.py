"""A report as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from typing import Protocol

from labkit.measure.levels import Level
from labkit.measure.study import Study
from labkit.text import Table
from labkit.views import plots
from labkit.views.poster import poster
from labkit.views.theme import asset, variables

__all__ = ["page"]


class Section(Protocol):
    """Paragraphs, bullets and tables under a heading. None of it is markup."""

    @property
    def heading(self) -> str: ...

    @property
    def blocks(self) -> Sequence[str | list[str] | Table]: ...


def page(study: Study, title: str, subtitle: str, sections: Sequence[Section], lang: str) -> str:
    """The report's four sections, each of the first three with its picture."""
    import jinja2

    pictures = [
        poster(study, Level.ALL, lang=lang, with_facts=False),
        plots.operators(study, lang),
        plots.errors(study, lang),
    ]
    template = jinja2.Template(asset("page.html"), autoescape=True, trim_blocks=True)
    return str(
        template.render(
            lang=lang,
            title=title,
            subtitle=subtitle,
            sections=sections,
            pictures=[picture._repr_html_() for picture in pictures],
            light=variables(dark=False),
            dark=variables(dark=True),
        )
    )
