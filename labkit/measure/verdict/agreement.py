"""Whether two models give the same answers, on every input that the search finds."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx

from labkit.errors import LabkitError
from labkit.measure.inputs.spec import fit
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike, load
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.notes import Note, note
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.sessions.snapshot import Snapshot
from labkit.measure.study import Study, as_study
from labkit.measure.verdict import distance
from labkit.measure.verdict.baseline import Baseline, Results
from labkit.measure.verdict.decision import Decision, Verdict, decide
from labkit.measure.verdict.distance import Gap, Outputs, Tolerance
from labkit.text import plural


@dataclass(frozen=True, eq=False)
class Agreement:
    """`trial` is the set of inputs that differs or fails, or else the first.

    `feeds` are those inputs, and `expected` and `got` the two models' outputs on them. `error`
    is the runtime's message if the second model failed, and `got` is then None. `baseline` is what
    it was judged by, with the tolerance that was asked for. `snapshot` is from the second session.
    """

    verdict: Verdict
    reason: Note
    gap: Gap
    tolerance: Tolerance
    trial: int
    feeds: Feeds = field(repr=False)
    expected: Outputs = field(repr=False)
    got: Outputs | None = field(repr=False)
    baseline: Baseline = field(repr=False)
    snapshot: Snapshot = field(repr=False)
    error: str | None = None

    @property
    def faultless(self) -> bool:
        """Whether everything ran and no difference was seen. The verdict may yet be `undecided`."""
        return self.verdict != "different" and self.error is None


def agreement(
    source: ModelLike | Study,
    other: ModelLike | None = None,
    *,
    level: Level = Level.DISABLE_ALL,
    tolerance: float | None = None,
    save_to: Path | None = None,
) -> Agreement:
    """Run `other` on every trial of `source`, and compare their answers.

    Args:
        source: The model to search, or a study of it, whose inputs are then used.
        other: A model with the same inputs and outputs, though its floats may be of another
            type. Without one, `source` at `level` is compared with itself unoptimised.
        level: The level at which both are opened.
        tolerance: A share of each output's magnitude, in place of the one that its type gets.
        save_to: Where to keep the optimised file of `other`. Its graph is read only then.
    """
    study = as_study(source)
    model = study.model if other is None else load(other)
    check_interfaces(study.model, model)
    if tolerance is None:
        both = (distance.tolerance_for(each.outline) for each in (study.model, model))
        precision = max(both, key=lambda each: each.relative)
    elif 0 <= tolerance < math.inf:
        precision = Tolerance(tolerance, note("other_tolerance", tolerance=f"{tolerance:g}"))
    else:
        raise LabkitError(f"The tolerance cannot be {tolerance}; give a number from 0 up.")
    baseline = replace(study.baseline, precision=precision, fixed=tolerance is not None)
    if other is None:
        return _agreement(baseline, study.results(level), study.at(level))
    answers = zip(baseline.trials, study.answers(level), strict=True)
    baseline = replace(baseline, trials=[replace(trial, outputs=got) for trial, got in answers])
    baseline = baseline.usable_by(model)
    types = {value.name: value.type for value in model.outline.graph.input}
    feeds = [
        {name: fit(name, value, types[name]) for name, value in each.items() if name in types}
        for each in baseline.feeds
    ]
    found = evaluate(model, level, feeds=feeds, save=save_to is not None, save_to=save_to)
    return _agreement(baseline, found.outcome, found.snapshot)


def _agreement(
    baseline: Baseline, results: Results | SessionError, snapshot: Snapshot
) -> Agreement:
    decision = decide(baseline, results)
    index, error, finding = decision.trial or 0, decision.error, decision.finding
    got = results if isinstance(results, SessionError) else results[index]
    return Agreement(
        decision.verdict,
        reason_for(decision, baseline),
        finding.gap,
        finding.tolerance,
        index,
        baseline.feeds[index],
        baseline.answers[index],
        None if isinstance(got, SessionError) else got,
        baseline,
        snapshot,
        error.cause if error else None,
    )


def reason_for(decision: Decision, baseline: Baseline) -> Note:
    """A decision in one sentence, which names no level."""
    gap = decision.finding.gap
    if decision.error:
        return note("other_fails", error=decision.error.cause)
    if decision.faultless:
        return decision.doubt or note("other_agrees", sets=plural(len(baseline.trials), "set"))
    if gap.shapes:
        return note("other_reshapes", output=gap.output, before=gap.shapes[0], after=gap.shapes[1])
    if math.isinf(gap.difference):
        return note("other_mismatches", output=gap.output)
    sizes = {"difference": f"{gap.difference:.3g}", "magnitude": f"{gap.magnitude:.3g}"}
    return note("other_differs", output=gap.output, **sizes)


def check_interfaces(source: Model, other: Model) -> None:
    """Raise an error unless both models can take the same inputs, and their outputs pair up."""
    advice = "compare two versions of one model"
    for role, ours, theirs in (
        ("input", _input_types(source), _input_types(other)),
        ("output", _output_types(source), _output_types(other)),
    ):
        if unpaired := sorted(ours.keys() ^ theirs.keys()):
            has, lacks = (source, other) if unpaired[0] in ours else (other, source)
            raise LabkitError(
                f"{has.name} has the {role} {unpaired[0]} and {lacks.name} does not; {advice}."
            )
        for name in ours:
            if not _compatible(ours[name], theirs[name]):
                raise LabkitError(
                    f"The {role} {name} is {_describe_type(ours[name])} in {source.name} and "
                    f"{_describe_type(theirs[name])} in {other.name}; {advice}."
                )


def _input_types(model: Model) -> dict[str, onnx.TypeProto]:
    return {v.name: v.type for v in model.outline.graph.input if v.name in model.graph.inputs}


def _output_types(model: Model) -> dict[str, onnx.TypeProto]:
    return {value.name: value.type for value in model.outline.graph.output}


def _compatible(one: onnx.TypeProto, two: onnx.TypeProto) -> bool:
    """Whether the element types are alike, and the shapes match wherever both give a size."""
    a, b = TensorType.of(one), TensorType.of(two)
    if one.WhichOneof("value") != two.WhichOneof("value") or _family(a) != _family(b):
        return False
    if a.shape is None or b.shape is None:
        return True
    return len(a.shape) == len(b.shape) and all(
        x == y or not all(isinstance(size, int) and size > 0 for size in (x, y))
        for x, y in zip(a.shape, b.shape, strict=True)
    )


def _family(tensor: TensorType) -> int | str:
    """Floats of any width can be compared, and so can the two integer types of indices."""
    if tensor.element in distance.PRECISIONS:
        return "float"
    is_index = tensor.element in (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
    return "index" if is_index else tensor.element


def _describe_type(declared: onnx.TypeProto) -> str:
    tensor, container = TensorType.of(declared), str(declared.WhichOneof("value"))
    if container != "tensor_type":
        return f"a {container.removesuffix('_type')} of {tensor.element_name}"
    return str(tensor) if tensor.axes else f"{tensor}[]"
