"""Lab 5: why parts of a model fall back from an accelerator to the CPU, and five fixes."""

from pathlib import Path

from labkit.backends.webgpu import WEBGPU
from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab05_falling_back_to_the_cpu import helpers, models, patterns, sessions
from labkit.labs.lab05_falling_back_to_the_cpu.predictions import PREDICTIONS
from labkit.labs.lab05_falling_back_to_the_cpu.proof import feeds
from labkit.labs.lab05_falling_back_to_the_cpu.quantising import quantised
from labkit.labs.lab05_falling_back_to_the_cpu.showing import on_webgpu, prove, show, survey

__all__ = ["LAB", "feeds", "models", "on_webgpu", "prove", "quantised", "show", "survey"]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("split", ("split",), patterns.split),
        Exercise("fits", ("fits",), helpers.fits),
        Exercise("narrow", ("narrow",), patterns.narrow, (WEBGPU,)),
        Exercise("activations", ("replace_activations",), patterns.activations),
        Exercise("drift", ("drift",), helpers.drift),
        Exercise("merge_axes", ("merge_axes",), helpers.merge_axes),
        Exercise("lower_ranks", ("lower_ranks",), patterns.lower_ranks),
        Exercise("unroll", ("unroll",), patterns.unroll),
        Exercise("select", ("select",), patterns.select),
        Exercise("profile", ("profile",), sessions.profile, (WEBGPU,)),
        Exercise("strict", ("open_strictly",), sessions.strict, (WEBGPU,)),
        Exercise("repair", ("repair",), patterns.repair),
    ],
    PREDICTIONS,
)
