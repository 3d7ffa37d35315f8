"""The element type and shape of a tensor, as a file declares them or as ONNX infers them."""

from dataclasses import dataclass

import onnx

from labkit.measure.model.graph import text
from labkit.worker.resources import raise_if_machine

Axis = int | str | None  # a size, a symbol such as "batch", or unknown


@dataclass(frozen=True)
class TensorType:
    """`element` is a `TensorProto.DataType`. `shape` is None if even the rank is unknown."""

    element: int = onnx.TensorProto.UNDEFINED
    shape: tuple[Axis, ...] | None = None

    @classmethod
    def of(cls, declared: onnx.ValueInfoProto | onnx.TypeProto | onnx.TensorProto) -> "TensorType":
        """For a sequence or an optional, this is the type of the tensors inside it."""
        if isinstance(declared, onnx.ValueInfoProto):
            return cls.of(declared.type)
        if isinstance(declared, onnx.TensorProto):
            return cls(declared.data_type, tuple(declared.dims))
        for wrapper in ("sequence_type", "optional_type"):
            if declared.HasField(wrapper):
                return cls.of(getattr(declared, wrapper).elem_type)
        tensor = declared.tensor_type
        shape = tuple(map(_axis, tensor.shape.dim)) if tensor.HasField("shape") else None
        return cls(tensor.elem_type, shape)

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The shape, with no axes if the rank is unknown."""
        return self.shape or ()

    @property
    def sizes(self) -> list[int]:
        """The shape, with 0 for each size that is not known."""
        return [axis if isinstance(axis, int) else 0 for axis in self.axes]

    @property
    def symbols(self) -> list[str]:
        """The names of the symbolic axes, such as `batch`."""
        return [axis for axis in self.axes if isinstance(axis, str)]

    @property
    def fixed(self) -> bool:
        """Whether every size is known."""
        return self.shape is not None and all(isinstance(axis, int) for axis in self.shape)

    @property
    def element_name(self) -> str:
        """ONNX's own name for the element type, such as `float` or `int64`."""
        known = self.element in onnx.TensorProto.DataType.values()
        return onnx.TensorProto.DataType.Name(self.element).lower() if known else "unknown"

    def __str__(self) -> str:
        """As in ONNX's text syntax: `float[batch, 6]`."""
        sizes = ", ".join("?" if axis is None else str(axis) for axis in self.axes)
        return f"{self.element_name}[{sizes}]" if sizes else self.element_name


def _axis(dim: onnx.TensorShapeProto.Dimension) -> Axis:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None  # some exporters write -1 for unknown
    return text(dim.dim_param) or None


def tensor_types(graph: onnx.GraphProto) -> dict[str, TensorType]:
    """The type of each tensor that `graph` declares one for, leaving out its bodies.

    An initializer that is also an input has the input's type, since a caller may override it.
    """
    declared = (*graph.value_info, *graph.output, *graph.input)
    return {text(tensor.name): TensorType.of(tensor) for tensor in graph.initializer} | {
        text(value.name): TensorType.of(value)
        for value in declared
        if value.type.tensor_type.elem_type
    }


def with_shapes(outline: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with every type and shape that ONNX can infer. An invalid model gains none."""
    model = onnx.ModelProto()
    model.CopyFrom(outline)
    # Under IR 3, inference ignores initializers that are not inputs, such as folded constants.
    model.ir_version = max(model.ir_version, 4)
    try:
        return onnx.shape_inference.infer_shapes(model)
    except Exception as error:  # its C++ failures arrive as several unrelated types
        raise_if_machine(error)
        return model
