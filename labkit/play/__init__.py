"""`playground`: type a graph, and watch the optimiser answer.

- `menu` lists what can be opened: the learner's own graph, the `puzzles` and the atlas's examples.
- `answer` measures one text, `mistakes` finds the line at fault, and `line_notes` describes lines.
- `guard` runs that in a worker, with limits on time and memory.
- `drafts` stores what was typed and solved.
- `widget` joins these to the page, whose files are in `page/`.
"""

from dataclasses import dataclass
from functools import cached_property
from html import escape

import onnx

from labkit.errors import LabkitError
from labkit.kernel import for_show, is_interactive
from labkit.measure.model.text_syntax import TextError
from labkit.play import guard, mistakes
from labkit.play.answer import Answer, Edit
from labkit.play.menu import Item, first_item
from labkit.views.graph import svg
from labkit.views.static_image import StaticImage


@dataclass(frozen=True, repr=False)
class _TextAndPicture(StaticImage):
    text: str

    def _repr_html_(self) -> str:
        return (
            '<div style="display:flex;flex-wrap:wrap;gap:.6em 1.5em;align-items:flex-start">'
            f'<pre style="flex:none;max-width:100%">{escape(self.text)}</pre>'
            f"<div>{super()._repr_html_()}</div></div>"
        )


class Playground:
    """A text box beside the explorer in a running notebook, and a static picture elsewhere."""

    def __init__(self, item: Item, large: bool) -> None:
        self._item, self._large = item, large
        self._edit = item.edit(item.text)

    @property
    def text(self) -> str:
        """What is in the text box now."""
        return self._edit.text

    @property
    def model(self) -> onnx.ModelProto:
        """The graph in the text box now. If the text has a mistake, that is raised."""
        try:
            return guard.call(mistakes.read, self.text).model
        except TextError as error:
            raise LabkitError(f"Line {error.line}: {error}") from None

    @cached_property
    def _first(self) -> Answer:
        return guard.answer(self._edit, self._item.level)

    def _picture(self, answer: Answer) -> StaticImage:
        image = answer.picture or svg.notice(str(answer.mistake))
        return _TextAndPicture(image.svg, image.alt, self.text)

    def __repr__(self) -> str:
        return self._picture(self._first).alt

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if is_interactive():
            from labkit.play.widget import PlaygroundWidget
            from labkit.views.live import show

            widget = PlaygroundWidget(self._item, self._large, self._follow)
            show(widget, self._picture(widget.first))
            return
        display(self._picture(self._first).bundle(), raw=True)

    def _follow(self, edit: Edit) -> None:
        self._edit = edit


@for_show
def playground(text: str | None = None, *, large: bool = False) -> Playground:
    """Show a text box beside the explorer, which follows the graph that is typed in it.

    Args:
        text: The graph to start from, in ONNX's text syntax; or the name of a pass or a puzzle.
        large: Use type as large as the space allows, for a projector.

    Returns:
        The playground. Its `text` and `model` are the graph that is in the box at that moment.
    """
    if not isinstance(text, str | None):
        raise LabkitError(
            f"The playground takes text, not a {type(text).__name__}; "
            "`onnx.printer.to_text(model)` gives the text of a small model."
        )
    return Playground(first_item(text), bool(large))
