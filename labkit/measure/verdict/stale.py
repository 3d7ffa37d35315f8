"""Finding `value_info` that is wrong. The optimiser trusts it; an unoptimised run does not."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx

from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.graph import all_graphs
from labkit.measure.model.tensor_types import Axis, TensorType, with_shapes
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.worker import Stopped, pooled_worker

PREFIX = "labkit shape of "

Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class StaleShape:
    """A tensor, its shape in the file, and the shape that it really has."""

    tensor: str
    declared: Axes
    actual: Axes


def stale_shapes(model: Model, feeds: Sequence[Feeds]) -> list[StaleShape]:
    """The declared shapes that shape inference contradicts, or an unoptimised run on `feeds` does.

    Both are needed: inference stops at an operator that it does not know, and a run cannot show
    the tensors inside an If or a Loop.
    """
    found = {entry.tensor: entry for entry in _stale_by_inference(model.outline)}
    found |= {entry.tensor: entry for entry in _stale_by_running(model, feeds)}
    return list(found.values())


def without_shapes(model: Model, stale: Sequence[StaleShape]) -> Model:
    ranks = {entry.tensor: len(entry.actual) for entry in stale}

    def repair(proto: onnx.ModelProto) -> None:
        _clear_shapes(ranks, proto)
        for value in proto.graph.output:
            if value.name in ranks:  # the checker wants an output to state its rank
                axes = [onnx.TensorShapeProto.Dimension()] * ranks[value.name]
                value.type.tensor_type.shape.CopyFrom(onnx.TensorShapeProto(dim=axes))

    return model.edited(repair)


def _shapes(values: Iterable[onnx.ValueInfoProto]) -> dict[str, Axes]:
    """The shapes of those values that are plain tensors of a known rank."""
    return {v.name: TensorType.of(v).axes for v in values if v.type.tensor_type.HasField("shape")}


def _declared_shapes(proto: onnx.ModelProto) -> dict[str, Axes]:
    return _shapes(v for graph in all_graphs(proto) for v in (*graph.value_info, *graph.output))


def _clear_shapes(names: Collection[str], proto: onnx.ModelProto) -> None:
    for graph in all_graphs(proto):
        for value in (*graph.value_info, *graph.output):
            if value.name in names:
                value.type.tensor_type.ClearField("shape")


def _stale_by_inference(outline: onnx.ModelProto) -> Iterator[StaleShape]:
    declared, bare = _declared_shapes(outline), onnx.ModelProto()
    bare.CopyFrom(outline)
    _clear_shapes(declared, bare)
    with pooled_worker() as worker:  # shape inference can crash on a damaged model
        inferred = worker.call(with_shapes, bare)
    if isinstance(inferred, Stopped):
        return
    # A fixed size is also wrong where the real one follows an open axis of an input.
    input_shapes = _shapes(outline.graph.input).values()
    free = {axis for axes in input_shapes for axis in axes if isinstance(axis, str)}
    for name, actual in _declared_shapes(inferred).items():
        stated = declared.get(name, actual)
        if len(stated) != len(actual) or any(
            isinstance(ours, int) and ours != real and (isinstance(real, int) or real in free)
            for ours, real in zip(stated, actual, strict=True)
        ):
            yield StaleShape(name, stated, actual)


def _stale_by_running(model: Model, feeds: Sequence[Feeds]) -> Iterator[StaleShape]:
    graph = model.graph
    declared = {
        name: axes
        for name, axes in _declared_shapes(model.outline).items()
        if name in graph.producers and name in graph.consumers
    }
    if not declared or not feeds:
        return
    instrumented = model.edited(partial(_add_shape_outputs, list(declared)))
    results = evaluate(instrumented, Level.DISABLE_ALL, feeds=feeds, save=False).results
    for given, outputs in zip(feeds, results, strict=True):
        if isinstance(outputs, SessionError):
            continue
        sizes = dict(_named_sizes(model.outline.graph, given))
        for name, axes in declared.items():
            actual = tuple(outputs[PREFIX + name].tolist())
            if not _fits(axes, actual, sizes):
                yield StaleShape(name, axes, actual)


def _add_shape_outputs(names: Sequence[str], proto: onnx.ModelProto) -> None:
    """Add each tensor's shape as an output, which costs far less memory than its values."""
    if not any(entry.domain in ("", "ai.onnx") for entry in proto.opset_import):
        proto.opset_import.add(domain="", version=13)
    del proto.graph.value_info[:]
    for name in names:
        proto.graph.node.add(op_type="Shape", input=[name], output=[PREFIX + name])
        proto.graph.output.add(name=PREFIX + name)


def _named_sizes(graph: onnx.GraphProto, feeds: Feeds) -> Iterator[tuple[str, int]]:
    for name, axes in _shapes(graph.input).items():
        if isinstance(array := feeds.get(name), np.ndarray):
            pairs = zip(axes, array.shape, strict=False)
            yield from ((axis, size) for axis, size in pairs if isinstance(axis, str))


def _fits(declared: Axes, actual: tuple[int, ...], sizes: dict[str, int]) -> bool:
    """Whether the shapes match. A symbol must mean one size, so each new one is put in `sizes`."""
    return len(declared) == len(actual) and all(
        size == (sizes.setdefault(axis, size) if isinstance(axis, str) else axis)
        for axis, size in zip(declared, actual, strict=True)
        if axis is not None
    )
