"""A gate for CI: is this file, as it stands, portable, right at every level and still fused?"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, load
from labkit.measure.model.graph import all_nodes, text
from labkit.measure.shipping.portability import assess
from labkit.measure.study import Study, as_study
from labkit.measure.verdict.agreement import agreement
from labkit.measure.verdict.decision import Verdict
from labkit.text import Displayed, Table, plural


@dataclass(frozen=True, repr=False)
class Gate(Displayed):
    """`verdict` covers the four levels and the other model, if one was given."""

    model: str
    portable: bool
    verdict: Verdict
    failures: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> Table:
        rows = [("Portable", "yes" if self.portable else "no"), ("Answers", self.verdict)]
        title = f"{self.model} {'passes' if self.ok else 'fails'}"
        return Table([], rows, title, [*self.failures, *self.warnings])

    def as_json(self) -> dict[str, Any]:
        return {"schema": 1, "ok": self.ok, **asdict(self)}


def check(
    model: ModelLike | Study,
    *,
    against: ModelLike | None = None,
    tolerance: float | None = None,
    expect: Mapping[str, int] | None = None,
    allow_unportable: bool = False,
) -> Gate:
    """Judge a file as it stands. The result is true if nothing fails.

    Args:
        model: A path, a `ModelProto`, or a `Study`, which chooses the inputs.
        against: Another model whose answers it must give, such as the one that it was made from.
        tolerance: The share of an output's magnitude that may differ, in place of labkit's own.
        expect: For each operator, the fewest nodes that ORT_ENABLE_ALL must leave, bodies included.
        allow_unportable: Report a file that is not portable, but let it pass.
    """
    study, other = as_study(model), None if against is None else load(against)
    portability = assess(study.model.outline)
    failures, warnings = list[str](), list(map(str, portability.warnings))
    (warnings if allow_unportable else failures).extend(map(str, portability.reasons))

    verdicts: set[Verdict] = set()
    if study.cannot_run:
        verdicts.add("undecided")
        failures.append(study.cannot_run)
    else:
        study.measure()
        sides = {f"At {at}": agreement(study, level=at, tolerance=tolerance) for at in Level}
        if other:
            sides[f"Against {other.name}"] = agreement(study, other, tolerance=tolerance)
        verdicts.update(found.verdict for found in sides.values())
        # A fault also shows at the higher levels, so each is reported only at its lowest.
        first_failures: dict[str, str] = {}
        for side, found in sides.items():
            if not found.faultless:
                first_failures.setdefault(str(found.reason), f"{side}: {found.reason}")
            elif found.verdict != "same":
                warnings.append(str(found.reason))
        failures += first_failures.values()

    failures += _missing_operators(study, expect or {})
    verdict: Verdict = next(v for v in ("different", "undecided", "same") if v in verdicts)
    messages = tuple(failures), tuple(dict.fromkeys(warnings))
    return Gate(study.model.name, portability.portable, verdict, *messages)


def _missing_operators(study: Study, expect: Mapping[str, int]) -> list[str]:
    if not expect:
        return []
    saved = study.at(Level.ALL)
    if saved.error:
        return [f"No operator can be counted, because the model does not load at {Level.ALL}."]
    counts = Counter[str]()
    for node in all_nodes(saved.outline):
        counts.update({text(node.op_type), f"{text(node.domain)}.{text(node.op_type)}"})
    return [
        f"{Level.ALL} leaves {plural(counts[operator], f'{operator} node')}, short of the "
        f"{least} expected; `labkit why` looks for the cause."
        for operator, least in expect.items()
        if counts[operator] < least
    ]
