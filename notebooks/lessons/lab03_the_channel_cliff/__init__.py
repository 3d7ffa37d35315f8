"""Lab 3: why one more channel can cost far more than its arithmetic."""

from pathlib import Path

from labkit.backends.web import WEB
from labkit.course import Exercise, Lab, builds_on

from .checks import blocking, graphs, timing
from .figures.evidence import Evidence
from .figures.stills import (
    show_drift,
    show_graphs,
    show_probe,
    show_profile,
    show_targets,
)
from .figures.sweep import show_sweep
from .models.networks import cnn, layers
from .predictions import PREDICTIONS

__all__ = [
    "Evidence",
    "cnn",
    "layers",
    "show_drift",
    "show_graphs",
    "show_probe",
    "show_profile",
    "show_sweep",
    "show_targets",
]

RULE = Exercise("rule", ("stays_blocked",), blocking.blocked)

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("macs", ("count_macs",), graphs.macs),
        Exercise("session", ("one_thread_session",), timing.session),
        Exercise("timer", ("time_rounds",), timing.timer),
        Exercise("interval", ("ratio_interval",), timing.interval),
        Exercise("saved", ("saved_graph",), graphs.saved),
        Exercise("layouts", ("count_layouts",), graphs.layouts),
        Exercise("profile", ("profile", "time_by_operator"), graphs.profile),
        RULE,
        Exercise("width", ("plain_layers", "better_width"), builds_on(blocking.width, RULE)),
        Exercise("web", ("save_for_web",), graphs.web, needs=(WEB,)),
    ],
    PREDICTIONS,
)
