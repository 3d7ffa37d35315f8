"""What is installed, which labs that allows, and the fix for whatever is missing."""

from dataclasses import dataclass
from importlib import metadata

import onnxruntime as ort
from packaging.requirements import Requirement

from labkit import labs
from labkit.backends.runtimes import RUNTIMES
from labkit.measure.sessions.machine import environment
from labkit.needs import Need, packages
from labkit.text import Displayed, Table

BASE = ("jupyterlab", "ipywidgets", "anywidget", "nbconvert", "matplotlib", "netron")
RETIRED = "fast_sugiyama"  # no longer used; its key stays for scripts that read `doctor --json`

# The front end that shows ipywidgets 7 in JupyterLab 4. pip accepts others, which show no controls.
FOR_IPYWIDGETS_7 = "jupyterlab_widgets>=1.1.11,<2"


@dataclass(frozen=True)
class Extra:
    name: str
    present: bool
    used_by: list[str]
    fix: str


@dataclass(frozen=True, repr=False)
class Checkup(Displayed):
    environment: dict[str, object]
    providers: list[str]
    extras: list[Extra]

    def table(self) -> Table:
        shown = {key: value for key, value in self.environment.items() if key != RETIRED}
        rows = [(key.replace("_", " "), value or "none") for key, value in shown.items()]
        rows.append(("providers", ", ".join(self.providers)))
        for extra in self.extras:
            state = "installed" if extra.present else "not installed"
            rows.append((extra.name, f"{state}; for {', '.join(extra.used_by)}"))
        fixes = [f"To get {extra.name}, {extra.fix}." for extra in self.extras if not extra.present]
        return Table([], rows, notes=fixes)


def doctor() -> Checkup:
    """Versions, the CPU's block size, execution providers and extras."""
    extras: dict[str, Extra] = {}
    for need, use in dict.fromkeys(_uses()):
        if need.name not in extras:
            extras[need.name] = Extra(need.name, need.present(), [], need.fix)
        extras[need.name].used_by.append(use)
    versions = environment() | {name: _version(name) for name in (*BASE, RETIRED)}
    return Checkup(versions, ort.get_available_providers(), list(extras.values()))


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _widgets_are_mismatched() -> bool:
    front_end = Requirement(FOR_IPYWIDGETS_7)
    is_7 = (_version("ipywidgets") or "").startswith("7.")
    return is_7 and (_version(front_end.name) or "0") not in front_end.specifier


def _uses() -> list[tuple[Need, str]]:
    """Each optional thing with what uses it, and any package of the base install that is lost."""
    uses = [(packages(name, [name], name), "the notebooks") for name in BASE if not _version(name)]
    if _widgets_are_mismatched():
        front_end = Need("jupyterlab_widgets 1", lambda: False, requirements=(FOR_IPYWIDGETS_7,))
        uses.append((front_end, "ipywidgets 7 in JupyterLab"))
    for name in labs.names():
        needs = [need for exercise in labs.find(name).exercises for need in exercise.needs]
        uses += [(need, f"lab {int(name[:2])}") for need in needs]
    uses += [(r.need, "--verify") for name, r in RUNTIMES.items() if name != "onnx.reference"]
    return [*uses, (packages("nbgrader", ["nbgrader"], "nbgrader"), "grading with nbgrader")]
