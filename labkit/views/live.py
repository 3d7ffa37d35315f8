"""Displaying a widget with a static image as its fallback, and closing it when its cell reruns.

The picture and the widget are two outputs, and a style sheet shows one of them. The widget's
script gives its root the class `lk-live`. If it cannot work, it shows the cause in an element of
the class `lk-live-failed`, and the picture stays. A widget that needs its kernel has `lk-live` as
its own class (`add_class`), and gives way to the picture when the kernel restarts.
"""

from typing import Any

from labkit.views.static_image import StaticImage
from labkit.views.theme import asset

_shown: dict[str, tuple[str, list[Any]]] = {}  # for each cell, its last run and that run's widgets


def show(widget: Any, image: StaticImage) -> None:
    from IPython.display import display

    _close_previous_widgets(widget)
    html = f'<div class="lk-still">{image._repr_html_()}<style>{asset("live.css")}</style></div>'
    display(image.bundle() | {"text/html": html}, raw=True)
    display_widget(widget)


def display_widget(widget: Any) -> None:
    """Display a widget of ipywidgets 7 or 8, with no text for a saved notebook to show instead."""
    from IPython.display import display

    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    # Only ipywidgets 8 and anywidget have this method. anywidget's also returns metadata, which
    # tells Colab how to load the widget's script.
    own = widget._repr_mimebundle_() if hasattr(widget, "_repr_mimebundle_") else None
    bundle = {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}
    display(bundle, metadata=own[1] if isinstance(own, tuple) else None, raw=True)


def _close_previous_widgets(widget: Any) -> None:
    """Close the widgets of this cell's last run, which the kernel would keep for ever."""
    from IPython.core.getipython import get_ipython

    shell: Any = get_ipython()
    request = shell.kernel.get_parent()
    run = request.get("header", {}).get("msg_id")
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code")
    last_run, widgets = _shown.get(cell, (run, []))
    while last_run != run and widgets:
        old = widgets.pop()
        old.layout.close()
        old.close()
    _shown[cell] = (run, [*widgets, widget])
