"""Checks of the five fixes, and of the model that needs them all.

Each check reports on the model that the notebook draws, with other weights, so that its verdict and
the picture count the same nodes. That model comes first, unless a smaller one says more.
"""

from typing import Any

import numpy as np
import onnx

from labkit.backends import webgpu
from labkit.backends.targets import place
from labkit.course import Work, Wrong, build, gap_between, plural, tally
from labkit.measure.model.graph import Graph
from labkit.measure.sessions.runtime import Feeds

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
ACTIVATIONS = ("Gelu", "HardSwish", "Mish")


def _require_only_the_tail(post: onnx.ModelProto) -> None:
    fixed_shapes = ("MatMul", "Gemm", "Relu", "Sigmoid", "Transpose")
    if early := [op for op in Graph.of(post).op_types if op in fixed_shapes]:
        raise Wrong("Work that the accelerator could do is in `post`.", got=tally(early))


def split(work: Work, seed: int) -> str:
    verdicts = []
    for tail in ("NonMaxSuppression", "NonZero"):
        original = models.detector(seed, tail)
        parts = split_model(work, "split", original)
        gap = require_same_answers(original, parts, trial_feeds(original, seed))
        after = require_one_partition(parts[0], "nnapi")
        _require_only_the_tail(parts[1])
        verdicts.append((original, after, gap))
    return describe_improvement(*verdicts[0])


def narrow(work: Work, seed: int) -> str:
    original = models.wide_types(seed)
    inputs = trial_feeds(original, seed)
    narrowed = _require_narrow(work, original, inputs)
    _require_narrow(work, _with_other_arithmetic(seed), inputs)
    _require_value_error(work, "offset", models.wide_types(seed, offset=2**40))
    _require_value_error(work, "mean", models.wide_types(seed, mean=1e60))
    if not webgpu.WEBGPU.present():
        return (
            "It computes in 32 bits, keeps the answers, and refuses constants that do not fit. "
            "WebGPU is not installed, so it was not asked."
        )
    after = require_one_partition(narrowed, "webgpu")
    gap = require_same_answers(original, [narrowed], inputs, provider=webgpu.PROVIDER)
    return describe_improvement(original, after, gap)


def _require_narrow(work: Work, model: onnx.ModelProto, inputs: list[Feeds]) -> onnx.ModelProto:
    narrowed = fixed_model(work, "narrow", model)
    require_same_answers(model, [narrowed], inputs)
    if wide := wide_tensors(narrowed):
        raise Wrong("It still computes in 64 bits.", got=", ".join(wide))
    return narrowed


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
    given = f"a model whose `{constant}` is too large for 32 bits, so it should raise a ValueError"
    try:
        fixed_model(work, "narrow", model, given)
    except Wrong as wrong:
        if wrong.feedback.error == ValueError.__name__:
            return
        raise
    raise Wrong("It did not refuse a constant that does not fit.", given=given)


def _require_formula(work: Work, op_type: str) -> None:
    """Try one node on a few numbers, so that a wrong formula shows as a wrong value."""
    model = build(f"{op_type} (float[1,1] x) => (float[1,1] y)", [f"y = {op_type}(x)"], opset=20)
    changed = fixed_model(work, "replace_activations", model, f"a model of one {op_type} node")
    numbers = (1, -1, 3, -3, 100)
    inputs = [{"x": np.full((1, 1), x, np.float32)} for x in numbers]
    results = zip(numbers, run_for_y([model], inputs), run_for_y([changed], inputs), strict=True)
    for x, expected, got in results:
        if np.size(got) == 1 and not np.isclose(got, expected, rtol=0.01, atol=0.05):
            raise Wrong(
                f"Your nodes do not compute {op_type}.",
                given=f"x = {x}",
                expected=f"{expected.item():.4g}",
                got=f"{got.item():.4g}",
            )


def activations(work: Work, seed: int) -> str:
    for op_type in ACTIVATIONS:
        _require_formula(work, op_type)
    # Each comes twice in one model, so that its new names must be unique.
    for op_types in [*([op, op] for op in ACTIVATIONS), list(ACTIVATIONS)]:
        original = models.activations(seed, op_types)
        original.graph.name = "_".join(dict.fromkeys(op_types))
        changed = fixed_model(work, "replace_activations", original)
        given = feeds(original, seed)
        inputs = [given, {"x": given["x"] * 3}, {"x": given["x"] * 100}]
        gap = require_same_answers(original, [changed], inputs, tolerance=APPROXIMATE)
        after = require_one_partition(changed, "nnapi")
    return describe_improvement(original, after, gap)


def lower_ranks(work: Work, seed: int) -> str:
    a, b, c, d = np.random.RandomState(seed).permutation([2, 3, 4, 5]).tolist()
    originals = [
        models.windows(seed),
        models.windows(seed, (1, a, WIDTH, b, c), (0, 2, 1, 3, 4)),
        models.windows(seed, (1, a, b, c, d, WIDTH), (0, 1, 3, 2, 4, 5)),
    ]
    verdicts = []
    for original in originals:
        changed = fixed_model(work, "lower_ranks", original)
        gap = require_same_answers(original, [changed], trial_feeds(original, seed))
        after = require_one_partition(changed, "coreml")
        made = [after.types[name] for name in after.graph.producers if name in after.types]
        if large := [tensor for tensor in made if len(tensor.shape or ()) > 4]:
            raise Wrong("A tensor has more than four axes.", got=str(large[0]))
        verdicts.append((original, after, gap))
    other = models.detector(seed)
    kept = fixed_model(work, "lower_ranks", other, "a model whose Transpose reads from a MatMul")
    require_same_answers(other, [kept], trial_feeds(other, seed))
    return describe_improvement(*verdicts[0])


def unroll(work: Work, seed: int) -> str:
    for trips in (2, 4 + seed % 2, 3):
        original = models.loop(seed, trips)
        changed = fixed_model(work, "unroll", original)
        mistakes = {"The Loop's state comes out unchanged.": models.loop(seed, 0)}
        for count in range(1, trips + 2):
            cause = f"Those are the answers of {plural(count, 'trip')}, not of {trips}."
            mistakes[cause] = models.loop(seed, count)
        inputs = trial_feeds(original, seed)
        gap = require_same_answers(original, [changed], inputs, mistakes=mistakes)
        after = require_one_partition(changed, "coreml")
    return describe_improvement(original, after, gap)


def select(work: Work, seed: int) -> str:
    original, swapped = models.branch(seed), models.branch(seed)
    inputs = trial_feeds(original, seed)
    yes, no = _attributes_of_if(swapped)
    yes.name, no.name = no.name, yes.name
    for cause in (
        "Those are the answers with the two branches swapped.",
        "The branches are swapped when the If lists them in the other order.",
    ):
        changed = fixed_model(work, "select", original)
        # On the first set of inputs a swap gives no NaN.
        require_same_answers(original, [changed], inputs[:1], mistakes={cause: swapped})
        gap = require_same_answers(original, [changed], inputs)
        after = require_one_partition(changed, "coreml")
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
            )
        agreed, total = agreed + same, total + len(inputs)
    after = require_one_partition(network, "coreml")
    _require_only_the_tail(post)
    if left := [op for op in place(network, "nnapi").on_cpu if op != "Where"]:
        raise Wrong("The NNAPI check should leave only Where on the CPU.", got=tally(left))
    if wide := wide_tensors(network):
        raise Wrong("`network` still computes in 64 bits.", got=", ".join(wide))
    return f"{describe_placements(original, after)} The same boxes for {agreed} of {total} images."
