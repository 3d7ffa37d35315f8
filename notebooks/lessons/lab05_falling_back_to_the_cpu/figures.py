"""What the notebook shows: a model's split, and the proof that a fix worked."""

import math
import tempfile
from collections.abc import Callable
from contextlib import chdir
from typing import Any

import onnx

from labkit.backends import webgpu
from labkit.backends.placement import Placement
from labkit.backends.targets import place
from labkit.course import Card, InputError, Table, for_show, not_run, plural, tally
from labkit.course.result import MARKS
from labkit.measure.model import ModelLike
from labkit.measure.sessions.runtime import captured_log
from labkit.views.graph.placement import picture
from labkit.views.static_image import ImageAndTable

from .models import running

TARGETS = ("nnapi", "coreml", "webgpu")


def _is_unavailable(target: str) -> bool:
    return target == "webgpu" and not webgpu.WEBGPU.present()


@for_show
def show(model: ModelLike, target: str = "nnapi", **options: Any) -> ImageAndTable | Card:
    """The picture and the table of one placement. `options` are `level` and `dims`."""
    if _is_unavailable(target):
        return not_run(webgpu.WEBGPU)
    found = place(model, target, **options)
    return ImageAndTable(picture(found), found)


@for_show
def survey(*models: onnx.ModelProto) -> Table:
    """Each model on each target."""
    names = [model.graph.name for model in models]
    if len(set(names)) < len(names):  # a fix keeps its original's name
        names = [f"{number}. {name}" for number, name in enumerate(names, 1)]
    return _survey(dict(zip(names, models, strict=True)), "")


def _survey(models: dict[str, onnx.ModelProto], title: str) -> Table:
    rows, notes = [], []
    for target in TARGETS:
        if _is_unavailable(target):
            rows.append([target, *["not run"] * len(models)])
            notes.append(webgpu.WEBGPU.sentence)
            continue
        found = [place(model, target) for model in models.values()]
        rows.append([target, *map(_cell, found)])
        notes.append(f"{target} is {found[0].backend}.")
    return Table(["Target", *models], rows, title, [" ".join(notes)])


def _cell(found: Placement) -> str:
    partitions = plural(len(found.partitions), "partition")
    return f"{partitions}; on the CPU: {tally(found.on_cpu)}" if found.left else partitions


@for_show
def prove(before: onnx.ModelProto, after: object, target: str) -> ImageAndTable | Table | Card:
    """One of the lab's models beside its fix: a model, or a pair `network, post`."""
    if isinstance(after, Card):  # from `lab.run`, for an answer that is not written yet
        return after
    stages: list[Any] = list(after) if isinstance(after, tuple | list) else [after]
    if not stages or not all(isinstance(stage, onnx.ModelProto) for stage in stages):
        returned = " and ".join(type(stage).__name__ for stage in stages) or "nothing"
        return _error_card(
            f"Your function returned {returned}, and not a model or a pair of models."
        )
    try:
        inputs = running.trial_feeds(before)
        gap = running.gap(
            running.run_stages([before], inputs), running.run_stages(stages, inputs)
        ).relative
        table = _survey({"Before": before, "After": stages[0]}, _describe_gap(gap, len(inputs)))
        if _is_unavailable(target):
            return table
        pair = place(before, target), place(stages[0], target)
    except InputError as error:
        return _error_card(f"Your model does not run: {getattr(error, 'cause', error)}")
    return ImageAndTable(picture(*pair, titles=("Before", "After")), table)


def _error_card(why: str) -> Card:
    return Card("Nothing to show yet", (why,), MARKS["wrong"][1])


def _describe_gap(gap: float, trials: int) -> str:
    start = f"On {plural(trials, 'set')} of inputs the answers"
    if math.isinf(gap):
        return f"{start} differ: in their shape, or by a NaN or an infinity."
    if gap == 0:
        return f"{start} are identical."
    return f"{start} differ by at most {gap:.1e} of the largest output."


def on_webgpu(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` with the provider registered, quietly, and in a scratch folder."""
    if _is_unavailable("webgpu"):
        return not_run(webgpu.WEBGPU)
    webgpu.enable()
    with (
        tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder,
        chdir(folder),
        captured_log(),
    ):
        return function(*args)
