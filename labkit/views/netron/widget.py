"""The widget that carries models to the browser and puts each in a Netron frame."""

from collections.abc import Sequence

import anywidget
import traitlets

from labkit.views.netron.panes import Pane
from labkit.views.theme import asset

__all__ = ["Viewer"]


class Viewer(anywidget.AnyWidget):
    # Given as text: for a path, anywidget may start a thread to watch the file.
    _esm = asset("netron/widget.js")
    _css = asset("netron/widget.css")

    panes = traitlets.List(traitlets.Dict()).tag(sync=True)
    height = traitlets.Float().tag(sync=True)
    large = traitlets.Bool().tag(sync=True)

    def __init__(self, panes: Sequence[Pane], height: float, large: bool) -> None:
        super().__init__(panes=list(map(_state, panes)), height=height, large=bool(large))


def _state(pane: Pane) -> dict[str, object]:
    content, complete = pane.content()
    count = len(pane.model.graph.nodes)
    note = "1 node" if count == 1 else f"{count:,} nodes"
    if not complete:
        note += ", without the values of large weights"
    return {"title": pane.title, "note": note, "content": content}
