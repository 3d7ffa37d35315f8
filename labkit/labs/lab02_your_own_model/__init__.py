"""Lab 2: passes, an honest verdict and a file that is safe to ship, for any model."""

from pathlib import Path

from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab02_your_own_model import answer_checks, discoveries, file_checks
from labkit.labs.lab02_your_own_model.discoveries import saved_elsewhere
from labkit.labs.lab02_your_own_model.examples import example, own_model

__all__ = ["LAB", "example", "own_model", "saved_elsewhere"]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("feeds", ("make_feeds",), answer_checks.feeds),
        Exercise("without", ("nodes_without",), answer_checks.without),
        Exercise("gap", ("relative_gap",), answer_checks.gap),
        Exercise("culprit", ("find_culprit",), answer_checks.culprit),
        Exercise("tied", ("domains_in", "is_tied"), file_checks.tied),
        Exercise("imports", ("drop_unused_imports",), file_checks.imports),
        Exercise("ship", ("ship",), file_checks.ship),
    ],
    {
        "zero_mask": discoveries.zero_mask,
        "misspelt": discoveries.misspelt,
        "quantised": discoveries.quantised,
        "other_cpu": discoveries.other_cpu,
    },
)
