"""The axes that a model's inputs leave open, what each stands for, and sizes to try for them."""

import ast
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Literal

import onnx

from labkit.measure.inputs.roles import Roles
from labkit.measure.inputs.spec import is_sequence
from labkit.measure.model.tensor_types import TensorType

AxisKind = Literal["rows", "cache", "image", "channels", "length", "items"]
Sizes = Mapping[str, int]
Shape = tuple[int, ...]

USUAL_SIZES = (16, 64, 224)
LONG_SIZES = (1024, 16_000, 160_000)  # up to ten seconds of speech
IMAGE_SIZE = 224
SEQUENCE_LENGTHS = (3, 16, 2, 4, 1)
UNNAMED = ("?", "None")  # what some exporters call an axis that has no name
ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


class Axes:
    """The shapes of the inputs to generate.

    `layout` has, for each axis of each input, its size or the name of an open axis. An unnamed axis
    is named for its position, as `#0`, so that it gets the same size in every input. `kinds`
    classifies the open axes whose size we choose; the others are formulas, such as `past + length`.
    A sequence's layout is that of its tensors. Its length is one more open axis, named in `items`.
    """

    def __init__(self, roles: Roles, inputs: Mapping[str, onnx.TypeProto], chosen: Sizes) -> None:
        self.roles, self.inputs = roles, inputs
        fixed_sizes = dict(chosen)
        declared = {name: _declared_axes(type_proto) for name, type_proto in inputs.items()}
        for name, axes in declared.items():
            for place, axis in enumerate(axes):
                if isinstance(axis, str) and (size := roles.size(name, place, len(axes))):
                    axes[place] = (
                        size if axis.startswith("#") else fixed_sizes.setdefault(axis, size)
                    )
        self.fixed_sizes = fixed_sizes
        self.layout = {
            name: [fixed_sizes.get(axis, axis) if isinstance(axis, str) else axis for axis in axes]
            for name, axes in declared.items()
        }
        known = {axis: 1 for axes in self.layout.values() for axis in axes if isinstance(axis, str)}
        self.kinds: dict[str, AxisKind] = {}
        for name, axes in self.layout.items():
            for place, axis in enumerate(axes):
                if isinstance(axis, str) and _evaluate_formula(axis, known | fixed_sizes) is None:
                    self.kinds.setdefault(axis, self._classify(name, place, axis))
        self.items = {name: f"#items of {name}" for name in inputs if is_sequence(inputs[name])}
        for axis in self.items.values():
            self.kinds[axis] = "items"

    def of_kind(self, *kinds: AxisKind) -> list[str]:
        return [axis for axis, kind in self.kinds.items() if kind in kinds]

    def shapes(self, sizes: Sizes) -> dict[str, Shape]:
        """Each input's shape. A size given for a formula wins over working it out."""

        def size(axis: int | str) -> int:
            if isinstance(axis, int):
                return axis
            return (
                sizes[axis]
                if axis in sizes
                else _evaluate_formula(axis, {**self.fixed_sizes, **sizes}) or 0
            )

        return {name: tuple(map(size, axes)) for name, axes in self.layout.items()}

    def guesses(self, rows: int) -> Iterator[Sizes]:
        """Sizes to try until the model runs, best first: a file seldom says all that it needs."""
        lengths = [*USUAL_SIZES, *(LONG_SIZES if self._may_be_audio() else ())]
        lengths += [*self.roles.mentioned_sizes[:8], 1]
        leading = self.of_kind("rows")[:1]
        seen: list[Sizes] = []
        batches = [(rows, rows), (rows, 1), (1, 1)]
        for items, (first, other), length in product(SEQUENCE_LENGTHS, batches, lengths):
            # An empty cache is a decoder's first step, and suits a mask of any length.
            by_kind = {"rows": other, "cache": 0, "channels": 3, "length": length, "items": items}
            by_kind["image"] = IMAGE_SIZE if length == USUAL_SIZES[0] else length
            sizes = {axis: by_kind[kind] for axis, kind in self.kinds.items()}
            for interpretation in self.interpretations(sizes | dict.fromkeys(leading, first)):
                if interpretation not in seen:
                    seen.append(interpretation)
                    yield interpretation

    def interpretations(self, sizes: Sizes) -> Iterator[Sizes]:
        """`sizes`, completed with each likely length of a decoder's attention mask.

        The mask must cover the cache and the new tokens: 5 cached and 3 new need a mask of 8.
        Exporters call that axis `total`, or `past + 1` whatever the number of new tokens, or
        anything else. So the sum is first given to the axes whose names suggest it, then to none,
        and then to every axis that only masks have.
        """
        own = {axis: sizes[axis] for axis in self.kinds}
        masks, others = set[str](), set[str]()
        caches, new_tokens = [], []
        for name, axes in self.layout.items():
            symbols = [axis for axis in axes[1:] if isinstance(axis, str)]
            if "mask" in name.lower():
                masks.update(symbols[-1:])
                continue
            others.update(symbols)
            if _is_cache(name) or any(self.kinds.get(axis) == "cache" for axis in symbols):
                caches += [own[axis] for axis in symbols if axis in own]
            else:
                new_tokens += [own[axis] for axis in symbols if axis in own]
        if not caches:
            yield own
            return
        total = caches[0] + (new_tokens[0] if new_tokens else 1)
        spanning = masks - others
        named_as_total = {axis for axis in spanning if "+" in axis or axis.startswith("total")}
        for summed in (named_as_total, set(), spanning):
            yield own | dict.fromkeys(summed, total)

    def _classify(self, name: str, place: int, axis: str) -> AxisKind:
        axes = self.layout[name]
        if axis.startswith("past") and "+" not in axis:
            return "cache"
        if place == 0:
            return "rows"
        if len(axes) == 4 and _is_channels(axis):
            return "channels"
        if len(axes) == 4 and any("Conv" in op_type for op_type in self.roles.operators):
            for channels, sides in ((axes[1], (2, 3)), (axes[3], (1, 2))):
                if place in sides and (channels in (1, 3) or _is_channels(channels)):
                    return "image"
        return "length"

    def _may_be_audio(self) -> bool:
        """Whether the open lengths could be audio samples, and so may be tried at `LONG_SIZES`.

        Integer inputs are probably tokens, and that many tokens could exhaust the memory.
        """
        integers = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
        return not any(
            TensorType.of(self.inputs[name]).element in integers and "mask" not in name.lower()
            for name, axes in self.layout.items()
            if any(isinstance(axis, str) for axis in axes[1:])
        )


