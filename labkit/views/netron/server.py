"""A Jupyter server extension that serves Netron's page, and never a model.

The page's address holds a key that only the logged-in user is told. A login check would not do:
JupyterHub refuses a cookie that comes without its XSRF token, which Netron's requests lack.
"""

import hmac
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import allow_unauthenticated
from jupyter_server.utils import url_path_join
from tornado import web

__all__ = ["page"]

TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".ico": "image/x-icon",
    ".js": "text/javascript",
    ".json": "application/json",
    ".png": "image/png",
}
# The browser itself then refuses any other host, whatever a later Netron may try.
POLICY = (
    "default-src 'self'; connect-src 'self' blob:; img-src 'self' blob: data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'self'"
)


def page(stock: str) -> str:
    """Netron's page without analytics (version 0.0.0) or an expiry date, and with our script."""
    ours = '<meta name="version" content="0.0.0"><script src="labkit-frame.js"></script>'
    undated = re.sub(r'<meta name="date"[^>]*>', "", stock)
    return re.sub(r'<meta name="version"[^>]*>', ours, undated)


class _Files(web.RequestHandler):
    def initialize(self, key: str, folder: Path) -> None:
        self.key, self.folder = key, folder

    @allow_unauthenticated
    def get(self, key: str, name: str) -> None:
        path = Path(__file__).with_name(name) if name == "labkit-frame.js" else self.folder / name
        allowed = hmac.compare_digest(key, self.key) and path.suffix in TYPES
        if not (allowed and path.is_file()):
            raise web.HTTPError(404)
        if "cb" in self.request.arguments:  # the time, which would keep 6 MB out of the cache
            return self.redirect(name)
        self.set_header("Content-Type", TYPES[path.suffix])
        self.set_header("Content-Security-Policy", POLICY)
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("Cache-Control", "private, no-cache")
        content = path.read_bytes()
        self.write(page(content.decode()) if name == "index.html" else content)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(app: Any) -> None:
    spec = find_spec("netron")
    if spec is None or spec.origin is None:
        app.log.warning("labkit cannot show Netron, which is not installed; reinstall labkit.")
        return
    # Made from the cookie secret, so that an open tab still works after the server restarts.
    key = hmac.new(app.cookie_secret, b"labkit netron", "sha256").hexdigest()[:32]
    home = url_path_join(app.base_url, "labkit/netron")
    route = re.escape(home) + r"/([0-9a-f]+)/([A-Za-z0-9_-]{1,64}\.[a-z]{1,4})"
    options = {"key": key, "folder": Path(spec.origin).parent}
    app.web_app.add_handlers(".*$", [(route, _Files, options)])
    config = app.web_app.settings.setdefault("page_config_data", {})
    config["labkitNetronUrl"] = f"{home}/{key}/index.html"
