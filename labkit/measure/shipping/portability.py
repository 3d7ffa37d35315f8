"""Whether a file can be handed to another runtime or another machine, and if not, why."""

from dataclasses import dataclass
from functools import cache

import onnx

from labkit.errors import one_line
from labkit.measure.model import lacks_values
from labkit.measure.model.graph import STANDARD_DOMAINS, all_nodes, stored_tensors, text
from labkit.measure.notes import Note, note
from labkit.text import Displayed, Table

NCHWC = "com.microsoft.nchwc"


@dataclass(frozen=True, repr=False)
class Portability(Displayed):
    """`reasons` is empty exactly when the file is portable."""

    nondefault_domains: tuple[str, ...]
    opset_domains: tuple[str, ...]
    checker_ok: bool
    reasons: tuple[Note, ...]
    warnings: tuple[Note, ...] = ()

    @property
    def portable(self) -> bool:
        return not self.reasons

    @property
    def checker(self) -> str:
        return "ok" if self.checker_ok else "error"

    def table(self) -> Table:
        rows = [
            ("Non-standard domains in use", ", ".join(self.nondefault_domains) or "none"),
            ("onnx.checker", self.checker),
        ]
        title = "Portable" if self.portable else "Not portable"
        return Table([], rows, title, [*self.reasons, *self.warnings])


def assess(model: onnx.ModelProto) -> Portability:
    """Judge a file, or its outline, as it stands and without optimising it."""
    functions = {(function.domain, function.name) for function in model.functions}
    used: dict[str, set[str]] = {}
    for node in all_nodes(model):
        if (node.domain, node.op_type) not in functions:  # a local function travels in the file
            domain = "" if node.domain in STANDARD_DOMAINS else text(node.domain)
            used.setdefault(domain, set()).add(text(node.op_type))
    opset = max((i.version for i in model.opset_import if i.domain in STANDARD_DOMAINS), default=0)
    unknown_operators = [op for op in sorted(used.pop("", ())) if not onnx.defs.has(op, opset)]

    reasons = [
        note(
            "optional_domain" if domain == "ai.onnx.ml" else "vendor_domain",
            domain=domain,
            operators=", ".join(sorted(used[domain])),
        )
        for domain in sorted(used)
    ]
    if NCHWC in used:
        reasons.append(note("cpu_layout"))
    for operator in unknown_operators:
        since = _first_opsets().get(operator)
        key = "not_in_opset" if since else "in_no_opset"
        reasons.append(note(key, operator=operator, opset=opset, since=since))
    checker_error = _checker_error(model)
    if checker_error:
        reasons.append(note("checker_fails", message=checker_error))
    unused = unused_imports(model)
    return Portability(
        tuple(sorted(used)),
        tuple(sorted(text(entry.domain) for entry in model.opset_import)),
        not checker_error,
        tuple(reasons),
        (note("unused_imports", domains=", ".join(unused)),) if unused else (),
    )


def tied_to_a_cpu(model: onnx.ModelProto) -> bool:
    return any(node.domain == NCHWC for node in all_nodes(model))


def unused_imports(model: onnx.ModelProto) -> list[str]:
    used = {*STANDARD_DOMAINS, *(node.domain for node in all_nodes(model))}
    return sorted(text(entry.domain) for entry in model.opset_import if entry.domain not in used)


@cache
def _first_opsets() -> dict[str, int]:
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    return {s.name: s.since_version for s in sorted(schemas, key=lambda s: -s.since_version)}


def _checker_error(model: onnx.ModelProto) -> str | None:
    # The checker wants every tensor's values but never compares shapes, so a tensor that the
    # outline left hollow can stand in as an empty one.
    stand_in = onnx.ModelProto()
    stand_in.CopyFrom(model)
    for tensor in stored_tensors(stand_in):
        if isinstance(tensor, onnx.TensorProto):
            if lacks_values(tensor):
                tensor.dims[:] = [0]
        elif lacks_values(tensor.values) or lacks_values(tensor.indices):
            for part in (tensor.values, tensor.indices):
                part.CopyFrom(onnx.TensorProto(name=part.name, data_type=part.data_type, dims=[0]))
    try:
        onnx.checker.check_model(stand_in)
    except (onnx.checker.ValidationError, UnicodeDecodeError) as error:
        return one_line(str(error).partition("==>")[0], 300).rstrip(".")
    return None
