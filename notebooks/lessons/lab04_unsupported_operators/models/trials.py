"""Taking a model through export, loading and running, and showing how far it got."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from labkit.course import LabkitError, SessionError, Table, Wrong, for_show, load
from labkit.errors import one_line, without_colours
from labkit.measure.model import Model

from .agreement import Agreement, scores
from .extras import needs_torch
from .graphs import opset_of
from .networks import NETWORKS, Forward, Network

EXPORTERS = {"dynamo": True, "tracer": False}  # the value of torch.onnx.export's `dynamo`


@dataclass(frozen=True)
class ExportTrial:
    """How far an export got.

    `model` is None if the export failed. `agreement` is None if the export failed or the file did
    not run. In both cases `error` says why.
    """

    model: Model | None = None
    agreement: Agreement | None = None
    error: str = ""

    @property
    def opset(self) -> int | None:
        return opset_of(self.model.outline) if self.model else None


def trial_export(network: Network, exporter: str, opset: int | None = None) -> ExportTrial:
    """Export with the example, then compare with PyTorch on the fresh inputs."""
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        path = Path(folder) / "exported.onnx"
        try:
            network.export(path, EXPORTERS[exporter], opset)
        except Exception as error:  # the exporters raise many unrelated types
            return ExportTrial(error=_root_cause(error))
        model = load(load(path).whole())  # in memory, since the folder is about to go
    try:
        got = scores(model, network.fresh)
    except SessionError as error:
        return ExportTrial(model, error=error.cause)
    return ExportTrial(model, Agreement.of(network.scores(), got))


def export_with_either(network: Network) -> Model:
    """Export with whichever exporter works. The tracer is tried first, as it is far quicker."""
    errors = []
    for exporter in ("tracer", "dynamo"):
        tried = trial_export(network, exporter)
        if tried.model and tried.agreement:
            return tried.model
        errors.append(f"{exporter}: {tried.error}")
    message = "It is right in PyTorch, but neither exporter makes a file of it that loads."
    raise Wrong(message, got=" | ".join(errors))


def _root_cause(error: BaseException) -> str:
    """Dynamo wraps the real error in a page of general advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    first = without_colours(str(error)).strip().partition("\n")[0]
    return f"{type(error).__name__}: {one_line(first, 260)}"


@for_show
@needs_torch
def try_export(
    *names: str, exporter: str = "both", opset: int | None = None, using: Forward | None = None
) -> Table:
    """Export the lab's PyTorch models by name, with "dynamo", the "tracer" or "both".

    `using` is a function to stand in for the model's first step.
    """
    for name in names:
        _require_known(name, [*NETWORKS])
    _require_known(exporter, [*EXPORTERS, "both"])
    rows, notes = [], []
    for name in names:
        network = NETWORKS[name](0)
        for one in EXPORTERS if exporter == "both" else [exporter]:
            tried = trial_export(network.using(using) if using else network, one, opset)
            rows.append([name, one, *_cells(tried)])
            if tried.error:
                who = "ONNX Runtime" if tried.model else one.capitalize()
                notes.append(f"{who}, on {name}: {tried.error}")
    header = ["Model", "Exporter", "Export", "Opset", "Load", "Largest difference", "Same class"]
    return Table(header, rows, notes=notes)


def _require_known(given: str, known: list[str]) -> None:
    if given not in known:
        raise LabkitError(f"{given!r} is not known here; use one of {', '.join(known)}.")


def _cells(tried: ExportTrial) -> list[object]:
    if tried.model is None:
        return ["✗ fails", "-", "-", "-", "-"]
    if tried.agreement is None:
        return ["✓", tried.opset, "✗ fails", "-", "-"]
    found = tried.agreement
    return ["✓", tried.opset, "✓", f"{found.gap.difference:.2g}", f"{found.classes:.0%}"]
