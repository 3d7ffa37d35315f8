"""Making inputs that are valid for a model and that exercise it."""

import math
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.errors import LabkitError
from labkit.measure.roles import Roles
from labkit.measure.runtime import Feeds

__all__ = ["MAX_INPUT_BYTES", "Recipe", "attempts", "check_seed", "read_npz"]

MAX_INPUT_BYTES = 2**30
OPEN_SIZES = (16, 64, 224, 1)  # tried in turn for open axes other than the first
WORDS = ["the", "graph", "runs", "faster", "when", "fused"]


@dataclass(frozen=True)
class Recipe:
    """What the user chose. Whatever `dims` and `given` leave open is generated."""

    seed: int = 0
    rows: int = 4
    dims: Mapping[str, int] = field(default_factory=dict)
    given: Feeds = field(default_factory=dict)
    plain: bool = False  # only positive floats and ones

    def __post_init__(self) -> None:
        check_seed(self.seed)
        if self.rows < 1 or any(size < 0 for size in self.dims.values()):
            raise LabkitError("Rows must be at least 1 and no size negative; choose other sizes.")


def check_seed(seed: int) -> None:
    """Refuse a seed that numpy cannot take."""
    if not 0 <= seed < 2**32:
        raise LabkitError(f"The seed {seed} is out of range; use 0 to {2**32 - 1}.")


def read_npz(path: str | os.PathLike[str]) -> Feeds:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name]) for name in arrays.files}
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile):
        cause = "is not an .npz of plain arrays" if Path(path).exists() else "does not exist"
        raise LabkitError(
            f"{path} {cause}; write it with numpy.savez(file, input_name=array)."
        ) from None


def attempts(
    model: onnx.ModelProto, needed: list[str], recipe: Recipe, sizes: Sequence[int] = OPEN_SIZES
) -> Iterator[Feeds]:
    """Sets of inputs for the caller to try, best first: a file seldom says all that it needs."""
    declared = {value.name: value.type for value in model.graph.input}
    dims = _settle_dims(declared, recipe)
    given = {name: _fit(name, value, declared[name]) for name, value in recipe.given.items()}
    roles, seen = Roles(model), set[object]()
    for plain in (True,) if recipe.plain else (False, True):
        for rows in (recipe.rows, 1):
            for size in sizes:
                maker = _Maker(
                    roles, np.random.RandomState(recipe.seed), rows, size, dict(dims), plain
                )
                shapes = {n: maker.shape(n, declared[n]) for n in needed if n not in given}
                if (key := (plain, *shapes.values())) in seen:
                    continue
                total = sum(math.prod(shape) * 4 for shape in shapes.values())
                if seen and total > MAX_INPUT_BYTES:
                    continue
                _check_size(total)
                seen.add(key)
                alone = len(needed) == 1
                yield given | {n: maker.value(n, declared[n], s, alone) for n, s in shapes.items()}


