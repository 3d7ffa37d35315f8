"""Checks of the three ways to break lab 1's fusion."""

import numpy as np

from labkit.course import Work, Wrong, require_same, run_model
from labkit.explain.why import why

from .. import models
from .support import ROUNDING, require_changed_model, require_outputs, run_changed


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
        inside = run_model(models.exposed(model, models.node_outputs(model)), feeds)
        got = run_changed(changed, feeds, given)
        require_same(inside["y"], got["y"], ROUNDING, given=given)
        peak, right = np.ravel(got["peak"]), inside[name].max()
        if peak.size != 1:
            cause = "With no `axes`, ReduceMax covers the whole tensor."
            message = "`peak` should be one number."
            raise Wrong(message, given=given, got=f"shape {got['peak'].shape}", cause=cause)
        if not np.isclose(peak[0], right):
            read = [n.input[0] for n in changed.graph.node if "peak" in n.output and n.input]
            reads_other = read and read[0] in inside.keys() - {name}
            raise Wrong(
                f"`peak` is not the largest value of `{name}`.",
                given=given,
                expected=f"{right:.4g}",
                got=f"{peak[0]:.4g}",
                cause=f"Its node reads `{read[0]}`." if reads_other else "",
                reminder="The new node is a ReduceMax that reads `name`.",
            )
    return "`peak` is the tensor's largest value, and `y` is as it was."


def sabotage(work: Work, seed: int) -> str:
    model, given = models.layer(seed=seed), "lab 1's graph, with new weights"
    changed = require_changed_model(work, "sabotage", model, given=given)
    require_outputs(changed, ["y"], given)
    for scale in (1, 100):  # large values tell Relu from a Clip with a bound that is rarely met
        feeds = {"x": models.feeds_for(model, seed)["x"] * np.float32(scale)}
        expected, got = run_model(model, feeds)["y"], run_changed(changed, feeds, given)["y"]
        require_same(expected, got, ROUNDING, given=f"{given}, on values of about ±{scale}")
    operators = models.operators(changed)
    if "FusedGemm" in operators:
        raise Wrong(
            "It still fuses.",
            got=", ".join(operators),
            reminder="The runtime removes Identity nodes first, and takes an Add's inputs in "
            "either order. It is another operator that it does not see through.",
        )
    missed = why(changed).missed
    if any("second_reader" in miss.causes for miss in missed):
        raise Wrong("That is a second reader again; find a new way.", got=missed[0].sentence)
    diagnosis = missed[0].sentence if missed else "`labkit.why` has no pattern for your spelling."
    return f"The same `y`, from {', '.join(operators)}. {diagnosis}"
