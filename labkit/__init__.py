"""Measure what ONNX Runtime does to a model, and teach it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# The runtime reads this once, on import, so it is set before any of our modules can import it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from labkit.errors import LabkitError
    from labkit.explain.check import check
    from labkit.explain.profile import profile
    from labkit.explain.why import why
    from labkit.labs import start
    from labkit.labs.checkup import doctor
    from labkit.measure.shipping.ship import ship
    from labkit.measure.study import Study
    from labkit.play import playground
    from labkit.report.document import write_report
    from labkit.views.divergence import compare
    from labkit.views.explorer import explore
    from labkit.views.graph.picture import draw
    from labkit.views.netron import netron

__version__ = "0.1.0"
__all__ = [
    "LabkitError",
    "Study",
    "check",
    "compare",
    "doctor",
    "draw",
    "explore",
    "netron",
    "playground",
    "profile",
    "ship",
    "start",
    "why",
    "write_report",
]

# Imported on first use: the JSON commands must not pay for widgets and plots.
_HOMES = {
    "LabkitError": "labkit.errors",
    "Study": "labkit.measure.study",
    "check": "labkit.explain.check",
    "compare": "labkit.views.divergence",
    "doctor": "labkit.labs.checkup",
    "draw": "labkit.views.graph.picture",
    "explore": "labkit.views.explorer",
    "netron": "labkit.views.netron",
    "playground": "labkit.play",
    "profile": "labkit.explain.profile",
    "ship": "labkit.measure.shipping.ship",
    "start": "labkit.labs",
    "why": "labkit.explain.why",
    "write_report": "labkit.report.document",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'labkit' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
