"""Opening a model the way the runtime does just before it assigns nodes to an accelerator."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnxruntime as ort

from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.sessions.runtime import (
    Session,
    SessionError,
    captured_log,
    load_error,
    open_session,
)
from labkit.worker import Stopped, pooled_worker


@dataclass(frozen=True)
class SavedSession:
    """A session, and the graph that it saved."""

    session: Session
    saved: Model


@dataclass(frozen=True)
class PlacementRequest:
    """A model to place, and the level at which to simplify it first.

    `dims` are sizes for named axes. `folder` is scratch space for the saved graphs.
    """

    model: Model
    level: Level
    dims: Mapping[str, int]
    folder: Path

    def open(self, providers: list[str] | None = None, save: bool = True) -> SavedSession:
        if self._crash:
            raise load_error(self.model, self.level, self._crash)
        return self._open(providers, save)

    @cached_property
    def _crash(self) -> Stopped | None:
        """How loading the model stopped a worker, or None if it did not.

        A provider's session has to be opened in this process. A model that crashes the runtime
        would end the process, so it is loaded once in a worker first.
        """
        with pooled_worker() as worker:
            return worker.call(PlacementRequest._try_loading, self)

    def _try_loading(self) -> None:
        with suppress(SessionError):
            self._open(None, save=False)

    def _open(self, providers: list[str] | None, save: bool) -> SavedSession:
        path = Path(tempfile.mkdtemp(dir=self.folder)) / "offered.onnx" if save else None
        with captured_log():  # drivers write to stderr whatever the severity
            session = open_session(
                self.model,
                self.level,
                save_to=path,
                threads=1,
                configure=self._configure,
                providers=providers,
            )
        return SavedSession(session, load(path) if path else self.model)

    def _configure(self, options: ort.SessionOptions) -> None:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.disable_prepacking", "1")  # it is never run
        for name, size in self.dims.items():
            options.add_free_dimension_override_by_name(name, size)
