"""Turns the arguments of `labkit.netron` into panes, each with a model for Netron to open."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from labkit.errors import InputError, LabkitError
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, Outline, lacks_values, load
from labkit.measure.model.graph import all_tensors
from labkit.measure.passes.history import Stage
from labkit.measure.sessions.evaluation import optimised
from labkit.measure.study import Study
from labkit.views.wording import node_count

Viewable = ModelLike | Study | Stage

MAX_WEIGHT_VALUES = 2_000_000  # weights beyond this would make a view wait on a slow connection


@dataclass(frozen=True)
class Pane:
    """One graph to show.

    `model` lacks the values of its large tensors. `with_weights` loads the model with those
    values, and is None if they are not available, as for the graph after a single pass.
    """

    title: str
    model: Outline
    with_weights: Callable[[], onnx.ModelProto] | None = None

    def content(self) -> tuple[bytes, bool]:
        """The serialised model, and whether it has the values of all its weights."""
        outline = self.model.outline
        missing = sum(prod(tensor.dims) for tensor in all_tensors(outline) if lacks_values(tensor))
        if self.with_weights and 0 < missing <= MAX_WEIGHT_VALUES:
            # The file may have been changed or deleted since it was first read.
            with suppress(OSError, DecodeError, InputError):
                content = self.with_weights().SerializeToString()
                if _structure(load(content)) == _structure(self.model):
                    return content, True
        return outline.SerializeToString(), not missing

    def state(self) -> dict[str, Any]:
        """The pane as `netronView` in `frame.js` takes it."""
        content, complete = self.content()
        note = node_count(len(self.model.graph.nodes))
        if not complete:
            note += ", without the values of large weights"
        return {"title": self.title, "note": note, "content": content}


def _structure(model: Outline) -> object:
    return model.graph, {tensor.name: list(tensor.dims) for tensor in all_tensors(model.outline)}


def choose_panes(
    models: Sequence[Viewable], level: str | Sequence[str | None] | None
) -> list[Pane]:
    """One pane or two. With two levels and one model, or the reverse, both panes share the one."""
    levels = list(level) if isinstance(level, list | tuple) else [level]
    if not 1 <= len(levels) <= 2:
        raise LabkitError("Netron shows one graph or two; give one level or a pair.")
    opened = [s if isinstance(s, Study | Stage) else Study(s, run=False) for s in models]
    count = max(len(opened), len(levels))
    return [_make_pane(opened[i % len(opened)], levels[i % len(levels)]) for i in range(count)]


def _make_pane(shown: Study | Stage, level_or_pass: object) -> Pane:
    if isinstance(shown, Stage):
        if level_or_pass is not None:
            raise LabkitError("A stage is already at one pass; leave `level` out.")
        return Pane(shown.name, shown.model)
    source = shown.model
    if level_or_pass is None or level_or_pass == "source":
        return Pane(source.name, source, source.whole)
    try:
        level = Level.parse(str(level_or_pass))
    except InputError:
        stage = _stage_after(shown, str(level_or_pass))
        return Pane(f"{source.name} after {stage.name}", stage.model)
    saved = shown.at(level).require()
    return Pane(f"{source.name} at {level}", saved, lambda: optimised(source, level))


def _stage_after(study: Study, name: str) -> Stage:
    """The graph after the named pass. If it changed the graph more than once, the last counts."""
    stages = {stage.name.lower(): stage for stage in study.history.passes}
    if name.lower() not in stages:
        known = ", ".join(["source", *Level, *(stage.name for stage in stages.values())])
        raise LabkitError(
            f"{name!r} is neither a level nor a pass that changed {study.model.name}; "
            f"use one of {known}."
        )
    return stages[name.lower()]
