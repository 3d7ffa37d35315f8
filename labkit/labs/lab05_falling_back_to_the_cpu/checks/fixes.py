"""Checks of the five fixes, and of the model that needs them all."""

import numpy as np

from labkit.backends import webgpu
from labkit.backends.targets import place
from labkit.course.work import Work, Wrong
from labkit.labs.lab05_falling_back_to_the_cpu import models
from labkit.labs.lab05_falling_back_to_the_cpu.checks import support
from labkit.labs.lab05_falling_back_to_the_cpu.models import running
from labkit.labs.lab05_falling_back_to_the_cpu.models.blocks import WIDTH
from labkit.measure.graph import Graph
from labkit.text import tally

__all__ = ["activations", "lower_ranks", "narrow", "repair", "select", "split", "unroll"]

APPROXIMATE = 2e-3  # the tanh form of GELU is well inside this, and the sigmoid form outside


def _only_the_tail(post: Graph) -> None:
    if early := [op for op in post.op_types if op in ("MatMul", "Gemm", "Sigmoid")]:
        raise Wrong(
            "Work that the accelerator could do is in `post`.",
            got=tally(early),
            cause="The cut is too early. Cut at the last tensors whose shapes are fixed.",
        )


def split(work: Work, seed: int) -> str:
    for tail in ("NonZero", "NonMaxSuppression"):
        original = models.detector(seed, tail)
        parts = support.stages(work, "split", original)
        cause = "`post` should read the outputs of `network`, and do all the rest."
        apart = support.same_answers(original, parts, running.trials(original, seed), cause)
        cause = f"The cut must come before {tail}, and before any node that NNAPI lacks."
        after = support.placed_whole(parts[0], "nnapi", cause)
        _only_the_tail(Graph.of(parts[1]))
    return support.improvement(original, after, apart)


def narrow(work: Work, seed: int) -> str:
    original = models.wide_types(seed)
    narrowed, inputs = support.fixed(work, "narrow", original), running.trials(original, seed)
    cause = "A constant lost its values, or a type is narrower than 32 bits."
    support.same_answers(original, [narrowed], inputs, cause)
    after = support.placed_whole(narrowed, "webgpu", "A Cast still makes a 64-bit tensor.")
    apart = support.same_answers(original, [narrowed], inputs, cause, provider=webgpu.PROVIDER)
    scaling = models.wide_types(seed, mean=2)
    for node in scaling.graph.node:
        node.op_type = {"Add": "Mul", "Sub": "Div"}.get(node.op_type, node.op_type)
    support.same_answers(scaling, [support.fixed(work, "narrow", scaling)], inputs, cause)
    too_large = {
        "offset": models.wide_types(seed, offset=2**40),
        "mean": models.wide_types(seed, mean=1e60),
    }
    for name, model in too_large.items():
        try:
            support.fixed(work, "narrow", model)
        except Wrong as error:
            if support.raised(error).startswith("ValueError"):
                continue
            raise
        raise Wrong(
            "It narrowed a constant that does not fit.",
            given=f"a model whose `{name}` is too large for 32 bits",
            expected="a ValueError",
            cause="`astype` wraps or overflows without raising; ask `fits` first.",
        )
    return support.improvement(original, after, apart)


def activations(work: Work, seed: int) -> str:
    kinds = ["Gelu", "HardSwish", "Mish"]
    # Each is tried alone first, and twice over, so that feedback can name the one at fault.
    for chosen in [*([kind, kind] for kind in kinds), kinds]:
        original = models.activations(seed, chosen)
        changed = support.fixed(work, "replace_activations", original)
        given = running.feeds(original, seed)
        inputs = [given, {"x": given["x"] * 3}, {"x": given["x"] * 100}]
        cause = f"The formula for {' or '.join(dict.fromkeys(chosen))} is wrong, or too rough."
        apart = support.same_answers(original, [changed], inputs, cause, APPROXIMATE)
        cause = "NNAPI has no Erf, HardSigmoid or Softplus; use the formulas in the task."
        after = support.placed_whole(changed, "nnapi", cause)
    return support.improvement(original, after, apart)


