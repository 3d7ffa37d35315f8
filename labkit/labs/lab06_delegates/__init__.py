"""Lab 6: what a LiteRT delegate takes, what it gains, and how to choose and load one."""

from pathlib import Path

from labkit.backends.litert import LITERT
from labkit.backends.vela import VELA
from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab06_delegates.checks import builds, deciding, placing, starting
from labkit.labs.lab06_delegates.figures.experiments import (
    compare_builds,
    compare_splits,
    measure_options,
    not_run,
    show_placement,
    sustain,
    time_starts,
)
from labkit.labs.lab06_delegates.models import MODELS, sample_images
from labkit.labs.lab06_delegates.predictions import PREDICTIONS
from labkit.timing.timer import race

__all__ = [
    "LAB",
    "MODELS",
    "compare_builds",
    "compare_splits",
    "measure_options",
    "not_run",
    "race",
    "sample_images",
    "show_placement",
    "sustain",
    "time_starts",
]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("interpreter", ("open_model", "infer"), starting.check_interpreter, (LITERT,)),
        Exercise("starts", ("cold_and_warm",), starting.check_starts, (LITERT,)),
        Exercise(
            "delegation", ("running_nodes", "delegation"), placing.check_delegation, (LITERT,)
        ),
        Exercise("crossing", ("crossing_bytes",), placing.check_crossing, (LITERT,)),
        Exercise("int8", ("infer_any",), builds.check_int8, (LITERT,)),
        Exercise("assess", ("assess",), builds.check_assess, (LITERT,)),
        Exercise("vela", ("left_by_vela",), placing.check_vela, (LITERT, VELA), seconds=90),
        Exercise("loader", ("load_first",), deciding.check_loader, (LITERT,)),
        Exercise("budget", ("choose",), deciding.check_budget),
    ],
    PREDICTIONS,
)
