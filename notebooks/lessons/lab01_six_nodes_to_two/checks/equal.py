"""The check of `equal`, and of the tolerance that the learner picks."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.course import Level, Study, Work, Wrong
from labkit.report import objects

from ..handin.folder import Folder
from .command_line import run_command
from .matching import Approx, Mistakes, require_match
from .probes import Probe, probe

TIGHTEST, WIDEST = 1e-6, 1e-4  # about 10 and 1,000 times float32's precision
RECIPE = "`np.random.RandomState(seed).standard_normal((rows, width)).astype(np.float32)`"
RULES = {
    "seed": "Return the seed that was given, as a whole number.",
    "rows": "Return the number of rows that was given, as a whole number.",
    "sum": (
        f"Give the output's sum without rounding it. The input must be exactly {RECIPE}, with the "
        "`seed` and `rows` given, at every level."
    ),
    "max": "This is the largest absolute value in the level's output.",
    "max_abs_diff": (
        "For each level, take the largest absolute difference from the ORT_DISABLE_ALL output; "
        "for the whole, the largest of those four."
    ),
}


def equal(work: Work, seed: int) -> str:
    for found in (probe("portable", seed, run=True), probe("invalid", seed, run=True)):
        recipe = found.study.recipe
        reply = run_command(work, "equal", found, recipe.seed, recipe.rows)
        require_match(_expected(found.study), reply.value, reply.given, _mistakes(found), RULES)
    measured = "It measured two random graphs whose answers really differ between levels."
    if Folder.of(work):
        return measured
    tolerance = work.value("TOLERANCE")
    if not isinstance(tolerance, Real):
        raise Wrong("`equal` is right, but `TOLERANCE` should be a number.", got=repr(tolerance))
    if float(tolerance) < 0:
        raise Wrong(
            "`equal` is right, but `TOLERANCE` cannot be negative.",
            got=tolerance,
            reminder="In Python `^` is not a power. Ten to the power of -7 is written `1e-7`.",
        )
    if not TIGHTEST <= float(tolerance) <= WIDEST:
        tight = float(tolerance) < TIGHTEST
        raise Wrong(
            f"`equal` is right, but `TOLERANCE` is too {'tight' if tight else 'loose'}.",
            got=tolerance,
            reminder="float32 keeps about seven digits, and a long sum loses one or two of them. "
            + ("This would call rounding a fault." if tight else "This would let real faults by."),
        )
    return f"{measured} Your tolerance of {float(tolerance):g} suits float32."


def _expected(study: Study) -> dict[str, Any]:
    """The JSON that `labkit equal` prints, with each number allowed to differ by rounding."""
    exact = objects.equal(study)
    size = np.abs(*study.answers(Level.DISABLE_ALL)[0].values())
    scales = {"sum": float(size.sum()), "max": float(size.max()), "max_abs_diff": float(size.max())}
    return exact | {
        "levels": {
            level: {key: Approx(value, scales[key]) for key, value in entry.items()}
            for level, entry in exact["levels"].items()
        },
        "max_abs_diff": Approx(exact["max_abs_diff"], scales["max"]),
    }


def _mistakes(found: Probe) -> Mistakes:
    y = {level: found.output(level) for level in Level}
    base = y[Level.DISABLE_ALL]

    def result_with(key: str, number: Callable[[Level], Any]) -> Mapping[str, Any]:
        size = float(np.abs(base).sum() if key == "sum" else np.abs(base).max())
        return {"levels": {level: {key: Approx(float(number(level)), size)} for level in Level}}

    no_abs = "`max` without `abs` misses a large negative number."
    yield result_with("max", lambda level: y[level].max()), no_abs
    yield (
        result_with("max", lambda level: abs(y[level].max())),
        "That is not the largest in size. Take `abs` of every number, and then `max`.",
    )
    yield result_with("max_abs_diff", lambda level: (y[level] - base).max()), no_abs
    yield result_with("max_abs_diff", lambda level: (base - y[level]).max()), no_abs
    yield (
        result_with("sum", lambda level: np.abs(y[level]).sum()),
        "`sum` is the plain sum, no `abs`.",
    )
    for one in (Level.DISABLE_ALL, Level.ALL):
        entry = _expected(found.study)["levels"][one] | {"max_abs_diff": Approx(0, 0)}
        yield (
            {"levels": dict.fromkeys(Level, entry)},
            "Every level gave one answer. Open a session for each level, and run that one.",
        )
    yield (
        result_with("max_abs_diff", lambda level: np.abs(y[level] - y[level.below]).max()),
        "Compare each level with ORT_DISABLE_ALL, not with the level below.",
    )
    ((name, x),) = found.study.baseline.feeds[0].items()
    for other, cause in _other_inputs(found.study.recipe.seed, x.shape):
        yield {"levels": _expected(Study(found.content, inputs={name: other}))["levels"]}, cause
    second = np.random.RandomState(found.study.recipe.seed).standard_normal((2, *x.shape))[1]
    drawn_again = _expected(Study(found.content, inputs={name: second}))["levels"][Level.BASIC]
    yield (
        {"levels": {Level.BASIC: {"sum": drawn_again["sum"]}}},
        "Each level gets a new input. Draw it once, before the loop.",
    )


def _other_inputs(seed: int, shape: tuple[int, int]) -> Iterator[tuple[NDArray[Any], str]]:
    """The inputs that a learner may draw by mistake, each with its cause."""
    another = f"`default_rng` draws other numbers than `RandomState` does. Use {RECIPE}."
    yield np.random.default_rng(seed).standard_normal(shape), another
    yield np.random.default_rng(seed).standard_normal(shape, dtype=np.float32), another
    yield np.random.RandomState(seed).rand(*shape), f"`rand` is uniform. Use {RECIPE}."
    for fixed in (0, 42):
        yield np.random.RandomState(fixed).standard_normal(shape), "The seed given is not used."
