"""The possible causes of a missed fusion, each with an edit to the piece that removes it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from labkit.explain.why.patterns import Variant
from labkit.explain.why.piece import COPY, Piece
from labkit.explain.why.source import attribute
from labkit.measure.model.graph import Node
from labkit.measure.model.tensor_types import Axis

OPSET = 17  # the first with LayerNormalization, which the runtime then makes at an earlier level
ALLOWZERO_OPSET = 14  # the first whose Reshape can make any axis empty
SHAPING_OPS = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze")
USUAL_TYPES: dict[int, int] = {
    TensorProto.DOUBLE: TensorProto.FLOAT,
    TensorProto.FLOAT16: TensorProto.FLOAT,
    TensorProto.INT32: TensorProto.FLOAT,
    TensorProto.INT64: TensorProto.FLOAT,
    TensorProto.INT8: TensorProto.UINT8,
    TensorProto.INT16: TensorProto.UINT8,
    TensorProto.UINT16: TensorProto.UINT8,
}


@dataclass(frozen=True)
class Suspect:
    """A possible cause, the words for it and for its repair, and the edit that makes the repair.

    `fixable` is true if the edit should keep the inputs, outputs and answers.
    """

    cause: str
    because: str
    repair: str
    apply: Callable[[Piece], None]
    fixable: bool = False


def suspects(piece: Piece) -> list[Suspect]:
    """Every change that applies to a piece, in the order in which they must be made."""
    finders = (
        _extra_consumers,
        _overridable_weights,
        _inexact_constants,
        _variant_forms,
        _node_forms,
        _gemm_shapes,
        _norm_axes,
        _factor_shapes,
        _summand_shapes,
        _element_type,
        _surroundings,
    )
    return [change for finder in finders for change in finder(piece)]


def _setter(field: str, value: object) -> Callable[[Piece], None]:
    return lambda piece: setattr(piece, field, value)


def _describe_shape(subject: str, shape: Sequence[Axis]) -> str:
    shape = ["" if axis is None else axis for axis in shape]
    return f"{subject} has the shape {list(shape)}" if shape else f"{subject} is a scalar"


def _extra_consumers(piece: Piece) -> Iterator[Suspect]:
    def outputs_of(tensors: Sequence[str]) -> str:
        producers = (piece.source.producers[name].op_type for name in tensors)
        return f"the result of {' and of '.join(dict.fromkeys(producers))}"

    if piece.exposed:
        because = f"{outputs_of(piece.exposed)} is also an output of the graph"
        yield Suspect("graph_output", because, "without that output", _setter("exposed", []))
    if piece.shared:
        others = sorted({n.op_type for name in piece.shared for n in piece.other_consumers(name)})
        because = f"{outputs_of(piece.shared)} is also read by {' and '.join(others)}"
        yield Suspect("second_reader", because, "with no second reader", _setter("shared", []))


def _overridable_weights(piece: Piece) -> Iterator[Suspect]:
    if piece.input_weights:
        because = "a weight is listed among the graph's inputs, where a caller could replace it"
        yield Suspect("overridable", because, "with it only stored", _setter("frozen", True))


def _inexact_constants(piece: Piece) -> Iterator[Suspect]:
    for tensor, number in dict(piece.match.numbers).items():
        value, exact = piece.source.value(tensor), np.asarray(number, piece.float_type)
        assert value is not None  # it was matched by its value
        undo = partial(_write_number, tensor, number)
        if value.item() != exact.item():
            because = f"a constant is {value.item():.7g}"
            yield Suspect("constant", because, f"with {number:.8g}", undo, fixable=True)
        elif value.dtype != exact.dtype:
            because = f"the constant {number:g} is {value.dtype}"
            yield Suspect("type", because, f"with it in {exact.dtype}", undo, fixable=True)
        elif value.ndim:
            because = _describe_shape(f"the constant {number:g}", value.shape)
            yield Suspect("shape", because, "with a scalar", undo, fixable=True)


def _write_number(tensor: str, number: float, piece: Piece) -> None:
    piece.substitute(tensor, piece.constant(number, piece.float_type))


def _variant_forms(piece: Piece) -> Iterator[Suspect]:
    names = piece.match.names
    for tensor, variant in dict.fromkeys(piece.match.variants):
        because, repair = variant.because.format_map(names), variant.repair.format_map(names)
        undo = partial(_rewrite_variant, tensor, variant)
        yield Suspect(variant.cause, because, repair, undo, variant.same_maths)


def _rewrite_variant(tensor: str, variant: Variant, piece: Piece) -> None:
    width = math.prod(_sizes(piece, _reduced_axes(piece)))
    if "kernel" in piece.match.names and (
        sizes := piece.source.type_of(piece.match.names["kernel"]).sizes
    ):
        width = sizes[0]
    ones, zeros = (piece.constant([value] * width, piece.float_type) for value in (1, 0))
    piece.rewrite(tensor, variant.to, ones=ones, zeros=zeros)


def _node_forms(piece: Piece) -> Iterator[Suspect]:
    """Ways to write one node that mean the same, though some passes accept only one of them."""
    is_weight = piece.source.is_weight

    def weight_last(node: Node) -> Node:
        return replace(node, inputs=tuple(sorted(node.inputs, key=is_weight)))

    def without_blanks(node: Node) -> Node:
        return node if node.inputs[-1] else without_blanks(replace(node, inputs=node.inputs[:-1]))

    def without_valid(node: Node) -> Node:
        kept = {key: value for key, value in node.attributes.items() if key != "auto_pad"}
        return replace(node, attributes=kept) if attribute(node, "auto_pad") == b"VALID" else node

    for op_types, change, because, repair in (
        (("Mul", "Add"), weight_last, "the weight is the first input of {}", "with it second"),
        (("Pad", "Conv"), without_blanks, "{} ends with an unnamed input", "with that left out"),
        (("Conv",), without_valid, "{} has auto_pad set to VALID", "without that attribute"),
    ):
        nodes = (node for node in piece.match.nodes if node.op_type in op_types)
        if odd := dict.fromkeys(node.op_type for node in nodes if change(node) != node):
            undo = partial(Piece.edit, op_types=op_types, change=change)
            yield Suspect("spelling", because.format(" and of ".join(odd)), repair, undo, True)


def _gemm_shapes(piece: Piece) -> Iterator[Suspect]:
    """A Gemm takes two matrices, and a bias as long as their product's rows."""
    names, type_of = piece.match.names, piece.source.type_of
    weights = type_of(names["W"]).axes if "product" in names and "W" in names else ()
    if len(weights) < 2 or set(weights[:-2]) - {1} or not isinstance(width := weights[-1], int):
        return
    x = type_of(names["x"])
    rank = max(len(x.axes), 1)  # a weight with more axes than this adds some to the result
    if len(weights) > 2:
        because = _describe_shape("the weight", weights)
        undo = partial(_as_matrix, names["W"], width)
        yield Suspect("shape", because, "with a matrix for the weight", undo, len(weights) <= rank)
    bias = type_of(names["bias"]).shape if "bias" in names else None
    if bias is not None and bias != (width,) and set(bias[:-1]) <= {1}:
        because = _describe_shape("the bias", bias)
        undo = partial(_as_vector, names["bias"], [width])
        yield Suspect("shape", because, "with one value for each column", undo, len(bias) <= rank)
    if len(x.axes) != 2 and isinstance(depth := weights[-2], int):
        axes = "an unknown number of axes" if x.shape is None else f"{len(x.shape)} axes"
        because = f"the input has {axes.replace('1 axes', 'one axis')}"
        undo = partial(_flatten, names["x"], x.axes[:-1] if x.axes else None, depth, [width])
        yield Suspect("shape", because, "with the input reshaped to a matrix", undo, fixable=True)


