"""Finding the cause of each unfused pattern and each leftover, and grouping them as `Miss`es."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from labkit.explain.profile import Profile
from labkit.explain.why.attention import try_transformer_optimiser
from labkit.explain.why.causes import suspects
from labkit.explain.why.experiments import Finding, investigate
from labkit.explain.why.leftovers import LAYOUT_PATTERNS, Leftover, is_quantiser, leftovers
from labkit.explain.why.patterns import Match, survives
from labkit.explain.why.piece import DATA_MOVEMENT_OPS, Piece
from labkit.explain.why.results import CHANGES, WORDING, Miss, sentence
from labkit.explain.why.source import Source
from labkit.explain.why.what_if import Experiments, Names
from labkit.measure.levels import Level
from labkit.measure.model.graph import Graph
from labkit.measure.sessions import machine
from labkit.measure.study import Study
from labkit.text import plural
from labkit.timing.layout import layout_of

# Healthy networks leave the NCHWc layout here and there, so a break is named only if it is costly.
MIN_BREAK_SHARE = 0.05

Group = list[tuple[Match, Finding]]


def unfused(study: Study, source: Source, matches: Sequence[Match]) -> list[Match]:
    left = [match for match in matches if not _fused(match, source.optimised)]
    if left:
        source.update_from_folded(study.at(Level.BASIC).outline)
    return left


def _fused(match: Match, graph: Graph) -> bool:
    return not survives(match.pattern, match.nodes, graph)


def investigate_and_group(source: Source, matches: Sequence[Match]) -> list[Group]:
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


def describe_groups(source: Source, groups: Sequence[Group], whole: Experiments) -> Iterator[Miss]:
    """A whole-model cause outranks a local one, unless that is the same or can be repaired."""
    outranked: dict[tuple[Names, str], list[Match]] = defaultdict(list)
    for group in groups:
        by_cure: dict[Names, Group] = defaultdict(list)
        for match, found in group:
            by_cure[whole.cure(partial(_fused, match), match.pattern.layout)].append((match, found))
        for cure, part in by_cure.items():
            local = _describe_miss(source, part)
            same = {CHANGES[name].local for name in cure} == set(local.causes)
            if not cure or same or (local.fixable and not CHANGES[cure[-1]].fault):
                yield replace(local, changes=cure)
            else:
                outranked[cure, local.pattern] += [match for match, _ in part]
    for (cure, _), matches in outranked.items():
        yield _describe_cured(source, matches, cure, whole)


def _describe_cured(source: Source, matches: list[Match], cure: Names, whole: Experiments) -> Miss:
    matches.sort(key=lambda match: source.graph.producers[match.output])
    # A fused node takes the name, or else the output, of one of the nodes that it replaces.
    own = {name for match in matches for node in match.nodes for name in (node.name, *node.outputs)}
    pattern, one = matches[0].pattern, len(matches) == 1
    fused = (n for n in whole.graph(cure, pattern.layout).nodes if own & {n.name, *n.outputs})
    kernels = (n.op_type for n in fused if layout_of(n) != "reorder")
    becomes = tuple(dict.fromkeys(name for name in kernels if name not in DATA_MOVEMENT_OPS))
    result = f"become{'s' * one} {' or '.join(becomes)}" if becomes else f"fuse{'s' * one}"
    words = (
        f"{plural(len(matches), pattern.noun)} stay{'s' * one} unfused, because "
        f"{whole.words('because', cure)}; with that changed, {'it' if one else 'they'} {result}."
    )
    fixable = whole.fixable(cure)
    return Miss(pattern.name, *_locate(source, matches), words, cure, becomes, fixable, cure)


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


def describe_attention(source: Source, blocks: Sequence[Match], ask: bool) -> Miss:
    becomes, outcome = try_transformer_optimiser(source.file) if ask else ((), "")
    stay = "stays" if len(blocks) == 1 else "stay"
    start = f"{plural(len(blocks), 'attention block')} {stay} unfused at every level"
    words = f"{start}; {outcome}." if outcome else f"{start}."
    causes = ("separate_tool",) if becomes else ()
    return Miss("attention", *_locate(source, blocks), words, causes, becomes)


def with_shares(missed: Sequence[Miss], times: Profile) -> list[Miss]:
    def share(miss: Miss) -> float:
        own = {index for place in miss.places for index in place}
        return sum(node.share for node in times.nodes if own.intersection(node.sources))

    return [replace(miss, share=share(miss)) for miss in missed]


def describe_leftovers(
    study: Study, missed: Sequence[Miss], whole: Experiments, times: Profile | None
) -> list[Miss]:
    """The leftovers at ORT_ENABLE_ALL, by kind, except those that `missed` explains already."""
    file = study.model.graph
    if not times and {"QuantizeLinear", "ConvInteger"}.isdisjoint(whole.source.graph.op_types):
        return []
    skipped = () if times and machine.block_size() else LAYOUT_PATTERNS
    left = [each for each in leftovers(study.at(Level.ALL).graph) if each.pattern not in skipped]
    if not left:
        return []
    stage = study.history.at(Level.ALL)
    origins = {n.outputs: o.sources for n, o in zip(stage.graph.nodes, stage.origins, strict=True)}
    shares = {node.outputs: node.share for node in times.nodes} if times else {}
    explained = {index for miss in missed for place in miss.places for index in place}
    kinds: dict[tuple[str, ...], dict[Leftover, tuple[int, ...]]] = defaultdict(dict)
    for each in left:
        place = {index for node in each.work for index in origins.get(node.outputs, ())}
        # The copies around an unfused node are not in that miss's share, so they get their own.
        if each.pattern == "layout_break" or not explained.issuperset(place):
            kinds[each.kind][each] = tuple(sorted(place))
    found = []
    for kind, places in kinds.items():
        pattern, *operators = kind
        timed_nodes = {node.outputs for each in places for node in each.nodes}
        share = sum(shares.get(outputs, 0) for outputs in timed_nodes) if times else None
        if pattern in LAYOUT_PATTERNS and (share or 0) < MIN_BREAK_SHARE:
            continue
        wording, cure = WORDING["leftovers"][pattern], whole.cure(partial(_lacks, kind))
        count = plural(len(places), wording["noun"])
        words = wording["sentence"].format(places=count, operators=" + ".join(operators))
        words += f" None is left {whole.words('condition', cure)}." if cure else ""
        fixable = bool(cure) and whole.fixable(cure)
        where = tuple(places.values())
        found.append(
            Miss(pattern, where, _names(file, where), words, cure, (), fixable, cure, share)
        )
    return found


def _lacks(kind: tuple[str, ...], graph: Graph) -> bool:
    return all(each.kind != kind for each in leftovers(graph))


def _locate(
    source: Source, matches: Sequence[Match]
) -> tuple[tuple[tuple[int, ...], ...], tuple[str, ...]]:
    places = tuple(tuple(sorted(set(map(source.index_in_file, match.nodes)))) for match in matches)
    return places, _names(source.file.graph, places)


def _names(file: Graph, places: Sequence[Sequence[int]]) -> tuple[str, ...]:
    """The first name is shown to people, so a place's operators go before its quantisers."""
    in_places = ([file.nodes[index] for index in place] for place in places)
    nodes = (node for place in in_places for node in sorted(place, key=is_quantiser))
    return tuple(node.name or node.outputs[0] for node in nodes)
