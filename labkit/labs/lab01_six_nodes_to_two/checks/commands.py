"""The checks of the five commands that describe a graph's structure."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from labkit.course.work import NotAttempted, Work, Wrong
from labkit.errors import LabkitError
from labkit.labs.lab01_six_nodes_to_two.checks.command_line import ask, dispatch
from labkit.labs.lab01_six_nodes_to_two.checks.matching import AnyOrder, require
from labkit.labs.lab01_six_nodes_to_two.checks.probes import Kind, probe
from labkit.measure.graph import Graph
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.study import Study
from labkit.report import objects

__all__ = ["fusion", "levels", "nodes", "optimize", "portable"]

Slips = Iterator[tuple[Any, str]]

SOURCE = (
    "That describes the source file. A session never changes the model that it is given; read "
    "back the file that it saved."
)
CAUSES = {
    "nodes": "Go through `model.graph.node` in the file's own order, one entry for each node.",
    "domain": 'Use `node.domain` as it stands. It is "" only for standard operators.',
    "name": "Use `node.name` as it stands, even when it is empty.",
    "count": "Count every node under its `op_type`; `collections.Counter` does that.",
    "initializers": "These are the `.name`s in `model.graph.initializer`, sorted.",
    "level": "Return the level's name as it was given.",
    "out": "Return `out` as it was given.",
    "removed": "These are the op types in the source file that this level lacks, sorted.",
    "added": "These are the op types at this level that the source file lacks, sorted.",
    "total": "This is the number of nodes at the level, repeats included.",
    "nondefault_domains": 'Collect `node.domain`, leave out "" and "ai.onnx", and sort the set.',
    "opset_domains": 'List every `.domain` in the saved file\'s `opset_import`, "" too, sorted.',
    "checker": 'Run the checker on the file saved at ORT_ENABLE_ALL: "error" if it raises.',
    "portable": "It is True only if no node has another domain and the checker passes.",
}


def nodes(work: Work, seed: int) -> str:
    for found in (probe("invalid", seed), probe("fusing", seed)):
        reply = ask(work, "nodes", found)
        require(objects.nodes(found.study.model.graph), reply.value, reply.given, (), CAUSES)
    args = [f"command{seed % 97}", found.file_name]
    given = f"`{' '.join(args)}`"
    try:
        code = dispatch(work, args, given)[0]
    except NotAttempted as error:
        raise NotAttempted(f"`nodes` is right, and `main` is still to do. {error}") from None
    except Wrong as error:
        code = dict(error.details).get("Got", str(error))
    if code != 2:
        raise Wrong(
            "An unknown command should give exit code 2.",
            given=given,
            expected=2,
            got=code,
            cause="Test whether the command is known before you look it up.",
        )
    return "It listed two random graphs node for node, and refused an unknown command."


def optimize(work: Work, seed: int) -> str:
    for level in reversed(Level):
        found = probe("portable" if level is Level.DISABLE_ALL else "fusing", seed)
        out, saved = f"saved_{found.file_name}", found.study.at(level).graph
        reply = ask(work, "optimize", found, level.value, out)
        expected = objects.optimize(saved, level, out) | _listing(found.study, level)
        slips = (
            (objects.optimize(graph, level, out), cause) for graph, cause in _others(found.study)
        )
        require(expected, reply.value, reply.given, slips, CAUSES)
        try:
            on_disk: object = load(reply.folder / out).graph.op_types
        except LabkitError:
            on_disk = "no model of that name"
        if on_disk != reply.value["nodes"]:
            raise Wrong(
                "The file `out` should hold the optimised model.",
                given=reply.given,
                expected=saved.op_types,
                got=on_disk,
                cause="Set `optimized_model_filepath` to `out`, and leave the file there.",
            )
    return "It saved random graphs at all four levels, and described the files that it saved."


def _listing(study: Study, level: Level) -> dict[str, Any]:
    """The runtime saves an unchanged graph in one of two orders, depending on its options."""
    saved = study.at(level).graph
    unchanged = saved.count == study.model.graph.count
    return objects.listing(saved) | ({"nodes": AnyOrder(saved.op_types)} if unchanged else {})


def _others(study: Study) -> Iterator[tuple[Graph, str]]:
    """The graphs that get described by mistake."""
    yield study.model.graph, SOURCE
    for level in reversed(Level):
        yield (
            study.at(level).graph,
            f"That is the graph at {level}. Set `graph_optimization_level` from the level that "
            "is asked for, before the session is created.",
        )


def levels(work: Work, seed: int) -> str:
    for found in (probe("fusing", seed), probe("portable", seed)):
        reply = ask(work, "levels", found)
        slips = (
            (dict.fromkeys(Level, objects.listing(graph)), cause)
            for graph, cause in _others(found.study)
        )
        expected = {level.value: _listing(found.study, level) for level in Level}
        require(expected, reply.value, reply.given, slips, CAUSES)
        if reply.left:
            raise Wrong(
                "The answer is right, but `levels` should leave no file behind.",
                given=reply.given,
                got=reply.left,
                cause="Save inside `with tempfile.TemporaryDirectory() as folder:`.",
            )
    return "It listed two random graphs at all four levels, and left no file behind."


def fusion(work: Work, seed: int) -> str:
    for found in (probe("fusing", seed), probe("portable", seed)):
        reply = ask(work, "fusion", found)
        expected = objects.fusion(found.study)
        require(expected, reply.value, reply.given, _fusion_slips(found.study), CAUSES)
    return "It found what each level removed from, and added to, two random graphs."


def _fusion_slips(study: Study) -> Slips:
    source = study.model.graph.op_types
    for level in Level:
        here, below = (study.at(each).graph.op_types for each in (level, level.below))
        counted = "Compare sets of op types: one counts as removed only when none of it is left."
        for old, new, cause in (
            (set(here), set(source), "`removed` and `added` have changed places."),
            (set(below), set(here), "Compare with the source file, not with the level below."),
            (source, here, counted),
        ):
            gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
            yield {level: {"removed": sorted(gone), "added": sorted(come)}}, cause
            yield {level: {"removed": sorted(gone.elements())}}, cause


def portable(work: Work, seed: int) -> str:
    kinds: tuple[Kind, ...] = ("fusing", "portable", "invalid")
    for found in (probe(kind, seed) for kind in kinds):
        reply = ask(work, "portable", found)
        expected = objects.portable(found.study)
        require(expected, reply.value, reply.given, _portable_slips(found.study), CAUSES)
    return "It told a portable graph from two that are not, whatever the checker said."


def _portable_slips(study: Study) -> Slips:
    found = study.portability
    yield (
        {"nondefault_domains": [name for name in found.opset_domains if name]},
        "Those are the domains in `opset_import`, and the runtime imports every one that it knows, "
        "used or not. Read `node.domain` from the nodes.",
    )
    source = study.model.outline
    imports = sorted(entry.domain for entry in source.opset_import)
    yield {"nondefault_domains": [name for name in imports if name]}, SOURCE
    yield {"opset_domains": imports}, SOURCE
    yield (
        {"portable": found.checker_ok},
        "The checker passes nodes from domains that it does not know, so it is no proof alone.",
    )
