"""The checks of the five commands that describe a graph's structure."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import onnx
import onnxruntime as ort

from labkit.course import (
    LabkitError,
    Level,
    NotAttempted,
    Study,
    Work,
    Wrong,
    load,
    require_equal,
    require_type,
)
from labkit.measure.shipping.portability import assess
from labkit.report import objects

from ..handin.folder import Folder
from .command_line import CAUSES, dispatch, run_command
from .matching import AnyOrder, Mistakes, require_match
from .probes import Probe, ProbeKind, probe
from .unaided import call_unaided

DESCRIBES_SOURCE = (
    "That describes the source file. A session never changes the model that it is given; read "
    "back the file that it saved."
)
RULES = {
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
    "checker": (
        'Run the checker on the file saved at ORT_ENABLE_ALL: "error" if it raises, and "ok" if '
        "it does not. What it returns is always `None`."
    ),
    "portable": (
        "It is True only if no node has another domain and the checker passes. The checker lets "
        "through domains that it does not know, so it is no proof alone."
    ),
}


def nodes(work: Work, seed: int) -> str:
    for found in (probe("invalid", seed), probe("fusing", seed)):
        reply = run_command(work, "nodes", found)
        require_match(objects.nodes(found.study.model.graph), reply.value, reply.given, (), RULES)
    _require_code_2(work, [f"command{seed % 97}", found.file_name], "An unknown command")
    if Folder.of(work):  # the notebook asks for more than the contract does
        return "It listed two random graphs node for node, and refused an unknown command."
    _require_code_2(work, [], "No command at all")
    return "It listed two random graphs node for node, and refused an unknown command and none."


def _require_code_2(work: Work, args: list[str], case: str) -> None:
    given = f"`{' '.join(args)}`" if args else "`main([])`"
    try:
        code = dispatch(work, args, given)[0]
    except NotAttempted as error:
        raise NotAttempted(f"`nodes` is right, and `main` is still to do. {error}") from None
    except Wrong as error:
        code = error.feedback.got or str(error)
    rule = "First test that there is a word and that it is in `COMMANDS`; if not, return 2."
    require_equal(2, code, f"{case} should give exit code 2.", given=given, reminder=rule)


def optimize(work: Work, seed: int) -> str:
    for level in reversed(Level):
        found = probe("portable" if level is Level.DISABLE_ALL else "fusing", seed)
        out, saved = f"saved_{found.file_name}", found.study.at(level).graph
        reply = run_command(work, "optimize", found, level.value, out)
        expected = objects.optimize(saved, level, out) | _listing(found.study, level)
        require_match(expected, reply.value, reply.given, _other_graphs(found.study), RULES)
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
                reminder="Set `optimized_model_filepath` to `out`, and leave the file there.",
            )
        session = _call_helper(
            work, "open_session", found, level, ort.InferenceSession, "the session"
        )
        if session:
            got = session.get_session_options().graph_optimization_level.name
            require_equal(level.value, got, "`open_session` gives a session at another level.")
    return "It saved random graphs at all four levels, and described the files that it saved."


def _call_helper(work: Work, name: str, found: Probe, level: Level, kind: type, wanted: str) -> Any:
    """Call a helper that later steps rely on. Returns None if the learner has not written it."""
    if Folder.of(work):
        return None
    path = work.folder / found.file_name
    path.write_bytes(found.content)
    given = f'`{name}(path, "{level}")`, as later steps will call it'
    try:
        value = call_unaided(work, name, str(path), level.value, given=given, causes=CAUSES)
    except NotAttempted:
        return None
    return require_type(value, kind, name, f"{wanted}, which later steps use")


def _listing(study: Study, level: Level) -> dict[str, Any]:
    """The nodes and counts expected at a level.

    The runtime saves an unchanged graph in one of two orders, depending on the session's options,
    so for such a graph any order is accepted.
    """
    saved = study.at(level).graph
    unchanged = saved.count == study.model.graph.count
    return objects.listing(saved) | ({"nodes": AnyOrder(saved.op_types)} if unchanged else {})


def _other_graphs(study: Study) -> Mistakes:
    """The graphs that a learner may describe by mistake: the source, or another level's."""
    yield objects.listing(study.model.graph), DESCRIBES_SOURCE
    for level in reversed(Level):
        yield (
            _listing(study, level),
            f"That is the graph at {level}. Set `graph_optimization_level` from the level that "
            "is asked for, before the session is created, and give the session the options.",
        )


