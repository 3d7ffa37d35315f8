"""Lab 1: build a graph, watch ONNX Runtime rewrite it, and write the tool that measures that."""

from pathlib import Path

from labkit.course.exercise import Exercise
from labkit.course.lab import HandIn, Lab
from labkit.labs.lab01_six_nodes_to_two import command_checks, discoveries, probes
from labkit.labs.lab01_six_nodes_to_two.equal_check import equal
from labkit.labs.lab01_six_nodes_to_two.exhibits import (
    example,
    level_toggle,
    rounding_plot,
    runtime_log,
    second_opinions,
    working_graph,
)
from labkit.labs.lab01_six_nodes_to_two.folder import HAND_IN, from_folder
from labkit.labs.lab01_six_nodes_to_two.graph_check import graph
from labkit.labs.lab01_six_nodes_to_two.report_check import report
from labkit.labs.lab01_six_nodes_to_two.submission import hand_in
from labkit.report.wording import HEADINGS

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
        Exercise("nodes", ("nodes", "main"), command_checks.nodes),
        Exercise("optimize", ("optimize", "main"), command_checks.optimize),
        Exercise("levels", ("levels", "main"), command_checks.levels),
        Exercise("fusion", ("fusion", "main"), command_checks.fusion),
        Exercise("equal", ("equal", "main", "TOLERANCE"), equal),
        Exercise("portable", ("portable", "main"), command_checks.portable),
        Exercise("report", ("report_json", "report_markdown", "REASON", "TOLERANCE"), report),
    ],
    predictions={
        "constant": discoveries.constant,
        "top_level": discoveries.top_level,
        "convolutions": discoveries.top_level,
        "bits": discoveries.bits,
        "variants": discoveries.variants,
        "checker": discoveries.checker,
        "elsewhere": discoveries.elsewhere,
    },
    hand_in=HandIn(HAND_IN, from_folder, probes.prepare),
)
