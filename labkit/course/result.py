"""What a check says about one exercise, and the score that the results add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from labkit.course.card import Card
from labkit.errors import one_line
from labkit.needs import Need

Status = Literal["passed", "wrong", "not attempted", "not run", "not checked"]

AMBER = "#c98a00"
MAX_VALUE = 320  # characters of a value that a card shows without folding
MARKS: dict[Status, tuple[str, str]] = {
    "passed": ("✓ Passed", "#2e9e5b"),
    "wrong": ("✗ Not yet", "#d9534f"),
    "not attempted": ("○ Not attempted", "#8a8a8a"),
    "not run": ("- Not run", AMBER),  # it needs an extra
    "not checked": ("! Not checked", AMBER),  # labkit or the machine failed
}


Lines = tuple[tuple[str, str], ...]  # each with its label


@dataclass(frozen=True)
class Feedback:
    """What a check saw. Code that decides something reads these fields, not the wording.

    Args:
        given: The input that showed the failure.
        expected: What a right answer gives.
        got: What this answer gave or raised.
        cause: The mistake behind the failure, if the check has seen that it is true.
        reminder: What the task asks for.
        notes: Further lines for the learner.
        error: The class name of the exception that the answer raised, if it raised one.
        timed_out: Whether the answer was stopped because it took too long.
        failed_cells: The notebook's cells that failed when the grader ran them.
        evidence: The expression that raised, and the values in it.
        warnings: What deserves attention, even if the check passed.
        more: Further detail, which a card folds away.
    """

    given: str | None = None
    expected: str | None = None
    got: str | None = None
    cause: str | None = None
    reminder: str | None = None
    notes: Lines = ()
    error: str = ""
    timed_out: bool = False
    failed_cells: Lines = ()
    evidence: Lines = ()
    warnings: tuple[str, ...] = ()
    more: Lines = ()

    @property
    def lines(self) -> Lines:
        lines = [
            ("Input", self.given),
            *self.evidence,
            ("Expected", self.expected),
            ("Got", self.got),
            ("Likely cause", self.cause),
            ("Remember", self.reminder),
            *(("Warning", warning) for warning in self.warnings),
            *self.notes,
            *self.failed_cells,
            *self.more,
        ]
        return tuple((label, text) for label, text in lines if text is not None)

    def card(self, heading: str, message: str, colour: str, footer: str = "") -> Card:
        """A short card: it shows the start of a long value, and folds the whole of it away."""
        values = Feedback(self.given, self.expected, self.got).lines
        long = tuple(line for line in values if len(line[1]) > MAX_VALUE)
        shown = tuple(
            (label, one_line(text, MAX_VALUE) if (label, text) in long else text)
            for label, text in replace(self, more=()).lines
        )
        return Card(heading, (message,), colour, shown, footer=footer, more=(*long, *self.more))


@dataclass(frozen=True, repr=False)
class CheckResult:
    """How one exercise did. It is true if the exercise passed."""

    exercise: str
    status: Status
    message: str
    feedback: Feedback = Feedback()

    @property
    def details(self) -> Lines:
        return self.feedback.lines

    def __bool__(self) -> bool:
        return self.status == "passed"

    @property
    def worth(self) -> int:
        """An exercise is worth one point, unless this machine cannot run it."""
        return int(self.status != "not run")

    @property
    def mark(self) -> tuple[str, str]:
        """The heading and the colour of its card."""
        heading, colour = MARKS[self.status]
        warned = self and self.feedback.warnings
        return (f"{heading}, with a warning", AMBER) if warned else (heading, colour)

    def __repr__(self) -> str:
        lines = [f"{self.status.capitalize()}: {self.message}"]
        return "\n".join(lines + [f"  {label}: {text}" for label, text in self.details])

    def _repr_html_(self) -> str:
        mark, colour = self.mark
        stuck = self.status in ("wrong", "not attempted")
        footer = f'Stuck? Run `lab.hint("{self.exercise}")` in a new cell.' if stuck else ""
        card = self.feedback.card(f"{mark}: {self.exercise}", self.message, colour, footer)
        return card._repr_html_()


def not_run(need: Need) -> Card:
    """What a cell shows in place of a measurement that needs a missing extra."""
    return Card("Not run", (need.sentence,), AMBER)


def results(checked: Sequence[CheckResult]) -> dict[str, object]:
    """Gradescope's shape, which `results.json` and a notebook's score file share."""
    tests = [
        {"name": r.exercise, "score": int(bool(r)), "max_score": r.worth, "output": repr(r)}
        for r in checked
    ]
    return {"score": sum(map(bool, checked)), "tests": tests, "extra_data": {"schema": 1}}
