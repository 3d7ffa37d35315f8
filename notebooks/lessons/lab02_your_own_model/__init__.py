"""Lab 2: passes, an honest verdict and a file that is safe to ship, for any model."""

from pathlib import Path

from labkit.course import Exercise, Lab, builds_on

from .checks import answers, files
from .figures import in_a_terminal, own_model, saved_elsewhere
from .models import example
from .predictions import PREDICTIONS

__all__ = ["LAB", "example", "in_a_terminal", "own_model", "saved_elsewhere"]

# Later answers call these functions, so a mistake in one of them fails those too.
GAP = Exercise("gap", ("relative_gap",), answers.gap)
TIED = Exercise("tied", ("domains_in", "is_tied"), files.tied)
IMPORTS = Exercise("imports", ("drop_unused_imports",), builds_on(files.imports, TIED))

LAB = Lab(
    Path(__file__).parent,
    [
        Exercise("feeds", ("make_feeds",), answers.feeds),
        Exercise("without", ("nodes_without",), answers.without),
        GAP,
        Exercise("culprit", ("find_culprit",), builds_on(answers.culprit, GAP)),
        TIED,
        IMPORTS,
        Exercise("ship", ("ship",), builds_on(files.ship, GAP, TIED, IMPORTS)),
    ],
    PREDICTIONS,
)
