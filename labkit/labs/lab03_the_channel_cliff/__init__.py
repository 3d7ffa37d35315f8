"""Lab 3: why one more channel can cost far more than its arithmetic."""

from pathlib import Path

from labkit.backends.web import WEB
from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab03_the_channel_cliff import graph_checks, rule_checks, timer_checks
from labkit.labs.lab03_the_channel_cliff.evidence import Evidence
from labkit.labs.lab03_the_channel_cliff.figures import (
    show_drift,
    show_graphs,
    show_probe,
    show_profile,
    show_targets,
)
from labkit.labs.lab03_the_channel_cliff.networks import cnn, layers
from labkit.labs.lab03_the_channel_cliff.predictions import PREDICTIONS
from labkit.labs.lab03_the_channel_cliff.sweep import show_sweep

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

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("macs", ("count_macs",), graph_checks.macs),
        Exercise("session", ("one_thread_session",), timer_checks.session),
        Exercise("timer", ("time_rounds",), timer_checks.timer),
        Exercise("interval", ("ratio_interval",), timer_checks.interval),
        Exercise("saved", ("saved_graph",), graph_checks.saved),
        Exercise("layouts", ("count_layouts",), graph_checks.layouts),
        Exercise("profile", ("profile", "time_by_operator"), graph_checks.profile),
        Exercise("rule", ("stays_blocked",), rule_checks.blocked),
        Exercise("width", ("plain_layers", "better_width"), rule_checks.width),
        Exercise("web", ("save_for_web",), graph_checks.web, needs=(WEB,)),
    ],
    PREDICTIONS,
)
