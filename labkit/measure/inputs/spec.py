"""The inputs that a user asks for or brings, and the .npz files that hold them."""

import io
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.errors import InputError, LabkitError
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.sessions.runtime import Feeds
from labkit.worker.resources import raise_if_machine

MAX_INPUT_BYTES = 2**30


class NoInputRuns(InputError):
    """We could make no input that the model accepts. That is no fault of the user's."""


@dataclass(frozen=True)
class InputSpec:
    """What the user chose. Whatever `dims` and `given` leave open is generated.

    Without `search`, or with anything `given`, there is one set of inputs and no more. With
    anything `given`, an optional input that is not given is left out.
    """

    seed: int = 0
    rows: int = 4
    dims: Mapping[str, int] = field(default_factory=dict)
    given: Feeds = field(default_factory=dict)
    search: bool = True

    def __post_init__(self) -> None:
        check_seed(self.seed)
        if self.rows < 1 or any(size < 0 for size in self.dims.values()):
            raise LabkitError("Rows must be at least 1 and no size negative; choose other sizes.")


def check_seed(seed: int) -> None:
    """Raise `LabkitError` for a seed that numpy cannot take."""
    if not 0 <= seed < 2**32:
        raise LabkitError(f"The seed {seed} is out of range; use 0 to {2**32 - 1}.")


def check_size(size: int) -> None:
    """Raise `LabkitError` if inputs of `size` bytes might exhaust the memory."""
    if size > MAX_INPUT_BYTES:
        raise LabkitError(
            f"The inputs would take {size / 2**30:,.1f} GiB and the limit is "
            f"{MAX_INPUT_BYTES / 2**30:g} GiB; use fewer rows or smaller sizes."
        )


def read_npz(path: str | os.PathLike[str]) -> Feeds:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise_if_machine(error)
        cause = "is not an .npz of plain arrays" if Path(path).exists() else "does not exist"
        raise LabkitError(
            f"{path} {cause}; write it with numpy.savez(file, input_name=array)."
        ) from None


def npz_bytes(feeds: Feeds) -> bytes:
    """An .npz that gives these inputs back.

    A map is stored as its pairs. A sequence is stacked, or if its tensors differ in shape it is
    one record with a field for each.
    """
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # `savez` cannot take an input named "file"
        for name, value in feeds.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, _as_array(value), allow_pickle=False)
    return content.getvalue()


def _as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, dict):
        keys = np.array(list(value))
        return np.array(list(value.items()), [("key", keys.dtype), ("value", float)])
    if isinstance(value, list) and len({np.shape(item) for item in value}) > 1:
        items = tuple(map(_as_array, value))
        return np.array(items, [(f"f{i}", item.dtype, item.shape) for i, item in enumerate(items)])
    array = np.asarray(value)
    return array.astype(str) if array.dtype.kind == "O" else array


def shapes(feeds: Feeds) -> dict[str, list[int]]:
    """The shape of each input. A sequence's starts with its length, and a map's is its length."""

    def shape(value: Any) -> list[int]:
        if isinstance(value, list):
            return [len(value), *(shape(value[0]) if value else [])]
        return [len(value)] if isinstance(value, dict) else list(np.shape(value))

    return {name: shape(value) for name, value in feeds.items()}


def describe_inputs(
    input_shapes: Mapping[str, list[int] | None],
    values: Feeds | None = None,
    limit: int | None = None,
) -> str:
    """The inputs in words, such as `x [1, 6], start = -1`. One with no shape is only named.

    Given `values`, an input of one element shows its value. Those past `limit` become `...`.
    """

    def describe(name: str, shape: list[int] | None) -> str:
        if values is not None and shape in ([], [1]):
            return f"{name} = {np.ravel(values[name])[0]}"
        return name if shape is None else f"{name} {shape}"

    words = [describe(name, shape) for name, shape in input_shapes.items()]
    return ", ".join([*words[:limit], "..."] if limit and len(words) > limit else words)


def chosen_sizes(model: onnx.ModelProto, spec: InputSpec) -> dict[str, int]:
    """The sizes that the user named or their arrays imply. An unknown name is an error."""
    types = {value.name: TensorType.of(value) for value in model.graph.input}
    if unknown := sorted(spec.given.keys() - types.keys()):
        choice = ", ".join(list(types)[:8])
        raise LabkitError(f"The model has no input {unknown[0]}; use {choice}.")
    symbols = sorted({symbol for declared in types.values() for symbol in declared.symbols})
    if unknown := sorted(spec.dims.keys() - symbols):
        choice = f"use {', '.join(symbols)}" if symbols else "it has no named axes, so drop --dim"
        raise LabkitError(f"The model has no axis named {unknown[0]}; {choice}.")
    sequences = {value.name for value in model.graph.input if is_sequence(value.type)}
    implied = {
        axis: size
        for name, value in spec.given.items()
        if isinstance(value, np.ndarray)
        for axis, size in zip(types[name].axes, value.shape[name in sequences :], strict=False)
        if isinstance(axis, str)
    }
    return {**spec.dims, **implied}


def is_sequence(type_proto: onnx.TypeProto) -> bool:
    """Whether this is a sequence, optional or not."""
    inner = type_proto.optional_type.elem_type
    return type_proto.HasField("sequence_type") or inner.HasField("sequence_type")


def fit(name: str, value: Any, type_proto: onnx.TypeProto) -> Any:
    """Convert a user's array to the input's declared type. Integers must keep their values."""
    if type_proto.HasField("optional_type") and value is not None:
        return fit(name, value, type_proto.optional_type.elem_type)
    if type_proto.HasField("sequence_type"):
        if isinstance(value, np.ndarray) and value.ndim == 0:
            if not value.dtype.names:
                raise LabkitError(
                    f"The input {name} is a sequence; stack its tensors in one array."
                )
            value = [value[field] for field in value.dtype.names]
        return [fit(name, item, type_proto.sequence_type.elem_type) for item in value]
    if type_proto.HasField("map_type") and isinstance(value, np.ndarray) and value.dtype.names:
        return dict(value.tolist())
    if not type_proto.HasField("tensor_type"):
        return value
    array, dtype = np.asarray(value), dtype_of(name, type_proto)
    if dtype.kind == "O" and array.dtype.kind in "OSU":
        return array.astype(str).astype(object)
    if dtype.kind != "O" and array.dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            fitted = array.astype(dtype)
        if dtype.kind == "f" or np.array_equal(fitted, array):
            return fitted
    raise LabkitError(f"The input {name} takes {dtype}, not {array.dtype} values; convert them.")


def dtype_of(name: str, type_proto: onnx.TypeProto) -> np.dtype[Any]:
    """The numpy type of the input `name`."""
    declared = TensorType.of(type_proto)
    if declared.element not in range(1, 14):  # the types that numpy and the runtime both have
        raise NoInputRuns(
            f"The input {name} has type {declared.element_name}, which numpy cannot feed to the "
            "runtime; put a Cast from float32 in front of it."
        )
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared.element))
