"""The check of `equal`, and of the tolerance that the learner picks."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import RandomState, default_rng
from numpy.typing import NDArray

from labkit.course import Level, Study, Work, Wrong

from ..handin.folder import Folder
from .command_line import require_result
from .matching import Mistakes, Number
from .probes import Probe, probes

TIGHTEST, WIDEST = 1e-6, 1e-4  # about 10 and 1,000 times float32's precision


def equal(work: Work, seed: int) -> str:
    for found in probes(work, seed, "six_nodes", "portable", "invalid", run=True):
        args = {"seed": found.study.recipe.seed, "rows": found.study.recipe.rows}
        expected = args | _result({level: found.output(level) for level in Level})
        require_result(work, "equal", found, expected, _mistakes(found), list(args.values()))
    measured = "It measured two random graphs whose answers really differ between levels."
    if Folder.of(work):
        return measured
    tolerance = work.value("TOLERANCE")
    if not isinstance(tolerance, Real):
        raise Wrong("`equal` is right, but `TOLERANCE` should be a number.", got=repr(tolerance))
    if float(tolerance) < 0:
        power = next((power for power in range(1, 10) if tolerance == 10 ^ -power), None)
        xor = f"In Python `^` is not a power. For `10^-{power}`, write `1e-{power}`."
        cause = xor if power else ""
        raise Wrong("`equal` is right, but `TOLERANCE` is negative.", got=tolerance, cause=cause)
    if not TIGHTEST <= float(tolerance) <= WIDEST:
        fault = "large: it would accept a real change in the answers as rounding"
        if float(tolerance) < TIGHTEST:
            fault = "small: a deep model in float32 can differ by more through rounding alone"
        raise Wrong(f"`equal` is right, but `TOLERANCE` is too {fault}.", got=tolerance)
    return f"{measured} Your tolerance of {float(tolerance):g} suits float32."


def _result(y: Mapping[Level, NDArray[Any]], **changed: Callable[[Level], Any]) -> dict[str, Any]:
    """The measurements of the outputs `y`. `changed` replaces the way that a key is measured."""
    base = y[Level.DISABLE_ALL]
    measures: dict[str, Callable[[Level], Any]] = {
        "sum": lambda level: y[level].sum(dtype=np.float64),
        "max": lambda level: np.abs(y[level]).max(),
        "max_abs_diff": lambda level: np.abs(y[level] - base).max(),
    }
    total, largest = float(np.abs(base).sum()), float(np.abs(base).max())
    levels = {
        level.value: {
            key: Number(measure(level), total if key == "sum" else largest)
            for key, measure in (measures | changed).items()
        }
        for level in Level
    }
    return {"levels": levels, "max_abs_diff": max(e["max_abs_diff"] for e in levels.values())}


def _mistakes(found: Probe) -> Mistakes:
    y = {level: found.output(level) for level in Level}
    base = y[Level.DISABLE_ALL]
    no_abs = "This takes the maximum without `abs` first, so it misses a large negative number."
    yield no_abs, _result(y, max=lambda level: y[level].max())
    yield no_abs, _result(y, max=lambda level: abs(y[level].max()))
    yield no_abs, _result(y, max_abs_diff=lambda level: (y[level] - base).max())
    yield no_abs, _result(y, max_abs_diff=lambda level: (base - y[level]).max())
    yield "This sums absolute values.", _result(y, sum=lambda level: np.abs(y[level]).sum())
    for one in (Level.DISABLE_ALL, Level.ALL):
        yield "Every entry measures the same output.", _result(dict.fromkeys(Level, y[one]))
    yield (
        "This compares each level with the level below, and not with ORT_DISABLE_ALL.",
        _result(y, max_abs_diff=lambda level: np.abs(y[level] - y[level.below]).max()),
    )
    ((name, x),) = found.study.baseline.feeds[0].items()
    seed, shape = found.study.recipe.seed, x.shape

    def result_on(inputs: Any) -> dict[str, Any]:
        """The result on one input, or on a stack with one input for each level."""
        outputs = {}
        for level, values in zip(Level, np.broadcast_to(inputs, (4, *shape)), strict=True):
            study = Study(found.content, inputs={name: values.astype(np.float32)})
            (outputs[level],) = study.answers(level)[0].values()
        return _result(outputs)

    for cause, inputs in {
        "`default_rng` draws other numbers than `RandomState`.": default_rng(seed).normal(
            size=shape
        ),
        "`rand` draws other numbers than `standard_normal`.": RandomState(seed).rand(*shape),
        "The input is drawn with seed 0, and not the seed given.": RandomState(0).randn(*shape),
        "A new input is drawn for each level.": RandomState(seed).randn(4, *shape),
    }.items():
        yield cause, result_on(inputs)
