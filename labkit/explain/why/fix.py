"""Writing a copy of the model with each change that keeps its outputs and is not slower."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
from onnx.helper import make_tensor_value_info

from labkit import files
from labkit.errors import InputError
from labkit.explain.why import changes, saturation
from labkit.explain.why.experiments import takes_empty_axes
from labkit.explain.why.piece import Piece
from labkit.explain.why.results import CHANGES, WORDING
from labkit.explain.why.source import Source, optimised, proto_of
from labkit.explain.why.what_if import Experiments
from labkit.measure.levels import Level
from labkit.measure.model import Model
from labkit.measure.model.graph import STANDARD_DOMAINS
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.shipping.saving import draft, publish
from labkit.measure.study import Study
from labkit.measure.verdict.agreement import Agreement, agreement
from labkit.measure.verdict.rounding import NOISE_CEILING
from labkit.progress import working
from labkit.text import plural
from labkit.timing.bench import Bench, Entry, bench
from labkit.timing.timer import MARGIN, NOISE_FLOOR, duration

SECONDS = 2  # of timing, for each change
SLOWER = NOISE_FLOOR  # a change is left out if its whole interval is above this ratio
GAINS = {
    "faster": "It is faster.",
    "slower": "It is slower.",
    "no difference": f"The gain is nothing, to within {MARGIN - 1:.0%}.",
    "too noisy to tell": "No gain can be told from the noise.",
}


@dataclass(frozen=True)
class Fix:
    """The file that was written, or None.

    `changes` are its whole-model changes. `fused` of its `changed` places were seen to fuse.
    `config` has the session keys that it needs on this CPU.
    """

    sentences: tuple[str, ...]
    out: Path | None = None
    changed: int = 0
    fused: int = 0
    verdict: str | None = None
    timing: Bench | None = None
    changes: tuple[str, ...] = ()
    config: dict[str, str] | None = None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "out": str(self.out) if self.out else None,
            "timing": self.timing.as_json() if self.timing else None,
        }


@dataclass(frozen=True)
class _Draft:
    """The model with some changes made, and what was measured on it."""

    model: Model
    names: tuple[str, ...] = ()
    pieces: tuple[Piece, ...] = ()
    proof: Agreement | None = None
    remarks: tuple[str, ...] = ()
    timing: Bench | None = None  # against the draft before it


class _Rejected(Exception):
    """A change that must not be written. The message says why."""


def write_fixed(
    whole: Experiments, groups: Sequence[Sequence[Piece]], out: Path, never_empty: bool
) -> Fix:
    """Add the whole-model changes and then the groups of repaired pieces, one at a time.

    Each is verified against the original, and timed against the draft that lacks it.
    """
    names = [each[0] for each in whole.effective if not each[1:] and CHANGES[each[0]].fixable]
    steps: list[tuple[str, list[str], Sequence[Piece]]] = [(name, [name], []) for name in names]
    steps += [(f"to {plural(len(g), g[0].match.pattern.noun)}", [], g) for g in groups]
    if not steps:
        return Fix((f"Nothing can be fixed, so {out} was not written.",))
    study, source, sentences = whole.study, whole.source, []
    best, kept = _Draft(study.model), 0
    with files.staging(out) as folder:
        for number, (subject, more_names, more_pieces) in enumerate(steps):
            files.make_folder(folder / str(number))
            path = folder / str(number) / out.name
            try:
                best = _extend(whole, best, more_names, more_pieces, path, never_empty)
                kept += 1
            except _Rejected as reason:
                sentences.append(f"The change {subject} was not made. {reason}")
        if not (best.proof and best.timing):
            return Fix((*sentences, f"No change is left, so {out} was not written."))
        timing = best.timing if kept == 1 else _time(study, study.model, best.model)
        if timing.timing.ratio("after").low > SLOWER:
            return Fix((*sentences, _describe_timing(timing), f"So {out} was not written."))
        before, after = source.optimised, optimised(best.model)
        publish(best.model, out, study.model)
    pieces, fixed = best.pieces, best.model
    fused = sum(not piece.survives(after) for piece in pieces)
    made = [whole.words("condition", best.names)] if best.names else []
    if pieces:
        made.append(f"with {plural(len(pieces), 'place')} changed, {fused} of them now fused")
    sentences.append(
        f"Wrote {out} {' and '.join(made)}: before the layout passes it has "
        f"{plural(len(after.nodes), 'node')}, and the original {len(before.nodes):,}."
    )
    opset = next(i.version for i in fixed.outline.opset_import if i.domain in STANDARD_DOMAINS)
    if opset != source.opset:
        sentences.append(f"Its opset is {opset}, where the original's is {source.opset}.")
    if foreign := sorted({node.domain for node in fixed.graph.nodes if not node.standard}):
        sentences.append(
            f"It keeps the original's operators from {', '.join(foreign)}, and adds none."
        )
    sentences += [str(best.proof.reason), *best.remarks, _describe_timing(timing)]
    done = Fix(tuple(sentences), out, len(pieces), fused, best.proof.verdict, timing)
    return replace(done, changes=best.names, config=dict(fixed.config))


def _extend(
    whole: Experiments,
    last: _Draft,
    more_names: Sequence[str],
    more_pieces: Sequence[Piece],
    path: Path,
    never_empty: bool,
) -> _Draft:
    """`last` with one more change, written to `path`. Raises `_Rejected` if it fails a test."""
    study, names, pieces = whole.study, (*last.names, *more_names), (*last.pieces, *more_pieces)
    proto = _apply_pieces(whole.source, pieces)
    for name in names:
        whole.edits[name](proto)
    model = replace(draft(proto, path), disabled=study.model.disabled, config=study.model.config)
    with working("Verifying the changes"):
        proof = agreement(study, model)
        if "uint8" in names and not proof.faultless and not study.error(Level.ALL):
            # A file's own QLinearConv saturates even unoptimised, where the key has no effect.
            keyed = replace(model, config={**model.config, **saturation.CONFIG})
            proof = agreement(study, keyed, level=Level.ALL)
        if not proof.faultless:
            raise _Rejected(proof.reason)
        if "uint8" in names:
            model, remarks = _verify_integer_kernels(whole, model)
        else:
            remarks = _verify_fused(study, model, proof.tolerance.relative)
        if not takes_empty_axes(study.model, model, study.baseline.feeds[0]):
            fails = "It fails on an input with an empty axis, which the original takes."
            if not never_empty:
                raise _Rejected(f"{fails} If no axis is ever of size 0, add --never-empty.")
            remarks += (fails,)
    timing = _time(study, last.model, model)
    ratio = timing.timing.ratio("after")
    # A newer opset shuts out older runtimes, so it has to gain something.
    if ratio.low > SLOWER or ("opset" in more_names and ratio.verdict != "faster"):
        raise _Rejected(_describe_timing(timing))
    return _Draft(model, names, pieces, proof, remarks, timing)


def _verify_fused(study: Study, model: Model, tolerance: float) -> tuple[str, ...]:
    # A fused kernel may be faulty. But it also rounds in its own way, which depth magnifies.
    allowed = max(tolerance, NOISE_CEILING)
    if study.error(Level.ALL):  # the original has no answers there to compare with
        fused = agreement(model, level=Level.ALL, tolerance=allowed)
    else:
        fused = agreement(study, model, level=Level.ALL, tolerance=allowed)
    if not fused.faultless:
        raise _Rejected(f"{fused.reason} That is at {Level.ALL}.")
    moved = f"Once fused, its outputs move by {fused.gap.relative:.2g} of their magnitude."
    return () if fused.gap.within(tolerance) else (moved,)


def _verify_integer_kernels(whole: Experiments, model: Model) -> tuple[Model, tuple[str, ...]]:
    """The model with the session keys that it needs, and remarks on its fused outputs."""
    study, allowed = whole.study, whole.allowance
    try:
        kernels = saturation.examine(study.baseline, model, allowed)
    except SessionError as error:
        raise _Rejected(f"It fails at {Level.ALL} ({error.cause}).") from None
    moved = f"Optimising moves its outputs by {kernels.error:.2g} of their magnitude"
    if not study.error(Level.ALL):
        own = saturation.largest_error(study.baseline, study.answers(Level.ALL))
        moved += f", and the original's by {own:.2g}"
    remarks = [f"{moved}; rounding in this model explains up to {allowed:.2g}."]
    if kernels.wrong:
        raise _Rejected(remarks[0])
    if allowed > saturation.MAX_USEFUL_ALLOWANCE:
        remarks.append(WORDING["saturation"]["sensitive"])
    if kernels.config:
        remarks.append(WORDING["saturation"]["needed"])
    return replace(model, config={**model.config, **kernels.config}), tuple(remarks)


def _time(study: Study, before: Model, after: Model) -> Bench:
    feeds = study.baseline.feeds[0]
    return bench({"before": Entry(before, feeds), "after": Entry(after, feeds)}, SECONDS)


def _describe_timing(timed: Bench) -> str:
    timing = timed.timing
    times = " before and ".join(duration(timing.median(name)) for name in timing.rounds)
    ratio, inputs = timing.ratio("after"), timed.entries["after"].described_inputs
    return f"A run on {inputs} takes {times} after: {ratio}. {GAINS[ratio.verdict]}"


def _apply_pieces(source: Source, pieces: Sequence[Piece]) -> onnx.ModelProto:
    """The model with each piece in place of its match's last node, and dead nodes removed."""
    model = source.whole()
    changes.allow_constants(model)
    graph = model.graph
    by_index = {source.graph.producers[piece.match.output]: piece for piece in pieces}
    declared = {value.name for value in (*graph.value_info, *graph.output)}
    for index, piece in sorted(by_index.items(), reverse=True):
        del graph.node[index]
        for node in reversed(piece.nodes):
            graph.node.insert(index, proto_of(node))
        read = {name for node in piece.nodes for name in node.inputs}
        graph.initializer.extend(t for name, t in piece.constants.items() if name in read)
        # A Reshape to a computed shape hides the axes, and fusions further on need to know them.
        result, known = piece.match.output, source.type_of(piece.match.output)
        if known.symbols and result not in declared:
            graph.value_info.append(make_tensor_value_info(result, known.element, known.shape))
    changes.drop_unused(graph)
    try:
        changes.opset(model, max((piece.opset for piece in pieces), default=0))
    except InputError as error:
        raise _Rejected(error) from None
    return model
