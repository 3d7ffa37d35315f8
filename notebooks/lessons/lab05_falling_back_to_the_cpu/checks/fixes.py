"""Checks of the five fixes, and of the model that needs them all.

Each check ends on the model that the notebook draws, with other weights, so that its verdict and
the picture count the same nodes.
"""

from typing import Any

import numpy as np
import onnx

from labkit.backends import webgpu
from labkit.backends.targets import place
from labkit.course import Work, Wrong, gap_between, plural, tally
from labkit.measure.model.graph import Graph

from .. import models
from ..models.blocks import WIDTH
from ..models.running import feeds, trial_feeds
from .support import (
    describe_improvement,
    describe_placements,
    fixed_model,
    require_one_partition,
    require_same_answers,
    run_for_y,
    split_model,
    wide_tensors,
)

APPROXIMATE = 2e-3  # the tanh form of GELU is well inside this, and the sigmoid form outside
FORMULAS = {
    "Gelu": "x * 0.5 * (1 + tanh(0.7978846 * (x + 0.044715 * x**3)))",
    "HardSwish": "x * clip(x + 3, 0, 6) / 6",
    "Mish": "x * tanh(log(1 + exp(x)))",
}


def _require_only_the_tail(post: onnx.ModelProto) -> None:
    fixed_shapes = ("MatMul", "Gemm", "Relu", "Sigmoid", "Transpose")
    if early := [op for op in Graph.of(post).op_types if op in fixed_shapes]:
        raise Wrong(
            "Work that the accelerator could do is in `post`.",
            got=tally(early),
            cause="The cut is too early. Cut at the last tensors whose shapes are fixed.",
        )


def split(work: Work, seed: int) -> str:
    for tail in ("NonZero", "NonMaxSuppression"):
        original = models.detector(seed, tail)
        parts = split_model(work, "split", original)
        reminder = "`post` reads the outputs of `network`, and does all the rest."
        gap = require_same_answers(original, parts, trial_feeds(original, seed), reminder)
        reminder = f"The cut must come before {tail}, and before any node that the provider lacks."
        after = require_one_partition(parts[0], "nnapi", reminder)
        _require_only_the_tail(parts[1])
    return describe_improvement(original, after, gap)


def narrow(work: Work, seed: int) -> str:
    original = models.wide_types(seed)
    inputs = trial_feeds(original, seed)
    reminder = "Each constant keeps its values, and no type is narrower than 32 bits."
    for model in (_with_other_arithmetic(seed), original):
        narrowed = fixed_model(work, "narrow", model)
        require_same_answers(model, [narrowed], inputs, reminder)
        if wide := wide_tensors(narrowed):
            raise Wrong(
                "It still computes in 64 bits.",
                got=", ".join(wide),
                reminder="A Cast to float64 or int64 makes a 64-bit tensor.",
            )
    _require_value_error(work, "offset", models.wide_types(seed, offset=2**40))
    _require_value_error(work, "mean", models.wide_types(seed, mean=1e60))
    if not webgpu.WEBGPU.present():
        return (
            "It computes in 32 bits, keeps the answers, and refuses constants that do not fit. "
            "WebGPU is not installed, so it was not asked."
        )
    after = require_one_partition(narrowed, "webgpu")
    gap = require_same_answers(original, [narrowed], inputs, reminder, provider=webgpu.PROVIDER)
    return describe_improvement(original, after, gap)


def _with_other_arithmetic(seed: int) -> onnx.ModelProto:
    """The model with Div and Mul in 64 bits, and with a float32 constant that must be left."""
    model = models.wide_types(seed, mean=2)
    model.graph.name = "wide_types_with_div_and_mul"
    for node in model.graph.node:
        node.op_type = {"Add": "Mul", "Sub": "Div"}.get(node.op_type, node.op_type)
    model.graph.node[-1].output[0] = "product"
    model.graph.node.append(onnx.helper.make_node("Add", ["product", "half"], ["y"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0.5, np.float32), "half"))
    return model


def _require_value_error(work: Work, constant: str, model: onnx.ModelProto) -> None:
    given = f"a model whose `{constant}` is too large for 32 bits, which calls for a ValueError"
    try:
        fixed_model(work, "narrow", model, given)
    except Wrong as wrong:
        if wrong.feedback.error == ValueError.__name__:
            return
        raise
    raise Wrong(
        "It did not refuse a constant that does not fit.",
        given=given,
        reminder="`astype` wraps or overflows without raising; ask `fits` first.",
    )


def activations(work: Work, seed: int) -> str:
    # Each is tried alone first, and twice over, so that feedback can name the one at fault.
    cases = [([op, op], f"{op} is `{formula}`.") for op, formula in FORMULAS.items()]
    for op_types, reminder in [*cases, (list(FORMULAS), "")]:
        original = models.activations(seed, op_types)
        original.graph.name = "_".join(dict.fromkeys(op_types))
        changed = fixed_model(work, "replace_activations", original)
        given = feeds(original, seed)
        inputs = [given, {"x": given["x"] * 3}, {"x": given["x"] * 100}]
        gap = require_same_answers(original, [changed], inputs, reminder, tolerance=APPROXIMATE)
        reminder = (
            "The NNAPI provider has no Erf, HardSigmoid or Softplus; use the task's formulas."
        )
        after = require_one_partition(changed, "nnapi", reminder)
    return describe_improvement(original, after, gap)


