"""Lab 4: what to do when a model will not export, or will not load."""

from pathlib import Path

from labkit.backends.operators import operators
from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab04_unsupported_operators import custom_checks, export_checks, graph_checks
from labkit.labs.lab04_unsupported_operators.extras import EXTENSIONS, TORCH
from labkit.labs.lab04_unsupported_operators.figures import (
    plot_encoders,
    plot_limiter,
    plot_opset_change,
)
from labkit.labs.lab04_unsupported_operators.graphs import example, replace_nodes
from labkit.labs.lab04_unsupported_operators.predictions import PREDICTIONS
from labkit.labs.lab04_unsupported_operators.trials import try_export

__all__ = [
    "LAB",
    "example",
    "operators",
    "plot_encoders",
    "plot_limiter",
    "plot_opset_change",
    "replace_nodes",
    "try_export",
]

SLOW = 180  # seconds: the first import of PyTorch from a cold disk can take a minute

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("diagnose", ("missing_operators",), graph_checks.diagnose),
        Exercise("compare", ("agreement",), graph_checks.compare),
        Exercise("convert", ("change_opset",), graph_checks.convert),
        Exercise("opset", ("export_at",), export_checks.opset, (TORCH,), SLOW),
        Exercise("either", ("export_either",), export_checks.either, (TORCH,), SLOW),
        Exercise("mish", ("mish_nodes",), graph_checks.mish),
        Exercise("einsum", ("einsum_nodes",), graph_checks.einsum),
        Exercise("branch", ("limit_without_if",), export_checks.branch, (TORCH,), SLOW),
        Exercise("gru", ("encode_unpacked",), export_checks.gru, (TORCH,), SLOW),
        Exercise("split", ("split", "run_in_parts"), custom_checks.split),
        Exercise("local_function", ("snake_function",), custom_checks.local_function),
        Exercise(
            "python_operator",
            ("open_with_python_operator",),
            custom_checks.python_operator,
            (EXTENSIONS,),
            SLOW,
        ),
    ],
    PREDICTIONS,
)
