"""What really happens, for each question that the notebook asks first."""

import math
from collections.abc import Sequence

import numpy as np
import onnx

from labkit.course import Level, Outcome, plural, timed_outcome

from . import measuring, models, saturation
from .measuring import Measured
from .models import Array


def speed(measured: Sequence[Measured]) -> Outcome:
    source, variant = measured
    sentence = (
        f"The file is {variant.size / source.size:.0%} of the size, and a run takes "
        f"{variant.ratio} the time."
    )
    if measuring.fuses_int8():
        sentence += (
            " On this CPU the runtime fuses the whole of this file. On x86-64 it does not, and "
            "step 2 shows you the graph that runs there."
        )
    limits = {"quarter": 0.35, "half": 0.75, "same": math.inf}
    return timed_outcome(variant.ratio, limits, sentence)


def convs(model: onnx.ModelProto) -> Outcome:
    total = len(models.conv_weights(model))
    saved = (measuring.optimised(model, keys, Level.EXTENDED) for keys in (measuring.X86_RULE, {}))
    on_x86, here = (list(models.float_nodes(one).values()).count("Conv") for one in saved)
    sentence = f"Of {plural(total, 'Conv')}, {on_x86} run in float under the rule of x86-64"
    sentence += ", which is this CPU's." if here == on_x86 else f", and {here} on this CPU."
    return Outcome("none" if not on_x86 else "all" if on_x86 == total else "some", sentence)


def fused(measured: Sequence[Measured]) -> Outcome:
    _, before, after = measured
    if before.nodes == after.nodes:
        nodes = f"This CPU has the key on by default, so the same {after.nodes} nodes run"
    else:
        nodes = f"{before.nodes} nodes become {after.nodes}"
    sentence = f"{nodes}, and a run takes {after.ratio} the time of the float model."
    return timed_outcome(after.ratio, {"faster": 0.75, "same": 1.5, "slower": math.inf}, sentence)


def outputs(signed: onnx.ModelProto, unsigned: onnx.ModelProto, images: Sequence[Array]) -> Outcome:
    before, after = (measuring.outputs(model, images) for model in (signed, unsigned))
    changed, error = np.count_nonzero(before != after), measuring.relative_error(before, after)
    sentence = f"At ORT_DISABLE_ALL, {changed:,} of the {before.size:,} output values differ."
    return Outcome("same" if not changed else "little" if error < 0.05 else "much", sentence)


def clipped(source: onnx.ModelProto, model: onnx.ModelProto, images: Sequence[Array]) -> Outcome:
    expected, simulated = measuring.outputs(source, images), saturation.simulate(model, images)
    before = measuring.relative_error(expected, measuring.outputs(model, images))
    after = measuring.relative_error(expected, simulated.outputs)
    share = simulated.clipped_share
    return Outcome(
        "rare" if share < 0.01 else "some" if share < 0.1 else "many",
        f"In the simulation {share:.2%} of the pair sums are clipped, and the "
        f"error goes from {before:.1%} to {after:.1%}.",
    )


PREDICTIONS = {measure.__name__: measure for measure in (speed, convs, fused, outputs, clipped)}
