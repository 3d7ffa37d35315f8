"""How far apart two sets of outputs are, and the tolerance that each float type starts with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.measure.model.graph import all_nodes
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.notes import Note, note

Outputs = Mapping[str, Any]

# Type: (name, significant digits, tolerance). Coarsest first.
PRECISIONS: dict[int, tuple[str, int, float]] = {
    onnx.TensorProto.BFLOAT16: ("bfloat16", 2, 4e-2),
    onnx.TensorProto.FLOAT16: ("float16", 3, 5e-3),
    onnx.TensorProto.FLOAT: ("float32", 7, 1e-5),
    onnx.TensorProto.DOUBLE: ("float64", 16, 1e-12),
}
MASK_FILL = 1e9  # an unchanged value this large is a mask's minus infinity, and sets no scale


@dataclass(frozen=True)
class Tolerance:
    """The share of an output's largest magnitude that counts as rounding, and why.

    It is `too_wide` if the model's own noise made it so large that a fault could hide within it.
    """

    relative: float
    reason: Note
    too_wide: bool = False


@dataclass(frozen=True)
class Gap:
    """How far one output moved. `difference` is infinite for a change of shape, text or NaN."""

    output: str
    difference: float
    magnitude: float
    exact: bool = False  # integers, booleans and strings have no rounding to excuse
    shapes: tuple[str, str] | None = None  # the expected shape and the one got, if they differ
    changed: int = 0  # how many values differ

    @property
    def relative(self) -> float:
        if self.difference == 0:
            return 0.0
        return self.difference / self.magnitude if self.magnitude else math.inf

    def within(self, tolerance: float) -> bool:
        return self.difference == 0 or (not self.exact and self.relative <= tolerance)


def tolerance_for(model: onnx.ModelProto) -> Tolerance:
    """The tolerance of the model's outputs, which is 0 if none of them holds floats."""
    output_types = [value.type.tensor_type.elem_type for value in model.graph.output]
    if all(kind and kind not in PRECISIONS for kind in output_types):
        return Tolerance(0.0, note("exact"))
    return float_tolerance(model)


def float_tolerance(model: onnx.ModelProto) -> Tolerance:
    """The tolerance of the coarsest float type that the model computes in."""
    weights = {tensor.name for tensor in model.graph.initializer}
    interface = [
        value for value in (*model.graph.input, *model.graph.output) if value.name not in weights
    ]
    types = {TensorType.of(value).element for value in interface}
    for node in all_nodes(model):
        if node.op_type == "Cast":
            types.update(attribute.i for attribute in node.attribute if attribute.name == "to")
    output_types = [value.type.tensor_type.elem_type for value in model.graph.output]
    if onnx.TensorProto.UNDEFINED in output_types or types.isdisjoint(PRECISIONS):
        types.add(onnx.TensorProto.FLOAT)  # in a map, say, or between integer inputs and outputs
    name, digits, share = next(row for kind, row in PRECISIONS.items() if kind in types)
    return Tolerance(share, note("precision", tolerance=f"{share:g}", type=name, digits=digits))


def arrays(value: Any) -> Iterator[NDArray[Any]]:
    """The arrays in one output, be it a tensor, a sequence, a map or an empty optional."""
    if isinstance(value, list):
        for item in value:
            yield from arrays(item)
    elif isinstance(value, dict):
        keys = sorted(value)
        yield np.array([str(key) for key in keys])  # as text: keys are labels, not amounts
        yield np.array([value[key] for key in keys])
    elif value is not None:
        yield np.asarray(value)


def has_no_finite_value(outputs: Outputs) -> bool:
    """Whether there is no finite value at all, so that any two models would agree."""
    values = arrays(list(outputs.values()))
    return not any(np.isfinite(a).any() if a.dtype.kind == "f" else a.size for a in values)


def totals(outputs: Outputs) -> tuple[float, float]:
    """The sum and the largest absolute value of all the finite numbers in `outputs`."""
    total, largest = 0.0, 0.0
    for array in arrays(list(outputs.values())):
        if array.dtype.kind in "fiub":
            finite = array[np.isfinite(array)].astype(np.float64)
            with np.errstate(over="ignore", invalid="ignore"):
                total += float(finite.sum())
            largest = max(largest, float(np.abs(finite).max(initial=0)))
    return total, largest


def magnitude(value: Any) -> float:
    """The largest absolute number in one output, leaving out what stands for infinity."""
    numbers = (np.abs(a.astype(np.float64)) for a in arrays(value) if a.dtype.kind in "fiub")
    return max((float(np.max(a, where=a < MASK_FILL, initial=0)) for a in numbers), default=0)


def gaps(expected: Outputs, got: Outputs, *, finite_only: bool = False) -> list[Gap]:
    """One gap for each array in `expected`, each with its own magnitude.

    With `finite_only`, the places where `expected` is infinite or NaN are ignored.
    """
    found = []
    for name, value in expected.items():
        ours, theirs = list(arrays(value)), list(arrays(got.get(name)))
        if [array.shape for array in ours] != [array.shape for array in theirs]:
            found.append(
                Gap(name, math.inf, 0.0, True, (_describe_shape(ours), _describe_shape(theirs)))
            )
        else:
            found += [_gap(name, a, b, finite_only) for a, b in zip(ours, theirs, strict=True)]
    return found


def identical(expected: Outputs, got: Outputs) -> bool:
    """Whether the outputs are tensors of equal numbers, which is quicker than `gaps`."""
    return all(
        isinstance(ours, np.ndarray)
        and isinstance(theirs := got.get(name), np.ndarray)
        and ours.shape == theirs.shape
        and (ours == theirs).all()
        for name, ours in expected.items()
    )


def worst(found: Sequence[Gap], tolerance: float) -> Gap:
    """The largest gap among those past the tolerance, or among all if none is past it."""
    return max(found, key=lambda g: (not g.within(tolerance), g.relative), default=Gap("", 0, 0))


def _describe_shape(value: Sequence[NDArray[Any]]) -> str:
    """`[4, 3]` for a tensor, and for a sequence its length and its first shapes."""
    shapes = [str(list(array.shape)) for array in value]
    if len(shapes) == 1:
        return shapes[0]
    return f"{len(shapes)} tensors {' '.join(shapes[:3])}".strip()


def _gap(name: str, expected: NDArray[Any], got: NDArray[Any], finite_only: bool) -> Gap:
    if expected.dtype.kind not in "fiub" or got.dtype.kind not in "fiub":
        count = int(np.count_nonzero(expected != got))
        return Gap(name, math.inf if count else 0.0, 0.0, exact=True, changed=count)
    exact = expected.dtype.kind != "f"
    changed = (expected != got) & ~(np.isnan(expected) & np.isnan(got))
    if finite_only:
        changed &= np.isfinite(expected)
    size = np.abs(expected.astype(np.float64) if exact else expected)
    counted = np.isfinite(size) & (changed | (size < np.float32(MASK_FILL)))
    largest = float(np.max(size, where=counted, initial=0))
    with np.errstate(invalid="ignore", over="ignore"):
        differences = np.abs(expected[changed].astype(np.float64) - got[changed].astype(np.float64))
    # Integers too large for float64 to tell apart still differ by at least one.
    difference = float(differences.max(initial=1 if exact and changed.any() else 0))
    difference = math.inf if math.isnan(difference) else difference
    return Gap(name, difference, largest, exact, changed=differences.size)
