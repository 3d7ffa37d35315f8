"""What really happens, for each question that the notebook asks first."""

import onnx

from labkit.course import Level, Outcome, gap_between, run_model

from . import models
from .checks.support import ROUNDING
from .figures import race


def output() -> Outcome:
    return _how_far_it_fuses(models.exposed(models.layer(), ["shifted"]))


def tokens() -> Outcome:
    return _how_far_it_fuses(models.layer(tokens=True))


def _how_far_it_fuses(model: onnx.ModelProto) -> Outcome:
    left = models.operators(model)
    choice = "same" if "FusedGemm" in left else "part" if "Gemm" in left else "none"
    return Outcome(choice, f"The runtime runs {', '.join(left)}.")


def vanish() -> Outcome:
    model = models.four_bit()
    feeds, all_exposed = models.feeds_for(model), models.exposed(model, models.node_outputs(model))
    plain = run_model(model, feeds)["y"]
    before, after = (
        gap_between(plain, run_model(one, feeds, Level.EXTENDED)["y"]).relative
        for one in (model, all_exposed)
    )
    choice = "gone" if after <= ROUNDING else "larger" if after > 2 * before else "same"
    sentence = (
        f"`y` moves by {before:.2g} of its largest value as the model stands, and by {after:.2g} "
        "with every tensor exposed."
    )
    if before <= ROUNDING:
        sentence += " On this CPU the 4-bit kernel changes nothing, so there was nothing to lose."
    return Outcome(choice, sentence)


def paid() -> Outcome:
    (nodes_before, nodes), timing = race({"before": (), "after": ("norms", "gelus")}, seconds=2)
    ratio = timing.ratio("after")
    fewer, saved = 1 - nodes / nodes_before, 1 - ratio.value
    choice = "more" if saved > 1.25 * fewer else "alike" if saved > 0.75 * fewer else "less"
    return Outcome(
        choice,
        f"{nodes_before} nodes become {nodes}, {fewer:.0%} fewer, and a run takes {ratio} the "
        f"time: {ratio.verdict}.",
    )


PREDICTIONS = {measure.__name__: measure for measure in (output, tokens, vanish, paid)}
