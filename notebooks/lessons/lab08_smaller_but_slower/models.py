"""The lab's networks, their inputs, and their quantised forms."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from labkit.course import Builder, normal

Array = NDArray[Any]


class _Layers(Builder):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = np.random.RandomState(seed)

    def conv(self, name: str, source: str, inputs: int, outputs: int) -> None:
        """A 3x3 Conv. Its weights are spread evenly, so that many are large enough to saturate."""
        weights = self._rng.uniform(-1, 1, (outputs, inputs, 3, 3)) / np.sqrt(3 * inputs)
        bias = normal(self._rng, outputs, scale=0.1)
        self.add(
            f"{name} = Conv<pads=[1,1,1,1]>({source}, {name}_w, {name}_b)",
            **{f"{name}_w": weights.astype(np.float32), f"{name}_b": bias},
        )

    def residual(self, name: str, source: str, width: int) -> None:
        self.conv(f"{name}_first", source, width, width)
        self.add(f"{name}_positive = Relu({name}_first)")
        self.conv(f"{name}_second", f"{name}_positive", width, width)
        self.add(f"{name} = Add({source}, {name}_second)")

    def image_to_image(self, name: str, channels: int, side: int) -> onnx.ModelProto:
        image = f"float[1,{channels},{side},{side}]"
        return self.model(f"{name} ({image} x) => ({image} y)")


def network(
    seed: int = 0, *, width: int = 32, blocks: int = 3, side: int = 48, pool: bool = False
) -> onnx.ModelProto:
    """A residual network from an image to an image, as a denoiser is.

    With `pool` it has a MaxPool, whose input and output the quantiser gives the same zero point.
    """
    layers = _Layers(seed)
    layers.conv("stem", "x", 3, width)
    layers.add("features = Relu(stem)")
    last = "features"
    for number in range(1, blocks + 1):
        layers.residual(f"block{number}", last, width)
        last = f"block{number}"
    if pool:
        layers.add(f"pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>({last})")
        last = "pooled"
    layers.conv("y", last, width, 3)
    return layers.image_to_image("network", 3, side)


def small_network(seed: int, *, pool: bool = False) -> onnx.ModelProto:
    """The same design, small enough for a check."""
    return network(seed, width=8, blocks=1 + seed % 2, side=8, pool=pool)


def one_conv() -> onnx.ModelProto:
    """One Conv, quantised with the defaults."""
    layers = _Layers(0)
    layers.conv("y", "x", 8, 8)
    model = layers.image_to_image("one_conv", 8, 8)
    return quantised(model, images(model, 2))


def block() -> onnx.ModelProto:
    """One residual block, quantised with the defaults."""
    layers = _Layers(0)
    layers.residual("y", "x", 8)
    model = layers.image_to_image("block", 8, 8)
    return quantised(model, images(model, 2))


def images(model: onnx.ModelProto, count: int, seed: int = 0) -> list[Array]:
    """Random inputs for a model, with values from 0 to 1 as pixels have."""
    shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
    rng = np.random.RandomState(seed)
    return [rng.uniform(0, 1, shape).astype(np.float32) for _ in range(count)]


@contextmanager
def no_warnings() -> Iterator[None]:
    """Hide the quantiser's advice to pre-process the model, which it logs on every call."""
    root = logging.getLogger()
    # If the root logger has no handler, `logging.warning` gives it one that writes to stderr.
    level, handler = root.level, logging.NullHandler()
    root.addHandler(handler)
    root.setLevel(logging.ERROR)
    try:
        yield
    finally:
        root.setLevel(level)
        root.removeHandler(handler)


def quantised(
    model: onnx.ModelProto, calibration: Sequence[Array], /, **options: Any
) -> onnx.ModelProto:
    """What `quantize_static` makes of a model. The `options` are its own."""
    from onnxruntime.quantization import quantize_static

    feeds = ({"x": image} for image in calibration)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    # The tool writes beside a file that it is given, and takes the weights out of a ModelProto.
    with tempfile.TemporaryDirectory() as folder, no_warnings():
        source, out = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
        onnx.save(model, source)
        quantize_static(source, out, reader, **options)
        return onnx.load(out)


def safe_options() -> dict[str, Any]:
    """Options of `quantize_static` for a file that x86-64 fuses whole, and that cannot saturate."""
    from onnxruntime.quantization import QuantType

    return {"activation_type": QuantType.QUInt8, "reduce_range": True}


def stored(model: onnx.ModelProto) -> dict[str, Array]:
    """The initializers' values, by name."""
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def activation_zero_points(model: onnx.ModelProto) -> dict[str, Array]:
    """The zero points of the QuantizeLinear nodes, by name."""
    values = stored(model)
    nodes = (node for node in model.graph.node if node.op_type == "QuantizeLinear")
    return {name: values[name] for node in nodes for name in node.input[2:] if name in values}


def conv_weights(model: onnx.ModelProto) -> list[Array]:
    """The weights of the Convs, as the file stores them."""
    return [values for values in stored(model).values() if values.ndim == 4]


def unsigned(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of a quantised model, with its int8 activations made uint8."""
    model = deepcopy(model)
    zero_points = activation_zero_points(model)
    for tensor in model.graph.initializer:
        if tensor.name in zero_points:
            shifted = zero_points[tensor.name].astype(np.int16) + 128
            tensor.CopyFrom(numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
    return model


def float_nodes(model: onnx.ModelProto) -> dict[int, str]:
    """The op type of each node that reads the result of a DequantizeLinear, by its index."""
    nodes = model.graph.node
    floats = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    return {i: node.op_type for i, node in enumerate(nodes) if floats.intersection(node.input)}
