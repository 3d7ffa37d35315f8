"""The live explorer in a notebook. Its script has every picture, and asks Python for the rest."""

from typing import TYPE_CHECKING, Any

import anywidget
import ipywidgets
import traitlets

from labkit.errors import LabkitError, one_line
from labkit.measure.levels import Level
from labkit.views.explorer.frames import Json
from labkit.views.explorer.standalone import STYLES, controls
from labkit.views.netron.panes import Pane
from labkit.views.netron.program import pack_netron
from labkit.views.theme import asset, notebook_colours

if TYPE_CHECKING:
    from labkit.views.explorer import Exploration


class Explorer(anywidget.AnyWidget):
    _esm = controls() + asset("netron/frame.js", "explorer/notebook.js", "explorer/widget.js")
    _css = notebook_colours() + asset(*STYLES, "netron/frame.css")

    state = traitlets.Dict().tag(sync=True)
    line = traitlets.Unicode().tag(sync=True)

    def __init__(self, exploration: "Exploration") -> None:
        state = exploration.state()
        # anywidget drops the kernel's messages to a widget whose script took over two seconds to
        # load, as it may on a busy laptop. So requests and replies go through a plain widget.
        self._channel = ipywidgets.Widget()
        self._channel.on_msg(self._on_request)
        self._exploration = exploration
        super().__init__(state=state, line=self._channel.model_id)

    def _on_request(self, line: Any, request: Json, _: object) -> None:
        try:
            reply, buffers = self._reply(request)
        except LabkitError as error:
            reply, buffers = {"problem": str(error)}, []
        except BaseException as error:  # or the view would wait for ever
            line.send({"id": request["id"], "problem": f"That failed ({one_line(repr(error))})."})
            raise
        line.send({"id": request["id"], **reply}, buffers)

    def _reply(self, request: Json) -> tuple[Json, list[bytes]]:
        if "time" in request:
            return {"layer": self._exploration.frames.time(Level(request["time"]))}, []
        stages = self._exploration.study.history.stages
        panes = [Pane(title, stages[number].model) for number, title in request["netron"]]
        states = [pane.state() for pane in panes]
        contents = [state.pop("content") for state in states]
        return {"panes": states}, [pack_netron(pane.model.outline for pane in panes), *contents]

    def close(self) -> None:
        if hasattr(self, "_channel"):  # ipywidgets also closes a widget that failed to start
            self._channel.close()
        super().close()
