"""Lab 5: why parts of a model fall back from an accelerator to the CPU, and five fixes."""

from pathlib import Path

from labkit.backends.webgpu import WEBGPU
from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab05_falling_back_to_the_cpu import models
from labkit.labs.lab05_falling_back_to_the_cpu.checks import fixes, functions, sessions
from labkit.labs.lab05_falling_back_to_the_cpu.figures import on_webgpu, prove, show, survey
from labkit.labs.lab05_falling_back_to_the_cpu.models.quantising import quantised
from labkit.labs.lab05_falling_back_to_the_cpu.models.running import feeds
from labkit.labs.lab05_falling_back_to_the_cpu.predictions import PREDICTIONS

__all__ = ["LAB", "feeds", "models", "on_webgpu", "prove", "quantised", "show", "survey"]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("split", ("split",), fixes.split),
        Exercise("fits", ("fits",), functions.fits),
        Exercise("narrow", ("narrow",), fixes.narrow, (WEBGPU,)),
        Exercise("activations", ("replace_activations",), fixes.activations),
        Exercise("drift", ("drift",), functions.drift),
        Exercise("merge_axes", ("merge_axes",), functions.merge_axes),
        Exercise("lower_ranks", ("lower_ranks",), fixes.lower_ranks),
        Exercise("unroll", ("unroll",), fixes.unroll),
        Exercise("select", ("select",), fixes.select),
        Exercise("profile", ("profile",), sessions.profile, (WEBGPU,)),
        Exercise("strict", ("open_strictly",), sessions.strict, (WEBGPU,)),
        Exercise("repair", ("repair",), fixes.repair),
    ],
    PREDICTIONS,
)
