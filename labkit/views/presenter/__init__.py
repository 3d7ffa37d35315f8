"""`present`: step through a notebook in JupyterLab as through slides."""

from labkit.kernel import for_show, is_interactive
from labkit.views.graph import svg

__all__ = ["present"]

HINT = "Press Shift+Enter to start, and again for each step. PageUp goes back."


@for_show
def present() -> None:
    """Show the cells below this one a step at a time, each step whole on the screen.

    A heading starts a slide. A step is a Markdown cell with the code cells that follow it, which
    are run as they appear. While presenting, JupyterLab's shortcuts do not edit the notebook. If
    the kernel restarts, the next key runs the cells up to the current step again.
    """
    from IPython.display import display

    hint = svg.to_image(svg.paragraph(HINT, "lk-heading", 800), HINT)
    if is_interactive():
        from labkit.views.live import show
        from labkit.views.presenter.widget import Presenter

        show(Presenter(), hint)
    else:
        display(hint)
