"""Why was a fusion missed? A cause is named only if removing it made the fusion happen.

- `source` indexes the model's tensors, and `patterns` finds the subgraphs that nearly fuse.
- `piece` copies one such subgraph into a small model that can be edited.
- `causes` lists the possible causes, each with an edit that removes it.
- `experiments` tries those edits on the real optimiser.
- `attention` asks the runtime's separate optimiser for transformers.
- `fix` writes the edits that worked into a copy of the model, and verifies it.
- `results` has the findings as sentences, a table and JSON.
"""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from labkit import files
from labkit.explain.why.attention import try_transformer_optimiser
from labkit.explain.why.causes import suspects
from labkit.explain.why.experiments import Finding, apply_changes, investigate
from labkit.explain.why.patterns import Match, find, survives
from labkit.explain.why.piece import Piece
from labkit.explain.why.results import Explanation, Miss, sentence
from labkit.explain.why.source import Source
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike
from labkit.measure.model.graph import all_nodes
from labkit.measure.study import Study, as_study
from labkit.progress import working
from labkit.text import plural


def why(
    model: ModelLike | Study, *, fix: str | os.PathLike[str] | None = None, attention: bool = True
) -> Explanation:
    """Find what nearly fused, and name a cause wherever undoing it made the fusion happen.

    Args:
        model: A path, a `ModelProto` or a `Study`.
        fix: Where to write a copy with the changes that keep the inputs, outputs and answers.
            The copy is proved and timed on the study's inputs.
        attention: Whether to ask `onnxruntime.transformers.optimizer` about unfused attention,
            which takes some seconds.
    """
    study = as_study(model, run=fix is not None)
    out = None if fix is None else Path(fix).expanduser()
    if out:
        files.check_output(out, study.model.files)
    study.at(Level.DISABLE_ALL).require()
    with working(f"Looking for missed fusions in {study.model.name}"):
        source = Source(study.model)
        matches = find(source)
        unfused = _unfused(study, source, matches) if matches else []
        blocks = [match for match in unfused if match.pattern.name == "attention"]
        others = [match for match in unfused if match.pattern.name != "attention"]
        groups = _investigate_and_group(source, others)
        missed = [_describe_miss(source, group) for group in groups]
    if blocks:
        missed.append(_describe_attention(source, blocks, attention))
    warnings, fixed = _warnings(source), None
    if out:
        from labkit.explain.why.fix import write_fixed

        fixed_pieces = [
            [apply_changes(source, m, found.fix_changes) for m, found in g]
            for g in groups
            if g[0][1].fix_changes
        ]
        fixed = write_fixed(study, source, fixed_pieces, out)
    made = len(matches) - len(unfused)
    return Explanation(study.model.name, tuple(missed), made, warnings, fixed)


Group = list[tuple[Match, Finding]]


def _unfused(study: Study, source: Source, matches: Sequence[Match]) -> list[Match]:
    unfused = [match for match in matches if survives(match.pattern, match.nodes, source.optimised)]
    if unfused:
        source.update_from_folded(study.at(Level.BASIC).outline)
    return unfused


def _investigate_and_group(source: Source, matches: Sequence[Match]) -> list[Group]:
    """Find each match's cause, and group the matches that get the same sentence.

    A deep model repeats one block many times, so the experiments are run once for each signature.
    """
    findings: dict[Hashable, Finding] = {}
    groups: dict[Hashable, Group] = defaultdict(list)
    for match in matches:
        piece = Piece(source, match)
        changes = suspects(piece)
        signature = (piece.signature(), *(change.repair for change in changes))
        if signature not in findings:
            findings[signature] = investigate(source, match)
        found = findings[signature]
        if not found.missed:
            continue
        words = sentence(match.pattern.noun, 1, found, changes)
        groups[words, bool(found.fix_changes)].append((match, found))
    return sorted(groups.values(), key=len, reverse=True)


def _describe_miss(source: Source, group: Group) -> Miss:
    match, found = group[0]
    changes = suspects(Piece(source, match))
    return Miss(
        match.pattern.name,
        *_locate(source, [match for match, _ in group]),
        sentence(match.pattern.noun, len(group), found, changes),
        tuple(dict.fromkeys(changes[position].cause for position in found.cause_changes)),
        found.becomes,
        fixable=bool(found.fix_changes),
    )


def _describe_attention(source: Source, blocks: Sequence[Match], ask: bool) -> Miss:
    becomes, outcome = try_transformer_optimiser(source.file) if ask else ((), "")
    stay = "stays" if len(blocks) == 1 else "stay"
    start = f"{plural(len(blocks), 'attention block')} {stay} unfused at every level"
    words = f"{start}; {outcome}." if outcome else f"{start}."
    causes = ("separate_tool",) if becomes else ()
    return Miss("attention", *_locate(source, blocks), words, causes, becomes)


def _locate(
    source: Source, matches: Sequence[Match]
) -> tuple[tuple[tuple[int, ...], ...], tuple[str, ...]]:
    places = tuple(tuple(sorted(set(map(source.index_in_file, match.nodes)))) for match in matches)
    nodes = (source.file.graph.nodes[index] for place in places for index in place)
    return places, tuple(node.name or node.outputs[0] for node in nodes)


def _warnings(source: Source) -> tuple[str, ...]:
    nested = sum(1 for _ in all_nodes(source.model.outline)) - len(source.graph.nodes)
    unseen = f"If, Loop and Scan bodies were not looked into; they hold {plural(nested, 'node')}."
    return (unseen,) if nested else ()
