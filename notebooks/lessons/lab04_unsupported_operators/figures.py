"""Plots of the learner's fix beside a usual wrong one. The learner's appears once it runs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.course import Work, for_show
from labkit.measure.model import Model

from .models import graphs, networks
from .models.agreement import Agreement, Array, scores
from .models.extras import needs_torch
from .models.trials import export_with_either

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from labkit.course import StaticImage


YOURS = "Yours"


@for_show
def plot_opset_change(change_opset: Callable[..., Any]) -> "StaticImage":
    """The Softmax model at opset 13: relabelled, and as `change_opset` leaves it."""
    case = graphs.softmax(0)
    results = {"Only the number edited": scores(graphs.relabelled(case.model, 13), case.x)}
    with suppress(Exception):  # the check above the picture has said what is wrong
        work = Work({YOURS: change_opset}, Path.cwd())
        results[YOURS] = scores(work.call(YOURS, case.model, 13), case.x)
    return _scatter_scores(case.expected, results, "Score at opset 12", "Score at opset 13")


@for_show
@needs_torch
def plot_encoders(encode: Callable[..., Any]) -> "StaticImage":
    """Exported rewrites of the text encoder, against the packed one in PyTorch."""
    original = networks.text(0)
    shown = ("Mean of the real steps", "Last step, padding included")
    steps = {name: networks.WRONG_ENCODERS[name] for name in shown}
    models = _export_each(original, steps | {YOURS: encode})
    results = {name: scores(model, original.fresh) for name, model in models.items()}
    return _scatter_scores(
        original.scores(), results, "Packed encoder's score", "Exported model's score"
    )


@for_show
@needs_torch
def plot_limiter(limit: Callable[..., Any]) -> "StaticImage":
    """How far each exported limiter is from PyTorch, as the recording gets louder."""
    from labkit.course import colour, plot

    original = networks.limiter(0)
    models = {"The traced if": export_with_either(original)} | _export_each(
        original, {YOURS: limit}
    )
    peaks = np.linspace(0.1, 3, 30)
    batches = [networks.signal(1, peak) for peak in peaks]
    found = {
        name: [Agreement.of(original.scores(batch), scores(model, batch)) for batch in batches]
        for name, model in models.items()
    }

    def paint(figure: "Figure") -> None:
        left, right = figure.subplots(1, 2)
        for name, row in found.items():
            style: dict[str, Any] = {"color": colour("blue" if name == YOURS else "orange")}
            style |= {"label": name, "linestyle": "--" if name == YOURS else "-"}
            left.plot(peaks, [one.gap.difference for one in row], **style)
            right.plot(peaks, [100 * one.classes for one in row], **style)
        for axes, title in ((left, "Largest difference from PyTorch"), (right, "Same class (%)")):
            axes.set(title=title, xlabel="Peak of the recording")
            axes.axvline(1, color=colour("line"), linestyle=":")
        right.set_ylim(0, 105)
        right.legend(loc="lower right")

    return plot(paint, "The error of each exported limiter against the loudness of its input.")


def _export_each(
    original: networks.Network, steps: Mapping[str, networks.Forward]
) -> dict[str, Model]:
    models = {}
    for name, step in steps.items():
        with suppress(Exception):  # the check above the picture has said what is wrong
            network = original.using(step)
            network.scores()  # a starter stops here, before any slow export
            models[name] = export_with_either(network)
    return models


def _scatter_scores(
    expected: Array, results: Mapping[str, Array], x_label: str, y_label: str
) -> "StaticImage":
    """One panel for each result. The same model puts every score on the diagonal."""
    from labkit.course import colour, plot

    shown = {name: got for name, got in results.items() if got.shape == expected.shape}

    agreements = {name: Agreement.of(expected, got) for name, got in shown.items()}

    def paint(figure: "Figure") -> None:
        panels = figure.subplots(1, len(shown), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (name, got) in zip(panels, shown.items(), strict=True):
            found = agreements[name]
            axes.axline((0, 0), slope=1, color=colour("line"), linewidth=1, zorder=0)
            ink = colour("blue" if found.same else "orange")
            axes.plot(expected[:60].ravel(), got[:60].ravel(), ".", color=ink, markersize=4)
            numbers = f"off by {found.gap.difference:.2g}; same class {found.classes:.0%}"
            axes.set_title(f"{name}\n{numbers}", fontsize=9.5)
            axes.set_xlabel(x_label)
        panels[0].set_ylabel(y_label)

    sentences = " ".join(f"{name}: {found}." for name, found in agreements.items())
    alt = f"Each changed model's scores against the original's. {sentences}"
    return plot(paint, alt, (0.7 + 2.9 * len(shown), 3.2))
