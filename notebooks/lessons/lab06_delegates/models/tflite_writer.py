"""Writing a chain of layers as a .tflite file, with LiteRT's own schema and no converter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Range: TypeAlias = tuple[float, float]

# In an int8 file these compute in float32, between a DEQUANTIZE and a QUANTIZE, as a converter
# leaves the operators that it cannot quantise.
FLOAT_ONLY = ("SIN", "COS", "SIGN", "CUMSUM", "LOG_SOFTMAX", "L2_NORMALIZATION")


@dataclass(frozen=True)
class Layer:
    """One operator, reading the layer before it. `skip` is the activation that ADD adds."""

    op: str
    weights: Array | None = None
    bias: Array | None = None
    stride: int = 1
    relu: bool = False
    skip: int = 0


@dataclass(frozen=True)
class Network:
    """Activation 0 is the input, of this `shape`; activation n is what layer n returns."""

    shape: tuple[int, ...]
    layers: Sequence[Layer]


def encode(
    network: Network, *, half: bool = False, ranges: Sequence[Range] = (), expose: bool = False
) -> bytes:
    """The content of a .tflite file. It is float32 unless `half` or `ranges` is given.

    Args:
        half: Store the weights as float16.
        ranges: The lowest and highest value of each activation. The model is then int8.
        expose: Make every activation an output, which is how the ranges are measured.
    """
    writer = _ModelWriter(half, ranges)
    writer.activation("image", network.shape)
    for layer in network.layers:
        writer.add(layer)
    return writer.finish(writer.activations[1:] if expose else writer.activations[-1:])


class _ModelWriter:
    def __init__(self, half: bool, ranges: Sequence[Range]) -> None:
        from ai_edge_litert import schema_py_generated

        self.schema = schema_py_generated
        self.half, self.ranges = half, ranges
        self.graph = self.schema.SubGraphT(tensors=[], operators=[], name="main")
        self.buffers = [self.schema.BufferT()]  # the format keeps buffer 0 empty
        self.codes: list[str] = []
        self.activations: list[int] = []

    def tensor(self, name: str, shape: Sequence[int], dtype: str, **fields: Any) -> int:
        kind = getattr(self.schema.TensorType, dtype.upper())
        self.graph.tensors.append(self.schema.TensorT(list(shape), kind, name=name, **fields))
        return len(self.graph.tensors) - 1

    def constant(self, name: str, values: Array, quantization: Any = None) -> int:
        self.buffers.append(self.schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        buffer = len(self.buffers) - 1
        return self.tensor(
            name, values.shape, values.dtype.name, buffer=buffer, quantization=quantization
        )

    def quantization(self, scales: Any, zero: int = 0, axis: int = 0) -> Any:
        scales = np.atleast_1d(scales).tolist()
        return self.schema.QuantizationParametersT(
            scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis
        )

    def activation(self, name: str, shape: Sequence[int]) -> int:
        quantization = None
        if self.ranges:
            low, high = self.ranges[len(self.activations)]
            low, high = min(low, 0.0), max(high, 0.0)  # padding needs an exact zero
            scale = (high - low) / 255 or 1.0
            quantization = self.quantization(scale, round(-128 - low / scale))
        dtype = "int8" if self.ranges else "float32"
        self.activations.append(self.tensor(name, shape, dtype, quantization=quantization))
        return self.activations[-1]

    def floats(self, name: str, values: Array) -> int:
        if not self.half:
            return self.constant(name, values.astype(np.float32))
        stored = self.constant(f"{name}_float16", values.astype(np.float16))
        widened = self.tensor(name, values.shape, "float32")
        self.operator("DEQUANTIZE", [stored], widened)
        return widened

    def parameters(self, name: str, weights: Array, bias: Array, axis: int) -> list[int]:
        if not self.ranges:
            return [self.floats(f"{name}_weights", weights), self.floats(f"{name}_bias", bias)]
        # LiteRT's int8 scheme: symmetric weights with a scale for each output channel, and a
        # 32-bit bias on the scale of the products that it is added to.
        others = tuple(n for n in range(weights.ndim) if n != axis)
        scales = np.abs(weights).max(axis=others, keepdims=True) / 127
        source = self.graph.tensors[self.activations[-1]]
        products = scales.ravel() * source.quantization.scale[0]
        int8_weights = np.round(weights / scales).astype(np.int8)
        int32_bias = np.round(bias / products).astype(np.int32)
        return [
            self.constant(
                f"{name}_weights", int8_weights, self.quantization(scales.ravel(), axis=axis)
            ),
            self.constant(f"{name}_bias", int32_bias, self.quantization(products)),
        ]

    def add(self, layer: Layer) -> None:
        schema, name = self.schema, f"{layer.op.lower()}_{len(self.activations)}"
        inputs, options = [self.activations[-1]], None
        shape = self.graph.tensors[inputs[0]].shape
        if layer.weights is not None and layer.bias is not None:
            depthwise = layer.op == "DEPTHWISE_CONV_2D"
            inputs += self.parameters(name, layer.weights, layer.bias, 3 if depthwise else 0)
            shape = [1, *(-(-side // layer.stride) for side in shape[1:3]), len(layer.bias)]
            options = (
                schema.DepthwiseConv2DOptionsT(depthMultiplier=1)
                if depthwise
                else schema.Conv2DOptionsT()
            )
            options.strideH = options.strideW = layer.stride
            if layer.relu:
                options.fusedActivationFunction = schema.ActivationFunctionType.RELU
        elif layer.op == "ADD":
            inputs.append(self.activations[layer.skip])
            options = schema.AddOptionsT()
        elif layer.op == "MEAN":
            inputs.append(self.constant(f"{name}_axes", np.array([1, 2], np.int32)))
            shape, options = [1, 1, 1, shape[3]], schema.ReducerOptionsT(keepDims=True)
        elif layer.op == "CUMSUM":
            inputs.append(self.constant(f"{name}_axis", np.array([3], np.int32)))
            options = schema.CumsumOptionsT()
        elif layer.op == "GELU":
            options = schema.GeluOptionsT()
        output = self.activation(name, shape)
        if self.ranges and layer.op in FLOAT_ONLY:
            before, after = (
                self.tensor(f"{name}_{end}", shape, "float32") for end in ("in", "out")
            )
            self.operator("DEQUANTIZE", inputs[:1], before)
            self.operator(layer.op, [before, *inputs[1:]], after, options)
            self.operator("QUANTIZE", [after], output)
        else:
            self.operator(layer.op, inputs, output, options)

    def operator(self, op: str, inputs: list[int], output: int, options: Any = None) -> None:
        if op not in self.codes:
            self.codes.append(op)
        kind = type(options).__name__.removesuffix("T") if options else "NONE"
        kind_code = getattr(self.schema.BuiltinOptions, kind)
        self.graph.operators.append(
            self.schema.OperatorT(self.codes.index(op), inputs, [output], kind_code, options)
        )

    def code(self, op: str) -> Any:
        """A name that is not a built-in operator's makes a custom operator."""
        known = self.schema.BuiltinOperator
        number, custom = (getattr(known, op), None) if hasattr(known, op) else (known.CUSTOM, op)
        # The deprecated first field is one byte, in which 127 means "read builtinCode".
        return self.schema.OperatorCodeT(min(number, 127), custom, builtinCode=number)

    def finish(self, outputs: list[int]) -> bytes:
        from ai_edge_litert.tools.flatbuffer_utils import convert_object_to_bytearray

        self.graph.inputs, self.graph.outputs = self.activations[:1], outputs
        codes = [self.code(op) for op in self.codes]
        model = self.schema.ModelT(3, codes, [self.graph], buffers=self.buffers)
        return bytes(convert_object_to_bytearray(model))
