"""Lab 5: why parts of a model fall back from an accelerator to the CPU, and five fixes."""

from pathlib import Path

from labkit.backends.webgpu import WEBGPU
from labkit.course import Exercise, Lab, builds_on

from . import models
from .checks import fixes, functions, sessions
from .figures import on_webgpu, prove, show, survey
from .models.quantising import quantised
from .models.running import feeds
from .predictions import PREDICTIONS

__all__ = ["LAB", "feeds", "models", "on_webgpu", "prove", "quantised", "show", "survey"]

SPLIT = Exercise("split", ("split",), fixes.split)
FITS = Exercise("fits", ("fits",), functions.fits)
NARROW = Exercise("narrow", ("narrow",), builds_on(fixes.narrow, FITS))
ACTIVATIONS = Exercise("activations", ("replace_activations",), fixes.activations)
MERGE_AXES = Exercise("merge_axes", ("merge_axes",), functions.merge_axes)
LOWER_RANKS = Exercise("lower_ranks", ("lower_ranks",), builds_on(fixes.lower_ranks, MERGE_AXES))
UNROLL = Exercise("unroll", ("unroll",), fixes.unroll)
SELECT = Exercise("select", ("select",), fixes.select)
FIXES = (SPLIT, NARROW, ACTIVATIONS, LOWER_RANKS, UNROLL, SELECT)

LAB = Lab(
    Path(__file__).parent,
    [
        SPLIT,
        FITS,
        NARROW,
        ACTIVATIONS,
        Exercise("drift", ("drift",), functions.drift),
        MERGE_AXES,
        LOWER_RANKS,
        UNROLL,
        SELECT,
        Exercise("profile", ("profile",), sessions.profile, (WEBGPU,)),
        Exercise("strict", ("open_strictly",), sessions.strict, (WEBGPU,)),
        Exercise("repair", ("repair",), builds_on(fixes.repair, *FIXES)),
    ],
    PREDICTIONS,
)
