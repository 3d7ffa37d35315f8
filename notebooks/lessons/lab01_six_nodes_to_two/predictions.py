"""The measurement behind each prediction."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from labkit.backends.runtimes import RUNTIMES
from labkit.course import Level, Outcome, Study, load, tally
from labkit.measure.shipping.portability import assess

ROWS = 8  # as in the notebook's own cells, so that both print the same numbers


def constant(path: str) -> Outcome:
    study = Study(path, run=False)
    source, saved = study.model.graph, study.at(Level.BASIC).graph
    if any(saved.initializers.issuperset(node.inputs) for node in saved.nodes):
        return Outcome("runs", f"At {Level.BASIC} such a node is still in the graph.")
    stored = ", ".join(f"`{name}`" for name in sorted(saved.initializers - source.initializers))
    result = f", and {stored} is now an initializer" if stored else ""
    return Outcome("stores", f"At {Level.BASIC} the node is gone{result}.")


def top_level(path: str) -> Outcome:
    study = Study(path, run=False)
    below, top = (study.at(level).graph.op_types for level in (Level.EXTENDED, Level.ALL))
    choice = "fewer" if len(top) < len(below) else "more" if len(top) > len(below) else "same"
    return Outcome(
        choice,
        f"{len(below)} nodes at {Level.EXTENDED} ({tally(below)}), and {len(top)} at "
        f"{Level.ALL} ({tally(top)}).",
    )


def bits(path: str) -> Outcome:
    study = Study(path, rows=ROWS, search=False)
    before, after = (study.answers(level)[0]["y"] for level in (Level.DISABLE_ALL, Level.ALL))
    if not (moved := int((before != after).sum())):
        return Outcome("identical", f"On this CPU all {before.size:,} numbers are identical.")
    return Outcome(
        "last_digits" if study.equality.verdict == "same" else "plainly",
        f"{moved:,} of {before.size:,} numbers differ, by at most "
        f"{np.abs(before - after).max():.2g}, in an output that reaches "
        f"{np.abs(before).max():.0f}.",
    )


def variants(first: str, second: str) -> Outcome:
    studies = [Study(path, rows=ROWS, search=False) for path in (first, second)]
    default, fixed = (
        float(np.abs(np.subtract(*(study.answers(level)[0]["y"] for study in studies))).max())
        for level in (Level.ALL, Level.DISABLE_ALL)
    )
    alike = abs(default - fixed) <= 0.01 * fixed
    return Outcome(
        "same" if alike else "smaller" if fixed < default else "larger",
        f"The gap is {fixed:.4f} at {Level.DISABLE_ALL}, and {default:.4f} at the default level.",
    )


def checker(path: str) -> Outcome:
    saved = load(path)
    labels = ", ".join(f"`{node.label}`" for node in saved.graph.nodes)
    if assess(saved.outline).checker_ok:
        return Outcome("passes", f"It passes the file, whose nodes are {labels}.")
    return Outcome("raises", f"It refuses the file, whose nodes are {labels}.")


def elsewhere(path: str) -> Outcome:
    study = Study(path, search=False)
    try:
        RUNTIMES["onnx.reference"].run(Path(path), study.baseline.feeds[0])
    except NotImplementedError as error:
        return Outcome("refuses", f"It refuses: {str(error).partition(', known')[0]}.")
    return Outcome("runs", "It runs the file.")


PREDICTIONS: dict[str, Callable[..., Outcome]] = {
    "constant": constant,
    "top_level": top_level,
    "convolutions": top_level,
    "bits": bits,
    "variants": variants,
    "checker": checker,
    "elsewhere": elsewhere,
}
