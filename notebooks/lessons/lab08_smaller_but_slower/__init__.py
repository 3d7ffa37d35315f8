"""Lab 8: why a quantised network is no faster, how to repair it, and what the repair costs.

- `models` builds the networks, and has the reference versions that the notebook goes on with.
- `measuring` finds the size, the error and the time of variants of one network.
- `saturation` has the 16-bit arithmetic of some CPUs in numpy, and the kernel to compare it with.
- `figures`, `predictions` and `checks` are what the learner sees of those.
"""

from pathlib import Path

from labkit.course import Exercise, Lab

from .checks import choosing, quantising, saturating, sessions
from .figures import show, show_float_nodes, show_one_sum, show_saturation
from .measuring import measure
from .models import block, images, network, no_warnings, one_conv, quantised, safe_options, unsigned
from .predictions import PREDICTIONS

__all__ = [
    "LAB",
    "block",
    "images",
    "measure",
    "network",
    "no_warnings",
    "one_conv",
    "quantised",
    "safe_options",
    "show",
    "show_float_nodes",
    "show_one_sum",
    "show_saturation",
    "unsigned",
]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("quantise", ("quantise",), quantising.quantise),
        Exercise("floats", ("left_in_float",), quantising.floats),
        sessions.SESSION,
        Exercise("uint8", ("to_uint8",), quantising.uint8),
        sessions.ERROR,
        Exercise("pairs", ("saturating_dot",), saturating.pairs),
        Exercise("safe", ("SAFE_OPTIONS",), saturating.safe),
        Exercise("choose", ("choose",), choosing.choose),
    ],
    PREDICTIONS,
)
