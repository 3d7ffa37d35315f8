"""Optimising a model once, and reading back what the runtime saved."""

import os
import re
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from labkit.measure.levels import Level
from labkit.measure.model import Model, Outline, load
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.runtime import INFO, Session, SessionError, captured_log, open_session
from labkit.worker.resources import machine_faults

PASS_LINE = re.compile(r"GraphTransformer (\S+) modified: ([01])")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The graph that the runtime made at one level, or its error, with what it logged."""

    level: Level
    result: Outline | SessionError | None  # None if it loaded, and was not asked to save
    log: str = field(repr=False)

    @property
    def error(self) -> str | None:
        """The runtime's message, if it would not load the model."""
        return self.result.cause if isinstance(self.result, SessionError) else None

    def require(self) -> Outline:
        """The saved graph. If there is none, the error from loading is raised."""
        if isinstance(self.result, SessionError):
            raise SessionError(str(self.result), self.result.cause, self.result.stopped)
        assert self.result is not None, "this session was opened with save=False"
        return self.result

    @property
    def outline(self) -> onnx.ModelProto:
        return self.require().outline

    @property
    def graph(self) -> Graph:
        return self.require().graph

    @property
    def logged(self) -> tuple[str, ...]:
        """The passes that ran. The optimiser loops, so a name can repeat."""
        return tuple(name for name, _ in PASS_LINE.findall(self.log))

    @property
    def tried(self) -> tuple[str, ...]:
        """Each pass that ran, once, in order."""
        return tuple(dict.fromkeys(self.logged))

    @property
    def acted(self) -> tuple[str, ...]:
        """Those of `logged` that changed something."""
        return tuple(name for name, changed in PASS_LINE.findall(self.log) if changed == "1")


@machine_faults()
def optimise(
    model: Model,
    level: Level,
    disabled: Collection[str] = (),
    save_to: Path | None = None,
    *,
    config: Mapping[str, str] | None = None,
    save: bool = True,
    log_to: Path | None = None,
) -> tuple[Snapshot, Session | None]:
    """Open one session in this process, and return what it saved along with the session itself.

    The arguments are those of `evaluation.evaluate`, which calls this in a worker. `log_to` is a
    file for the runtime's log.
    """

    def configure(options: Any) -> None:
        # These sessions run a few times, so spare memory and threads that spin would be wasted.
        options.enable_cpu_mem_arena = False
        for key, value in {"session.intra_op.allow_spinning": "0", **(config or {})}.items():
            options.add_session_config_entry(key, value)

    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as scratch:
        for weights in _weight_storage_options(model, save_to is not None) if save else ["unsaved"]:
            path = save_to or Path(scratch, f"{weights}.onnx")
            if weights == "discarded":
                path.with_suffix(".onnx.data").symlink_to(os.devnull)
            apart = weights != "inside"
            try:
                with captured_log(log_to) as log:
                    session = open_session(
                        model,
                        level,
                        disabled=disabled,
                        severity=INFO,
                        save_to=path if save else None,
                        weights_apart=apart,
                        configure=configure,
                    )
            except SessionError as error:
                failed = Snapshot(level, error.with_traceback(None), log.text)
                continue
            if not save:
                return Snapshot(level, None, log.text), session
            if apart and "modified: 1" not in log.text:
                _restore_node_order(path, model)
            saved = Outline("optimised.onnx", load(path, check_data=False).outline)
            return Snapshot(level, saved, log.text), session
    return failed, None


def _weight_storage_options(model: Model, keep: bool) -> list[str]:
    """Where the weights go, best first.

    Weights in a separate file ("apart") need not be read back, and that file can even be a link to
    the null device ("discarded"). But some versions of the runtime cannot save every model that
    way. That is not the model's fault, so after an error the next option is tried.
    """
    first = "discarded" if os.name == "posix" and not keep else "apart"
    return list(dict.fromkeys([first, "apart"] if model.data_files else [first, "apart", "inside"]))


def _restore_node_order(path: Path, source: Model) -> None:
    """Put an untouched graph's nodes back in the source's order, as a plain save leaves them.

    Saving with a data file sorts them, and our lists must match a learner's.
    """
    saved = onnx.ModelProto.FromString(path.read_bytes())
    place = {tuple(node.output): i for i, node in enumerate(source.outline.graph.node)}
    if not source.outline.functions and all(tuple(n.output) in place for n in saved.graph.node):
        saved.graph.node.sort(key=lambda node: place[tuple(node.output)])
        path.write_bytes(saved.SerializeToString())
