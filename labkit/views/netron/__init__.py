"""Netron inside the notebook.

Netron's own scripts (`program`) and the model (`panes`) go from the kernel to the browser as a
widget's state, so the view needs no port, no file and nothing of labkit on the Jupyter server.
"""

from collections.abc import Sequence

from labkit.errors import LabkitError
from labkit.kernel import for_show, is_interactive
from labkit.views.graph import svg
from labkit.views.graph.picture import LARGE, draw
from labkit.views.netron.panes import Viewable, choose_panes


@for_show
def netron(
    model: Viewable,
    other: Viewable | None = None,
    *,
    level: str | Sequence[str | None] | None = None,
    height: int = 520,
    large: bool = False,
) -> None:
    """Show a model in Netron, or two side by side.

    Args:
        model: A path, a `ModelProto`, a `Study` or a stage of its history.
        other: A second model, to show beside the first.
        level: A level such as "extended", the name of a pass, or "source" for the file as it is.
            A pair of these shows two graphs.
        height: The height of the view, in pixels.
        large: Enlarge the whole view for a projector.
    """
    from IPython.display import display

    try:
        if not isinstance(height, int | float) or not 100 <= height <= 10_000:
            raise LabkitError(f"{height!r} is not a height; give 100 to 10,000 pixels.")
        panes = choose_panes([model] if other is None else [model, other], level)
        image = draw(*(p.model for p in panes), captions=[p.title for p in panes], large=large)
        if is_interactive():
            from labkit.views.live import show
            from labkit.views.netron.widget import Viewer

            show(Viewer(panes, height, large), image)
        else:
            display(image)
    except LabkitError as error:
        display(svg.notice(str(error), LARGE if large else 1))