def _as_matrix(weight: str, width: int, piece: Piece) -> None:
    piece.substitute(weight, piece.add("Reshape", weight, piece.constant([-1, width])))


def _as_vector(weight: str, shape: Sequence[int], piece: Piece) -> None:
    """Broadcast `weight` to `shape` and flatten it. The runtime folds these two nodes."""
    spread = piece.add("Expand", weight, piece.constant(shape))
    piece.substitute(weight, piece.add("Reshape", spread, piece.constant([-1])))


def _flatten(
    x: str, leading: Sequence[Axis] | None, depth: int, ending: Sequence[int], piece: Piece
) -> None:
    """Reshape `x` to a matrix of `depth` columns before the piece, and reshape the result back.

    The result has the first axes of `x`, which are `leading` if known, then the sizes in `ending`.
    """
    last = piece.nodes[-1]
    result = last.inputs[0] if last.op_type in SHAPING_OPS else piece.match.output
    piece.substitute(x, piece.add("Reshape", x, piece.constant([-1, depth])))
    sizes = [axis if isinstance(axis, int) else -1 for axis in leading or ()]
    if leading is not None and sizes.count(-1) <= 1:
        piece.append_node("Reshape", piece.constant([*sizes, *ending]), after=result)
        return
    # Without `allowzero`, a size of 0 means "as in the matrix", so an empty input would fail.
    piece.opset = max(piece.opset, ALLOWZERO_OPSET)
    shape = piece.add("Shape", x)
    if leading:  # Slice took its bounds as attributes until opset 10
        start = piece.add("Gather", shape, piece.constant(range(len(leading))))
    else:
        start = piece.add("Slice", shape, piece.constant([0]), piece.constant([-len(ending)]))
    result_shape = piece.add("Concat", start, piece.constant(ending), axis=0)
    piece.append_node("Reshape", result_shape, after=result, allowzero=1)


