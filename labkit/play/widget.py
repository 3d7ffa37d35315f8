"""The live playground in a notebook. The page sends each edit, and gets back its answer."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from labkit.kernel import running_cell
from labkit.measure.levels import Level
from labkit.play import guard
from labkit.play.answer import Answer, Edit
from labkit.play.drafts import Drafts
from labkit.play.menu import Item, bundled_items, digest, own_item
from labkit.text import strict_json
from labkit.views.explorer.frames import Json
from labkit.views.explorer.standalone import STYLES, controls
from labkit.views.theme import asset, notebook_colours

CELL_SECONDS = 6  # how long a cell waits for its first picture


def _page(*names: str) -> str:
    return asset(*(f"../play/page/{name}" for name in names))


class PlaygroundWidget(anywidget.AnyWidget):
    """`first` is the answer that it opens with. `on_edit` is told of each text that is typed."""

    _esm = (
        f"const DESK = {strict_json(_page('desk.html'))};\n"
        f"const SHEETS = {strict_json(_page('sheets.html'))};\n"
        + controls()
        + asset("explorer/notebook.js")
        + _page("editor.js", "switches.js", "unsent.js", "playground.js")
    )
    _css = notebook_colours() + asset(*STYLES) + _page("playground.css")

    state = traitlets.Dict().tag(sync=True)
    current = traitlets.Dict().tag(sync=True)  # the last edit, for a page that is reloaded
    line = traitlets.Unicode().tag(sync=True)

    def __init__(self, start: Item, large: bool, on_edit: Callable[[Edit], None]) -> None:
        own = start if start.kind == "own" else own_item()
        self._items = {own.name: own, **bundled_items()}
        cell, _ = running_cell() or ("", 0)
        self._drafts = drafts = Drafts(Path.cwd(), digest(cell))
        self._start, self._on_edit = start, on_edit
        self._latest: Json | None = None

        item = self._items.get(drafts.last_open(start.name), start)
        draft = drafts.text(item.name)
        edit = item.edit(item.text if draft is None else draft)
        on_edit(edit)
        # The cell does not wait long for a stored text that hangs. The page then asks again.
        deadline = time.monotonic() + CELL_SECONDS
        self.first = guard.answer(edit, item.level, lambda: time.monotonic() > deadline)
        gave_up = bool(self.first.mistake) and time.monotonic() > deadline
        current = {"item": item.name, "text": edit.text, "disabled": []}
        state = {
            "items": list(map(self._menu_entry, self._items.values())),
            "first": current | self._reply(edit, self.first) | {"gave_up": gave_up},
            "large": large,
            "store": digest(f"{drafts.path} {cell} {start.name}"),
        }
        self._channel = ipywidgets.Widget()  # for the reason that the explorer has one
        self._channel.on_msg(self._on_request)
        super().__init__(state=state, current=current, line=self._channel.model_id)

    def _menu_entry(self, item: Item) -> Json:
        level, draft = list(Level).index(item.level), self._drafts.text(item.name)
        return asdict(item) | {"level": level, "draft": draft}

    def _on_request(self, line: Any, request: Json, _: object) -> None:
        if "drafts" in request:  # a page that was reloaded has only those of when the cell ran
            drafts = {name: self._drafts.text(name) for name in self._items}
            line.send({"id": request["id"], "drafts": drafts, "ticks": self._drafts.solved})
            return
        item = self._items[request["item"]]
        if request["text"] != item.text or self._drafts.text(item.name) is not None:
            self._drafts.keep(item.name, request["text"])
        if request.get("only_keep"):
            line.send({"id": request["id"], "saved": self._drafts.saved})
            return
        if item.name != self.current["item"]:
            self._drafts.open(self._start.name, item.name)
        edit = item.edit(request["text"], request["disabled"])
        self._latest = request
        self.current = {key: request[key] for key in self.current}
        self._on_edit(edit)

        def respond() -> None:
            answer = guard.answer(edit, outdated=lambda: self._latest is not request)
            line.send({"id": request["id"], **self._reply(edit, answer)})

        # In a thread, so that other cells and newer edits do not wait for a graph that hangs.
        threading.Thread(target=respond, daemon=True).start()

    def _reply(self, edit: Edit, answer: Answer) -> Json:
        if answer.solved:
            self._drafts.solve(edit.item)
        return {
            "mistake": asdict(answer.mistake) if answer.mistake else None,
            "frames": answer.frames,
            "notes": list(map(asdict, answer.notes)),
            "acted": list(answer.acted),
            "solved": answer.solved,
            "verdict": answer.verdict,
            "ticks": self._drafts.solved,
            "saved": self._drafts.saved,
        }

    def close(self) -> None:
        self._latest = None
        if hasattr(self, "_channel"):  # ipywidgets also closes a widget that failed to start
            self._channel.close()
        super().close()
