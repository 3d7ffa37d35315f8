"""What the author of a lab imports. `docs/authoring.md` describes each name.

The files here are the machinery of a lab. No lesson lives here.

- `lab` describes a lab, and `exercise` runs one check, with a time limit. `result` is what it
  found.
- `work` calls a learner's functions safely, and `damage` resets the global state that they changed.
- `evidence` explains an error. For that, `blame` tells whose code raised it, `expressions` finds
  and reads the failing expression, `arguments` compares a call with its annotations, and `values`
  shortens what is shown.
- `asserts`, `builder`, `run_model` and `timed` are tools for checks and predictions.
- `notebook` is the `lab` object that a notebook calls. It shows a `card` or a `prediction`, and
  keeps the learner's progress in a `record`.
- `sources` makes the learners' notebooks from the solved ones, `workbook` copies them to a
  learner's folder, and `slides` turns a notebook into slides.
"""

from labkit.course.asserts import (
    builds_on,
    calls_to,
    gap_between,
    matching_cause,
    require_equal,
    require_model,
    require_runs,
    require_same,
    require_type,
)
from labkit.course.builder import Builder, build, node, normal
from labkit.course.card import Card
from labkit.course.exercise import Exercise
from labkit.course.lab import Lab, Outcome
from labkit.course.result import not_run
from labkit.course.run_model import run_model
from labkit.course.timed import timed_outcome
from labkit.course.work import NotAttempted, Work, Wrong
from labkit.errors import InputError, LabkitError
from labkit.kernel import for_show
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.study import Study
from labkit.needs import packages
from labkit.text import Table, plural, tally
from labkit.views.figure import colour, plot
from labkit.views.static_image import StaticImage

__all__ = [
    "Builder",
    "Card",
    "Exercise",
    "InputError",
    "Lab",
    "LabkitError",
    "Level",
    "NotAttempted",
    "Outcome",
    "SessionError",
    "StaticImage",
    "Study",
    "Table",
    "Work",
    "Wrong",
    "build",
    "builds_on",
    "calls_to",
    "colour",
    "for_show",
    "gap_between",
    "load",
    "matching_cause",
    "node",
    "normal",
    "not_run",
    "packages",
    "plot",
    "plural",
    "require_equal",
    "require_model",
    "require_runs",
    "require_same",
    "require_type",
    "run_model",
    "tally",
    "timed_outcome",
]
