"""`explore`: watch a graph being optimised."""

from dataclasses import dataclass

from labkit.errors import LabkitError
from labkit.kernel import watched
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike
from labkit.measure.study import Study, as_study
from labkit.views.explorer.still_form import still_form
from labkit.views.graph.picture import LARGE, refusal
from labkit.views.still import Still

__all__ = ["Exploration", "explore"]


@dataclass(frozen=True, repr=False)
class Exploration(Still):
    """The still picture. A notebook with a person at it shows the live explorer in its place."""

    study: Study
    level: Level
    large: bool

    def _ipython_display_(self) -> None:
        from IPython.display import display

        still = Still(self.svg, self.alt)
        if not watched():
            display(still)
            return
        from labkit.views.explorer.widget import Explorer
        from labkit.views.live import show

        show(Explorer(self.study, self.level, self.large), still)


def explore(
    model: ModelLike | Study, level: Level | str = Level.ALL, *, large: bool = False
) -> Still:
    """Show a model before and after `level`, with every other level and pass a click away.

    Args:
        model: A path or a `ModelProto`; or a `Study`, to choose the inputs behind the answers.
        level: The level that the view opens on, such as "basic".
        large: Start in large type, for a projector.

    Returns:
        A picture with `save`, which is the live explorer in a running notebook. For a bad model,
        the picture says what is wrong.
    """
    scale, study = LARGE if large else 1, None
    try:
        chosen = Level.parse(str(level))
        study = as_study(model)
        still = still_form(study, chosen, scale)
    except LabkitError as error:
        return refusal(str(error), study.model if study else None, scale)
    return Exploration(still.svg, still.alt, study, chosen, large)
