"""The copies of a model that might be shipped, most optimised first, and what is wrong with one."""

import math
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass

import onnx

from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.model.graph import all_tensors
from labkit.measure.notes import Note, note
from labkit.measure.sessions.evaluation import Evaluation, evaluate, optimised
from labkit.measure.sessions.runtime import SessionError, load_error, save_before_casts
from labkit.measure.sessions.snapshot import Snapshot
from labkit.measure.shipping.cleaning import clean, element_types
from labkit.measure.shipping.folds import choose_barriers, remove_barriers
from labkit.measure.shipping.portability import assess
from labkit.measure.study import Study
from labkit.measure.verdict.agreement import reason_for
from labkit.measure.verdict.decision import decide
from labkit.measure.verdict.distance import PRECISIONS
from labkit.measure.verdict.remedy import find_remedy
from labkit.measure.verdict.stale import stale_shapes, without_shapes
from labkit.text import tally
from labkit.worker import pooled_worker, scratch

# These compute float16 in float32 where this CPU has no kernel, and cannot be switched off.
CASTING_PASSES = {"CastFloat16Transformer", "FuseFp16InitializerToFp32NodeTransformer"}
WEIGHT_TYPES = {kind: name for kind, (name, _, _) in PRECISIONS.items()}
WEIGHT_TYPES |= {onnx.TensorProto.INT8: "int8", onnx.TensorProto.UINT8: "uint8"}


@dataclass(frozen=True)
class Candidate:
    """A cleaned model with its weights. `left_out` says what its level would also have done."""

    level: Level
    proto: onnx.ModelProto
    disabled: tuple[str, ...] = ()
    left_out: tuple[Note, ...] = ()


class Candidates:
    """Yields a candidate for each usable level. `gave_up` collects why the others are not.

    `max_growth` is how many bytes larger than its source a file may be. `source` is the study's
    model without any `stale` shapes, which the optimiser would build into the file.
    """

    def __init__(self, study: Study, max_growth: float) -> None:
        self.study, self.max_growth = study, max_growth
        self.gave_up: dict[Level, Note] = {}
        self.baseline = None if study.cannot_run else study.baseline
        self.feeds = self.baseline.feeds if self.baseline else []
        goes_wrong = self.feeds and study.diagnosis.wrong
        self.stale = stale_shapes(study.model, self.feeds) if goes_wrong else []
        self.source = without_shapes(study.model, self.stale) if self.stale else study.model
        self._source_faults = _portability_faults(study.model.outline)

    def __iter__(self) -> Iterator[Candidate]:
        # What cannot be run cannot be checked, so it is not optimised.
        for level in (Level.ALL, Level.EXTENDED, Level.BASIC) if self.feeds else ():
            try:
                if candidate := self._candidate_at(level):
                    yield candidate
            except SessionError as error:
                self.gave_up[level] = note("ship_fails", error=error.cause)
        yield Candidate(Level.DISABLE_ALL, clean(self.source.whole(), self.source))

    def wrong(self, found: Evaluation) -> Note | None:
        """How a session fails or differs from the source's answers, or None if it does neither."""
        if found.error:
            return note("ship_fails", error=found.error)
        if self.baseline and not (decision := decide(self.baseline, found.results)).faultless:
            return reason_for(decision, self.baseline)
        return None

    def unportable(self, outline: onnx.ModelProto) -> Note | None:
        """Why a cleaned graph is less portable than its source, or not of the same types."""
        faults = _portability_faults(outline)
        reasons = [why for key, why in faults.items() if key not in self._source_faults]
        if new := _weight_types(outline) - _element_types(self.source.outline):
            reasons.append(note("ship_retypes", types=", ".join(sorted(new))))
        return next(iter(reasons), None)

    def _candidate_at(self, level: Level) -> Candidate | None:
        default = self._evaluate(level)
        saved, disabled = default.snapshot, tuple[str, ...]()
        wrong = self.wrong(default)
        # A level that does not load has no graph, but it would start from the one below.
        graph = self._evaluate(level.below).snapshot if saved.error else saved
        unportable = self._unportable_as_saved(graph)
        if wrong and not unportable:
            remedy = find_remedy(self.source, self.baseline, level, keys=False, known=default)
            if remedy and remedy.level is level:
                disabled = remedy.disabled
                saved = evaluate(self.source, level, disabled).snapshot
                unportable = self._unportable_as_saved(saved)
                wrong = wrong if unportable else None
        if reason := wrong or unportable:
            self.gave_up[level] = reason
            return None
        return self._build(saved, disabled)

    def _unportable_as_saved(self, saved: Snapshot) -> Note | None:
        if saved.error:
            return None
        outline = clean(deepcopy(saved.outline), self.source)
        if CASTING_PASSES.isdisjoint(saved.acted):
            return self.unportable(outline)
        return None if saved.level is Level.BASIC else note("ship_adds_casts")

    def _build(self, saved: Snapshot, disabled: tuple[str, ...]) -> Candidate:
        level = saved.level
        barriers = choose_barriers(self.source, level, disabled, saved.outline, self.max_growth)
        left_out = [note("skipped_pass", name=name) for name in disabled]
        kept = {"ship_keeps_casts": barriers.casts, "ship_keeps_folds": barriers.growing}
        try:
            proto = _optimised_like(saved, barriers.model, disabled)
        except SessionError:
            if not any(kept.values()):
                raise
            # The model loads without our barriers, so they are at fault. Fold nothing instead.
            disabled = (*disabled, "ConstantFolding")
            proto = _optimised_like(saved, self.source, disabled)
            left_out.append(note("ship_folds_nothing"))
        for key, held in kept.items():
            if held:
                left_out.append(note(key, operators=tally(barriers.operators(held))))
        proto = clean(remove_barriers(proto), self.source)
        return Candidate(level, proto, disabled, tuple(left_out))

    def _evaluate(self, level: Level) -> Evaluation:
        if self.stale:
            return evaluate(self.source, level, feeds=self.feeds)
        return self.study.diagnosis.levels[level]


def _optimised_like(saved: Snapshot, model: Model, disabled: Collection[str]) -> onnx.ModelProto:
    """`model` with its weights at the level of `saved`, but before any Casts that `saved` has."""
    if CASTING_PASSES.isdisjoint(saved.acted):
        return optimised(model, saved.level, disabled)
    with pooled_worker() as worker, scratch() as folder:
        path = folder / "optimised.onnx"
        if stopped := worker.call(save_before_casts, model, disabled, path):
            raise load_error(model, Level.BASIC, stopped)
        return load(path).whole()


def _portability_faults(model: onnx.ModelProto) -> dict[tuple[str, str], Note]:
    """Reasons against portability, by kind and operator, to match a copy's with its source's."""
    found = {}
    for reason in assess(model).reasons:
        values = dict(reason.values)
        for operator in values.get("operators", values.get("operator", "")).split(", "):
            found[reason.key, operator] = reason
    return found


def _weight_types(model: onnx.ModelProto) -> set[str]:
    """The types of the stored tensors that are more than a single scale or zero point."""
    tensors = (tensor for tensor in all_tensors(model) if math.prod(tensor.dims) > 1)
    return {WEIGHT_TYPES[t.data_type] for t in tensors if t.data_type in WEIGHT_TYPES}


def _element_types(model: onnx.ModelProto) -> set[str]:
    return {WEIGHT_TYPES[kind] for kind in element_types(model) if kind in WEIGHT_TYPES}
