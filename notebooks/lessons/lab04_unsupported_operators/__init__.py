"""Lab 4: what to do when a model will not export, or will not load."""

from pathlib import Path

from labkit.backends.operators import operators
from labkit.course import Exercise, Lab

from .checks import custom, exporting, rewriting
from .figures import plot_encoders, plot_limiter, plot_opset_change
from .models.extras import EXTENSIONS, TORCH
from .models.graphs import example, replace_nodes
from .models.trials import try_export
from .predictions import PREDICTIONS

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
        Exercise("diagnose", ("missing_operators",), rewriting.diagnose),
        Exercise("compare", ("agreement",), rewriting.compare),
        Exercise("convert", ("change_opset",), rewriting.convert),
        Exercise("opset", ("export_at",), exporting.opset, (TORCH,), SLOW),
        Exercise("either", ("export_either",), exporting.either, (TORCH,), SLOW),
        Exercise("mish", ("mish_nodes",), rewriting.mish),
        Exercise("einsum", ("einsum_nodes",), rewriting.einsum),
        Exercise("branch", ("limit_without_if",), exporting.branch, (TORCH,), SLOW),
        Exercise("gru", ("encode_unpacked",), exporting.gru, (TORCH,), SLOW),
        Exercise("split", ("split", "run_in_parts"), custom.split),
        Exercise("local_function", ("snake_function",), custom.local_function),
        Exercise(
            "python_operator",
            ("open_with_python_operator",),
            custom.python_operator,
            (EXTENSIONS,),
            SLOW,
        ),
    ],
    PREDICTIONS,
)
