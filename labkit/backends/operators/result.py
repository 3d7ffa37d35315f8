"""The answer of `labkit ops`, as data, as JSON and as a table."""

from dataclasses import asdict, dataclass
from typing import Literal

from labkit.backends.operators.probe import Support
from labkit.text import Displayed, Table

Compatibility = Literal["same", "changed", "absent", "other_domain"]

SUPPORT_LABELS = {
    Support.KERNEL: "yes",
    Support.CAST: "yes, through casts to float",
    Support.EXPANDED: "yes, expanded",
    Support.CONSTANT: "yes, as a weight",
    Support.LOCAL_FUNCTION: "yes, defined in the file",
    Support.UNDECIDED: "cannot tell",
    Support.UNKNOWN_OPERATOR: "NO: unknown operator",
    Support.NOT_IN_OPSET: "NO: not in this opset",
    Support.NO_KERNEL: "NO: no kernel",
    Support.REFUSED: "NO: refused",
    Support.BROKEN_FUNCTION: "NO: its body fails",
}
ADVICE = {
    Support.EXPANDED: "{name} has no kernel of its own here; the runtime runs it as {detail}.",
    Support.UNDECIDED: (
        "{name} reads a tensor of unknown type, so it cannot be judged; fix the operators before "
        "it and ask again."
    ),
    Support.UNKNOWN_OPERATOR: (
        "{name} is not an operator that this runtime knows; rewrite it, split the model around "
        "it, or supply it as a local function or a custom operator."
    ),
    Support.NOT_IN_OPSET: (
        "{name} needs opset {needs} and the file imports {opset}; export at {needs} or later, or "
        "rewrite it from older operators."
    ),
    Support.NO_KERNEL: (
        "{name} is valid, but the runtime has no code for it on {types} at opset {opset} "
        "({detail}); cast to another type, change the opset or rewrite it."
    ),
    Support.REFUSED: "{name} is refused as it is written ({detail}); correct that node.",
    Support.BROKEN_FUNCTION: "{name} is defined in the file, but uses {detail}; fix that first.",
}
COMPATIBILITY_LABELS: dict[Compatibility | None, str] = {
    "same": "same",
    "changed": "another version",
    "absent": "ABSENT",
    "other_domain": "-",
}


@dataclass(frozen=True)
class Operator:
    """Nodes of one operator that get the same answer.

    `opset` is the version of its domain that the file imports, and `needs` the first that has
    the operator for these `types`. `at_target` compares its definition there and at `--opset`.
    """

    op_type: str
    domain: str
    count: int
    opset: int | None
    needs: int | None
    types: tuple[str, ...]
    within: tuple[str, ...]
    support: Support
    detail: str
    at_target: Compatibility | None

    @property
    def advice(self) -> list[str]:
        words = asdict(self) | {"name": self.op_type, "types": ", ".join(self.types) or "no input"}
        words["detail"] = self.detail or "simpler operators"
        lines = [ADVICE[self.support].format(**words)] if self.support in ADVICE else []
        if self.support.runs and self.opset and self.needs and self.needs > self.opset:
            lines.append(
                f"{self.op_type} runs here, but the standard has it only from opset {self.needs}, "
                "so other runtimes may refuse it."
            )
        return lines


@dataclass(frozen=True)
class Target:
    """Another opset of the standard domain. `absent` are the operators that it lacks."""

    opset: int
    runtime_accepts: bool
    absent: tuple[str, ...]
    converter_error: str | None

    @property
    def sentences(self) -> list[str]:
        lines = []
        if self.absent:
            lines.append(f"Opset {self.opset} lacks {', '.join(self.absent)}, as used here.")
        if self.converter_error is None:
            lines.append(
                f"onnx.version_converter converts the model to opset {self.opset}; compare the "
                "answers afterwards."
            )
        else:
            lines.append(
                f"onnx.version_converter cannot convert the model to opset {self.opset} "
                f"({self.converter_error}); export it again at that opset, if the exporter can."
            )
        if not self.runtime_accepts:
            lines.append(f"This runtime does not accept opset {self.opset}.")
        return lines


@dataclass(frozen=True, repr=False)
class Operators(Displayed):
    """The answer for a whole model.

    `error` is why the runtime fails to load it, if it does. `limits` has the runtime's highest
    opset for each domain of which the file imports a higher one.
    """

    model: str
    runtime: str
    opsets: dict[str, int]
    limits: dict[str, int]
    error: str | None
    operators: tuple[Operator, ...]
    target: Target | None

    @property
    def missing(self) -> list[Operator]:
        return [entry for entry in self.operators if entry.support.runs is False]

    @property
    def notes(self) -> list[str]:
        lines = [] if self.error is None else [f"The runtime says: {self.error}."]
        lines += [
            f"The file imports opset {self.opsets[domain]} of {domain} and this runtime stops at "
            f"{limit}, so those operators are judged at {limit}; export at {limit} or lower."
            for domain, limit in self.limits.items()
        ]
        if self.error is not None and not self.limits and not self.missing:
            lines.append(
                "No operator is known to be missing, so look for the cause in that message."
            )
        lines += dict.fromkeys(line for entry in self.operators for line in entry.advice)
        return lines + (self.target.sentences if self.target else [])

    def as_json(self) -> dict[str, object]:
        entries = [asdict(entry) | {"supported": entry.support.runs} for entry in self.operators]
        head = {"schema": 1, "loads": self.error is None}
        return head | asdict(self) | {"operators": entries, "notes": self.notes}

    def table(self) -> Table:
        nested = any(entry.within != ("graph",) for entry in self.operators)
        header = ["Operator", "Domain", "Nodes", "Reads", "Opset", "Needs", "Runtime has it"]
        header += [f"At opset {self.target.opset}"] if self.target else []
        header += ["Found in"] if nested else []
        rows = []
        for entry in self.operators:
            row = [entry.op_type, entry.domain, entry.count, ", ".join(entry.types) or "-"]
            row += [entry.opset or "-", entry.needs or "-", SUPPORT_LABELS[entry.support]]
            row += [COMPATIBILITY_LABELS[entry.at_target]] if self.target else []
            rows.append(row + ([", ".join(entry.within)] if nested else []))
        outcome = "loads" if self.error is None else "does not load"
        title = f"{self.model} {outcome} on ONNX Runtime {self.runtime} (CPU)"
        return Table(header, rows, title, self.notes)
