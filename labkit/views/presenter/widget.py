"""The widget that brings the presenter's script to the browser."""

import anywidget

from labkit.views.theme import asset, notebook_colours


class Presenter(anywidget.AnyWidget):
    _esm = asset("dom.js", "presenter/presenter.js")
    _css = notebook_colours() + asset("presenter/presenter.css")
