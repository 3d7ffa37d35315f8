"""Showing a question before the measurement, and the measurement after the answer."""

from typing import Any

from labkit.course.card import Card
from labkit.course.lab import Outcome, Question
from labkit.course.record import Record
from labkit.kernel import watched

__all__ = ["ask", "tell"]

PURPLE = "#8a63d2"

# A reopened notebook has no buttons, and JupyterLab puts "model not found" in their place.
_NO_BUTTONS = ".jp-OutputArea-child:has(.labkit-question) + :not(:has(button))"
_RUN_AGAIN = "Run this cell to choose."
_STYLE = (
    f'<style class="labkit-question">{_NO_BUTTONS} .jp-OutputArea-output{{display:none}}'
    f'{_NO_BUTTONS}::after{{content:"{_RUN_AGAIN}";color:var(--jp-ui-font-color2)}}</style>'
)


def ask(question: Question, record: Record) -> None:
    """The question as a still card, then buttons if there is someone to press them."""
    from IPython.display import display

    letters = dict(zip(question.choices, "ABCDEFGH", strict=False))
    lines = [f"{letters[key]}. {text}" for key, text in question.choices.items()]
    card = Card("Predict", (question.text, *lines), PURPLE)
    if not watched():
        display(card)
        return
    import ipywidgets

    status = ipywidgets.Label()
    buttons = {
        key: ipywidgets.Button(
            description=letter, tooltip=question.choices[key], layout={"width": "4em"}
        )
        for key, letter in letters.items()
    }

    def refresh(button: Any = None) -> None:
        for key, candidate in buttons.items():
            if candidate is button:
                record.predict(question.name, key)
        chosen, locked = record.prediction(question.name), record.revealed(question.name)
        for key, candidate in buttons.items():
            candidate.button_style = "primary" if key == chosen else ""
            candidate.disabled = locked
        then = "and have seen the result." if locked else "so run the next cell."
        status.value = (
            f"You chose {letters[chosen]}, {then}" if chosen in letters else "Choose one."
        )

    for button in buttons.values():
        button.on_click(refresh)
    refresh()
    bundle = ipywidgets.HBox([*buttons.values(), status])._repr_mimebundle_()
    display({"text/html": card._repr_html_() + _STYLE, "text/plain": repr(card)}, raw=True)
    display(bundle | {"text/plain": _RUN_AGAIN}, raw=True)


def tell(question: Question, chosen: str, outcome: Outcome) -> Card:
    heading = "As you predicted" if chosen == outcome.choice else "A surprise"
    lines = [f"You predicted: {question.choices[chosen]}", f"Measured: {outcome.measured}"]
    return Card(heading, tuple(lines), PURPLE)
