"""Lab 2: passes, an honest verdict and a file that is safe to ship, for any model."""

from pathlib import Path

from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab02_your_own_model import checks, discoveries
from labkit.labs.lab02_your_own_model.discoveries import example, own_model, saved_elsewhere

__all__ = ["LAB", "example", "own_model", "saved_elsewhere"]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("feeds", ("make_feeds",), checks.feeds),
        Exercise("without", ("nodes_without",), checks.without),
        Exercise("gap", ("relative_gap",), checks.gap),
        Exercise("culprit", ("find_culprit",), checks.culprit),
        Exercise("tied", ("is_tied",), checks.tied),
        Exercise("imports", ("drop_unused_imports",), checks.imports),
        Exercise("ship", ("ship",), checks.ship),
    ],
    {
        "zero_mask": discoveries.zero_mask,
        "misspelt": discoveries.misspelt,
        "quantised": discoveries.quantised,
        "other_cpu": discoveries.other_cpu,
    },
)