def _check_size(size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise LabkitError(
            f"The inputs would take {size / 2**30:,.1f} GiB and the limit is "
            f"{MAX_INPUT_BYTES / 2**30:g} GiB; use fewer rows or smaller sizes."
        )


def _tensor_type(kind: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    for wrapper in ("sequence_type", "optional_type"):
        if kind.HasField(wrapper):
            return _tensor_type(getattr(kind, wrapper).elem_type)
    return kind.tensor_type


def _settle_dims(declared: Mapping[str, onnx.TypeProto], recipe: Recipe) -> dict[str, int]:
    """The sizes that the user named, and those that their arrays imply."""
    if unknown := sorted(recipe.given.keys() - declared.keys()):
        choice = ", ".join(list(declared)[:8])
        raise LabkitError(f"The model has no input {unknown[0]}; use {choice}.")
    axes = {name: _tensor_type(kind).shape.dim for name, kind in declared.items()}
    symbols = sorted({dim.dim_param for dims in axes.values() for dim in dims if dim.dim_param})
    if unknown := sorted(recipe.dims.keys() - symbols):
        choice = f"use {', '.join(symbols)}" if symbols else "it has no named axes, so drop --dim"
        raise LabkitError(f"The model has no axis named {unknown[0]}; {choice}.")
    implied = {
        dim.dim_param: size
        for name, value in recipe.given.items()
        if isinstance(value, np.ndarray)
        for dim, size in zip(axes[name], value.shape, strict=False)
        if dim.dim_param
    }
    return {**recipe.dims, **implied}


def _fit(name: str, value: Any, kind: onnx.TypeProto) -> Any:
    """A user's array in the input's own type, when no meaning is lost on the way."""
    if not kind.HasField("tensor_type"):
        return list(value) if kind.HasField("sequence_type") else value
    array, dtype = np.asarray(value), _dtype(name, kind.tensor_type.elem_type)
    if dtype.kind == "O" and array.dtype.kind in "OSU":
        return array.astype(str).astype(object)
    if dtype.kind != "O" and array.dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            fitted = array.astype(dtype)
        if dtype.kind == "f" or np.array_equal(fitted, array):
            return fitted
    raise LabkitError(f"The input {name} takes {dtype}, not {array.dtype} values; convert them.")


def _dtype(name: str, element: int) -> np.dtype[Any]:
    if element not in range(1, 14):  # the types that numpy and the runtime both have
        known = element in onnx.TensorProto.DataType.values()
        label = onnx.TensorProto.DataType.Name(element).lower() if known else "unknown"
        raise LabkitError(
            f"The input {name} has type {label}, which numpy cannot feed to the runtime; "
            "put a Cast from float32 in front of it."
        )
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(element))


@dataclass
class _Maker:
    """One attempt. `plain` gives up variety for values that almost any operator accepts."""

    roles: Roles
    rng: np.random.RandomState
    rows: int
    size: int
    dims: dict[str, int]
    plain: bool

    def shape(self, name: str, kind: onnx.TypeProto) -> tuple[int, ...]:
        tensor = _tensor_type(kind)
        axes = list(tensor.shape.dim)
        if not tensor.HasField("shape"):
            axes = [onnx.TensorShapeProto.Dimension()] * 2
        sizes = []
        for axis, dim in enumerate(axes):
            symbol = dim.dim_param
            if dim.HasField("dim_value") and dim.dim_value >= 0:
                size = dim.dim_value
            elif symbol in self.dims:
                size = self.dims[symbol]
            else:
                size = self.roles.size(name, axis, len(axes)) or self._guess(
                    symbol, axis, len(axes)
                )
                if symbol not in ("", "?", "None"):
                    self.dims[symbol] = size
            sizes.append(size)
        return tuple(sizes)

    def _guess(self, symbol: str, axis: int, rank: int) -> int:
        if symbol.startswith("past") and "+" not in symbol:
            return 0  # a decoder's first step: an empty cache suits a mask of any length
        if axis == 0:
            return self.rows
        return 3 if rank == 4 and "chan" in symbol.lower() else self.size

    def value(self, name: str, kind: onnx.TypeProto, shape: tuple[int, ...], alone: bool) -> Any:
        if kind.HasField("optional_type"):
            return self.value(name, kind.optional_type.elem_type, shape, alone)
        if kind.HasField("sequence_type"):
            return [self.value(name, kind.sequence_type.elem_type, shape, alone) for _ in range(3)]
        if kind.HasField("map_type"):
            words = kind.map_type.key_type == onnx.TensorProto.STRING
            keys = self.roles.keys(name) or (WORDS if words else range(3))
            return {key: float(self.rng.standard_normal()) for key in keys}
        dtype = _dtype(name, kind.tensor_type.elem_type)
        is_mask = "mask" in name.lower() and not (alone and dtype.kind == "f")
        return np.asarray(self._mask(shape) if is_mask else self._draw(name, dtype, shape)).astype(
            dtype
        )

    def _draw(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        if dtype.kind == "O":
            words = [key for key in self.roles.keys(name) if isinstance(key, str)]
            return self.rng.choice(["1", "2"] if self.plain else words or WORDS, shape)
        if dtype.kind == "f":
            if self.plain:
                return self.rng.uniform(0.5, 1, shape) if len(shape) > 1 else np.ones(shape)
            return self.rng.standard_normal(shape)
        if dtype.kind == "b":
            flags = self.rng.random_sample(math.prod(shape)) < 0.5
            flags[:1] = True
            return flags.reshape(shape)
        if limit := self.roles.index_limit(name):
            limit = max(limit // 2, 1) if self.plain else limit  # room for an offset
            return self.rng.randint(0, min(limit, np.iinfo(dtype).max), shape, dtype=np.int64)
        if self.plain:
            return np.ones(shape)
        if keys := [key for key in self.roles.keys(name) if isinstance(key, int)]:
            return self.rng.choice(keys, shape)
        if dtype.itemsize == 1:  # pixels or quantised values
            return self.rng.randint(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape)
        if "type" in name.lower() or "segment" in name.lower():
            return self.rng.randint(0, 2, shape)
        return self.rng.randint(1, 5, shape)  # never 0, so valid as a size, a count or a divisor

    def _mask(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """Ones, with padding at the end of every second row, as in a real batch."""
        mask = np.ones(shape)
        if len(shape) > 1 and shape[-1] > 1 and not self.plain:
            mask[1::2, ..., -max(shape[-1] // 4, 1) :] = 0
        return mask
