"""The live explorer without a kernel: as a page of its own, or as a part of another."""

from base64 import b64encode
from hashlib import sha256
from html import escape

from labkit.text import strict_json
from labkit.views.explorer.frames import Json
from labkit.views.static_image import StaticImage
from labkit.views.theme import asset, page_colours

STYLES = ("graph/graph.css", "explorer/explorer.css")


def controls() -> str:
    """The script that every form of the explorer shares."""
    markup = f"const MARKUP = {strict_json(asset('explorer/explorer.html'))};\n"
    parts = ("motion.js", "timeline.js", "explorer.js")
    return markup + asset("dom.js", *(f"explorer/{part}" for part in parts))


def script() -> str:
    """The script that starts an explorer in each `element` that comes before it in a page."""
    return controls() + asset("explorer/standalone.js")


def style() -> str:
    return page_colours() + asset(*STYLES)


def element(state: Json) -> str:
    """The HTML element for one explorer. `state` is an `Exploration.state()`."""
    quoted = escape(strict_json(state), quote=False).replace("'", "&#39;")
    return f"<div data-explorer='{quoted}'></div>"


def policy(only_script: str) -> str:
    """A Content-Security-Policy under which the browser refuses every host and other script."""
    digest = b64encode(sha256(only_script.encode()).digest()).decode()
    allowed = f"img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"default-src 'none'; {allowed}"


def page(state: Json, fallback: StaticImage) -> str:
    """One HTML file that needs no network. Where scripts are off, it shows `fallback`."""
    import jinja2

    template: jinja2.Template = jinja2.Template(asset("explorer/page.html"), autoescape=True)
    return template.render(
        name=state["frames"]["name"],
        policy=policy(script()),
        style=style(),
        explorer=element(state),
        still=fallback._repr_html_(),
        script=script(),
    )
