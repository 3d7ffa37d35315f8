"""The `lab` object that a notebook talks to."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from labkit import files
from labkit.course import prediction, sources, workbook
from labkit.course.card import Card
from labkit.course.damage import undo_damage
from labkit.course.exercise import attempt
from labkit.course.lab import Lab
from labkit.course.record import Hints, Record
from labkit.course.result import MARKS, CheckResult, results
from labkit.course.work import NotAttempted, Work, Wrong
from labkit.errors import LabkitError
from labkit.kernel import after_each_cell, for_show
from labkit.measure.sessions.runtime import captured_log
from labkit.text import Table, strict_json

# Running the first cell again makes a new `lab`, but the other cells keep their hints and buttons.
_on_the_page: dict[Path, tuple[Hints, dict[str, prediction.QuestionView]]] = {}


class LabNotebook:
    """Checks, hints and predictions for one lab. `labkit.start` makes it.

    Args:
        lab: The lab.
        namespace: The notebook's names, among which the checks look for the answers.
    """

    def __init__(self, lab: Lab, namespace: Mapping[str, Any]) -> None:
        self._lab = lab
        self._namespace = namespace
        self._folder = Path.cwd()
        self._record = Record(self._folder / ".progress" / f"{lab.name}.json")
        self._hints, self._questions = _on_the_page.setdefault(
            self._record.path, (Hints(self._record), {})
        )
        after_each_cell(_report_damage)

    def __repr__(self) -> str:
        return f"{self._lab.title}: {len(self._lab.exercises)} exercises"

    def check(self, name: str) -> CheckResult | None:
        """Run an exercise's answer on fresh random inputs, and say how it did.

        Args:
            name: The exercise, such as "graph".
        """
        result = self._attempt(name)
        if not os.environ.get("NBGRADER_EXECUTION"):
            return result
        # nbgrader gives full marks to a test cell that does not raise, and any value is points.
        if result.worth and not result:
            raise LabkitError(repr(result))
        return None

    @for_show
    def hint(self, name: str) -> Card:
        """Show the hints seen so far. Run its cell twice in a row for another.

        Args:
            name: The exercise, as in `check`.
        """
        hints = self._lab.hints(name)
        shown = hints[: self._hints.to_show(name)]
        footer = f'That was the last hint; `lab.solution("{name}")` shows an answer.'
        return Card(
            f"Hint {len(shown)} of {len(hints)}: {name}",
            tuple(f"{number}. {text}" for number, text in enumerate(shown, 1)),
            footer=footer if shown == hints else "Run this cell again, straight away, for another.",
        )

    @for_show
    def solution(self, name: str) -> Card:
        """Show one right answer. Any other that passes the check is as good.

        Args:
            name: The exercise, as in `check`.
        """
        code = sources.solution(self._lab.name, self._lab.exercise(name).name)
        return Card(f"One solution: {name}", code=code)

    @for_show
    def predict(self, name: str, answer: str | None = None) -> None:
        """Ask a question, with a button for each choice.

        Args:
            name: The prediction.
            answer: A choice's letter or key, in place of pressing its button.
        """
        question = self._lab.question(name)
        if answer is not None:
            letters = {letter: key for key, letter in question.letters.items()}
            choice = letters.get(answer.upper(), answer)
            if choice not in question.choices:
                raise LabkitError(f"{answer!r} is not a choice; use one of {', '.join(letters)}.")
            self._record.predict(name, choice)
        self._questions[name] = prediction.QuestionView(question, self._record)
        self._questions[name].show()

    @for_show
    def reveal(self, name: str, *args: Any) -> Card:
        """Measure the outcome of a prediction, but only once it has been made.

        Args:
            name: The prediction, as in `predict`.
            args: What its measurement takes, such as a model's path.
        """
        question, chosen = self._lab.question(name), self._record.prediction(name)
        if chosen is None or chosen not in question.choices:
            advice = "Choose an answer above, then run this cell again."
            typed = f'No buttons? Run `lab.predict("{name}", "A")` with your letter.'
            return Card("Predict first", (advice,), prediction.PURPLE, footer=typed)
        try:
            outcome = self._lab.predictions[name](*args)
        except LabkitError as error:  # such as an extra that is not installed
            return Card("Not measured", (str(error),), MARKS["not run"][1])
        self._record.reveal(name)
        if name in self._questions:
            self._questions[name].refresh()
        return prediction.outcome_card(question, chosen, outcome)

    def passed(self, name: str) -> bool:
        """Whether an exercise passes now, for cells that go on with a reference until it does.

        Args:
            name: The exercise, as in `check`.
        """
        return bool(self._attempt(name))

    def run(self, name: str, *args: Any) -> Any:
        """Return what one of the learner's functions returns, or a card on why it cannot run yet.

        Args:
            name: The function.
            args: Its arguments.
        """
        work = Work(self._namespace, self._folder)
        try:
            with captured_log():
                result = work.call(name, *args)
        except NotAttempted as error:
            return Card("Nothing to show yet", (str(error),), MARKS["not attempted"][1])
        except Wrong as error:
            return error.feedback.card("Nothing to show yet", str(error), MARKS["wrong"][1])
        print(work.printed, end="")
        return result

    @for_show
    def fresh_copy(self) -> Card:
        """Put a clean copy of this notebook in a folder of its own. This one stays as it is."""
        path = workbook.fresh_copy(self._folder, self._lab.name, [self._lab.name], in_use=True)
        where = (
            f"Open the new folder `{path.parent.name}` in the file browser, and its notebook. "
            "It keeps its own predictions, score and files, so nothing here changes."
        )
        return Card("A clean notebook", (where,))

    @for_show
    def finish(self) -> Table:
        """Check everything again and write `scores/<lab>.json`."""
        seed = _seed()
        checked = [attempt(exercise, self._namespace, seed) for exercise in self._lab.exercises]
        path = Path("scores") / f"{self._lab.name}.json"
        files.make_folder(self._folder / path.parent)
        files.write(self._folder / path, strict_json(results(checked), indent=1) + "\n")
        score, worth = sum(map(bool, checked)), sum(result.worth for result in checked)
        if os.environ.get("LABKIT_STRICT") == "1" and score < worth:
            short = [
                f"{r.exercise} ({r.status}: {r.message})" for r in checked if r.worth and not r
            ]
            raise LabkitError(f"The score is {score} of {worth}; still to do: {'; '.join(short)}")
        rows = [(r.exercise, self._lab.task(r.exercise), r.mark[0]) for r in checked]
        left_out = dict.fromkeys(r.message for r in checked if not r.worth)
        notes = [*(f"Left out of the score. {why}" for why in left_out), f"Saved in {path}."]
        if any(
            name not in self._namespace for task in self._lab.exercises for name in task.answers
        ):
            notes.append("Some answer cells have not run since the kernel started; choose Run All.")
        return Table(["Exercise", "Task", "Result"], rows, f"Score: {score} of {worth}", notes)

    def _attempt(self, name: str) -> CheckResult:
        return attempt(self._lab.exercise(name), self._namespace, _seed())


def _report_damage(cell: object) -> None:
    """After each cell, reset the global state that it changed by mistake, and say so."""
    from IPython.display import display

    for damage in undo_damage():
        details = (("Likely cause", damage.cause),)
        display(Card("A slip was undone", (damage.what,), MARKS["wrong"][1], details))


def _seed() -> int:
    fixed = os.environ.get("LABKIT_SEED", "")
    return int(fixed) % 2**31 if fixed.isdecimal() else secrets.randbelow(2**31)
