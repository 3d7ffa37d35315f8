"""The measurement behind each prediction."""

from collections.abc import Callable

import numpy as np

from labkit.backends import webgpu
from labkit.backends.placement import Placement
from labkit.backends.providers import CPU
from labkit.backends.targets import place
from labkit.course import Outcome, SessionError, plural, tally
from labkit.measure.sessions.runtime import captured_log

from . import models
from .models import running
from .models.quantising import quantised


def _summary(found: Placement) -> str:
    taken = plural(len(found.partitions), "partition")
    return f"{taken}, with {tally(found.on_cpu) or 'nothing'} on the CPU."


def _which_fall_back(**placements: Placement) -> Outcome:
    split = [name for name, found in placements.items() if found.left]
    choice = split[0] if len(split) == 1 else "both" if split else "neither"
    sentences = (f"`{name}`: {_summary(found)}" for name, found in placements.items())
    return Outcome(choice, " ".join(sentences))


def tail() -> Outcome:
    found = place(models.detector(), "nnapi")
    choice = "all" if not found.partitions else "after" if len(found.left) > 1 else "alone"
    return Outcome(choice, _summary(found))


def types() -> Outcome:
    model = models.wide_types()
    return _which_fall_back(nnapi=place(model, "nnapi"), webgpu=place(model, "webgpu"))


def pieces() -> Outcome:
    found = place(models.activations(), "nnapi")
    count = len(found.partitions)
    return Outcome("one" if count < 2 else "few" if count < 4 else "four", _summary(found))


def relu6() -> Outcome:
    original, swapped = models.activations(), models.activations(kinds=["Relu6"] * 3)
    given = [running.feeds(original)]
    moved = running.gap(
        running.run_stages([original], given), running.run_stages([swapped], given)
    ).relative
    choice = "tiny" if moved < 1e-3 else "small" if moved < 0.05 else "large"
    return Outcome(choice, f"The outputs move by up to {moved:.0%} of the largest.")


def rank() -> Outcome:
    model = models.windows()
    return _which_fall_back(nnapi=place(model, "nnapi"), coreml=place(model, "coreml"))


def loop() -> Outcome:
    found = place(models.loop(), "coreml")
    choice = "whole" if not found.left else "split" if found.partitions else "nothing"
    return Outcome(choice, _summary(found))


def mask() -> Outcome:
    original = models.branch()
    given = [running.trial_feeds(original)[1]]  # negative, and with the flag unset
    before, after = (running.run_stages([m], given) for m in (original, models.branch(mask=True)))
    if lost := int(np.isnan(after[0]["y"]).sum()):
        had, size = int(np.isnan(before[0]["y"]).sum()), before[0]["y"].size
        return Outcome("nan", f"{lost} of {size} outputs are NaN. With the If, {had} are.")
    difference = running.gap(before, after)
    choice = "same" if difference.within(running.ROUNDING) else "different"
    return Outcome(choice, f"The outputs differ by {difference.relative:.1e} of the largest.")


def _nodes_by_provider(providers: list[str], wide: bool) -> dict[str, int]:
    webgpu.enable()
    model = models.wide_types() if wide else models.plain()
    with captured_log():
        ran = running.operators_by_provider(model, providers, running.feeds(model))
    return {provider: operators.total() for provider, operators in ran.items()}


def _node_counts(counts: dict[str, int]) -> str:
    return " and ".join(f"{provider} ran {n} nodes" for provider, n in counts.items()) + "."


def order() -> Outcome:
    counts = _nodes_by_provider([CPU, webgpu.PROVIDER], wide=False)
    return Outcome(
        "shared" if len(counts) > 1 else "cpu" if CPU in counts else "gpu", _node_counts(counts)
    )


def unlisted() -> Outcome:
    try:
        counts = _nodes_by_provider([webgpu.PROVIDER], wide=True)
    except SessionError as error:
        return Outcome("error", f"The runtime refuses: {error.cause}.")
    return Outcome("cpu" if CPU in counts else "gpu", _node_counts(counts))


def opset() -> Outcome:
    old, new = (place(models.gated(version), "nnapi") for version in (17, 20))
    lead = len(new.partitions) - len(old.partitions)
    choice = "old" if lead > 0 else "new" if lead else "same"
    return Outcome(choice, f"Opset 17: {_summary(old)} Opset 20: {_summary(new)}")


def simplify() -> Outcome:
    model = models.flatten()
    ways = {
        "fix": place(model, "nnapi", level="disable", dims={"batch": 1}),
        "simplify": place(model, "nnapi"),
        "both": place(model, "nnapi", dims={"batch": 1}),
    }
    choice = next((way for way, found in ways.items() if not found.left), "never")
    words = {"fix": "Size fixed alone", "simplify": "Basic passes alone", "both": "Both"}
    return Outcome(choice, " ".join(f"{words[way]}: {_summary(p)}" for way, p in ways.items()))


def quantise() -> Outcome:
    ways = {how: place(quantised(models.plain(), how), "nnapi") for how in ("qdq", "dynamic")}
    return _which_fall_back(**ways)


PREDICTIONS: dict[str, Callable[..., Outcome]] = {
    measure.__name__: measure
    for measure in (
        tail,
        types,
        pieces,
        relu6,
        rank,
        loop,
        mask,
        order,
        unlisted,
        opset,
        simplify,
        quantise,
    )
}
