"""What the notebook measures and shows. Without LiteRT each says "Not run" and how to get it."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from labkit.backends import litert, vela
from labkit.backends.placement import Placement
from labkit.course import Card, LabkitError, StaticImage, Table, for_show, result
from labkit.progress import working
from labkit.timing.timer import Timing, duration, race, stopwatch, thread_clock
from labkit.views.graph.placement import picture
from labkit.views.static_image import ImageAndTable

from ..models import MODELS, pictures, running, sample_images
from ..models.tflite_writer import Array
from .plots import bars, over_time

P = ParamSpec("P")
T = TypeVar("T")

STATES = {"XNNPACK off": False, "XNNPACK on": True}
BUILDS = ("float32", "float16", "int8")
MAX_BOXES = 11  # in a longer chain, neighbouring operators share a box, to fit a screen


@dataclass(frozen=True, repr=False)
class RaceResult(ImageAndTable):
    timing: Timing


@dataclass(frozen=True, repr=False)
class LoadResult(ImageAndTable):
    """For each setting, the milliseconds of every run, and the share of the core it had."""

    traces: Mapping[str, Sequence[float]]
    had_core: Mapping[str, float]


def not_run(target: str = "xnnpack") -> Card | None:
    """A card that names every missing package, or None after starting LiteRT quietly."""
    needs = [litert.LITERT, vela.VELA] if target == "vela" else [litert.LITERT]
    match [need for need in needs if not need.present()]:
        case [need]:
            return result.not_run(need)
        case [first, second]:
            both = replace(first, requirements=first.requirements + second.requirements)
            lacking = f"This needs {first.name} and {second.name}, which are not installed"
            return replace(result.not_run(both), lines=(f"{lacking}; to get both, {both.fix}.",))
    running.silence_startup(MODELS["convolutions"])
    return None


def _if_installed(experiment: Callable[P, T]) -> Callable[P, T | Card]:
    @wraps(experiment)
    def guarded(*args: P.args, **options: P.kwargs) -> T | Card:
        return not_run() or experiment(*args, **options)

    return guarded


def placed(model: str, target: str = "xnnpack") -> Placement:
    """The placement of one of `MODELS`, by its name, or of any .tflite file, by its path."""
    if model in MODELS and target == "xnnpack":
        return litert.place_trusted(Path(MODELS[model]))
    return litert.place(Path(MODELS.get(model, model)), target)


@for_show
def show_placement(*models: str, target: str = "xnnpack") -> StaticImage | Card:
    """Draw where `target` puts each model's operators. A model is a name in `MODELS`, or a path."""
    if missing := not_run(target):
        return missing
    found = [placed(model, target) for model in models]
    return picture(*found, titles=[Path(model).stem for model in models], limit=MAX_BOXES)


def _warm_job(model: str, xnnpack: bool = True) -> running.Job:
    """A function that runs the model once, on an input that is already of the right type."""
    interpreter = running.open_model(MODELS[model], xnnpack)
    entry = interpreter.get_input_details()[0]
    (image,) = pictures(np.random.default_rng(0), entry["shape"], 1)
    return partial(running.infer, interpreter, running.as_input(interpreter, image))


def _milliseconds(timing: Timing, names: Sequence[str]) -> list[float]:
    return [timing.median(name) * 1000 for name in names]


@for_show
@_if_installed
def time_starts(
    cold_and_warm: Callable[[str, bool, Array], Sequence[running.Job]] | None = None,
    seconds: float = 3,
) -> RaceResult:
    """Race cold and warm runs, XNNPACK off and on, made by `cold_and_warm` or else by ours."""
    make, (image,) = cold_and_warm or running.cold_and_warm, sample_images(1)
    pairs = {state: make(MODELS["float32"], on, image) for state, on in STATES.items()}
    jobs = {f"warm, {state}": warm for state, (_, warm) in pairs.items()}
    timing = race(
        jobs | {f"cold, {state}": cold for state, (cold, _) in pairs.items()},
        seconds,
        thread_clock(),
    )
    names = list(timing.rounds)
    panels = {"Time, ms": _milliseconds(timing, names)}
    alt = "Warm and cold times with XNNPACK off and on."
    return RaceResult(bars(names, panels, alt), timing.table(), timing)


def _trace(name: str, job: running.Job, seconds: float) -> list[float]:
    """The milliseconds of each run, back to back. Unlike a race, this lets heat build up."""
    if not 0 < seconds < np.inf:
        raise LabkitError(f"A load cannot last {seconds} seconds; give a number above 0.")
    watch, times, spent = stopwatch(job), list[float](), 0.0
    watch(3)
    with working(f"Running {name}"):
        while spent < seconds or len(times) < 40:
            with working(f"Running {name}, {spent:.0f} of {seconds:g} seconds"):
                block = watch(20)
            spent += sum(block)
            times += [taken * 1000 for taken in block]
    return times


