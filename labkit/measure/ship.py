"""Finding the most optimised file that is safe to hand to someone else."""

import os
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import onnx

from labkit import files
from labkit.errors import LabkitError
from labkit.measure.baseline import Answers
from labkit.measure.cleaning import cleaned
from labkit.measure.compare import Gap
from labkit.measure.equality import Verdict
from labkit.measure.evaluation import evaluate, optimised
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike
from labkit.measure.notes import Note, note
from labkit.measure.portability import assess, tied_to_a_cpu
from labkit.measure.runtime import Refusal
from labkit.measure.saving import draft, publish
from labkit.measure.study import Study, as_study
from labkit.progress import working
from labkit.text import Displayed, Table

__all__ = ["Shipment", "ship"]


@dataclass(frozen=True, repr=False)
class Shipment(Displayed):
    """A shipped file. `gap` was measured on that file, reloaded, against its source."""

    out: Path
    level: Level
    verdict: Verdict
    nodes: int
    gap: Gap
    disabled: tuple[str, ...]
    gave_up: tuple[Note, ...]
    warnings: tuple[Note, ...]

    def table(self) -> Table:
        by = f" (largest difference {self.gap.difference:.3g})" if self.verdict == "same" else ""
        rows = [
            ("Level", self.level),
            ("Nodes", self.nodes),
            ("Answers", self.verdict + by),
        ]
        return Table([], rows, f"Shipped {self.out}", [*self.gave_up, *self.warnings])


def ship(model: ModelLike | Study, out: str | os.PathLike[str]) -> Shipment:
    """Write the most optimised copy of a model that is portable and gives its answers.

    Args:
        model: A path, an `onnx.ModelProto`, a file's bytes, or a `Study`, whose inputs are used.
        out: The file to write. It may not be one of the model's own files.

    Returns:
        What was written, what was given up, and any warnings.
    """
    study, out = as_study(model), Path(out)
    source = study.model
    files.check_output(out, source.files)
    if tied_to_a_cpu(source.outline):
        raise LabkitError(
            f"{source.name} is already tied to a CPU by its NCHWc layout, which cannot be undone; "
            "ship the source model that it was made from."
        )
    baseline = study.baseline
    gave_up: dict[Level, Note] = {}
    with working(f"Shipping {source.name}"), files.staging(out) as folder:
        for level, disabled, proto in _candidates(study, gave_up):
            drafted = draft(cleaned(proto, source), folder / out.name)
            answers = _rerun(study, drafted, Level.DISABLE_ALL)
            if objection := _objection(study, level, drafted.outline, answers):
                gave_up.setdefault(level, objection)
                continue
            assert not isinstance(answers, Refusal)
            warnings = tuple(_warnings(study, drafted))
            publish(drafted, out, source)
            return Shipment(
                out,
                level,
                "undecided" if baseline.doubt() else "same",
                len(drafted.graph.nodes),
                baseline.weigh(answers)[0],
                disabled,
                (
                    *_merged(gave_up, above=level),
                    *(note("skipped_pass", name=name) for name in disabled),
                ),
                warnings,
            )
    raise LabkitError(
        f"No copy of {source.name} gives its own answers again, so nothing was written; "
        "`labkit report` shows where they change."
    )


def _merged(gave_up: dict[Level, Note], above: Level) -> Iterator[Note]:
    """One sentence for the higher levels that were given up for one reason."""
    levels: dict[Note, list[Level]] = {}
    for level, why in gave_up.items():
        if level is not above:
            levels.setdefault(note(why.key, **dict(why.values, level="")), []).append(level)
    for why, sharing in levels.items():
        yield note(why.key, **dict(why.values, level=", ".join(sharing)))


def _candidates(
    study: Study, gave_up: dict[Level, Note]
) -> Iterator[tuple[Level, tuple[str, ...], onnx.ModelProto]]:
    """Files to try, most optimised first. Levels already known to be unfit go in `gave_up`."""
    for level in reversed(Level):
        error = study.error(level)
        if error:
            gave_up[level] = note("gave_up_failing", level=level, error=error)
        else:
            outline = cleaned(deepcopy(study.at(level).outline), study.model)
            if objection := _objection(study, level, outline, study.answers(level)):
                gave_up[level] = objection
            elif whole := _whole(study, level, ()):
                yield level, (), whole
        # Before giving up on optimising altogether, try without the one pass that does harm.
        if level is Level.BASIC and (error or not study.baseline.agrees(study.answers(level))):
            culprit = study.blame(level)
            disabled = (culprit,) if culprit else ()
            whole = _whole(study, level, disabled)
            if whole and len(whole.graph.node) < len(study.at(Level.DISABLE_ALL).graph.nodes):
                yield level, disabled, whole
    yield Level.DISABLE_ALL, (), study.model.whole()


def _whole(study: Study, level: Level, disabled: tuple[str, ...]) -> onnx.ModelProto | None:
    try:
        return optimised(study.model, level, disabled)
    except Refusal:
        return None


def _rerun(study: Study, drafted: Model, level: Level) -> Answers | Refusal:
    return evaluate(drafted, level, feeds=study.baseline.feeds, save=False).answers


def _faults(model: onnx.ModelProto) -> dict[tuple[str, str], Note]:
    """Reasons against portability, by kind and operator, to match a copy's with its source's."""
    found = {}
    for reason in assess(model).reasons:
        values = dict(reason.values)
        for operator in values.get("operators", values.get("operator", "")).split(", "):
            found[reason.key, operator] = reason
    return found


def _objection(
    study: Study, level: Level, outline: onnx.ModelProto, answers: Answers | Refusal
) -> Note | None:
    """Why a candidate will not do. A fault that the source has already is no objection."""
    if isinstance(answers, Refusal):
        return note("gave_up_failing", level=level, error=answers.cause)
    inherited = _faults(study.model.outline)
    reasons = [reason for key, reason in _faults(outline).items() if key not in inherited]
    if not study.baseline.agrees(answers):
        gap = study.baseline.weigh(answers)[0]
        reasons.insert(
            0, note("ship_differs", output=gap.output, difference=f"{gap.difference:.3g}")
        )
    if not reasons:
        return None
    return note("gave_up", level=level, nodes=len(outline.graph.node), reason=reasons[0])


def _warnings(study: Study, drafted: Model) -> Iterator[Note]:
    found = assess(drafted.outline)
    for domain in found.nondefault_domains:
        yield note("keeps_domain", domain=domain)
    for reason in found.reasons:
        if not reason.key.endswith("_domain"):
            yield note("keeps_fault", reason=reason)
    if doubt := study.baseline.doubt():
        yield doubt
    shipped, source = len(drafted.graph.nodes), len(study.model.graph.nodes)
    if shipped > source:
        yield note("grew", shipped=shipped, source=source)
    for file in drafted.data_files:
        yield note("data_file", name=file.name)
    if any(
        study.error(level) or not study.baseline.agrees(study.answers(level)) for level in Level
    ):
        reopened = _rerun(study, drafted, Level.ALL)
        if isinstance(reopened, Refusal) or not study.baseline.agrees(reopened):
            yield note("reopen")
