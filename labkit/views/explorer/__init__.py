"""`explore`: watch a graph being optimised.

`before_after` draws two graphs with their changes marked, and `sidebar` lists the facts and changes
beside them. From those, `static_view` makes one picture and `frames` makes the data for the live
explorer, which `widget` shows in a notebook and `standalone` in an HTML page.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labkit import files
from labkit.errors import LabkitError
from labkit.kernel import for_show, is_interactive
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike
from labkit.measure.study import Study, as_study
from labkit.no_model import needs_model
from labkit.views.explorer import standalone
from labkit.views.explorer.frames import Frames, Json
from labkit.views.explorer.sidebar import near_misses
from labkit.views.explorer.static_view import static_view
from labkit.views.graph.picture import LARGE, error_picture
from labkit.views.static_image import StaticImage

# `labkit slides` sets this variable, so that the output includes the state under this MIME type.
FOR_SLIDES = "LABKIT_SLIDES"
STATE = "application/vnd.labkit.explorer.v1+json"


@dataclass(frozen=True, repr=False)
class Exploration(StaticImage):
    """The static picture. An interactive notebook shows the live explorer in its place."""

    study: Study
    level: Level
    large: bool
    frames: Frames
    times: Sequence[Json]  # a layer for each level, or none

    def state(self) -> Json:
        """All that the explorer's script needs."""
        frames = self.frames.json()
        for frame, layer in zip(frames["levels"], self.times, strict=False):
            frame["time"] = layer
        return {"frames": frames, "start": list(Level).index(self.level), "large": self.large}

    def page(self) -> str:
        """The live explorer as one HTML page, with text that scales with the window."""
        return standalone.page(self.state() | {"large": True}, self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to an .svg file, or the live explorer to an .html file."""
        target = Path(path)
        if target.suffix.lower() not in (".html", ".htm"):
            return super().save(path)
        files.check_output(target, self.study.model.files)
        files.write(target, self.page())

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if is_interactive():
            from labkit.views.explorer.widget import Explorer
            from labkit.views.live import show

            show(Explorer(self), self)
        else:
            state = {STATE: self.state()} if os.environ.get(FOR_SLIDES) else {}
            display(self.bundle() | state, raw=True)


@needs_model
@for_show
def explore(
    model: ModelLike | Study,
    level: Level | str = Level.ALL,
    *,
    large: bool = False,
    profile: bool = False,
    verdicts: bool = True,
) -> StaticImage:
    """Show a model before and after `level`, with every other level and pass a click away.

    Args:
        model: A path or a `ModelProto`; or a `Study`, to choose the inputs behind the answers.
        level: The level that the view opens on, such as "basic".
        large: Use type as large as the space allows, for a projector.
        profile: Time every level's nodes now, so that a saved page has them too. Otherwise the
            Time button measures a level when it is pressed.
        verdicts: False leaves out Answers and Portable, for a lesson that has yet to ask.

    Returns:
        A picture, which is the live explorer in a running notebook. Its `save` writes an .svg
        file or a live .html page. For a bad model, the picture says what is wrong.
    """
    study = None
    try:
        chosen = Level.parse(str(level))
        study = as_study(model)
        return exploration(study, chosen, large=bool(large), profile=profile, verdicts=verdicts)
    except LabkitError as error:
        return error_picture(str(error), study.model if study else None, LARGE if large else 1)


def exploration(
    study: Study, level: Level, *, large: bool = False, profile: bool = False, verdicts: bool = True
) -> Exploration:
    """As `explore`, but a bad model raises."""
    misses = near_misses(study)
    image = static_view(study, level, LARGE if large else 1, verdicts=verdicts, misses=misses)
    frames = Frames(study, misses, verdicts)
    times = [frames.time(each) for each in Level] if profile else []
    return Exploration(image.svg, image.alt, study, level, large, frames, times)
