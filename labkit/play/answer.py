"""All that the playground shows for one text, as plain values. This runs in a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from labkit.errors import InputError
from labkit.measure.levels import Level
from labkit.measure.model import load
from labkit.measure.model.text_syntax import TextError
from labkit.measure.passes import atlas
from labkit.measure.passes.examples import run_example
from labkit.measure.sessions.machine import optional_passes
from labkit.measure.study import Study
from labkit.play import mistakes
from labkit.play.line_notes import LineNote, line_notes
from labkit.play.puzzles import judge, puzzles
from labkit.views.explorer.frames import Frames, Json
from labkit.views.explorer.sidebar import near_misses
from labkit.views.explorer.static_view import static_view
from labkit.views.static_image import StaticImage


@dataclass(frozen=True)
class Edit:
    """A text, the passes that are switched off, and the name of the menu's item that is open."""

    text: str
    disabled: tuple[str, ...] = ()
    item: str = ""


@dataclass(frozen=True)
class Mistake:
    """`line` counts from 1, and is None if no one line is at fault."""

    sentence: str
    line: int | None = None

    def __str__(self) -> str:
        return f"Line {self.line}: {self.sentence}" if self.line else self.sentence


@dataclass(frozen=True)
class Answer:
    """Either a `mistake`, or all the rest.

    Attributes:
        frames: What the explorer shows.
        notes: One for each top-level node, in the model's order.
        acted: The passes that changed the graph and can be switched off.
        verdict: A sentence on whether a puzzle is `solved`, or whether an example's pass acts.
    """

    mistake: Mistake | None = None
    frames: Json | None = None
    picture: StaticImage | None = None
    notes: Sequence[LineNote] = ()
    acted: Sequence[str] = ()
    solved: bool = False
    verdict: str = ""


def measure(edit: Edit, picture_at: Level | None = None) -> Answer:
    """Give the text to the runtime. With `picture_at`, also draw that level as a static image."""
    try:
        return _measure(edit, picture_at)
    except TextError as error:
        return Answer(Mistake(str(error), error.line))
    except InputError as error:
        return Answer(Mistake(str(error)))


def _measure(edit: Edit, picture_at: Level | None) -> Answer:
    typed = mistakes.read(edit.text)
    mistakes.check_sizes(typed, edit.text)
    config = entry.config if (entry := atlas.find(edit.item)) else {}
    study = Study(replace(load(typed.model), disabled=edit.disabled, config=config))
    mistakes.check_runs(typed, study)
    # `why` experiments with every pass on, so its reasons would not be those of this session.
    # In a puzzle, its reasons would give the solution away.
    misses = () if edit.disabled or edit.item in puzzles() else near_misses(study)
    optional = optional_passes(Level.ALL, *config.items())
    acted = dict.fromkeys(stage.name for stage in study.history.passes if stage.name in optional)
    solved, verdict = _judge(edit, study)
    return Answer(
        frames=Frames(study, misses).json(),
        picture=static_view(study, picture_at, misses=misses) if picture_at else None,
        notes=line_notes(typed),
        acted=list(acted),
        solved=solved,
        verdict=verdict,
    )


def _judge(edit: Edit, study: Study) -> tuple[bool, str]:
    if edit.item in atlas.entries() and not edit.disabled:
        example = run_example(replace(atlas.entries()[edit.item], text=edit.text, stop=None))
        acts = "changes" if example.after else "does not change"
        return False, f"{edit.item} {acts} this graph on your computer."
    if edit.item not in puzzles():
        return False, ""
    if edit.disabled:
        return False, "A puzzle is judged with every pass on; switch them on again."
    found = judge(puzzles()[edit.item], study)
    return found.solved, found.sentence
