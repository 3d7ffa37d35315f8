"""Whether two models give the same answers, on every input that the search finds."""

import math
from dataclasses import dataclass, field, replace

import onnx

from labkit.errors import LabkitError
from labkit.measure.inputs.spec import fit, tensor_type
from labkit.measure.levels import Level
from labkit.measure.model import Model, ModelLike, load
from labkit.measure.notes import Note, note
from labkit.measure.sessions.evaluation import evaluate
from labkit.measure.sessions.runtime import Feeds, SessionError
from labkit.measure.study import Study, as_study
from labkit.measure.verdict import distance
from labkit.measure.verdict.baseline import Baseline, Results
from labkit.measure.verdict.distance import Gap, Outputs, Tolerance
from labkit.measure.verdict.equality import Verdict, first_error
from labkit.text import plural


@dataclass(frozen=True, eq=False)
class Agreement:
    """`trial` is the set of inputs that differs or fails, or else the first.

    `feeds` are those inputs, and `expected` and `got` the two models' outputs on them. `error`
    is the runtime's message if the second model failed, and `got` is then None.
    """

    verdict: Verdict
    reason: Note
    gap: Gap
    tolerance: Tolerance
    trial: int
    feeds: Feeds = field(repr=False)
    expected: Outputs = field(repr=False)
    got: Outputs | None = field(repr=False)
    error: str | None = None

    @property
    def agrees(self) -> bool:
        """Whether everything ran and nothing moved. This can be true of a random model too."""
        return self.verdict != "different" and self.error is None


def agreement(
    source: ModelLike | Study,
    other: ModelLike | None = None,
    *,
    level: Level = Level.DISABLE_ALL,
    tolerance: float | None = None,
) -> Agreement:
    """Run `other` on every trial of `source`, and compare their answers.

    Args:
        source: The model to search, or a study of it, whose inputs are then used.
        other: A model with the same inputs and outputs, though its floats may be of another
            type. Without one, `source` at `level` is compared with itself unoptimised.
        level: The level at which both are opened.
        tolerance: A share of each output's magnitude, in place of the one that its type gets.
    """
    study = as_study(source)
    model = study.model if other is None else load(other)
    _check_ends(study.model, model)
    if tolerance is None:
        both = (distance.tolerance_for(each.outline) for each in (study.model, model))
        precision = max(both, key=lambda each: each.relative)
    elif 0 <= tolerance < math.inf:
        precision = Tolerance(tolerance, note("other_tolerance", tolerance=f"{tolerance:g}"))
    else:
        raise LabkitError(f"The tolerance cannot be {tolerance}; give a number from 0 up.")
    baseline = replace(study.baseline, precision=precision, fixed=tolerance is not None)
    if other is None:
        return weigh_results(baseline, study.results(level))
    answers = zip(baseline.trials, study.answers(level), strict=True)
    baseline = replace(baseline, trials=[replace(trial, outputs=got) for trial, got in answers])
    types = {value.name: value.type for value in model.outline.graph.input}
    feeds = [
        {name: fit(name, value, types[name]) for name, value in each.items() if name in types}
        for each in baseline.feeds
    ]
    ran = evaluate(model, level, feeds=feeds, save=False)
    refused = ran.snapshot.result
    return weigh_results(baseline, refused if isinstance(refused, SessionError) else ran.results)


def weigh_results(baseline: Baseline, results: Results | SessionError) -> Agreement:
    """The verdict on one session's results, or on its refusal to load."""
    ran = [] if isinstance(results, SessionError) else results
    finding = baseline.examine(ran)
    gap, index, error = finding.gap, finding.trial, None
    verdict: Verdict = "undecided"
    if finding.differs:
        verdict, reason = "different", _difference(gap)
    elif failure := first_error(results):
        index, error = failure[0] or 0, failure[1].cause
        reason = note("other_fails", error=error)
    elif doubt := baseline.doubt(finding.tolerance):
        reason = doubt
    else:
        verdict = "same"
        reason = note("other_agrees", sets=plural(len(ran), "set"))
    trial, got = baseline.trials[index], None if error else ran[index]
    assert not isinstance(got, SessionError)
    return Agreement(
        verdict, reason, gap, finding.tolerance, index, trial.feeds, trial.outputs, got, error
    )


def _difference(gap: Gap) -> Note:
    if gap.shapes:
        return note("other_reshapes", output=gap.output, before=gap.shapes[0], after=gap.shapes[1])
    if math.isinf(gap.difference):
        return note("other_mismatches", output=gap.output)
    sizes = {"difference": f"{gap.difference:.3g}", "magnitude": f"{gap.magnitude:.3g}"}
    return note("other_differs", output=gap.output, **sizes)


def _check_ends(source: Model, other: Model) -> None:
    """Refuse two models that cannot be given the same inputs, or whose outputs do not pair."""
    advice = "compare two versions of one model"
    for end, ours, theirs in (
        ("input", _ends(source, inputs=True), _ends(other, inputs=True)),
        ("output", _ends(source, inputs=False), _ends(other, inputs=False)),
    ):
        if lone := sorted(ours.keys() ^ theirs.keys()):
            has, lacks = (source, other) if lone[0] in ours else (other, source)
            raise LabkitError(
                f"{has.name} has the {end} {lone[0]} and {lacks.name} does not; {advice}."
            )
        for name in ours:
            if not _correspond(ours[name], theirs[name]):
                raise LabkitError(
                    f"The {end} {name} is {_spelt(ours[name])} in {source.name} and "
                    f"{_spelt(theirs[name])} in {other.name}; {advice}."
                )


def _ends(model: Model, inputs: bool) -> dict[str, onnx.TypeProto]:
    graph = model.outline.graph
    if inputs:
        return {value.name: value.type for value in graph.input if value.name in model.graph.inputs}
    return {value.name: value.type for value in graph.output}


def _correspond(one: onnx.TypeProto, two: onnx.TypeProto) -> bool:
    if one.WhichOneof("value") != two.WhichOneof("value"):
        return False
    a, b = tensor_type(one), tensor_type(two)
    if _family(a.elem_type) != _family(b.elem_type):
        return False
    if not (a.HasField("shape") and b.HasField("shape")):
        return True
    return len(a.shape.dim) == len(b.shape.dim) and all(
        x.dim_value == y.dim_value or min(x.dim_value, y.dim_value) <= 0
        for x, y in zip(a.shape.dim, b.shape.dim, strict=True)
    )


def _family(element: int) -> object:
    """Floats of any width correspond, and so do the two integer types of indices."""
    if element in distance.PRECISIONS:
        return "float"
    return "index" if element in (onnx.TensorProto.INT32, onnx.TensorProto.INT64) else element


def _spelt(kind: onnx.TypeProto) -> str:
    tensor = tensor_type(kind)
    element = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    sizes = ", ".join(str(dim.dim_value or dim.dim_param or "?") for dim in tensor.shape.dim)
    wrapper = str(kind.WhichOneof("value")).removesuffix("_type")
    return f"{element}[{sizes}]" if wrapper == "tensor" else f"a {wrapper} of {element}"