def lower_ranks(work: Work, seed: int) -> str:
    a, b, c, d = np.random.RandomState(seed).permutation([2, 3, 4, 5]).tolist()
    originals = [
        models.windows(seed, (1, a, WIDTH, b, c), (0, 2, 1, 3, 4)),
        models.windows(seed, (1, a, b, c, d, WIDTH), (0, 1, 3, 2, 4, 5)),
        models.windows(seed),
    ]
    reminder = "The Reshape's shape and the Transpose's `perm` change together."
    other = models.detector(seed)
    kept = fixed_model(work, "lower_ranks", other, "a model whose Transpose reads from a MatMul")
    leave = "Leave a Transpose alone unless it reads from a Reshape."
    require_same_answers(other, [kept], trial_feeds(other, seed), leave)
    for original in originals:
        changed = fixed_model(work, "lower_ranks", original)
        gap = require_same_answers(original, [changed], trial_feeds(original, seed), reminder)
        after = require_one_partition(changed, "coreml", reminder)
        made = [after.types[name] for name in after.graph.producers if name in after.types]
        if large := [tensor for tensor in made if len(tensor.shape or ()) > 4]:
            raise Wrong("A tensor has more than four axes.", got=str(large[0]), reminder=reminder)
    return describe_improvement(original, after, gap)


def unroll(work: Work, seed: int) -> str:
    for trips in (2, 4 + seed % 2, 3):
        original = models.loop(seed, trips)
        changed = fixed_model(work, "unroll", original)
        reminder = "Each trip starts from the state that the last one made."
        mistakes = {
            f"Those are the answers of {plural(count, 'trip')}, not of {trips}.": models.loop(
                seed, count
            )
            for count in range(trips + 2)
        }
        inputs = trial_feeds(original, seed)
        gap = require_same_answers(original, [changed], inputs, reminder, mistakes=mistakes)
        after = require_one_partition(changed, "coreml", "The copies take the Loop's place.")
    return describe_improvement(original, after, gap)


def select(work: Work, seed: int) -> str:
    original, swapped = models.branch(seed), models.branch(seed)
    inputs = trial_feeds(original, seed)
    yes, no = _attributes_of_if(swapped)
    yes.name, no.name = no.name, yes.name
    for cause in (
        "The branches are swapped: `Where(flag, a, b)` gives `a` when the flag is set.",
        "The branches are swapped when the If lists them in the other order; find each by `.name`.",
    ):
        changed = fixed_model(work, "select", original)
        reminder = "Where reads the flag, then the then-branch's result, then the else-branch's."
        # On the first set of inputs a swap gives no NaN.
        require_same_answers(original, [changed], inputs[:1], reminder, mistakes={cause: swapped})
        gap = require_same_answers(original, [changed], inputs, reminder)
        after = require_one_partition(changed, "coreml", "The Where takes the If's place.")
        _attributes_of_if(original).reverse()
    return describe_improvement(original, after, gap)


def _attributes_of_if(model: onnx.ModelProto) -> Any:
    return next(node.attribute for node in model.graph.node if node.op_type == "If")


def repair(work: Work, seed: int) -> str:
    original = models.everything(seed)
    network, post = split_model(work, "repair", original)
    agreed = total = 0
    for flag in (True, False):
        inputs = [feeds(original, seed + n) | {"flag": np.array(flag)} for n in range(15)]
        runs = zip(run_for_y([original], inputs), run_for_y([network, post], inputs), strict=True)
        same = sum(gap_between(*pair).within(APPROXIMATE) for pair in runs)
        # An approximate GELU can swap two boxes whose scores all but tie, so most is enough.
        if same <= len(inputs) / 2:
            raise Wrong(
                "The boxes changed.",
                given=f"{len(inputs)} random images, with flag={flag}",
                got=f"the same boxes for {same}",
                reminder="To find the step that changes them, `prove` the fixes one at a time.",
            )
        agreed, total = agreed + same, total + len(inputs)
    after = require_one_partition(network, "coreml", "Each of those operators has its fix above.")
    _require_only_the_tail(post)
    if left := [op for op in place(network, "nnapi").on_cpu if op != "Where"]:
        raise Wrong(
            "The NNAPI check should leave nothing but Where.",
            got=tally(left),
            cause="The activation has not been replaced." if "Gelu" in left else "",
        )
    if wide := wide_tensors(network):
        raise Wrong(
            "`network` still computes in 64 bits.",
            got=", ".join(wide),
            reminder="The mobile checks do not look at types, but a device does; narrow them.",
        )
    return f"{describe_placements(original, after)} The same boxes for {agreed} of {total} images."