def lower_ranks(work: Work, seed: int) -> str:
    a, b, c, d = np.random.RandomState(seed).permutation([2, 3, 4, 5]).tolist()
    shuffles = [
        ((1, a, WIDTH, b, c), (0, 2, 1, 3, 4)),
        ((1, a, b, c, d, WIDTH), (0, 1, 3, 2, 4, 5)),
    ]
    for shape, perm in shuffles:
        original = models.windows(seed, shape, perm)
        changed = support.fixed(work, "lower_ranks", original)
        cause = "The Reshape's shape and the Transpose's `perm` must change together."
        apart = support.same_answers(original, [changed], running.trials(original, seed), cause)
        cause = "The Reshape in front of the Transpose still makes the large shape."
        after = support.placed_whole(changed, "coreml", cause)
        made = [after.types[name] for name in after.graph.producers if name in after.types]
        if large := [kind for kind in made if len(kind.shape or ()) > 4]:
            given = f"shape {list(shape)}, perm {list(perm)}"
            raise Wrong("A tensor has more than four axes.", given=given, got=str(large[0]))
    return support.improvement(original, after, apart)


def unroll(work: Work, seed: int) -> str:
    for trips in (2, 3 + seed % 3):
        original = models.loop(seed, trips)
        changed = support.fixed(work, "unroll", original)
        cause = f"This Loop makes {trips} trips, and each starts from the state that the last made."
        apart = support.same_answers(original, [changed], running.trials(original, seed), cause)
        after = support.placed_whole(changed, "coreml", "The Loop node is still there.")
    return support.improvement(original, after, apart)


def select(work: Work, seed: int) -> str:
    original = models.branch(seed)
    inputs = running.trials(original, seed)
    (choice,) = (node for node in original.graph.node if node.op_type == "If")
    for cause in (
        "`Where(flag, a, b)` gives `a` when the flag is set, so the then-branch comes first.",
        "An If's attributes come in either order; find each branch by its `.name`.",
    ):
        changed = support.fixed(work, "select", original)
        support.same_answers(original, [changed], inputs[:1], cause)  # here a swap gives no NaN
        apart = support.same_answers(original, [changed], inputs, cause)
        after = support.placed_whole(changed, "coreml", "The If node is still there.")
        choice.attribute.reverse()
    return support.improvement(original, after, apart)


def repair(work: Work, seed: int) -> str:
    original = models.everything(seed, 2 + seed % 2)
    network, post = support.stages(work, "repair", original)
    agreed = total = 0
    for flag in (True, False):
        inputs = [running.feeds(original, seed + n) | {"flag": np.array(flag)} for n in range(15)]
        runs = zip(
            running.answers([original], inputs), support.ran([network, post], inputs), strict=True
        )
        same = sum(running.gap([ours], [theirs]).within(APPROXIMATE) for ours, theirs in runs)
        # An approximate GELU can swap two boxes whose scores all but tie, so most is enough.
        if same <= len(inputs) / 2:
            raise Wrong(
                "The boxes changed.",
                given=f"{len(inputs)} random images, with flag={flag}",
                got=f"the same boxes for {same}",
                cause="One of the five fixes changes the answers; try them one at a time.",
            )
        agreed, total = agreed + same, total + len(inputs)
    after = support.placed_whole(network, "coreml", "A fix is missing; the operators say which.")
    _only_the_tail(Graph.of(post))
    if left := [op for op in place(network, "nnapi").on_cpu if op != "Where"]:
        message = "NNAPI should be left with nothing but Where."
        raise Wrong(message, got=tally(left), cause="The activation has not been replaced.")
    kinds = {name: after.types[name].dtype for name in after.graph.producers if name in after.types}
    if wide := [f"{name} ({kind})" for name, kind in kinds.items() if kind.endswith("64")]:
        cause = "The mobile checks do not look at types, but a device does; narrow them."
        raise Wrong("`network` still computes in 64 bits.", got=", ".join(wide), cause=cause)
    return (
        f"On coreml, before: {place(original, 'coreml').summary}. Now: {after.summary}. "
        f"The same boxes for {agreed} of {total} images."
    )
