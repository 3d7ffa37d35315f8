"""Writing the most optimised file that is portable, gives the same answers and is not bloated."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike, Outline
from labkit.measure.model.graph import all_nodes
from labkit.measure.notes import Note, note
from labkit.measure.sessions.evaluation import Evaluation, evaluate
from labkit.measure.shipping.candidates import Candidate, Candidates
from labkit.measure.shipping.portability import assess, tied_to_a_cpu
from labkit.measure.shipping.saving import draft, publish
from labkit.measure.study import Study, as_study
from labkit.measure.verdict.decision import Verdict, decide, overall
from labkit.measure.verdict.distance import Gap
from labkit.measure.verdict.remedy import Remedy, find_remedy
from labkit.no_model import needs_model
from labkit.progress import working
from labkit.text import Displayed, Table, plural
from labkit.worker import scratch

GROWTH_SHARE, GROWTH_BYTES = 0.1, 64_000  # how much larger than its source a file may be


@dataclass(frozen=True, repr=False)
class Shipment(Displayed):
    """A shipped file. `gap` was measured on that file, reloaded, against its source.

    `trials` counts the sets of inputs that it was checked on. `disabled` names the passes and
    rules that were left out of it. `remedy` is how to open it, if a default session goes wrong.
    """

    out: Path
    level: Level
    verdict: Verdict
    nodes: int
    gap: Gap
    disabled: tuple[str, ...]
    gave_up: tuple[Note, ...]
    warnings: tuple[Note, ...]
    source: str
    source_nodes: int
    bytes: int
    source_bytes: int
    trials: int
    remedy: Remedy | None

    def table(self) -> Table:
        answers: str = self.verdict
        if self.verdict == "same":
            sets, apart = plural(self.trials, "set"), f"{self.gap.difference:.3g}"
            answers += f" on {sets} of inputs (largest difference on the first: {apart})"
        rows = [
            ("Level", self.level),
            ("Nodes", f"{self.nodes:,}, from {self.source_nodes:,}"),
            ("Bytes", f"{self.bytes:,}, from {self.source_bytes:,}"),
            ("Outputs", answers),
        ]
        remedy = self.remedy.lines(str(self.out)) if self.remedy else ()
        for label, lines in (("Given up", self.gave_up), ("Open it with", remedy)):
            rows += [("" if at else label, str(line)) for at, line in enumerate(lines)]
        title = f"Shipped {self.source} as {self.out}"
        return Table([], rows, title, self.warnings)

    def summary(self) -> list[str]:
        """Lines for a terminal. The remedy comes first, as Python that can be pasted."""
        facts = repr(replace(self, remedy=None)).splitlines()
        if self.remedy is None:
            return facts
        advice = "A default session gets the shipped file wrong. Open it like this:"
        return [advice, "", *self.remedy.lines(str(self.out)), "", *facts]


@needs_model
def ship(
    model: ModelLike | Study, out: str | os.PathLike[str], *, allow_growth: bool = False
) -> Shipment:
    """Write the most optimised copy of a model that is portable and gives its answers.

    The copy keeps the model's element types, and has the lowest IR version that it needs.

    Args:
        model: A path, an `onnx.ModelProto`, a file's bytes, or a `Study`, whose inputs are used.
        out: The file to write. It may not be one that the model or the study reads.
        allow_growth: Fold constants even if the file grows by more than a tenth plus 64 KB.

    Returns:
        What was written, what was given up, any warnings, and how to open the file.
    """
    study, out = as_study(model), Path(out)
    source = study.model
    files.check_output(out, [*source.files, *filter(None, [study.inputs_file])])
    if tied_to_a_cpu(source.outline):
        raise LabkitError(
            f"{source.name} is already tied to a CPU by its NCHWc layout, which cannot be undone; "
            "ship the source model that it was made from."
        )
    max_growth = math.inf if allow_growth else GROWTH_SHARE * source.stored_bytes + GROWTH_BYTES
    with working(f"Shipping {source.name}"), scratch() as folder:
        study.measure()
        if study.cannot_run:
            _ = study.equality  # raises if the user's own inputs are at fault
        candidates = Candidates(study, max_growth)
        for candidate in candidates:
            drafted = draft(candidate.proto, folder / out.name)
            if checked := _check_draft(candidates, candidate.level, drafted):
                shipment = _make_shipment(candidates, candidate, drafted, out, *checked)
                publish(drafted, out, source)
                return shipment
    raise LabkitError(
        f"No copy of {source.name} gives its own outputs again, so nothing was written; "
        "`labkit report` shows where they change."
    )


def _check_draft(
    candidates: Candidates, level: Level, drafted: Model
) -> tuple[Evaluation, Evaluation] | None:
    """Run the draft unoptimised and in a default session. None means that it is rejected."""
    study, feeds = candidates.study, candidates.feeds
    optimised = level is not Level.DISABLE_ALL
    growth = drafted.stored_bytes - study.model.stored_bytes
    objection = candidates.unportable(drafted.outline)
    if optimised and growth > candidates.max_growth:
        objection = note("ship_too_large", bytes=f"{growth:,}")
    if not objection:
        unoptimised = evaluate(drafted, Level.DISABLE_ALL, feeds=feeds, save=False)
        objection = candidates.wrong(unoptimised)
    if not objection:
        default = evaluate(drafted, Level.ALL, feeds=feeds, save=False)
        if not optimised or study.diagnosis.wrong or not candidates.wrong(default):
            return unoptimised, default
        objection = note("ship_reopens_worse")
    candidates.gave_up[level] = objection
    return None


def _make_shipment(
    candidates: Candidates,
    candidate: Candidate,
    drafted: Model,
    out: Path,
    unoptimised: Evaluation,
    default: Evaluation,
) -> Shipment:
    study, feeds = candidates.study, candidates.feeds
    remedy = find_remedy(drafted, candidates.baseline, known=default)
    doubt: Note | None
    if feeds:
        # A default session that goes wrong gets a remedy, and does not count against the file. But
        # its first trial may show that the model magnifies rounding too far for any verdict.
        as_saved = decide(study.baseline, unoptimised.results)
        reopened = decide(study.baseline, default.results[:1])
        decision = overall([as_saved, reopened]) if reopened.faultless else as_saved
        verdict, doubt, gap = decision.verdict, decision.doubt, as_saved.finding.gap
    else:
        verdict, doubt, gap = study.equality.verdict, study.equality.reason, Gap("", 0, 0)
    warnings = [*_warnings(candidates, candidate, drafted), *filter(None, [doubt])]
    if remedy:
        fault = "fails" if default.error else "gives other outputs"
        warnings.append(note("reopen", fault=fault, change=_describe_remedy(remedy)))
        if feeds and study.baseline.quantises and not default.error and not remedy.config:
            warnings.append(note("ship_quantised"))
    return Shipment(
        out=out,
        level=candidate.level,
        verdict=verdict,
        nodes=len(drafted.graph.nodes),
        gap=gap,
        disabled=candidate.disabled,
        gave_up=(*_gave_up_notes(candidates.gave_up), *candidate.left_out),
        warnings=tuple(warnings),
        source=study.model.name,
        source_nodes=len(study.model.graph.nodes),
        bytes=drafted.stored_bytes,
        source_bytes=study.model.stored_bytes,
        trials=len(feeds),
        remedy=remedy,
    )


def _describe_remedy(remedy: Remedy) -> str:
    parts = [f"the key {key} set to {value}" for key, value in remedy.config.items()]
    if remedy.disabled:
        parts.insert(0, f"{', '.join(remedy.disabled)} switched off")
    return f"at {remedy.level} with {' and '.join(parts)}" if parts else f"at {remedy.level}"


def _gave_up_notes(gave_up: Mapping[Level, Note]) -> Iterator[Note]:
    """One sentence for the levels that were given up for one reason."""
    for reason in dict.fromkeys(gave_up.values()):
        levels = [level for level, why in gave_up.items() if why == reason]
        yield note("gave_up", levels=", ".join(levels), reason=reason)


def _warnings(candidates: Candidates, candidate: Candidate, drafted: Model) -> Iterator[Note]:
    found, source = assess(drafted.outline), candidates.study.model
    for domain in found.nondefault_domains:
        yield note("keeps_domain", domain=domain)
    for reason in found.reasons:
        if not reason.key.endswith("_domain"):
            yield note("keeps_fault", reason=reason)
    if candidates.stale:
        yield note("ship_stale", names=", ".join(entry.tensor for entry in candidates.stale[:8]))
    if not candidates.feeds:
        yield note("ship_unchecked")
    if drafted.size > source.size:
        causes = " and ".join(_growth_causes(candidates.study, candidate)) or "the optimiser"
        yield note("grew", shipped=drafted.size, source=source.size, causes=causes)
    for file in drafted.data_files:
        yield note("data_file", name=file.name)


def _growth_causes(study: Study, candidate: Candidate) -> Iterator[str]:
    """What added nodes on the way to a candidate: passes by name, or what loading always does."""
    loaded = study.at(Level.DISABLE_ALL)
    if "EnsureUniqueDQForNodeUnit" in loaded.acted:  # the one pass of loading whose nodes remain
        yield "the pass EnsureUniqueDQForNodeUnit"
    gone = _operators(study.model) - _operators(loaded.require()) - {"Constant", "Cast"}
    if expanded := ", ".join(sorted(gone)):  # a local function, or an operator with no kernel
        yield f"spelling out {expanded} in simpler operators"
    last = study.history.at(candidate.level).number
    grown = (
        stage.name
        for stage in study.history.passes
        if stage.number <= last and stage.previous and stage.model.size > stage.previous.model.size
    )
    yield from (f"the pass {name}" for name in dict.fromkeys(grown))


def _operators(model: Outline) -> set[str]:
    return {node.op_type for node in all_nodes(model.outline)}
