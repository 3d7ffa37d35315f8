"""Lab 7: why a fusion was missed, where two graphs diverge, and which repairs pay."""

from pathlib import Path

from labkit.course import Exercise, Lab

from .checks import breaking, looking, repairing
from .figures import examine, show_gelu, show_norm, show_race
from .models import encoder, feeds_for, four_bit, layer
from .predictions import PREDICTIONS

__all__ = [
    "LAB",
    "encoder",
    "examine",
    "feeds_for",
    "four_bit",
    "layer",
    "show_gelu",
    "show_norm",
    "show_race",
]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("expose", ("expose",), breaking.expose),
        Exercise("reader", ("add_peak",), breaking.reader),
        Exercise("sabotage", ("sabotage",), breaking.sabotage),
        Exercise("norm", ("repair_norms",), repairing.NORM.check),
        Exercise("gelu", ("repair_gelus",), repairing.GELU.check),
        Exercise("tensors", ("tensors",), looking.tensors),
        Exercise("parting", ("first_to_part",), looking.parting),
        Exercise("share", ("share_in",), looking.share),
    ],
    PREDICTIONS,
)
