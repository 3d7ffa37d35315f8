"""Lab 1: build a graph, watch ONNX Runtime rewrite it, and write the tool that measures that."""

from pathlib import Path

from labkit.course import Exercise, Lab
from labkit.course.lab import HandIn
from labkit.report.wording import HEADINGS

from .checks import commands, probes
from .checks.equal import equal
from .checks.graph import graph
from .checks.report import report
from .figures import (
    example,
    level_toggle,
    rounding_plot,
    runtime_log,
    second_opinions,
    working_graph,
)
from .handin.folder import HAND_IN, from_folder
from .handin.submission import hand_in
from .predictions import PREDICTIONS

__all__ = [
    "HAND_IN",
    "HEADINGS",
    "LAB",
    "example",
    "from_folder",
    "hand_in",
    "level_toggle",
    "rounding_plot",
    "runtime_log",
    "second_opinions",
    "working_graph",
]

LAB = Lab(
    Path(__file__).parent,
    exercises=[
        Exercise("graph", ("build_graph",), graph),
        Exercise("nodes", ("nodes", "main"), commands.nodes),
        Exercise("optimize", ("optimize", "open_session", "main"), commands.optimize),
        Exercise("levels", ("levels", "model_at", "main"), commands.levels),
        Exercise("fusion", ("fusion", "main"), commands.fusion),
        Exercise("equal", ("equal", "main", "TOLERANCE"), equal),
        Exercise("portable", ("portable", "main"), commands.portable),
        Exercise("report", ("report_json", "report_markdown", "REASON", "TOLERANCE"), report),
    ],
    predictions=PREDICTIONS,
    hand_in=HandIn(HAND_IN, from_folder, probes.prepare),
)
