"""Lab 2: passes, an honest verdict and a file that is safe to ship, for any model."""

from pathlib import Path

from labkit.course.exercise import Exercise
from labkit.course.lab import Lab
from labkit.labs.lab02_your_own_model.checks import answers, files
from labkit.labs.lab02_your_own_model.figures import own_model, saved_elsewhere
from labkit.labs.lab02_your_own_model.models import example
from labkit.labs.lab02_your_own_model.predictions import PREDICTIONS

__all__ = ["LAB", "example", "own_model", "saved_elsewhere"]

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("feeds", ("make_feeds",), answers.feeds),
        Exercise("without", ("nodes_without",), answers.without),
        Exercise("gap", ("relative_gap",), answers.gap),
        Exercise("culprit", ("find_culprit",), answers.culprit),
        Exercise("tied", ("domains_in", "is_tied"), files.tied),
        Exercise("imports", ("drop_unused_imports",), files.imports),
        Exercise("ship", ("ship",), files.ship),
    ],
    PREDICTIONS,
)