def _norm_axes(piece: Piece) -> Iterator[Suspect]:
    """A fused norm works on the last axis, with a vector for its scale and one for its bias."""
    axes, shape = _reduced_axes(piece), piece.source.type_of(piece.match.names["x"]).shape
    if axes == [-1]:
        wanted = tuple(_sizes(piece, axes))
        for name, weight in _scale_and_bias(piece).items():
            found = piece.source.type_of(weight).shape
            if found is not None and found != wanted and set(found[:-1]) <= {1}:
                because = _describe_shape(f"the {name}", found)
                undo = partial(_as_vector, weight, wanted)
                yield Suspect("shape", because, f"with a vector for the {name}", undo, fixable=True)
    elif axes and shape and (len(axes) == 1 or axes == list(range(-len(axes), 0))):
        named = " and ".join(str(axis + len(shape)) for axis in axes)
        because = f"the mean is taken over {'axis' if len(axes) == 1 else 'axes'} {named}"
        # The runtime may move a bare Transpose back through the norm, but not past a Reshape.
        for reshape in (False, True) if len(axes) == 1 else (True,):
            undo = partial(_to_last_axis, axes, len(shape), reshape)
            yield Suspect("axis", because, "with that moved to one last axis", undo, fixable=True)
        yield Suspect("axis", because, "over the last axis", Piece.reduce_last_axis)


def _to_last_axis(axes: Sequence[int], rank: int, reshape: bool, piece: Piece) -> None:
    x, sizes = piece.match.names["x"], _sizes(piece, axes)
    shape = piece.source.type_of(x).axes
    piece.reduce_last_axis()
    for weight in _scale_and_bias(piece).values():
        _as_vector(weight, [*sizes, *[1] * (-1 - axes[-1])], piece)
    if len(axes) > 1:
        _flatten(x, shape[: -len(axes)], math.prod(sizes), sizes, piece)
        return
    swap = list(range(rank))
    swap[axes[0]], swap[-1] = swap[-1], swap[axes[0]]
    swapped = piece.add("Transpose", x, perm=swap)
    piece.substitute(x, swapped)
    if reshape:
        _flatten(swapped, [shape[axis] for axis in swap[:-1]], sizes[0], sizes, piece)
    piece.append_node("Transpose", perm=swap)


def _scale_and_bias(piece: Piece) -> dict[str, str]:
    names = piece.match.names
    roles = {"scale": "gain", "bias": "bias"}
    return {role: names[name] for role, name in roles.items() if name in names}


def _reduced_axes(piece: Piece) -> list[int]:
    """Counted from the end. Empty unless the piece is a norm whose means all agree on them."""
    rank = len(piece.source.type_of(piece.match.names["x"]).axes)

    def of(node: Node) -> tuple[int, ...]:
        given = piece.source.value(node.inputs[1]) if len(node.inputs) > 1 else None
        axes = (attribute(node, "axes") or ()) if given is None else given.ravel().tolist()
        return tuple(sorted(axis - rank if axis >= 0 else axis for axis in axes))

    found = {of(node) for node in piece.match.nodes if node.op_type == "ReduceMean"}
    return list(found.pop()) if len(found) == 1 else []


