"""The checks of the five commands that describe a graph's structure."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import onnx
import onnxruntime as ort

from labkit.course import (
    InputError,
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
from .command_line import (
    MAIN_HINTS,
    dispatch,
    format_command_line,
    require_result,
    run_function,
)
from .matching import AnyOrder, Mistakes
from .probes import Probe, ProbeKind, probes

UNOPTIMISED = "This describes the graph before optimisation, as it is in the source file."


def nodes(work: Work, seed: int) -> str:
    for found in probes(work, seed, "tiny", "invalid", "fusing"):
        stored = [tensor.name for tensor in found.study.model.outline.graph.initializer]
        unsorted = "The names are in the file's order, and not sorted.", {"initializers": stored}
        require_result(work, "nodes", found, objects.nodes(found.study.model.graph), [unsorted])
    _require_code_2(work, [f"command{seed % 97}", found.file_name], "An unknown command")
    if not Folder.of(work):  # the notebook asks for more than the contract does
        _require_code_2(work, [], "An empty command line")
    return "It listed the nodes of two random graphs, and refused an unknown command."


def _require_code_2(work: Work, words: list[str], case: str) -> None:
    given, message = format_command_line(work, words), f"{case} should give exit code 2."
    try:
        require_equal(2, dispatch(work, words, given)[0], message, given=given)
    except NotAttempted as error:
        raise NotAttempted(f"`nodes` is right, and `main` is still to do. {error}") from None
    except Wrong as error:
        if not Folder.of(work):
            error.args = (f"`nodes` is right, but `main` is not. {message} {MAIN_HINTS}",)
        raise


def optimize(work: Work, seed: int) -> str:
    cases: list[tuple[ProbeKind, Level]] = [("six_nodes", Level.BASIC)]
    cases += [("portable" if level is Level.DISABLE_ALL else "fusing", level) for level in Level]
    for kind, level in cases:
        for found in probes(work, seed, kind):
            _check_optimize(work, found, level)
    return "It saved random graphs at all four levels, and described the files that it saved."


def _check_optimize(work: Work, found: Probe, level: Level) -> None:
    study, out = found.study, f"saved_{found.file_name}"
    expected = objects.optimize(study.at(level).graph, level, out) | _listing(study, level)
    mistakes = _optimize_mistakes(study, level)
    try:
        run = require_result(work, "optimize", found, expected, mistakes, (level.value, out))
    except Wrong:
        _require_saving(work, found, level, out)
        raise
    message = "After `optimize`, the file `out` should hold the optimised model."
    try:
        on_disk = load(run.model.with_name(out)).graph.op_types
    except InputError:
        raise Wrong(message, given=run.given, got="no model of that name") from None
    require_equal(run.value["nodes"], on_disk, message, given=run.given)
    if session := _call_helper(work, "open_session", found, level, ort.InferenceSession):
        got = session.get_session_options().graph_optimization_level.name
        require_equal(level.value, got, "`open_session` gives a session at another level.")


def _require_saving(work: Work, found: Probe, level: Level, out: str) -> None:
    """`optimize` depends on `open_session`, so a file that it does not write is reported first."""
    if Folder.of(work):
        return
    try:
        run = run_function(work, "open_session", found, level.value, out)
    except (Wrong, NotAttempted):
        return
    if not run.model.with_name(out).exists():
        raise Wrong(
            "`open_session` wrote no file at `out`.",
            given=run.given,
            reminder="Set `options.optimized_model_filepath`, and then give `options` to "
            "`InferenceSession`.",
        )


def _call_helper(work: Work, name: str, found: Probe, level: Level, kind: type) -> Any:
    """Call a helper as later steps will. Returns None if the learner has not written it."""
    if Folder.of(work):
        return None
    try:
        run = run_function(work, name, found, level.value)
    except NotAttempted:
        return None
    if run.leftover_files:
        message = f"`{name}` should leave no file behind when it gets only a path and a level."
        raise Wrong(message, given=run.given, got=f"the new files {run.leftover_files}")
    return require_type(run.value, kind, name, f"the `{kind.__name__}`, which later steps use")


def _listing(study: Study, level: Level) -> dict[str, Any]:
    """The nodes and counts expected at a level.

    The runtime saves an unchanged graph in one of two orders, depending on the session's options,
    so for such a graph any order is accepted.
    """
    saved = study.at(level).graph
    unchanged = saved.count == study.model.graph.count
    return objects.listing(saved) | ({"nodes": AnyOrder(saved.op_types)} if unchanged else {})


def _optimize_mistakes(study: Study, asked: Level) -> Mistakes:
    yield (
        'This is the list of step 2, with a dict for each node. Here `"nodes"` holds the op types.',
        {"nodes": objects.nodes(study.at(asked).graph)["nodes"]},
    )
    for level in reversed(Level):
        cause = f"This is the graph that {level} gives, and the level asked for is {asked}."
        weights = {"initializers": sorted(study.at(level).graph.initializers)}
        yield UNOPTIMISED if level is Level.DISABLE_ALL else cause, _listing(study, level) | weights


def levels(work: Work, seed: int) -> str:
    for found in probes(work, seed, "six_nodes", "fusing", "portable"):
        expected = {level.value: _listing(found.study, level) for level in Level}
        mistakes = (
            (f"Every entry is the graph that {level} gives.", dict.fromkeys(expected, listing))
            for level, listing in reversed(expected.items())
        )
        run = require_result(work, "levels", found, expected, mistakes)
        if run.leftover_files:
            message = "The result is right, but `levels` should leave no file behind."
            raise Wrong(message, given=run.given, got=run.leftover_files)
    _call_helper(work, "model_at", found, Level.ALL, onnx.ModelProto)
    return "It listed two random graphs at all four levels, and left no file behind."


def fusion(work: Work, seed: int) -> str:
    for found in probes(work, seed, "six_nodes", "fusing", "portable"):
        study = found.study
        require_result(work, "fusion", found, objects.fusion(study), _fusion_mistakes(study))
    return "It found what each level removed from, and added to, two random graphs."


def _fusion_mistakes(study: Study) -> Mistakes:
    source = study.model.graph.op_types
    at = {level: study.at(level).graph.op_types for level in Level}

    def result(
        minus: Callable[[list[str], list[str]], Iterable[str]] = lambda a, b: set(a) - set(b),
        before: Callable[[Level], list[str]] = lambda level: source,
    ) -> dict[Level, Any]:
        return {
            level: {
                "removed": sorted(minus(before(level), after)),
                "added": sorted(minus(after, before(level))),
                "total": len(after),
            }
            for level, after in at.items()
        }

    yield "`removed` and `added` have changed places.", result(lambda a, b: set(b) - set(a))
    counted = "This compares counts. An op type is removed only when no node of it is left."
    yield counted, result(lambda a, b: Counter(a) - Counter(b))
    yield counted, result(lambda a, b: (Counter(a) - Counter(b)).elements())
    yield (
        "This compares each level with the level below, and not with the source file.",
        result(before=lambda level: at[level.below]),
    )


def portable(work: Work, seed: int) -> str:
    graphs = probes(work, seed, "six_nodes", "fusing", "portable", "invalid")
    for number, found in enumerate(graphs):
        # Each known mistake shows on the first graph, so on a later one a match is a coincidence.
        mistakes = () if number else _portable_mistakes(found.study)
        require_result(work, "portable", found, objects.portable(found.study), mistakes)
    if not Folder.of(work):  # the contract gives the point to a tool that reads only the domains
        (too_new,) = probes(work, seed, "too_new")
        with suppress(Wrong, NotAttempted):
            said = run_function(work, "portable", too_new).value
            if said == objects.portable(too_new.study) | {"checker": "error", "portable": True}:
                work.warn("It calls a file of standard nodes portable, though the checker says no.")
    return "It told a portable graph from graphs with nodes of other domains."


def _portable_mistakes(study: Study) -> Mistakes:
    yield (
        "These are the domains in `opset_import`, where the runtime lists every domain that it "
        "knows, used or not.",
        {"nondefault_domains": [name for name in study.portability.opset_domains if name]},
    )
    yield (
        "The checker passes this file, and `check_model` then returns `None`, not `True`. It "
        "raises an error when it refuses a file.",
        {"checker": "error"},
    )
    files = {UNOPTIMISED: study.model.outline} | {
        f"This is the result for a file saved below {Level.ALL}.": study.at(Level.BASIC).outline
    }
    for cause, outline in files.items():
        found = assess(outline)
        domains = {
            key: list(getattr(found, key)) for key in ("nondefault_domains", "opset_domains")
        }
        yield cause, domains | {"checker": found.checker, "portable": found.portable}
