"""Checks of the three ways to break lab 1's fusion."""

import numpy as np
import onnx

from labkit.course import Level, Work, Wrong, load, require_runs, require_same, run_model
from labkit.explain.why import why
from labkit.measure.sessions.evaluation import optimised

from .. import models
from .support import (
    ROUNDING,
    describe_writer,
    require_changed_model,
    require_outputs,
    require_same_y,
    run_changed,
)


def expose(work: Work, seed: int) -> str:
    layer, deep = models.layer(seed=seed), models.four_bit(seed)
    cases = [
        (layer, ["shifted"], "lab 1's graph"),
        (layer, ["y", "positive", "product"], "lab 1's graph"),
        # Among these is a matrix of weights, so that no one shape fits them all.
        (deep, ["yew_W", "ash", "y", "fir_sum"], "a model of five layers"),
    ]
    for model, names, what in cases:
        given, feeds = f"{what}, and {names}", models.feeds_for(model, seed)
        changed = require_changed_model(work, "expose", model, list(names), given=given)
        require_outputs(changed, ["y", *(name for name in names if name != "y")], given)
        expected = run_model(models.exposed(model, names), feeds)
        got = run_changed(changed, feeds, given)
        require_same(list(expected.values()), list(got.values()), ROUNDING, given=given)
    return "Each named tensor comes out once, after `y`, and the original model is untouched."


def reader(work: Work, seed: int) -> str:
    model = models.layer(seed=seed)
    feeds = models.feeds_for(model, seed)
    for name in ("product", "shifted"):
        given = f'lab 1\'s graph, and "{name}"'
        changed = require_changed_model(work, "add_peak", model, name, given=given)
        require_outputs(changed, ["y", "peak"], given)
        require_same_y(model, changed, feeds, given)
        right = run_model(models.exposed(model, [name]), feeds)[name].max()
        peak = run_changed(changed, feeds, given)["peak"]
        if peak.size != 1 or not np.isclose(peak.item(), right):
            found = f"{peak.item():.4g}" if peak.size == 1 else f"An array of shape {peak.shape}"
            raise Wrong(
                f"`peak` is not the largest value of `{name}`.",
                given=given,
                expected=f"One number, {right:.4g}",
                got=f"{found}, from {describe_writer(changed, 'peak')}",
            )
    return "`peak` is the tensor's largest value, and `y` is as it was."


def sabotage(work: Work, seed: int) -> str:
    model, given = models.layer(seed=seed), "lab 1's graph, with new weights"
    changed = require_changed_model(work, "sabotage", model, given=given)
    require_outputs(changed, ["y"], given)
    with require_runs("the changed model", given=given):
        nodes = optimised(load(changed), Level.EXTENDED).graph.node
    operators = [node.op_type for node in nodes]
    if "FusedGemm" in operators:
        fused = nodes[operators.index("FusedGemm")]
        activation = onnx.helper.get_node_attr_value(fused, "activation").decode()
        message = f"It still fuses: a FusedGemm takes the {activation} as its activation."
        raise Wrong(message, given=given, expected="No FusedGemm", got=", ".join(operators))
    for scale in (1, 100):  # large values tell Relu from a Clip with a bound that is rarely met
        feeds = {"x": models.feeds_for(model, seed)["x"] * np.float32(scale)}
        require_same_y(model, changed, feeds, f"{given}, on values of about ±{scale}")
    missed = why(changed, what_if=False).missed
    if any("second_reader" in miss.causes for miss in missed):
        raise Wrong("That is a second reader again; find a new way.", got=missed[0].sentence)
    diagnosis = missed[0].sentence if missed else "`labkit.why` has no pattern for your graph."
    return f"The same `y`, from {', '.join(operators)}. {diagnosis}"
