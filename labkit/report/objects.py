"""The JSON object that each command prints. Outside graders depend on these keys."""

from typing import Any

from labkit.allocation import gc_paused
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model.graph import Graph
from labkit.measure.passes.history import History, Origin, Stage
from labkit.measure.shipping.ship import Shipment
from labkit.measure.study import Study
from labkit.measure.verdict import distance
from labkit.measure.verdict.equality import Equality

Json = dict[str, Any]


def nodes(graph: Graph, full: bool = False) -> Json:
    return {
        "nodes": [
            {"op_type": node.op_type, "domain": node.domain, "name": node.name}
            | ({"inputs": node.inputs, "outputs": node.outputs} if full else {})
            for node in graph.nodes
        ],
        "count": graph.count,
        "initializers": sorted(graph.initializers),
    } | ({"inputs": graph.inputs, "outputs": graph.outputs} if full else {})


def listing(graph: Graph, full: bool = False) -> Json:
    domains = {"domains": [node.domain for node in graph.nodes]} if full else {}
    return {"nodes": graph.op_types, "count": graph.count, **domains}


def optimize(saved: Graph, level: Level, out: str, full: bool = False) -> Json:
    weights = sorted(saved.initializers)
    return {"level": level.value, "out": out, **listing(saved, full), "initializers": weights}


def levels(study: Study, full: bool = False) -> Json:
    study.measure()
    return {level.value: listing(study.require(level).graph, full) for level in Level}


def fusion_at(study: Study, level: Level) -> Json:
    source, saved = set(study.model.graph.op_types), study.require(level).graph.op_types
    return {
        "removed": sorted(source.difference(saved)),
        "added": sorted(set(saved) - source),
        "total": len(saved),
    }


def fusion(study: Study, full: bool = False) -> Json:
    study.measure()
    found = {level.value: fusion_at(study, level) for level in Level}
    for level in Level if full else ():
        found[level]["passes"] = [s.name for s in study.history.passes if s.level is level]
    return found


def equal(study: Study, full: bool = False) -> Json:
    study.measure()
    recipe, rows = study.recipe, study.baseline.rows
    if rows not in (None, recipe.rows) and not (recipe.given or recipe.dims):
        raise LabkitError(
            f"{study.model.name} does not run on {recipe.rows} rows, even unoptimised, but does "
            f"on {rows}; give {rows} as ROWS, or your own arrays with --inputs."
        )
    found = {}
    for level in Level:
        outputs = study.answers(level)[0]
        total, largest = distance.totals(outputs)
        gaps = distance.gaps(study.answers(Level.DISABLE_ALL)[0], outputs)
        difference = max((gap.difference for gap in gaps), default=0.0)
        found[level.value] = {"sum": total, "max": largest, "max_abs_diff": difference}
    return {
        "seed": study.recipe.seed,
        "rows": recipe.rows if rows is None else rows,
        "levels": found,
        "max_abs_diff": max(entry["max_abs_diff"] for entry in found.values()),
    } | (verdict(study.equality) if full else {})


def verdict(equality: Equality) -> Json:
    return {
        "verdict": equality.verdict,
        "reason": str(equality.reason),
        "tolerance": equality.tolerance.relative,
        "tolerance_reason": str(equality.tolerance.reason),
        "first_level": equality.first_level,
        "pass": equality.pass_name,
    }


def portable(study: Study, full: bool = False) -> Json:
    study.require(Level.ALL)
    found = study.portability
    why = {"reasons": list(map(str, found.reasons)), "warnings": list(map(str, found.warnings))}
    return {
        "nondefault_domains": list(found.nondefault_domains),
        "opset_domains": list(found.opset_domains),
        "checker": found.checker,
        "portable": found.portable,
    } | (why if full else {})


@gc_paused()
def passes(history: History) -> Json:
    source, failure = history.stages[0], history.failure
    names = {stage: body.name for body in history.bodies for stage in body.stages}

    def entry(stage: Stage) -> Json:
        changed = [body for body in stage.all_bodies if body.diff.rewrites]
        return {
            "name": stage.name,
            "level": stage.level,
            **_change(stage, source.graph),
            "explanation": stage.explanation,
            "total_with_bodies": stage.size,
            "bodies": [
                {"name": names.get(body, body.model.name), **_change(body, _source_graph(body))}
                for body in changed
            ],
        }

    return {
        "passes": list(map(entry, history.passes)),
        "loading": entry(history.stages[1]),
        "failure": failure
        and {"level": failure.level, "pass": failure.pass_name, "error": failure.error},
        "warnings": list(map(str, history.warnings)),
    }


def _source_graph(stage: Stage) -> Graph:
    return _source_graph(stage.previous) if stage.previous else stage.graph


def _change(stage: Stage, source: Graph) -> Json:
    change = stage.diff
    rewrites = [
        {
            "kind": rewrite.kind,
            "removed": [change.before.nodes[index].op_type for index in rewrite.before],
            "added": [change.after.nodes[index].op_type for index in rewrite.after],
            "sources": Origin.sources_as_json(stage.sources_of(rewrite), source),
        }
        for rewrite in change.rewrites
    ]
    total = len(stage.graph.nodes)
    return {"removed": change.removed, "added": change.added, "total": total, "rewrites": rewrites}


def ship(shipment: Shipment, out: str) -> Json:
    return {
        "out": out,
        "level": shipment.level.value,
        "verdict": shipment.verdict,
        "max_abs_diff": shipment.gap.difference if shipment.verdict == "same" else None,
        "trials": shipment.trials,
        "total": shipment.nodes,
        "bytes": shipment.bytes,
        "source_bytes": shipment.source_bytes,
        "remedy": shipment.remedy.json() if shipment.remedy else None,
        "disabled_passes": list(shipment.disabled),
        "gave_up": list(map(str, shipment.gave_up)),
        "warnings": list(map(str, shipment.warnings)),
    }