def _sizes(piece: Piece, axes: Sequence[int]) -> list[int]:
    """The sizes of these axes, as far as the input or the weights tell them."""
    tensors = [piece.match.names["x"], *_scale_and_bias(piece).values()]
    shapes = [piece.source.type_of(name).axes for name in tensors]
    known = ([shape[axis] for shape in shapes if -len(shape) <= axis < 0] for axis in axes)
    return [max((size for size in own if isinstance(size, int)), default=1) for own in known]


def _factor_shapes(piece: Piece) -> Iterator[Suspect]:
    """A fused factor has one axis at most."""
    names, type_of = piece.match.names, piece.source.type_of
    for factor in (names[name] for name in piece.match.pattern.scalars if name in names):
        if len(shape := type_of(factor).axes) > 1:
            fixable = len(shape) <= len(type_of(names["x"]).axes)
            because, undo = _describe_shape("the factor", shape), partial(_as_vector, factor, [1])
            yield Suspect("shape", because, "with one axis for the factor", undo, fixable)


def _summand_shapes(piece: Piece) -> Iterator[Suspect]:
    """The two tensors that a fused norm adds must be known to have the same three axes."""
    names, source = piece.match.names, piece.source
    if "summand" not in names:
        return
    summands = names["x"], names["summand"]
    x, other = map(source.type_of, summands)
    if names["summand"] in source.graph.constants and set(other.axes[:-1]) <= {1}:
        return  # it is a bias, and no residual
    if len(x.axes) != 3 or x.shape != other.shape or None in x.axes:
        width = max([*source.type_of(names["gain"]).sizes, *x.sizes[-1:], *other.sizes[-1:], 1])
        undo = _setter("reshaped", dict.fromkeys(summands, ("batch", "tokens", width)))
        because = "the runtime cannot tell that both inputs of the Add have the same three axes"
        if x.shape and other.shape and None not in (*x.shape, *other.shape):
            because = f"the Add's inputs have the shapes {list(x.shape)} and {list(other.shape)}"
        yield Suspect("shape", because, "with one known shape of three axes for both", undo)


def _element_type(piece: Piece) -> Iterator[Suspect]:
    element = piece.source.type_of(piece.match.names["x"]).element
    if usual := USUAL_TYPES.get(element):
        old, new = map(helper.tensor_dtype_to_np_dtype, (element, usual))
        undo = partial(_retype, element, usual)
        yield Suspect("type", f"the values are {old}", f"in {new}", undo)


def _retype(old: int, new: int, piece: Piece) -> None:
    piece.retyped = {old: new}
    for tensor, number in piece.match.numbers:  # float16 has rounded them too far to be recognised
        piece.substitute(tensor, piece.constant(number, helper.tensor_dtype_to_np_dtype(new)))


def _surroundings(piece: Piece) -> Iterator[Suspect]:
    """What comes before and after the pattern, and the model's opset."""
    x = piece.match.names["x"]
    readers = sum(node.inputs.count(x) for node in piece.match.nodes)
    if readers > 1 and any(node.op_type == "DequantizeLinear" for node in piece.neighbours):
        because = (
            "the input comes from a DequantizeLinear, which the runtime copies for each reader, "
            "so that the nodes no longer read one tensor"
        )
        repair = f"with a {COPY} of one input after the DequantizeLinear"
        yield Suspect("dequantised_input", because, repair, _copy_input, fixable=True)
    if any(node.op_type == "Transpose" for node in piece.neighbours):
        because = (
            "the runtime first moves the neighbouring Transposes through, after which the mean "
            "is no longer over the last axis"
        )
        yield Suspect("axis", because, "without the Transposes", _setter("neighbours", []))
    if piece.opset != OPSET:
        because, undo = f"the model is at opset {piece.opset}", _setter("opset", OPSET)
        yield Suspect("opset", because, f"at opset {OPSET}", undo, fixable=piece.opset < OPSET)
    if piece.match.output in piece.source.outputs:
        because = "the result is an output of the graph"
        repair = f"with a {COPY} of one input after it"
        yield Suspect("graph_output", because, repair, lambda piece: piece.append_node(COPY), True)


def _copy_input(piece: Piece) -> None:
    x = piece.match.names["x"]
    piece.substitute(x, piece.add(COPY, x))
