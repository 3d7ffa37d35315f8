"""Checks of the exercises on what the passes do to a model and to its answers."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from labkit.course.work import Work, Wrong
from labkit.labs.lab02_your_own_model import models
from labkit.measure import compare
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.runtime import open_session
from labkit.measure.snapshot import optimise
from labkit.measure.study import Study

__all__ = ["culprit", "feeds", "gap", "without"]

Rng = np.random.RandomState


def feeds(work: Work, seed: int) -> str:
    rng = Rng(seed)
    for kind, types in (("int64", False), ("int64", True), ("int32", False)):
        vocabulary, rows, length = (int(rng.randint(*span)) for span in ((9, 30), (3, 7), (12, 20)))
        model = load(models.encoder(rng, kind, vocabulary, types))
        session = open_session(model, Level.DISABLE_ALL)
        names = list(model.graph.inputs)
        given = f"{kind} inputs {', '.join(names)}; {vocabulary} words, {rows} rows of {length}"
        got = work.call("make_feeds", session, vocabulary, rows, length, given=given)
        if not isinstance(got, dict):
            raise Wrong("Return a dict from each input's name to its array.", given=given, got=got)
        if set(got) != set(names):
            raise Wrong(
                "The feeds need one array for each input of this model.",
                given=given,
                expected=names,
                got=list(got),
                cause="The names are typed in; take them from `session.get_inputs()`.",
            )
        for name in names:
            array = np.asarray(got[name])
            if (array.shape, array.dtype.name) != ((rows, length), kind):
                raise Wrong(
                    f"`{name}` has the wrong shape or type.",
                    given=given,
                    expected=f"{kind} {(rows, length)}",
                    got=f"{array.dtype} {array.shape}",
                    cause="The runtime converts nothing; `input.type` says what it wants.",
                )
            if fault := _poor_values(name, array, vocabulary):
                raise Wrong(fault, given=given, got=f"values from {array.min()} to {array.max()}")
    return "Your feeds are valid for three kinds of export, and they exercise each one."


def _poor_values(name: str, array: Any, vocabulary: int) -> str | None:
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
        path = models.written(work.folder, rng, build(rng))
        model = load(path)
        everything = optimise(model, Level.EXTENDED)[0]
        acted = list(dict.fromkeys(everything.acted))
        for off in ([], acted[-1:], [str(name) for name in rng.permutation(acted)[:2]]):
            expected = optimise(model, Level.EXTENDED, off)[0].graph.op_types
            given = f"a {model.outline.graph.name} model, with {off} switched off"
            got = list(work.call("nodes_without", path, list(off), given=given))
            if Counter(got) == Counter(expected):
                continue
            slips = {
                "You list the source file, not the saved one.": model.graph,
                "The passes still ran; give the session their names.": everything.graph,
                "The level is ALL, the default.": optimise(model, Level.ALL, off)[0].graph,
            }
            fallback = "Save at ORT_ENABLE_EXTENDED, and list each node's `op_type`, not its name."
            cause = next((s for s, graph in slips.items() if got == graph.op_types), fallback)
            message = "These are not the operators that the runtime saves."
            raise Wrong(message, given=given, expected=expected, got=got, cause=cause)
    return "You switch off just the passes that are named, and read back what is left."


def gap(work: Work, seed: int) -> str:
    rng = Rng(seed)
    for scales, moved in (
        ((1,), 0),
        ((1000, 1), 1),
        ((1, 50, 0.01), 2),
        ((3, 1), 0),
        ((1, 1), None),
    ):
        baseline = [(scale * rng.uniform(-1, 0.5, (4, 9))).astype(np.float32) for scale in scales]
        other = [array.copy() for array in baseline]
        if moved is not None:
            # Up in one trial and down in the next. The largest value moves, so that the magnitude
            # of `other` is never the baseline's.
            step = (-1) ** len(scales) * scales[moved] * rng.uniform(0.01, 0.1)
            other[moved].flat[np.abs(other[moved]).argmax()] += step
        found = compare.gaps(
            dict(zip("abc", baseline, strict=False)), dict(zip("abc", other, strict=False))
        )
        expected = max(each.relative for each in found)
        sizes = ", ".join(f"{each.magnitude:.3g}" for each in found)
        given = f"{len(scales)} output(s), of magnitude {sizes}"
        got = float(work.call("relative_gap", baseline, other, given=given))
        if np.isclose(got, expected, rtol=1e-3, atol=0):
            continue
        largest = max(each.difference for each in found)
        slips = {
            "Only the first output is compared, or `abs` is missing.": 0.0,
            "That is the absolute difference; divide it by the output's magnitude.": largest,
            "Each output needs its own magnitude.": largest / max(each.magnitude for each in found),
        }
        fallback = (
            "Divide the largest absolute difference by the baseline's largest absolute value."
        )
        cause = next((s for s, value in slips.items() if np.isclose(got, value, 1e-3, 0)), fallback)
        raise Wrong(
            "The gap is off.",
            given=given,
            expected=f"{expected:.4g}",
            got=f"{got:.4g}",
            cause=cause,
        )
    return "A small output that moves is not hidden by a large one that does not."


def _suspects(work: Work, rng: Rng) -> Iterator[tuple[str, str, Study]]:
    """Models in which no pass, an early pass and a late pass changes the answer."""
    built = {
        "a float CNN, where only rounding differs": models.cnn(rng),
        "a model with two outputs, the second quantised twice": models.requantised(rng),
        "a dense layer with 4-bit weights": models.dense(rng, four_bit=True),
    }
    for given, model in built.items():
        path = models.written(work.folder, rng, model)
        yield given, path, Study(path, seed=int(rng.randint(1000)))


def culprit(work: Work, seed: int) -> str:
    for given, path, study in _suspects(work, Rng(seed)):
        passes = list(dict.fromkeys(stage.name for stage in study.history.passes))
        expected = study.equality.pass_name
        got = work.call(
            "find_culprit", path, dict(study.baseline.feeds[0]), list(passes), given=given
        )
        if got == expected:
            continue
        if expected is None:
            cause = "Rounding is not a change: compare `relative_gap` with `TOLERANCE`."
        elif got is None:
            cause = (
                "The guilty pass never ran (`passes_off` names those that must not), only the "
                "first output is compared, or the baseline was optimised too."
            )
        elif got not in passes:
            cause = "Return the pass's name, as it is in `passes`."
        else:
            cause = "To see the graph after a pass, switch off only the passes that follow it."
        given = f"{given}; passes {passes}"
        raise Wrong("That is not the pass.", given=given, expected=expected, got=got, cause=cause)
    return "You named the guilty pass in two models, and cleared an innocent one."
