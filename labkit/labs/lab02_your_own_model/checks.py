"""Lab 2's checks. Each builds fresh models, and measures the right answer on the spot."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from labkit.course.work import Work, Wrong
from labkit.errors import LabkitError
from labkit.labs.lab02_your_own_model import models
from labkit.measure import compare
from labkit.measure.graph import all_nodes, tally
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.portability import assess, tied_to_a_cpu, unused_imports
from labkit.measure.runtime import open_session, run
from labkit.measure.snapshot import optimise
from labkit.measure.study import Study

__all__ = ["culprit", "feeds", "gap", "imports", "ship", "tied", "without"]

Rng = np.random.RandomState


def _saved(work: Work, rng: Rng, model: onnx.ModelProto) -> str:
    path = work.folder / f"model_{rng.randint(10**9)}.onnx"
    onnx.save(model, path)
    return str(path)


def _with_all_imports(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with the imports that the runtime puts in every file that it saves."""
    saved = optimise(load(models.dense(Rng(0))), Level.DISABLE_ALL)[0].outline
    have = {entry.domain for entry in model.opset_import}
    model.opset_import.extend(entry for entry in saved.opset_import if entry.domain not in have)
    return model


def feeds(work: Work, seed: int) -> str:
    rng = Rng(seed)
    for kind, types in (("int64", False), ("int64", True), ("int32", False)):
        vocabulary, rows, length = (int(rng.randint(*span)) for span in ((9, 30), (3, 7), (12, 20)))
        model = load(models.encoder(rng, kind, vocabulary, types))
        session = open_session(model, Level.DISABLE_ALL)
        names = list(model.graph.inputs)
        given = f"{kind} inputs {', '.join(names)}; {vocabulary} words, {rows} rows of {length}"
        got = work.call("make_feeds", session, vocabulary, rows, length, given=given)
        if not isinstance(got, dict) or set(got) != set(names):
            raise Wrong(
                "The feeds need one array for each input of this model.",
                given=given,
                expected=names,
                got=list(got) if isinstance(got, dict) else type(got).__name__,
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
        path = _saved(work, rng, build(rng))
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
            cause = next((s for s, graph in slips.items() if got == graph.op_types), "")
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
        if moved is not None:  # upwards in one trial, downwards in the next
            other[moved][1, 2] += (-1) ** len(scales) * scales[moved] * rng.uniform(0.01, 0.1)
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
        path = _saved(work, rng, model)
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
            cause = "Only the first output is compared, or the baseline was optimised too."
        else:
            cause = "To see the graph after a pass, switch off only the passes that follow it."
        given = f"{given}; passes {passes}"
        raise Wrong("That is not the pass.", given=given, expected=expected, got=got, cause=cause)
    return "You named the guilty pass in two models, and cleared an innocent one."


def tied(work: Work, seed: int) -> str:
    rng = Rng(seed)
    source = models.conv(rng)
    saved = models.blocked(source, int(rng.choice([8, 16])))
    fused = optimise(load(source), Level.EXTENDED)[0]
    trials = [
        ("a Conv saved at ALL", saved, ""),
        ("a plain Conv", source, ""),
        (
            "a Conv saved at EXTENDED",
            fused.outline,
            "You look at `opset_import`, or at any foreign domain; only nodes in "
            "`com.microsoft.nchwc` tie a file to a CPU.",
        ),
        (
            "a Conv saved at ALL, inside an If",
            models.branching(saved),
            "Nodes inside an If are not in `graph.node`; look in each attribute's `g`.",
        ),
        ("a plain Conv inside an If", models.branching(source), ""),
    ]
    for index in rng.permutation(len(trials)):
        given, model, cause = trials[index]
        expected = tied_to_a_cpu(model)
        got = work.call("is_tied", model, given=given)
        if got is None or bool(got) != expected:
            raise Wrong("Not for this file.", given=given, expected=expected, got=got, cause=cause)
    return "You find the tie wherever it hides, and only where it is."


def imports(work: Work, seed: int) -> str:
    rng = Rng(seed)
    fused = (
        optimise(load(models.dense(rng)), Level.EXTENDED, folder=work.folder)[0].require().whole()
    )
    trials = {
        "a file with only standard nodes": _with_all_imports(models.dense(rng)),
        "a file that uses FusedGemm": fused,
        "a file that uses FusedGemm inside an If": models.branching(fused),
    }
    for given, model in trials.items():
        unused, nodes = unused_imports(model), list(map(str, all_nodes(model)))
        expected = {e.domain: e.version for e in model.opset_import if e.domain not in unused}
        result = work.call("drop_unused_imports", model, given=given)
        if not isinstance(result, onnx.ModelProto):
            raise Wrong("Return the model.", given=given, got=type(result).__name__)
        got = {entry.domain: entry.version for entry in result.opset_import}
        if got != expected or len(got) != len(result.opset_import):
            cause = (
                "An import that a node needs is gone; nested nodes count too."
                if expected.keys() - got.keys()
                else "Removing from a list while looping over it skips entries; keep each version."
            )
            raise Wrong(
                "The imports are wrong.", given=given, expected=expected, got=got, cause=cause
            )
        if list(map(str, all_nodes(result))) != nodes:
            raise Wrong("The nodes changed; only the imports should.", given=given)
    return "Only the imports that some node uses are left."


def ship(work: Work, seed: int) -> str:
    rng = Rng(seed)
    trials = {
        "a dense layer that EXTENDED fuses": models.dense(rng),
        "a dense layer with nothing to fuse": models.dense(rng, fusable=False),
        "a model whose second output changes at BASIC": models.requantised(rng),
        "layer normalisation written out, at opset 14": models.normalised(rng),
    }
    for given, model in trials.items():
        path, out = _saved(work, rng, model), work.folder / f"shipped_{rng.randint(10**9)}.onnx"
        study = Study(path, seed=int(rng.randint(1000)))
        work.call("ship", path, str(out), dict(study.baseline.feeds[0]), given=given)
        if Path(path).read_bytes() != model.SerializeToString():
            raise Wrong(
                "The source file was changed.", given=given, cause="It was the output path."
            )
        if not out.is_file():
            raise Wrong("Nothing was written at `out`.", given=given)
        _inspect(study, out, given)
    return "Your four files are portable, agree with their sources, and give up nothing needlessly."


def _inspect(study: Study, out: Path, given: str) -> None:
    try:
        shipped = load(out)
        outputs = run(open_session(shipped, Level.DISABLE_ALL), study.baseline.feeds[0])
    except LabkitError as error:
        raise Wrong("The file does not run.", given=given, got=str(error)) from None
    found = assess(shipped.outline)
    if found.reasons:
        cause = "Test both the nodes' domains and `onnx.checker`: each misses what the other sees."
        raise Wrong(
            "The file is not portable.", given=given, got=str(found.reasons[0]), cause=cause
        )
    if not study.baseline.agrees([outputs]):
        cause = "A portable file can still differ; run each candidate and compare every output."
        raise Wrong("The file gives other answers than its source.", given=given, cause=cause)
    if unused := unused_imports(shipped.outline):
        cause = "The cleaned model was not saved."
        raise Wrong("The file still has unused imports.", given=given, got=unused, cause=cause)
    fit = [
        study.at(level).graph
        for level in Level
        if assess(study.at(level).outline).portable and study.baseline.agrees(study.answers(level))
    ]
    if len(shipped.graph.nodes) > len(fit[-1].nodes):
        raise Wrong(
            "A more optimised file would have been safe too.",
            given=given,
            expected=tally(fit[-1].op_types),
            got=tally(shipped.graph.op_types),
            cause="Try the levels from the highest down, and stop at the first that is fit.",
        )
