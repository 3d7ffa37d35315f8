"""Checks of the exercises on what the passes do to a model and to its answers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.course import Level, Study, Work, Wrong, load, plural, require_equal, require_type
from labkit.measure.sessions.runtime import open_session
from labkit.measure.sessions.snapshot import optimise

from .. import models

Rng = np.random.RandomState


def feeds(work: Work, seed: int) -> str:
    rng = Rng(seed)
    # The last word table is shorter than a row, so that `length` cannot pass for `vocabulary`.
    for dtype, types, words in (("int64", False, 30), ("int64", True, 30), ("int32", False, 10)):
        spans = (9, words), (3, 7), (12, 20)
        vocabulary, rows, length = (int(rng.randint(*span)) for span in spans)
        model = load(models.encoder(rng, dtype, vocabulary, types))
        session = open_session(model, Level.DISABLE_ALL)
        names = list(model.graph.inputs)
        given = f"{dtype} inputs {', '.join(names)}; {vocabulary} words, {rows} rows of {length}"
        got = work.call("make_feeds", session, vocabulary, rows, length, given=given)
        require_type(got, dict, "make_feeds", "a dict from each input's name to its array")
        if set(got) != set(names):
            raise Wrong(
                "The feeds need one array for each input of this model.",
                given=given,
                expected=names,
                got=list(got),
            )
        for name in names:
            array = np.asarray(got[name])
            require_equal(
                f"{dtype} {(rows, length)}",
                f"{array.dtype.name} {array.shape}",
                f"`{name}` has the wrong shape or type.",
                given=given,
            )
            if fault := _fault_in_values(name, array, vocabulary):
                raise Wrong(fault, given=given, got=f"values from {array.min()} to {array.max()}")
    return (
        "For three kinds of export your feeds are valid, the ids vary, and no row is all padding."
    )


def _fault_in_values(name: str, array: Any, vocabulary: int) -> str | None:
    limit = vocabulary if name == "input_ids" else 2
    if array.min() < 0 or array.max() >= limit:
        return f"`{name}` must stay between 0 and {limit - 1}."
    if name == "input_ids" and len(np.unique(array)) < 3:
        return "`input_ids` should vary, or most of the word table is never read."
    if name == "attention_mask" and not array.any(axis=1).all():
        return "A row of `attention_mask` is all zeros, which hides that row's every token."
    return None


def without(work: Work, seed: int) -> str:
    rng = Rng(seed)
    for build in (models.dense, models.cnn):
        path = models.save_with_random_name(work.folder, rng, build(rng))
        model = load(path)
        everything = optimise(model, Level.EXTENDED)[0]
        acted = list(dict.fromkeys(everything.acted))
        for off in ([], acted[-1:], [str(name) for name in rng.permutation(acted)[:2]]):
            expected = optimise(model, Level.EXTENDED, off)[0].graph.op_types
            given = f"a {model.outline.graph.name} model, with {off} switched off"
            result = work.call("nodes_without", path, list(off), given=given)
            got = list(require_type(result, Iterable, "nodes_without", "a list of op types"))
            if Counter(got) == Counter(expected):
                continue
            at_all = optimise(model, Level.ALL, off)[0]
            mistakes = {
                "These are the operators of the source file.": model.graph.op_types,
                "These are the operators with no pass switched off.": everything.graph.op_types,
                "These are the operators at ORT_ENABLE_ALL, the default.": at_all.graph.op_types,
            }
            message = "These are not the operators that the runtime saves."
            require_equal(expected, got, message, given=given, mistakes=mistakes)
    return "You switch off just the passes that are named, and read back what is left."


Arrays = list[NDArray[np.float32]]


def _largest(array: NDArray[np.float32]) -> float:
    return float(np.abs(array).max())


def _worst(share: Callable[[Any, Any], float]) -> Callable[[Arrays, Arrays], float]:
    """Turn a measure of one pair of outputs into its maximum over all the pairs."""
    return lambda baseline, other: max(map(share, baseline, other))


_correct_gap = _worst(lambda a, b: _largest(a - b) / _largest(a))
NO_ABS = "Without `abs`, a difference counts in one direction only."
# Each usual mistake, with its cause.
GAP_MISTAKES: list[tuple[Callable[[Arrays, Arrays], float], str]] = [
    (lambda xs, ys: _correct_gap(xs[:1], ys[:1]), "Only the first output is compared."),
    (_worst(lambda a, b: (a - b).max() / _largest(a)), NO_ABS),
    (_worst(lambda a, b: (b - a).max() / _largest(a)), NO_ABS),
    (_worst(lambda a, b: _largest(a - b)), "That is the absolute difference; divide it."),
    (_worst(lambda a, b: _largest(a - b) / a.max()), "The magnitude is taken without `abs`."),
    (
        _worst(lambda a, b: _largest(a - b) / _largest(b)),
        "That magnitude is not the baseline's.",
    ),
    (
        lambda xs, ys: max(map(_largest, map(np.subtract, xs, ys))) / max(map(_largest, xs)),
        "One magnitude is used for all the outputs; each needs its own.",
    ),
    (
        _worst(lambda a, b: _largest((a - b) / a)),
        "Each difference is divided by its own number, so a number near zero makes it look large. "
        "Divide by one magnitude for the whole output.",
    ),
    (
        _worst(lambda a, b: _largest(np.abs(a) - np.abs(b)) / _largest(a)),
        "`abs` comes before the subtraction, which hides a change of sign. Subtract first.",
    ),
    (
        lambda xs, ys: sum(_correct_gap([a], [b]) for a, b in zip(xs, ys, strict=True)),
        "The outputs' shares are added up; take the largest.",
    ),
]


def gap(work: Work, seed: int) -> str:
    trials = list(_output_pairs(Rng(seed)))
    got = []
    for given, baseline, other in trials:
        result = work.call("relative_gap", *deepcopy((baseline, other)), given=given)
        got.append(float(require_type(result, Real | np.ndarray, "relative_gap", "one number")))

    def agreement(gap_of: Callable[[Arrays, Arrays], float]) -> NDArray[np.bool_]:
        return np.isclose(got, [gap_of(*pair) for _, *pair in trials], rtol=1e-3, atol=0)

    if not (right := agreement(_correct_gap)).all():
        first = int(right.argmin())
        given, baseline, other = trials[first]
        cause = next((cause for mistake, cause in GAP_MISTAKES if agreement(mistake).all()), "")
        raise Wrong(
            "That is another gap.",
            given=given,
            expected=f"{_correct_gap(baseline, other):.4g}",
            got=f"{got[first]:.4g}",
            cause=cause,
        )
    return "A small output that moves is not hidden by a large one that does not."


def _output_pairs(rng: Rng) -> Iterator[tuple[str, Arrays, Arrays]]:
    """Pairs of outputs to compare: one number differs, or none does, or at last all of them do."""
    cases = (((1,), 0), ((1000, 1), 1), ((1, 50, 0.01), 2), ((3, 1), 0), ((1, 1), None))
    for scales, moved in cases:
        baseline = [(scale * rng.uniform(-1, 0.5, (4, 9))).astype(np.float32) for scale in scales]
        other = [array.copy() for array in baseline]
        if moved is not None:
            # Up in one trial and down in the next. The largest value moves, so that the magnitude
            # of `other` is never the baseline's.
            step = rng.uniform(0.01, 0.1) * scales[moved]
            other[moved].flat[np.abs(other[moved]).argmax()] += -step if len(scales) % 2 else step
        sizes = ", ".join(f"{_largest(array):.3g}" for array in baseline)
        yield f"{plural(len(scales), 'output')}, of magnitude {sizes}", baseline, other
    baseline = list(rng.uniform(-1, -0.01, (2, 4, 9)).astype(np.float32))
    other = list(rng.uniform(0.1, 0.5, (2, 4, 9)).astype(np.float32))
    yield "2 outputs, in which every number changes its size and its sign", baseline, other


def _culprit_cases(work: Work, rng: Rng) -> Iterator[tuple[str, str, Study]]:
    """Models in which a late pass, an early pass and no pass changes the answer."""
    built = {
        "a dense layer with 4-bit weights": models.dense(rng, four_bit=True),
        "a model with two outputs, the second quantised twice": models.requantised(rng),
        "a float CNN, where only rounding differs": models.cnn(rng),
    }
    for given, model in built.items():
        path = models.save_with_random_name(work.folder, rng, model)
        yield given, path, Study(path, seed=int(rng.randint(1000)), search=False)


def culprit(work: Work, seed: int) -> str:
    for given, path, study in _culprit_cases(work, Rng(seed)):
        passes = list(dict.fromkeys(stage.name for stage in study.history.passes))
        expected = study.equality.pass_name
        got = work.call(
            "find_culprit", path, dict(study.baseline.feeds[0]), list(passes), given=given
        )
        if got != expected:
            gaps = [(stage.name, stage.gap) for stage in study.history.passes]
            raise Wrong(
                "That is not the first pass that changes the answers.",
                given=f"{given}; passes {passes}",
                expected=repr(expected),
                got=repr(got),
                more="; ".join(
                    f"after {name} the gap is {gap.relative:.2g}" for name, gap in gaps if gap
                ),
            )
    return "You named the pass that changes the answers in two models, and none in the third."
