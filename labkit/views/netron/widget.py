"""The widget that carries Netron and its models to the browser."""

from collections.abc import Sequence

import anywidget
import traitlets

from labkit.views.netron.panes import Pane
from labkit.views.netron.program import pack_netron
from labkit.views.theme import asset, notebook_colours


class Viewer(anywidget.AnyWidget):
    # Given as text: for a path, anywidget may start a thread to watch the file.
    _esm = asset("dom.js", "netron/frame.js", "netron/widget.js")
    _css = notebook_colours() + asset("netron/frame.css")

    program = traitlets.Bytes().tag(sync=True)
    panes = traitlets.List(traitlets.Dict()).tag(sync=True)
    height = traitlets.Float().tag(sync=True)
    large = traitlets.Bool().tag(sync=True)

    def __init__(self, panes: Sequence[Pane], height: float, large: bool) -> None:
        super().__init__(
            program=pack_netron(pane.model.outline for pane in panes),
            panes=[pane.state() for pane in panes],
            height=height,
            large=bool(large),
        )