def shared_axes(types: Iterable[onnx.TypeProto]) -> list[str]:
    """The open axes that occur more than once in these inputs, and so always get one size."""
    counts = Counter(axis for type_proto in types for axis in _declared_axes(type_proto))
    return [axis for axis, count in counts.items() if isinstance(axis, str) and count > 1]


def _is_channels(axis: int | str) -> bool:
    return isinstance(axis, str) and "chan" in axis.lower()


def _is_cache(name: str) -> bool:
    return "past" in name.lower() or "cache" in name.lower()


def _declared_axes(type_proto: onnx.TypeProto) -> list[int | str]:
    """An input's axes, where the unnamed axis 1 is called `#1`. An unknown rank is taken as 2."""
    shape = TensorType.of(type_proto).shape
    if shape is None:
        return [] if type_proto.HasField("map_type") else ["#0", "#1"]
    return [f"#{i}" if axis is None or axis in UNNAMED else axis for i, axis in enumerate(shape)]


def _evaluate_formula(axis: str, sizes: Sizes) -> int | None:
    """The value of a name such as `past + length`, if it is arithmetic on axes in `sizes`."""

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return ARITHMETIC[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        return sizes[ast.unparse(node)]

    if len(axis) < 200:
        with suppress(SyntaxError, ValueError, KeyError, ZeroDivisionError):
            tree = ast.parse(axis.strip(), mode="eval").body
            if isinstance(tree, ast.BinOp):
                return max(value(tree), 0)
    return None