def drift(times: Sequence[float]) -> tuple[float, float]:
    """The median of the first fifth of the runs, and of the last."""
    first, *_, last = np.array_split(np.asarray(times), 5)
    return float(np.median(first)), float(np.median(last))


@for_show
@_if_installed
def sustain(seconds: float = 4) -> LoadResult:
    """Run the float32 model without a pause for `seconds`, with XNNPACK off and then on."""
    traces, had_core, rows = {}, {}, []
    for state, xnnpack in STATES.items():
        job = _warm_job("float32", xnnpack)
        started, worked = time.perf_counter(), time.thread_time()
        times = traces[state] = _trace(state, job, seconds)
        # CPU time over wall time stays near 1 under throttling, but falls if the core is shared.
        ours = min((time.thread_time() - worked) / (time.perf_counter() - started), 1)
        had_core[state] = ours
        figures = [duration(ms / 1000) for ms in (*drift(times), np.percentile(times, 95))]
        rows.append((state, f"{len(times):,}", *figures, f"{ours:.0%}"))
    header = ["", "Runs", "First fifth", "Last fifth", "95th percentile", "Had the core"]
    return LoadResult(over_time(traces), Table(header, rows), traces, had_core)


def _placement_cells(model: str) -> tuple[str, int]:
    found = placed(model)
    counted = f"{len(found.taken)} of {len(found.graph.nodes)}"
    return f"{counted} ({found.share:.0%})", len(found.partitions)


@for_show
@_if_installed
def compare_splits(seconds: float = 2) -> RaceResult:
    """Race the two models with the same share, and their convolutions alone."""
    names = ["together", "scattered", "convolutions"]
    timing = race({name: _warm_job(name) for name in names}, seconds, thread_clock())
    crossing = [sum(c.type.bytes or 0 for c in placed(name).crossings) for name in names]
    rows = [
        (name, *_placement_cells(name), f"{size:,}", *timed)
        for name, size, (_, *timed) in zip(names, crossing, timing.table().rows, strict=True)
    ]
    header = ["Model", "Delegated", "Partitions", "Bytes crossing", *timing.table().header[1:]]
    panels = {
        "Crossing, kB": [n / 1000 for n in crossing],
        "Time, ms": _milliseconds(timing, names),
    }
    alt = "Bytes that cross, and time, for the three models."
    return RaceResult(
        bars(names, panels, alt), Table(header, rows, notes=timing.table().notes), timing
    )


def _error(model: str, xnnpack: bool = True) -> float:
    def answers(interpreter: Any) -> list[Array]:
        return [running.infer_any(interpreter, image) for image in sample_images()]

    expected = answers(running.open_model(MODELS["float32"], xnnpack=False))
    return running.relative_error(expected, answers(running.open_model(MODELS[model], xnnpack)))


@for_show
@_if_installed
def compare_builds(seconds: float = 2) -> RaceResult:
    """Size, error, time and delegation of the float32, float16 and int8 builds."""
    timing = race({name: _warm_job(name) for name in BUILDS}, seconds, thread_clock())
    sizes = [Path(MODELS[name]).stat().st_size for name in BUILDS]
    errors = [_error(name) for name in BUILDS]
    rows = [
        (name, f"{size:,}", f"{error:.3%}", *_placement_cells(name), *timed[1:])
        for name, size, error, timed in zip(BUILDS, sizes, errors, timing.table().rows, strict=True)
    ]
    header = ["Build", "Bytes", "Error", "Delegated", "Partitions", *timing.table().header[1:]]
    panels = {
        "Size, kB": [size / 1000 for size in sizes],
        "Error, %": [round(error * 100, 3) for error in errors],
        "Time, ms": _milliseconds(timing, BUILDS),
    }
    alt = "Size, error and time of the three builds."
    return RaceResult(
        bars(BUILDS, panels, alt), Table(header, rows, notes=timing.table().notes), timing
    )


@for_show
@_if_installed
def measure_options(seconds: float = 1) -> list[dict[str, Any]]:
    """What can run here, simplest first: a name, each run's `ms` under load, and the `error`."""
    options = {
        "built-in kernels, float32": ("float32", False),
        "XNNPACK, float32": ("float32", True),
        "XNNPACK, int8": ("int8", True),
    }
    return [
        {"name": name, "ms": _trace(name, _warm_job(*setting), seconds), "error": _error(*setting)}
        for name, setting in options.items()
    ]
