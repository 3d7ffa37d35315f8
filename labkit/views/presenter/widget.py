"""The widget that brings the presenter's script to the browser."""

import anywidget
import traitlets

from labkit.views.theme import asset, notebook_colours


class Presenter(anywidget.AnyWidget):
    _esm = asset("dom.js", "presenter/presenter.js")
    _css = notebook_colours() + asset("presenter/presenter.css")

    comm_id = traitlets.Unicode().tag(sync=True)  # the script watches this comm to see a restart

    def __init__(self) -> None:
        super().__init__()
        self.comm_id = self.model_id
