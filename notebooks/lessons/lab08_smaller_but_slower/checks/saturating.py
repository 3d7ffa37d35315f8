"""Checks of the 16-bit pair sum, and of options that keep clear of it."""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from labkit.course import Level, Work, Wrong, require_equal, require_type, tally

from .. import measuring, models
from ..models import Array
from ..saturation import HIGHEST, LARGEST_SAFE_WEIGHT, LOWEST, pair_sums, saturating_dot
from .support import unambiguous


def pairs(work: Work, seed: int) -> str:
    rng = np.random.RandomState(seed)
    cases = [
        ([200, 3, 5, 7], [100, -1, 4, 10]),
        ([255, 250, 10, 20], [127, 120, 3, 4]),
        ([255, 250, 10, 20], [-128, -120, 3, 4]),
        ([200, 0, 200, 0, 200, 0], [100, 0, 100, 0, 100, 0]),
        (rng.randint(128, 256, 64).tolist(), rng.randint(-128, 128, 64).tolist()),
    ]
    for numbers in cases:
        activations, weights = np.array(numbers[0], np.uint8), np.array(numbers[1], np.int8)
        given = "64 random activations and weights"
        if len(weights) < 64:
            given = f"the uint8 activations {numbers[0]} and the int8 weights {numbers[1]}"
        got = work.call("saturating_dot", activations.copy(), weights.copy(), given=given)
        require_type(got, Real, "saturating_dot", "one number")
        require_equal(
            saturating_dot(activations, weights),
            got.item() if isinstance(got, np.generic) else got,
            "The sum is not right.",
            given=given,
            mistakes=unambiguous(_wrong_sums(activations, weights)),
        )
    return "It clips the sum of each pair at both ends, and does not clip the total."


def _wrong_sums(activations: Array, weights: Array) -> dict[str, int]:
    sums = pair_sums(activations, weights)
    total = int(sums.sum())
    return {
        "This is the exact dot product, so no pair of neighbours was clipped.": total,
        "The total is clipped. Only the sum of each pair should be.": (
            min(max(total, LOWEST), HIGHEST)
        ),
        "The pairs are added in int16, which wraps around. Convert to int32 first.": (
            int(sums.astype(np.int16).sum())
        ),
        "The lower limit is -32768.": int(sums.clip(-HIGHEST, HIGHEST).sum()),
        "The upper limit is 32767.": int(sums.clip(LOWEST, -LOWEST).sum()),
    }


def safe(work: Work, seed: int) -> str:
    options = work.value("SAFE_OPTIONS")
    if not isinstance(options, Mapping):
        raise Wrong("`SAFE_OPTIONS` should be a dict of options by their names.", got=options)
    network, given = models.small_network(seed), f"a small network, and {dict(options)}"
    try:
        model = models.quantised(network, models.images(network, 2, seed), **options)
    except Exception as error:  # the tool has no error type of its own
        text = f"{type(error).__name__}: {error}"
        raise Wrong("`quantize_static` refuses these options.", given=given, got=text) from None
    if any(node.op_type == "QLinearConv" for node in model.graph.node):
        message = "The file has fused operators in it. Keep the default `quant_format`."
        raise Wrong(message, given=given)
    types = {str(zero.dtype) for zero in models.activation_zero_points(model).values()}
    if types != {"uint8"}:
        found = ", ".join(sorted(types)) or "float32"
        message = "The activations are not uint8, so x86-64 does not fuse the whole file."
        raise Wrong(message, given=given, expected="uint8", got=found)
    weights = models.conv_weights(model)
    if other := {str(each.dtype) for each in weights} - {"int8", "uint8"}:
        raise Wrong("Some weights do not have 8 bits.", given=given, got=", ".join(sorted(other)))
    saved = measuring.optimised(model, measuring.X86_RULE, Level.EXTENDED)
    left = [node.op_type for node in saved.graph.node]
    if unfused := [op_type for op_type in left if op_type in ("Conv", "FusedConv", "Add", "Relu")]:
        message = "Under the rule of x86-64, some nodes still run in float."
        raise Wrong(message, given=given, got=tally(unfused))
    signed = [each.astype(int) for each in weights if each.dtype == np.int8]
    if not signed:
        return "The weights are uint8 too, so the runtime uses a kernel that does not saturate."
    largest = max(int(np.abs(each).max()) for each in signed)
    worst = f"2 × 255 × {largest} = {2 * 255 * largest:,}"
    if largest > LARGEST_SAFE_WEIGHT:
        raise Wrong(
            "A pair of products can still saturate.",
            given=given,
            expected=f"Pair sums of at most {HIGHEST:,}",
            got=f"int8 weights of up to {largest}, and {worst}",
        )
    return f"No weight is beyond {largest}, so a pair sum is at most {worst}, which fits 16 bits."