def levels(work: Work, seed: int) -> str:
    for found in (probe("fusing", seed), probe("portable", seed)):
        reply = run_command(work, "levels", found)
        mistakes = (
            (dict.fromkeys(Level, listing), cause) for listing, cause in _other_graphs(found.study)
        )
        expected = {level.value: _listing(found.study, level) for level in Level}
        require_match(expected, reply.value, reply.given, mistakes, RULES)
        if reply.leftover_files:
            raise Wrong(
                "The answer is right, but `levels` should leave no file behind.",
                given=reply.given,
                got=reply.leftover_files,
                reminder="Save inside `with tempfile.TemporaryDirectory() as folder:`.",
            )
    _call_helper(work, "model_at", found, Level.ALL, onnx.ModelProto, "the whole model")
    return "It listed two random graphs at all four levels, and left no file behind."


def fusion(work: Work, seed: int) -> str:
    for found in (probe("fusing", seed), probe("portable", seed)):
        reply = run_command(work, "fusion", found)
        expected = objects.fusion(found.study)
        require_match(expected, reply.value, reply.given, _fusion_mistakes(found.study), RULES)
    return "It found what each level removed from, and added to, two random graphs."


def _fusion_mistakes(study: Study) -> Mistakes:
    source = study.model.graph.op_types
    at = {level: study.at(level).graph.op_types for level in Level}

    def result_with(removed: Callable[[Level], Iterable[str]]) -> dict[Level, Any]:
        return {level: {"removed": sorted(removed(level))} for level in Level}

    def added(level: Level) -> set[str]:
        return set(at[level]) - set(source)

    def gone(level: Level) -> Counter[str]:
        return Counter(source) - Counter(at[level])

    counted = "Compare sets of op types: one counts as removed only when none of it is left."
    yield result_with(added), "That is what was added; `removed` and `added` have changed places."
    yield result_with(gone), counted
    yield result_with(lambda level: gone(level).elements()), counted
    yield (
        result_with(lambda level: set(at[level.below]) - set(at[level])),
        "Compare with the source file, not with the level below.",
    )


def portable(work: Work, seed: int) -> str:
    kinds: tuple[ProbeKind, ...] = ("fusing", "portable", "invalid")
    for found in (probe(kind, seed) for kind in kinds):
        reply = run_command(work, "portable", found)
        expected = objects.portable(found.study)
        require_match(expected, reply.value, reply.given, _portable_mistakes(found.study), RULES)
    passed = "It told a portable graph from two with nodes of other domains."
    # The contract gives the point to a tool that goes by the domains alone.
    too_new = probe("too_new", seed)
    with suppress(Wrong):
        said = run_command(work, "portable", too_new).value.get("portable")
        if said and not too_new.study.portability.portable:
            return (
                f"{passed} It earns the point, but look again: it calls a file portable that has "
                "only standard nodes, although the checker refuses that file."
            )
    return passed


def _portable_mistakes(study: Study) -> Mistakes:
    found = study.portability
    yield (
        {"nondefault_domains": [name for name in found.opset_domains if name]},
        "Those are the domains in `opset_import`, and the runtime imports every one that it knows, "
        "used or not. Read `node.domain` from the nodes.",
    )
    source = assess(study.model.outline)
    yield (
        {key: list(getattr(source, key)) for key in ("nondefault_domains", "opset_domains")},
        DESCRIBES_SOURCE,
    )
    for level in (Level.BASIC, Level.EXTENDED):
        lower = assess(study.at(level).outline)
        yield (
            {"nondefault_domains": list(lower.nondefault_domains), "portable": lower.portable},
            f"That is true of the file saved at {level} or lower; the task is about {Level.ALL}.",
        )
