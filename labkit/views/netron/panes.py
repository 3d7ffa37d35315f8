"""Which graphs a call asks for, and the bytes that Netron is given for each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, Outline, is_hollow, load
from labkit.measure.model.graph import all_tensors
from labkit.measure.passes.history import Stage
from labkit.measure.sessions.evaluation import optimised
from labkit.measure.study import Study
from labkit.views.wording import counted

Subject = ModelLike | Study | Stage

MOST_VALUES = 2_000_000  # weights beyond this would make a view wait on a slow connection


@dataclass(frozen=True)
class Pane:
    """One graph to show. `whole` gets it with its weights, where that can be done."""

    title: str
    model: Outline
    whole: Callable[[], onnx.ModelProto] | None = None

    def content(self) -> tuple[bytes, bool]:
        """The file for Netron, and whether every weight's values are in it."""
        outline = self.model.outline
        missing = sum(prod(tensor.dims) for tensor in all_tensors(outline) if is_hollow(tensor))
        if self.whole and 0 < missing <= MOST_VALUES:
            # A study can outlive its file, so check that this is still the model that it measured.
            with suppress(OSError, DecodeError, LabkitError):
                content = self.whole().SerializeToString()
                if _shape(load(content)) == _shape(self.model):
                    return content, True
        return outline.SerializeToString(), not missing

    def state(self) -> dict[str, Any]:
        """What `frame.js` needs to show it."""
        content, complete = self.content()
        note = counted(len(self.model.graph.nodes))
        if not complete:
            note += ", without the values of large weights"
        return {"title": self.title, "note": note, "content": content}


def _shape(model: Outline) -> object:
    return model.graph, {tensor.name: list(tensor.dims) for tensor in all_tensors(model.outline)}


def choose(subjects: Sequence[Subject], level: str | Sequence[str | None] | None) -> list[Pane]:
    """One pane or two. A lone model, or a lone level, serves both."""
    points = list(level) if isinstance(level, list | tuple) else [level]
    if not 1 <= len(points) <= 2:
        raise LabkitError("Netron shows one graph or two; give one level or a pair.")
    opened = [s if isinstance(s, Study | Stage) else Study(s, run=False) for s in subjects]
    count = max(len(opened), len(points))
    return [_pane(opened[i % len(opened)], points[i % len(points)]) for i in range(count)]


def _pane(subject: Study | Stage, point: object) -> Pane:
    if isinstance(subject, Stage):
        if point is not None:
            raise LabkitError("A stage is already at one pass; leave `level` out.")
        return Pane(subject.name, subject.model)
    source = subject.model
    if point is None or point == "source":
        return Pane(source.name, source, source.whole)
    try:
        level = Level.parse(str(point))
    except LabkitError:
        stage = _after(subject, str(point))
        return Pane(f"{source.name} after {stage.name}", stage.model)
    saved = subject.at(level).require()
    return Pane(f"{source.name} at {level}", saved, lambda: optimised(source, level))


def _after(study: Study, name: str) -> Stage:
    """The graph after the last time that a pass acted."""
    stages = {stage.name.lower(): stage for stage in study.history.passes}
    if name.lower() not in stages:
        known = ", ".join(["source", *Level, *(stage.name for stage in stages.values())])
        raise LabkitError(
            f"{name!r} is neither a level nor a pass that changed {study.model.name}; "
            f"use one of {known}."
        )
    return stages[name.lower()]
