"""A report as one HTML page that needs no other file, no script and no network."""

from collections.abc import Sequence
from pathlib import Path

from labkit.measure.levels import Level
from labkit.measure.study import Study
from labkit.report.sections import Section
from labkit.views import plots
from labkit.views.explorer.static_view import static_view
from labkit.views.theme import variables


def page(study: Study, title: str, subtitle: str, sections: Sequence[Section], lang: str) -> str:
    """The report's four sections, each of the first three with its picture."""
    import jinja2

    pictures = [
        static_view(study, Level.ALL, lang=lang, with_facts=False),
        plots.operators(study, lang),
    ]
    if not study.cannot_run:
        pictures.append(plots.errors(study, lang))
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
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
