"""Writing the repaired pieces into a copy of the model, then verifying and timing it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from onnx import version_converter

from labkit import files
from labkit.errors import one_line
from labkit.explain.why.experiments import optimised
from labkit.explain.why.piece import Piece
from labkit.explain.why.source import Source, proto_of
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.graph import reachable, reads, text
from labkit.measure.shipping.saving import draft, publish
from labkit.measure.study import Study
from labkit.measure.verdict.agreement import Agreement, agreement
from labkit.measure.verdict.rounding import NOISE_CEILING
from labkit.progress import working
from labkit.text import plural
from labkit.timing.bench import Bench, Entry, bench
from labkit.timing.timer import MARGIN, duration

SECONDS = 3
GAINS = {
    "faster": "It is faster.",
    "slower": "It is slower, so keep the original.",
    "no difference": f"The gain is nothing, to within {MARGIN - 1:.0%}.",
    "too noisy to tell": "No gain can be told from the noise.",
}


@dataclass(frozen=True)
class Fix:
    """The file that was written, or None. `fused` of its `changed` places were seen to fuse."""

    sentences: tuple[str, ...]
    out: Path | None = None
    changed: int = 0
    fused: int = 0
    verdict: str | None = None
    timing: Bench | None = None

    def as_json(self) -> dict[str, Any]:
        return {
            "out": str(self.out) if self.out else None,
            "changed": self.changed,
            "fused": self.fused,
            "verdict": self.verdict,
            "timing": self.timing.as_json() if self.timing else None,
            "sentences": self.sentences,
        }


class _Rejected(Exception):
    """A set of changes that must not be written. The message says why."""


def write_fixed(study: Study, source: Source, groups: Sequence[Sequence[Piece]], out: Path) -> Fix:
    """Write the model with every group of repaired pieces that keeps its answers.

    All groups are tried together first. If that fails, they are added one at a time.
    """
    if not groups:
        return Fix((f"Nothing can be fixed, so {out} was not written.",))
    sentences, pieces = [], [piece for group in groups for piece in group]
    with files.staging(out) as folder:
        path = folder / out.name
        try:
            fixed, proof, remarks = _write_and_verify(study, source, pieces, path)
        except _Rejected:
            pieces = []
            for group in groups:
                try:
                    _write_and_verify(study, source, [*pieces, *group], path)
                    pieces += group
                except _Rejected as reason:
                    places = plural(len(group), group[0].match.pattern.noun)
                    sentences.append(f"The change to {places} was not made. {reason}")
            if not pieces:
                return Fix((*sentences, f"No change is left, so {out} was not written."))
            fixed, proof, remarks = _write_and_verify(study, source, pieces, path)
        before, after = optimised(source.model), optimised(fixed)
        entries = {"before": study.model, "after": fixed}
        timing = bench({k: Entry(m, study.baseline.feeds[0]) for k, m in entries.items()}, SECONDS)
        publish(fixed, out, study.model)
    fused = sum(not piece.survives(after) for piece in pieces)
    sentences.append(
        f"Wrote {out} with {plural(len(pieces), 'place')} changed, {fused} of them now fused: "
        f"it runs as {plural(len(after.nodes), 'node')}, and the original as {len(before.nodes):,}."
    )
    if (opset := max(piece.opset for piece in pieces)) != source.opset:
        sentences.append(f"Its opset is {opset}, where the original's is {source.opset}.")
    if foreign := sorted({node.domain for node in fixed.graph.nodes if not node.standard}):
        sentences.append(
            f"It keeps the original's operators from {', '.join(foreign)}, and adds none."
        )
    sentences += [str(proof.reason), *remarks, _describe_timing(timing)]
    return Fix(tuple(sentences), out, len(pieces), fused, proof.verdict, timing)


def _describe_timing(timed: Bench) -> str:
    timing = timed.timing
    times = " before and ".join(duration(timing.median(name)) for name in timing.rounds)
    ratio, inputs = timing.ratio("after"), timed.entries["after"].described_inputs
    return f"A run on {inputs} takes {times} after: {ratio}. {GAINS[ratio.verdict]}"


def _write_and_verify(
    study: Study, source: Source, pieces: Sequence[Piece], path: Path
) -> tuple[Model, Agreement, list[str]]:
    """Write a draft, and compare it with the original both unoptimised and fused.

    Returns the draft, the unoptimised comparison and any remarks. Raises `_Rejected` if it differs.
    """
    with working("Proving the changes"):
        fixed = draft(_apply_pieces(source, pieces), path)
        proof = agreement(study, fixed)
        if not proof.faultless:
            raise _Rejected(proof.reason)
        # A fused kernel may be faulty. But it also rounds in its own way, which depth magnifies.
        allowed = max(proof.tolerance.relative, NOISE_CEILING)
        if study.error(Level.ALL):  # the original has no answers there to compare with
            fused = agreement(fixed, level=Level.ALL, tolerance=allowed)
        else:
            fused = agreement(study, fixed, level=Level.ALL, tolerance=allowed)
        if not fused.faultless:
            raise _Rejected(f"{fused.reason} That is at {Level.ALL}.")
    moved = f"Once fused, its answers move by {fused.gap.relative:.2g} of their magnitude."
    return fixed, proof, [] if fused.gap.within(proof.tolerance.relative) else [moved]


def _apply_pieces(source: Source, pieces: Sequence[Piece]) -> onnx.ModelProto:
    """The model with each piece in place of its match's last node, and dead nodes removed."""
    model = source.whole()
    graph = model.graph
    if model.ir_version < 4:  # or each new constant would have to be an input too
        model.ir_version = 4
        _drop(graph.input, lambda value: text(value.name) not in source.graph.inputs)
    roots = {value.name for value in (*graph.input, *graph.output)}
    roots |= source.graph.producers.keys() - source.graph.consumers.keys()
    needed_before = _upstream(graph, roots)
    by_index = {source.graph.producers[piece.match.output]: piece for piece in pieces}
    for index, piece in sorted(by_index.items(), reverse=True):
        del graph.node[index]
        for node in reversed(piece.nodes):
            graph.node.insert(index, proto_of(node))
        read = {name for node in piece.nodes for name in node.inputs}
        graph.initializer.extend(t for name, t in piece.constants.items() if name in read)
    unused = needed_before - _upstream(graph, roots)
    _drop(graph.node, lambda node: unused.issuperset(filter(None, node.output)))
    _drop(graph.initializer, lambda tensor: tensor.name in unused)
    _drop(graph.value_info, lambda value: value.name in unused)
    opset = max(piece.opset for piece in pieces)
    return model if opset == source.opset else _convert_opset(model, opset)


def _drop(entries: Any, unwanted: Callable[[Any], bool]) -> None:
    for index in reversed(range(len(entries))):
        if unwanted(entries[index]):
            del entries[index]


def _upstream(graph: onnx.GraphProto, roots: set[str]) -> set[str]:
    """`roots`, and every input and output of the nodes upstream of them."""
    linked = {name: [*node.output, *reads(node)] for node in graph.node for name in node.output}
    return set(reachable(roots, lambda name: linked.get(name, ()) if name else ()))


def _convert_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    try:
        converted = version_converter.convert_version(model, opset)
    except Exception as error:  # its C++ failures arrive as several unrelated types
        raise _Rejected(
            f"The model does not convert to opset {opset} ({one_line(error, 200)})."
        ) from None
    converted.ir_version = max(
        model.ir_version, onnx.helper.find_min_ir_version_for(converted.opset_import, True)
    )
    return converted
