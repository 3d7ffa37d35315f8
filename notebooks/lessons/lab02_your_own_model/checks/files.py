"""Checks of the exercises on which saved files are safe to hand on."""

from collections.abc import Set
from pathlib import Path

import numpy as np

from labkit.course import (
    Level,
    Study,
    Work,
    Wrong,
    load,
    require_equal,
    require_model,
    require_runs,
    require_type,
    run_model,
    tally,
)
from labkit.measure.model.graph import all_nodes
from labkit.measure.sessions.evaluation import optimised
from labkit.measure.sessions.snapshot import optimise
from labkit.measure.shipping.portability import assess, tied_to_a_cpu, unused_imports

from .. import models

Rng = np.random.RandomState


def tied(work: Work, seed: int) -> str:
    rng = Rng(seed)
    source = models.conv(rng)
    saved = models.blocked(source, int(rng.choice([8, 16])))
    fused = optimise(load(source), Level.EXTENDED)[0]
    trials = {
        "a plain Conv": source,
        "a Conv saved at ALL": saved,
        "a Conv saved at EXTENDED": fused.outline,
        "a plain Conv inside an If": models.inside_if(source),
        "a Conv saved at ALL, inside an If": models.inside_if(saved),
        "a Conv saved at ALL, in only the `then` branch of an If": models.inside_if(saved, source),
        "a Conv saved at ALL, in only the `else` branch of an If": models.inside_if(source, saved),
        "a Conv saved at ALL, inside an If in an If": models.inside_if(models.inside_if(saved)),
    }
    for given, model in trials.items():
        used = {node.domain for node in all_nodes(model)}
        found = work.call("domains_in", model.graph, given=given)
        require_type(found, Set, "domains_in", "a set")
        message = "These are not the domains that the nodes use."
        require_equal(used, found, message, given=given)
        expected, got = tied_to_a_cpu(model), work.call("is_tied", model, given=given)
        if got is None or bool(got) != expected:
            message = "`is_tied` is wrong about this file."
            raise Wrong(message, given=given, expected=expected, got=got)
    return "You find NCHWc nodes at any depth, and call no other file tied."


def imports(work: Work, seed: int) -> str:
    rng = Rng(seed)
    source = load(models.dense(rng))
    plain, fused = (optimised(source, level) for level in (Level.DISABLE_ALL, Level.EXTENDED))
    trials = {
        "a file with only standard nodes": plain,
        "a file that uses FusedGemm": fused,
        "a file that uses FusedGemm inside an If": models.inside_if(fused),
    }
    for given, model in trials.items():
        unused, nodes = unused_imports(model), list(map(str, all_nodes(model)))
        expected = {e.domain: e.version for e in model.opset_import if e.domain not in unused}
        result = work.call("drop_unused_imports", model, given=given)
        require_model(result, "drop_unused_imports")
        got = {entry.domain: entry.version for entry in result.opset_import}
        if got != expected or len(got) != len(result.opset_import):
            message = "The imports are wrong."
            require_equal(expected, got, message, given=given)
            raise Wrong("A domain is imported twice.", given=given)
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
        path = models.save_with_random_name(work.folder, rng, model)
        out = work.folder / f"shipped_{rng.randint(10**9)}.onnx"
        study = Study(path, seed=int(rng.randint(1000)), search=False)
        chosen = work.call("ship", path, str(out), dict(study.baseline.feeds[0]), given=given)
        if Path(path).read_bytes() != model.SerializeToString():
            raise Wrong("The source file was changed.", given=given)
        if not out.is_file():
            raise Wrong("Nothing was written at `out`.", given=given)
        if chosen not in list(Level):
            message = "Return the level's name, as it is in `LEVELS`."
            raise Wrong(message, given=given, got=repr(chosen))
        _require_fit_to_ship(study, out, Level(chosen), given)
    return "All four files are portable, agree with their sources, and are as optimised as is safe."


def _require_fit_to_ship(study: Study, out: Path, chosen: Level, given: str) -> None:
    with require_runs("the file", given=given):
        shipped = load(out)
        outputs = run_model(shipped, study.baseline.feeds[0])
    found = assess(shipped.outline)
    if found.reasons:
        raise Wrong("The file is not portable.", given=given, got=str(found.reasons[0]))
    if not study.baseline.agrees([outputs]):
        raise Wrong("The file gives other answers than its source.", given=given)
    if unused := unused_imports(shipped.outline):
        raise Wrong("The file still has unused imports.", given=given, got=unused)
    safe_graphs = [
        study.at(level).graph
        for level in Level
        if assess(study.at(level).outline).portable and study.baseline.agrees(study.answers(level))
    ]
    if len(shipped.graph.nodes) > len(safe_graphs[-1].nodes):
        raise Wrong(
            "A more optimised file would have been safe too.",
            given=given,
            expected=tally(safe_graphs[-1].op_types),
            got=tally(shipped.graph.op_types),
        )
    if shipped.graph.count != study.at(chosen).graph.count:
        raise Wrong("The file is not the one that this level saves.", given=given, got=chosen.value)
