"""Optimising a model once, and reading back what the runtime saved."""

import os
import re
import tempfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from labkit.measure.graph import Graph
from labkit.measure.levels import Level
from labkit.measure.model import Model, Outline, load
from labkit.measure.runtime import INFO, Refusal, Session, captured_log, open_session
from labkit.progress import working

__all__ = ["Snapshot", "optimise", "optimised"]

PASS_LINE = re.compile(r"GraphTransformer (\S+) modified: ([01])")


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The graph that the runtime made at one level, or its refusal, with what it logged."""

    level: Level
    result: Outline | Refusal
    log: str = field(repr=False)

    @property
    def error(self) -> str | None:
        """The runtime's message, if it would not load the model."""
        return self.result.cause if isinstance(self.result, Refusal) else None

    def require(self) -> Outline:
        """The saved graph. If there is none, the refusal is raised."""
        if isinstance(self.result, Refusal):
            raise Refusal(str(self.result), self.result.cause)
        return self.result

    @property
    def outline(self) -> onnx.ModelProto:
        return self.require().outline

    @property
    def graph(self) -> Graph:
        return self.require().graph

    @property
    def tried(self) -> tuple[str, ...]:
        """Each pass that ran, once, in order."""
        return tuple(dict.fromkeys(name for name, _ in PASS_LINE.findall(self.log)))

    @property
    def acted(self) -> tuple[str, ...]:
        """The passes that changed something. The optimiser loops, so a name can repeat."""
        return tuple(name for name, changed in PASS_LINE.findall(self.log) if changed == "1")


def optimise(
    model: Model, level: Level, disabled: Collection[str] = (), save_to: Path | None = None
) -> tuple[Snapshot, Session | None]:
    """Open one session, and return what it saved along with the session itself.

    `disabled` names passes to switch off. The saved file is kept only if it has a `save_to`, and
    its weights may then be beside it.
    """
    # Weights saved apart need not be read back, nor even written. But some versions cannot save
    # every model that way, and the model must not get the blame, so a refusal is tried again.
    ways = ["apart"] if model.data_files else ["apart", "inside"]
    if save_to is None and os.name == "posix":
        ways.insert(0, "discarded")
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as scratch:
        for weights in ways:
            path = save_to or Path(tempfile.mkdtemp(dir=scratch)) / "optimised.onnx"
            if weights == "discarded":
                path.with_suffix(".onnx.data").symlink_to(os.devnull)
            apart = weights != "inside"
            try:
                with working(f"Optimising {model.name} at {level}"), captured_log() as log:
                    session = open_session(
                        model,
                        level,
                        disabled=disabled,
                        severity=INFO,
                        save_to=path,
                        weights_apart=apart,
                        configure=_frugal,
                    )
            except Refusal as refusal:
                failed = Snapshot(level, refusal.with_traceback(None), log.text)
                continue
            if apart and "modified: 1" not in log.text:
                _keep_order(path, model)
            saved = load(path, check_data=False)
            return Snapshot(level, Outline(saved.name, saved.outline), log.text), session
    return failed, None


def optimised(model: Model, level: Level, disabled: Collection[str] = ()) -> onnx.ModelProto:
    """The model as the runtime saves it at `level` without the `disabled` passes, with weights."""
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "optimised.onnx"
        optimise(model, level, disabled, path)[0].require()
        return load(path).whole()


def _frugal(options: Any) -> None:
    """These sessions run once, so spare memory and threads that wait busily would be wasted."""
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")


def _keep_order(path: Path, source: Model) -> None:
    """Put an untouched graph's nodes back in the source's order, as a plain save leaves them.

    Saving with a data file sorts them, and our lists must match a learner's.
    """
    saved = onnx.ModelProto.FromString(path.read_bytes())
    place = {tuple(node.output): i for i, node in enumerate(source.outline.graph.node)}
    if not source.outline.functions and all(tuple(n.output) in place for n in saved.graph.node):
        saved.graph.node.sort(key=lambda node: place[tuple(node.output)])
        path.write_bytes(saved.SerializeToString())
