"""What x86-64 CPUs without VNNI compute for uint8 times int8, simulated in numpy.

Their instruction adds each two neighbouring products in 16 bits, and clips the sum. With this
simulation a learner sees the effect on any CPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

from labkit.course import build

from . import measuring, models
from .models import Array

LOWEST, HIGHEST = -32768, 32767
LARGEST_SAFE_WEIGHT = 64  # 2 * 255 * 64 is 32640

# The histogram of pair sums, which are never beyond 2 * 255 * 128 either way.
BIN_WIDTH = 1024
EDGES = np.arange(-64, 65) * BIN_WIDTH
CLIPPED = (EDGES[:-1] < LOWEST) | (EDGES[:-1] > HIGHEST)  # for each bin

Multiply = Callable[[Array, Array], Array]


def pair_sums(activations: Array, weights: Array) -> Array:
    """The sum of each two neighbouring products of two vectors of even length."""
    return np.asarray((activations.astype(np.int64) * weights).reshape(-1, 2).sum(axis=1))


def saturating_dot(activations: Array, weights: Array) -> int:
    return int(pair_sums(activations, weights).clip(LOWEST, HIGHEST).sum())


def dot_on_this_cpu(activations: Array, weights: Array) -> int:
    """The dot product from the runtime's own kernel for uint8 times int8."""
    signature = f"dot (uint8[1,{len(weights)}] x) => (int32[1,1] y)"
    model = build(signature, "y = MatMulInteger(x, w)", {"w": weights.reshape(-1, 1)})
    return int(measuring.outputs(model, [activations.reshape(1, -1)]).item())


@dataclass(frozen=True)
class Simulated:
    """A run of a network with uint8 activations, as a CPU that saturates would compute it.

    Args:
        outputs: For each image, in one array.
        counts: How many pair sums, before they were clipped, lay between each two `EDGES`.
    """

    outputs: Array
    counts: Array

    @property
    def clipped_share(self) -> float:
        return float(self.counts[CLIPPED].sum() / self.counts.sum())


def simulate(model: onnx.ModelProto, images: Sequence[Array]) -> Simulated:
    """Run a quantised `models.network`, whose activations are uint8, with clipped pair sums."""
    stacked = np.array(images, np.float32)
    return _simulate(model.SerializeToString(), stacked.tobytes(), stacked.shape)


@lru_cache(maxsize=4)  # a run takes about a second, and three cells show the same one
def _simulate(serialised: bytes, pixels: bytes, shape: tuple[int, ...]) -> Simulated:
    model = onnx.load_from_string(serialised)
    images = np.frombuffer(pixels, np.float32).reshape(shape)
    counts = np.zeros(len(EDGES) - 1, np.int64)

    def multiply(windows: Array, weights: Array) -> Array:
        if weights.dtype != np.int8:  # the kernel for uint8 weights adds in 32 bits
            return np.asarray(windows.astype(np.float64) @ weights)
        # float32 holds these whole numbers exactly, and numpy multiplies it much faster.
        left, right = windows.astype(np.float32), weights.astype(np.float32)
        total = np.zeros((len(windows), weights.shape[1]), np.float32)
        for start in range(0, len(right), 2):
            sums = left[:, start : start + 2] @ right[start : start + 2]
            bins = (sums.astype(np.int32).ravel() - EDGES[0]) // BIN_WIDTH
            counts[:] += np.bincount(bins, minlength=len(counts))
            total += sums.clip(LOWEST, HIGHEST)
        return total

    return Simulated(np.array([run_in_numpy(model, image, multiply) for image in images]), counts)


def first_conv_operands(model: onnx.ModelProto, image: Array) -> tuple[Array, Array]:
    """Of the first Conv's dot products, the uint8 window and int8 filter that clip the most."""
    seen = []

    def multiply(windows: Array, weights: Array) -> Array:
        seen.append((windows, weights))
        return np.asarray(windows.astype(np.float64) @ weights)

    run_in_numpy(model, image, multiply)
    windows, weights = seen[0]
    if len(weights) % 2:  # the kernel pads an odd length with zeros too
        windows, weights = np.pad(windows, [(0, 0), (0, 1)]), np.pad(weights, [(0, 1), (0, 0)])
    products = windows[:, None].astype(np.int32) * weights.T
    sums = products[..., 0::2] + products[..., 1::2]
    lost = np.abs((sums - sums.clip(LOWEST, HIGHEST)).sum(axis=-1))
    pixel, channel = np.unravel_index(lost.argmax(), lost.shape)
    return windows[pixel].copy(), weights[:, channel].copy()


def run_in_numpy(model: onnx.ModelProto, image: Array, multiply: Multiply) -> Array:
    """The output of a quantised `models.network`, with `multiply` as each Conv's matrix product."""
    values = models.stored(model) | {"x": image}
    integers = {}  # for each dequantised tensor: its integers, its scale and its zero point
    for node in model.graph.node:
        name, inputs = node.output[0], [values[each] for each in node.input]
        if node.op_type == "QuantizeLinear":
            x, scale, zero = inputs
            values[name] = (np.rint(x / scale) + zero).clip(0, 255).astype(np.uint8)
        elif node.op_type == "DequantizeLinear":
            whole, scale, zero = integers[name] = inputs
            # With `per_channel` there is one scale and one zero point for each filter.
            along_first_axis = (-1, *[1] * (whole.ndim - 1))
            scale, zero = scale.reshape(along_first_axis), zero.reshape(along_first_axis)
            values[name] = (whole.astype(np.float32) - zero) * scale
        elif node.op_type == "Conv":
            pixels, filters = integers[node.input[0]], integers[node.input[1]]
            values[name] = _conv(pixels, filters, inputs[2], multiply)
        else:
            values[name] = np.add(*inputs)
    return values["y"]


def _conv(x: list[Array], w: list[Array], bias: Array, multiply: Multiply) -> Array:
    """A padded 3x3 Conv as one matrix product. The channels vary fastest, as in the kernel."""
    (pixels, x_scale, x_zero), (filters, w_scale, w_zero) = x, w
    padded = np.pad(pixels[0], [(0, 0), (1, 1), (1, 1)], constant_values=x_zero)
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2)).transpose(1, 2, 3, 4, 0)
    windows = windows.reshape(pixels[0, 0].size, -1)
    weights = filters.transpose(2, 3, 1, 0).reshape(-1, len(filters))
    # The kernel multiplies the stored integers, and corrects for the zero points afterwards.
    total = multiply(windows, weights) - float(x_zero) * weights.sum(axis=0, dtype=np.float64)
    total -= (windows - np.float64(x_zero)).sum(axis=1, keepdims=True) * w_zero
    result = total * x_scale * w_scale + bias
    return np.asarray(result.T.reshape(1, -1, *pixels.shape[2:]), np.float32)
