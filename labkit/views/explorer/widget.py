"""The live explorer. Its script has every picture, and calls Python only to open Netron.

Its state is never updated: anywidget drops the kernel's messages to a widget whose script took
over two seconds to load, as it may on a busy laptop.
"""

from typing import Any

import anywidget
import ipywidgets
import traitlets

from labkit.measure.levels import Level
from labkit.measure.study import Study
from labkit.views.explorer.frames import frames_of
from labkit.views.theme import asset, variables

__all__ = ["Explorer"]

DARK_PAGES = 'body[data-jp-theme-light="false"], body.vscode-dark, html[theme="dark"]'


class _Controls(anywidget.AnyWidget):
    # One module, as anywidget requires.
    _esm = asset("explorer/motion.js") + asset("explorer/explorer.js")
    _css = (
        f".lk-explorer{{{variables(dark=False)}}}"
        f":is({DARK_PAGES}) .lk-explorer{{{variables(dark=True)}}}"
        f"{asset('graph/graph.css')}{asset('explorer/explorer.css')}"
    )

    markup = traitlets.Unicode(asset("explorer/explorer.html")).tag(sync=True)
    frames = traitlets.Dict().tag(sync=True)
    start = traitlets.Int().tag(sync=True)
    large = traitlets.Bool().tag(sync=True)


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """The controls and pictures, and Netron below them while it is asked for."""

    children: tuple[Any, ...]

    def __init__(self, study: Study, level: Level, large: bool) -> None:
        self._stages = study.history.stages
        controls = _Controls(
            frames=frames_of(study), start=list(Level).index(level), large=bool(large)
        )
        controls.on_msg(self._netron)
        super().__init__([controls])

    def _netron(self, controls: _Controls, message: dict[str, Any], buffers: object) -> None:
        from labkit.views.netron.panes import Pane
        from labkit.views.netron.widget import Viewer

        self._keep(1)
        panes = [Pane(title, self._stages[number].model) for number, title in message["netron"]]
        if panes:
            self.children = (controls, Viewer(panes, 520, message["large"]))

    def _keep(self, count: int) -> None:
        dropped = self.children[count:]
        self.children = self.children[:count]
        for child in dropped:
            child.layout.close()
            child.close()

    def close(self) -> None:
        self._keep(0)
        self._stages = ()
        super().close()
