"""The lab's networks: the files in `data/delegates`, and random ones for the checks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from labkit import files

from .tflite_writer import Array, Layer, Network, Range, encode

NAMES = ("float32", "float16", "int8", "int8_rushed", "together", "scattered", "convolutions")
MODELS = {name: str(files.bundled("data") / "delegates" / f"{name}.tflite") for name in NAMES}
IMAGE = (1, 128, 128, 3)

Random = np.random.Generator


def pictures(random: Random, shape: Sequence[int], count: int) -> list[Array]:
    """Random images with values from -1 to 1. Each is one colour plus noise."""
    colours = random.uniform(-0.5, 0.5, (count, shape[-1]))
    return [(colour + random.uniform(-0.5, 0.5, shape)).astype(np.float32) for colour in colours]


def sample_images(count: int = 8) -> list[Array]:
    """Inputs for the lab's image model. None of them was used to calibrate it."""
    return pictures(np.random.default_rng(1), IMAGE, count)


def conv(
    random: Random, before: int, after: int, size: int = 3, stride: int = 1, relu: bool = True
) -> Layer:
    """A convolution with random weights, scaled so that activations keep their size."""
    gain = 2 if relu else 1  # a Relu drops half of the variance
    spread = np.sqrt(gain / (before * size * size))
    weights = random.normal(0, spread, (after, size, size, before))
    return Layer("CONV_2D", weights, random.normal(0, 0.1, after), stride, relu)


def calibrate(network: Network, images: Sequence[Array]) -> list[Range]:
    """The lowest and highest value of each activation, from running the float32 model."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=encode(network, expose=True))
    interpreter.allocate_tensors()
    outputs = [output["index"] for output in interpreter.get_output_details()]
    seen = []
    for image in images:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
        interpreter.invoke()
        values = [image, *map(interpreter.get_tensor, outputs)]
        seen.append([(value.min(), value.max()) for value in values])
    return [(float(extremes.min()), float(extremes.max())) for extremes in np.swapaxes(seen, 0, 1)]


def quantised(network: Network, images: Sequence[Array]) -> bytes:
    return encode(network, ranges=calibrate(network, images))


def random_network(random: Random, extra_ops: Sequence[str] = ()) -> Network:
    """A small network of a random size, with each of `extra_ops` between two convolutions."""
    height, width, channels = (int(size) for size in random.integers(5, 12, 3))
    layers = [conv(random, 3, channels)]
    for op in extra_ops:
        layers += [conv(random, channels, channels, 1) for _ in range(random.integers(3))]
        layers += [Layer(op), conv(random, channels, channels, 1, relu=False)]
    layers += [conv(random, channels, channels, relu=False), Layer("ADD", skip=1)]
    return Network((1, height, width, 3), layers)


def _image_model(random: Random) -> Network:
    depthwise = random.normal(0, np.sqrt(2 / 9), (1, 3, 3, 48))
    layers = [
        conv(random, 3, 24, stride=2),
        conv(random, 24, 24),
        conv(random, 24, 48, stride=2, relu=False),
        Layer("GELU"),
        Layer("DEPTHWISE_CONV_2D", depthwise, random.normal(0, 0.1, 48), relu=True),
        conv(random, 48, 96, 1),
        Layer("MEAN"),
        Layer("SIN"),
        conv(random, 96, 10, 1, relu=False),
    ]
    return Network(IMAGE, layers)


def shipped() -> dict[str, bytes]:
    """The content of each file in `MODELS`."""
    random = np.random.default_rng(6)
    model = _image_model(random)
    calibration = pictures(random, IMAGE, 64)
    convs = [conv(random, 16, 16, 1, relu=False) for _ in range(17)]
    plain, cpu_op = Network((1, 48, 48, 16), convs), Layer("LOG_SOFTMAX")
    scattered = [*convs[:4], cpu_op, *convs[4:8], cpu_op, *convs[8:12], cpu_op, *convs[12:]]
    return {
        "float32": encode(model),
        "float16": encode(model, half=True),
        "int8": quantised(model, calibration),
        "int8_rushed": quantised(model, [image / 10 for image in calibration]),
        "together": encode(replace(plain, layers=[*convs, cpu_op, cpu_op, cpu_op])),
        "scattered": encode(replace(plain, layers=scattered)),
        "convolutions": encode(plain),
    }
