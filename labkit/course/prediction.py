"""Showing a prediction: the question with its buttons, and later the measured outcome."""

from functools import partial
from typing import Any

from labkit.course.card import Card
from labkit.course.lab import Outcome, Question
from labkit.course.record import Record
from labkit.kernel import is_interactive

PURPLE = "#8a63d2"

# A reopened notebook has no buttons, and JupyterLab puts "model not found" in their place.
_NO_BUTTONS = ".jp-OutputArea-child:has(.labkit-question) + :not(:has(button))"
_STYLE = f'<style class="labkit-question">{_NO_BUTTONS}{{display:none}}</style>'


class QuestionView:
    """A question on the page: a card, and buttons if there is someone to press them.

    The choice is written in the card, since that is all that a saved notebook keeps.
    """

    def __init__(self, question: Question, record: Record) -> None:
        self._question = question
        self._record = record
        self._buttons: dict[str, Any] = {}
        self._output: Any = None

    def show(self) -> None:
        from IPython.display import display

        if not is_interactive():
            display(self._card())
            return
        import ipywidgets

        from labkit.views.live import display_widget

        for key, letter in self._question.letters.items():
            tooltip = self._question.choices[key]
            button = ipywidgets.Button(description=letter, tooltip=tooltip, layout={"width": "4em"})
            button.on_click(partial(self._choose, key))
            self._buttons[key] = button
        self._mark_buttons()
        self._output = display(self._bundle(), raw=True, display_id=True)
        display_widget(ipywidgets.HBox(list(self._buttons.values())))

    def refresh(self) -> None:
        if self._output:
            self._mark_buttons()
            self._output.update(self._bundle(), raw=True)

    def _choose(self, key: str, button: object) -> None:
        self._record.predict(self._question.name, key)
        self.refresh()

    def _mark_buttons(self) -> None:
        name = self._question.name
        for key, button in self._buttons.items():
            button.button_style = "primary" if key == self._record.prediction(name) else ""
            button.disabled = self._record.revealed(name)

    def _bundle(self) -> dict[str, str]:
        card = self._card()
        return {"text/html": card._repr_html_() + _STYLE, "text/plain": repr(card)}

    def _card(self) -> Card:
        question, letters = self._question, self._question.letters
        chosen = self._record.prediction(question.name)
        if chosen not in letters:
            state = "Choose one. If the buttons are gone or do nothing, run this cell again."
        elif self._record.revealed(question.name):
            state = f"You chose {letters[chosen]}, and have seen the result."
        else:
            state = f"You chose {letters[chosen]}, so go on."
        choices = [f"{letters[key]}. {text}" for key, text in question.choices.items()]
        return Card("Predict", (question.text, *choices), PURPLE, footer=state)


def outcome_card(question: Question, chosen: str, outcome: Outcome) -> Card:
    heading = "As you predicted" if chosen == outcome.choice else "A surprise"
    lines = [f"You predicted: {question.choices[chosen]}", f"Measured: {outcome.measured}"]
    return Card(heading, tuple(lines), PURPLE)
