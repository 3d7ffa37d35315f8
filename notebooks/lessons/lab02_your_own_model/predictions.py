"""The measurements behind lab 2's predictions."""

from collections.abc import Callable

import numpy as np

from labkit.course import Level, Outcome, SessionError, Study, load, run_model
from labkit.measure.sessions.machine import block_size
from labkit.measure.sessions.snapshot import optimise
from labkit.measure.shipping.portability import assess
from labkit.measure.verdict import distance

from . import models
from .models import example


def zero_mask() -> Outcome:
    ids = np.arange(32).reshape(4, 8)
    pair = [load(example("transformer")), load(models.transformer(np.random.RandomState(99)))]

    def gap_with(mask: int) -> float:
        feeds = {"input_ids": ids, "attention_mask": np.full_like(ids, mask)}
        return distance.gaps(*(run_model(model, feeds) for model in pair))[0].difference

    measured = (
        f"They differ by {gap_with(0):.3g} with a mask of zeros, and {gap_with(1):.3g} with ones."
    )
    return Outcome("apart" if gap_with(0) else "equal", measured)


def misspelt() -> Outcome:
    model = load(example("cnn"))
    usual, wrong, right = (
        optimise(model, Level.EXTENDED, off)[0]
        for off in ([], ["ConvActivationFusoin"], ["ConvActivationFusion"])
    )
    if wrong.error:
        return Outcome("error", f"The runtime refused: {wrong.error}.")
    counts = [len(saved.graph.nodes) for saved in (usual, wrong, right)]
    measured = "{} nodes with every pass on, {} with the misspelt name off, {} with the right one."
    warned = any("Fusoin" in line and "[W:" in line for line in wrong.log.splitlines())
    warning = "A warning" if warned else "No error and no warning"
    return Outcome("warning" if warned else "nothing", f"{warning}. {measured.format(*counts)}")


def one_row() -> Outcome:
    four, one = (Study(example("batch_mean"), rows=rows, search=False) for rows in (4, 1))
    if error := one.error(Level.ALL):
        return Outcome("error", f"On one row the runtime refuses: {error}")
    usual, alone = (study.equality.levels[Level.ALL].relative for study in (four, one))
    return Outcome(
        "same" if one.equality.verdict == "same" else "wrong",
        f"The gap at {Level.ALL} is {usual:.2g} on four rows and {alone:.2g} on one. Both run.",
    )


def quantised(study: Study) -> Outcome:
    share = max(gap.relative for gap in study.equality.levels.values())
    choice = "more" if study.equality.verdict == "different" else "rounding" if share else "none"
    return Outcome(choice, f"The answer moves by {100 * share:.2g}% of its magnitude.")


def try_saved_conv(block: int) -> tuple[bool, distance.Gap | SessionError]:
    """Whether the checker passes the Conv saved with this block size, and how it runs here."""
    source, saved = Study(example("conv"), search=False), load(example(f"conv_block{block}"))
    checked = assess(saved.outline).checker_ok
    try:
        outputs = run_model(saved, source.baseline.feeds[0])
    except SessionError as error:
        return checked, error
    return checked, source.baseline.weigh([outputs])[0]


def other_cpu() -> Outcome:
    block = 8 if block_size() == 16 else 16
    checked, result = try_saved_conv(block)
    if not checked:
        return Outcome("checker", "onnx.checker rejects the file.")
    if isinstance(result, SessionError):
        return Outcome("refused", f"This CPU has no blocked layout at all, so: {result.cause}.")
    measured = (
        f"The file for blocks of {block} passes the checker, loads here (blocks of {block_size()}) "
        f"and runs. It is off by {result.difference:.3g} on a magnitude of {result.magnitude:.3g}."
    )
    return Outcome("right" if result.within(1e-5) else "wrong", measured)


PREDICTIONS: dict[str, Callable[..., Outcome]] = {
    "zero_mask": zero_mask,
    "misspelt": misspelt,
    "one_row": one_row,
    "quantised": quantised,
    "other_cpu": other_cpu,
}
