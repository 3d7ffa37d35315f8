"""Finding `value_info` that is wrong. The optimiser trusts it; an unoptimised run does not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx

from labkit.measure.evaluation import evaluate
from labkit.measure.graph import text
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.runtime import Feeds, Refusal

__all__ = ["StaleShape", "stale_shapes", "without_shapes"]

PREFIX = "labkit shape of "

Axes = tuple[int | str | None, ...]


@dataclass(frozen=True)
class StaleShape:
    """A tensor of the top-level graph, its shape in the file, and the shape that a run gave it."""

    tensor: str
    declared: Axes
    actual: tuple[int, ...]


def stale_shapes(model: Model, feeds: Sequence[Feeds]) -> list[StaleShape]:
    """The declared shapes that an unoptimised run on any of `feeds` contradicts."""
    graph, made = model.outline.graph, model.graph.producers
    declared = {
        value.name: _axes(value)
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape") and value.name in made
    }
    if not declared:
        return []
    watched = model.edited(partial(_output_shapes, list(declared)))
    results = evaluate(watched, Level.DISABLE_ALL, feeds=feeds, save=False).results
    found: dict[str, StaleShape] = {}
    for given, outputs in zip(feeds, results, strict=True):
        sizes = dict(_named_sizes(graph, given))
        for name, axes in declared.items() if not isinstance(outputs, Refusal) else ():
            actual = tuple(outputs[PREFIX + name].tolist())  # type: ignore[index]
            if not _fits(axes, actual, sizes):
                found.setdefault(name, StaleShape(name, axes, actual))
    return list(found.values())


def without_shapes(model: Model, stale: Sequence[StaleShape]) -> Model:
    names = {entry.tensor for entry in stale}

    def forget(proto: onnx.ModelProto) -> None:
        for value in (*proto.graph.value_info, *proto.graph.output):
            if value.name in names:
                value.type.tensor_type.ClearField("shape")

    return model.edited(forget)


def _output_shapes(names: Sequence[str], proto: onnx.ModelProto) -> None:
    """Add each tensor's shape as an output, which costs far less memory than its values."""
    if not any(entry.domain in ("", "ai.onnx") for entry in proto.opset_import):
        proto.opset_import.add(domain="", version=13)
    del proto.graph.value_info[:]
    for name in names:
        proto.graph.node.add(op_type="Shape", input=[name], output=[PREFIX + name])
        proto.graph.output.add(name=PREFIX + name)


def _axes(value: onnx.ValueInfoProto) -> Axes:
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else text(dim.dim_param) or None
        for dim in value.type.tensor_type.shape.dim
    )


def _named_sizes(graph: onnx.GraphProto, feeds: Feeds) -> Iterator[tuple[str, int]]:
    for value in graph.input:
        if isinstance(array := feeds.get(value.name), np.ndarray):
            pairs = zip(_axes(value), array.shape, strict=False)
            yield from ((axis, size) for axis, size in pairs if isinstance(axis, str))


def _fits(declared: Axes, actual: tuple[int, ...], sizes: dict[str, int]) -> bool:
    """`sizes` gains each name that is new, since one name must mean one size."""
    return len(declared) == len(actual) and all(
        size == (sizes.setdefault(axis, size) if isinstance(axis, str) else axis)
        for axis, size in zip(declared, actual, strict=True)
        if axis is not None
    )
