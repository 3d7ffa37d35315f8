"""`labkit doctor`: what is installed, and the fix for whatever is not."""

from importlib import metadata

import onnxruntime as ort

from labkit import labs
from labkit.cli.common import Parser, print_json
from labkit.measure.backends.runtimes import RUNTIMES
from labkit.measure.machine import environment
from labkit.needs import Need, packages
from labkit.text import Table

__all__ = ["doctor"]

NOTEBOOK_PACKAGES = (
    "jupyterlab",
    "ipywidgets",
    "anywidget",
    "nbconvert",
    "matplotlib",
    "netron",
    "fast_sugiyama",
)


def doctor(argv: list[str]) -> None:
    parser = Parser("doctor")
    parser.add_argument("--json", action="store_true", help="for scripts")
    args = parser.parse_args(argv)
    found = environment() | {name: _version(name) for name in NOTEBOOK_PACKAGES}
    providers = ort.get_available_providers()
    extras = [(need, need.present(), ", ".join(uses)) for need, uses in _extras()]
    if args.json:
        listed = [
            {
                "name": need.name,
                "present": present,
                "for": uses,
                "fix": None if present else need.fix,
            }
            for need, present, uses in extras
        ]
        print_json({"environment": found, "providers": providers, "extras": listed})
        return
    rows = [
        (key.replace("_", " "), "none" if value is None else value) for key, value in found.items()
    ]
    print(Table([], [*rows, ("providers", ", ".join(providers))]), end="\n\n")
    status = [(need.name, "yes" if present else "no", uses) for need, present, uses in extras]
    fixes = [f"To get {need.name}, {need.fix}." for need, present, _ in extras if not present]
    print(Table(["Extra", "Installed", "Used by"], status, notes=fixes))


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _extras() -> list[tuple[Need, list[str]]]:
    """Each optional thing with what uses it, and any package of the base install that is lost."""
    base = [(packages(name, [name], name), "the notebooks") for name in NOTEBOOK_PACKAGES]
    pairs = [(need, use) for need, use in base if not need.present()]
    for name in labs.names():
        exercises = labs.find(name).exercises
        pairs += [
            (need, f"lab {int(name[:2])}") for exercise in exercises for need in exercise.needs
        ]
    pairs += [
        (runtime.need, "--verify") for runtime in RUNTIMES.values() if runtime.need.name != "onnx"
    ]
    pairs.append((packages("nbgrader", ["nbgrader"], "nbgrader"), "grading with nbgrader"))
    needs = {need.name: need for need, _ in pairs}
    return [
        (need, list(dict.fromkeys(use for other, use in pairs if other.name == name)))
        for name, need in needs.items()
    ]
