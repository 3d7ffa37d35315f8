"""What a check says about one exercise, and the score that the results add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from labkit.course.card import Card
from labkit.needs import Need

Status = Literal["passed", "wrong", "not attempted", "not run", "not checked"]

MARKS: dict[Status, tuple[str, str]] = {
    "passed": ("✓ Passed", "#2e9e5b"),
    "wrong": ("✗ Not yet", "#d9534f"),
    "not attempted": ("○ Not attempted", "#8a8a8a"),
    "not run": ("- Not run", "#c98a00"),  # it needs an extra
    "not checked": ("! Not checked", "#c98a00"),  # labkit or the machine failed
}


@dataclass(frozen=True, repr=False)
class CheckResult:
    """`details` are labelled lines, such as the input and what was expected."""

    exercise: str
    status: Status
    message: str
    details: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return self.status == "passed"

    @property
    def worth(self) -> int:
        """An exercise is worth one point, unless this machine cannot run it."""
        return int(self.status != "not run")

    def __repr__(self) -> str:
        lines = [f"{self.status.capitalize()}: {self.message}"]
        return "\n".join(lines + [f"  {label}: {text}" for label, text in self.details])

    def _repr_html_(self) -> str:
        mark, colour = MARKS[self.status]
        stuck = self.status in ("wrong", "not attempted")
        footer = f'Stuck? Run `lab.hint("{self.exercise}")` in a new cell.' if stuck else ""
        heading = f"{mark}: {self.exercise}"
        return Card(heading, (self.message,), colour, self.details, footer=footer)._repr_html_()


def not_run(need: Need) -> Card:
    """What a cell shows in place of a measurement that needs a missing extra."""
    return Card("Not run", (need.sentence,), MARKS["not run"][1])


def results(checked: Sequence[CheckResult]) -> dict[str, object]:
    """Gradescope's shape, which `results.json` and a notebook's score file share."""
    tests = [
        {"name": r.exercise, "score": int(bool(r)), "max_score": r.worth, "output": repr(r)}
        for r in checked
    ]
    return {"score": sum(map(bool, checked)), "tests": tests, "extra_data": {"schema": 1}}
