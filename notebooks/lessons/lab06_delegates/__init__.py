"""Lab 6: what a LiteRT delegate takes, what it gains, and how to choose and load one."""

from pathlib import Path

from labkit.backends.litert import LITERT
from labkit.backends.vela import VELA
from labkit.course import Exercise, Lab, builds_on
from labkit.timing.timer import race

from .checks import builds, deciding, placing, starting
from .figures.experiments import (
    compare_builds,
    compare_splits,
    measure_options,
    not_run,
    show_placement,
    sustain,
    time_starts,
)
from .models import MODELS, sample_images
from .predictions import PREDICTIONS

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

INTERPRETER = Exercise(
    "interpreter", ("open_model", "infer"), starting.check_interpreter, (LITERT,)
)
DELEGATION = Exercise(
    "delegation", ("running_nodes", "delegation"), placing.check_delegation, (LITERT,)
)
INT8 = Exercise("int8", ("infer_any",), builds_on(builds.check_int8, INTERPRETER), (LITERT,))

LAB = Lab(
    Path(__file__).parent,
    [
        INTERPRETER,
        Exercise(
            "starts", ("cold_and_warm",), builds_on(starting.check_starts, INTERPRETER), (LITERT,)
        ),
        DELEGATION,
        Exercise(
            "crossing",
            ("crossing_bytes",),
            builds_on(placing.check_crossing, DELEGATION),
            (LITERT,),
        ),
        INT8,
        Exercise(
            "assess", ("assess",), builds_on(builds.check_assess, INTERPRETER, INT8), (LITERT,)
        ),
        Exercise("vela", ("left_by_vela",), placing.check_vela, (LITERT, VELA), seconds=90),
        Exercise(
            "loader",
            ("load_first",),
            builds_on(deciding.check_loader, INTERPRETER, INT8),
            (LITERT,),
        ),
        Exercise("budget", ("choose",), deciding.check_budget),
    ],
    PREDICTIONS,
)
