"""A gate for CI: is this file, as it stands, portable, right at every level and still fused?"""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from labkit.backends import typos
from labkit.files import short_path
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, load
from labkit.measure.model.graph import all_nodes, text
from labkit.measure.shipping.portability import assess
from labkit.measure.study import Study, as_study
from labkit.measure.verdict.agreement import Agreement, agreement
from labkit.measure.verdict.decision import Verdict
from labkit.measure.verdict.remedy import Remedy, find_remedy
from labkit.text import Displayed, Table, plural

QUANTISED = (
    "For a quantised model, other outputs need not be worse ones, and the remedy can make it "
    "several times slower. First measure both with `labkit compare` and `labkit bench`; to accept "
    "the rounding of the integer kernels, give `--tolerance`."
)


@dataclass(frozen=True, repr=False)
class Gate(Displayed):
    """`verdict` covers the levels that were judged, and the other model if one was given.

    If a level fails or differs, `remedy` is a session that was seen to give the right outputs.
    """

    model: str
    portable: bool
    verdict: Verdict
    failures: tuple[str, ...]
    warnings: tuple[str, ...]
    remedy: Remedy | None = None

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    @property
    def flags(self) -> list[str]:
        """The arguments of `labkit check` that judge the remedy's session."""
        if self.remedy is None:
            return []
        pairs = [("--level", self.remedy.level.value)]
        pairs += [("--disable", name) for name in self.remedy.disabled]
        pairs += [("--config", f"{key}={value}") for key, value in self.remedy.config.items()]
        return [word for pair in pairs for word in pair]

    def table(self) -> Table:
        rows = [("Portable", "yes" if self.portable else "no"), ("Outputs", self.verdict)]
        title = f"{self.model} {'passes' if self.ok else 'fails'}"
        hold = (
            f"The outputs are right with `{shlex.join(self.flags)}`. If your application opens "
            "the model in that way, give `labkit check` these flags."
        )
        notes = [*([hold] if self.remedy else []), *self.failures, *self.warnings]
        return Table([], rows, title, notes)

    def summary(self) -> list[str]:
        """Lines for a terminal. The remedy comes first, as Python that can be pasted."""
        facts = repr(self).splitlines()
        if self.remedy is None:
            return facts
        advice = "This session gives the unoptimised outputs:"
        return [advice, "", *self.remedy.lines(), "", *facts]

    def as_json(self) -> dict[str, Any]:
        remedy = self.remedy and self.remedy.json()
        return {"schema": 1, "ok": self.ok, **vars(self), "remedy": remedy, "flags": self.flags}


def check(
    model: ModelLike | Study,
    *,
    against: ModelLike | None = None,
    tolerance: float | None = None,
    expect: Mapping[str, int] | None = None,
    allow_unportable: bool = False,
    at_most: Mapping[str, int] | None = None,
    level: Level | str | None = None,
    config: Mapping[str, str] | None = None,
    disable: Collection[str] = (),
) -> Gate:
    """Judge a file as it stands. The result is true if nothing fails.

    Args:
        model: A path, a `ModelProto`, or a `Study`, which chooses the inputs.
        against: Another model whose answers it must give, such as the one that it was made from.
        tolerance: The share of an output's magnitude that may differ, in place of labkit's own.
        expect: For each operator, the fewest nodes that ORT_ENABLE_ALL must leave, bodies included.
        allow_unportable: Report a file that is not portable, but let it pass.
        at_most: For each operator, the most nodes that ORT_ENABLE_ALL may leave.
        level: The level that the application uses. Only that is judged, and its nodes counted.
        config: The session keys that the application sets.
        disable: The passes and rules that the application switches off.
    """
    study = _with_settings(as_study(model), config or {}, disable)
    other = None if against is None else load(against)
    levels = list(Level) if level is None else [Level.parse(level)]
    portability = assess(study.model.outline)
    failures = list[str]()
    warnings = [*typos.unknown_keys(study.model.config), *map(str, portability.warnings)]
    (warnings if allow_unportable else failures).extend(map(str, portability.reasons))
    warnings += [
        f"`--expect {operator}=0` means at least 0, so it cannot fail; to forbid the operator, "
        f"use `--at-most {operator}=0`."
        for operator, least in (expect or {}).items()
        if least == 0
    ]
    study.measure(levels)
    miscounts = list(_miscounts(study, levels[-1], expect or {}, at_most or {}))

    verdicts: set[Verdict] = set()
    remedy = None
    if study.cannot_run:
        verdicts.add("undecided")
        failures.append(study.cannot_run)
    else:
        judged = {at: agreement(study, level=at, tolerance=tolerance) for at in levels}
        remedy = _remedy(study, judged)
        sides = {f"At {at}": found for at, found in judged.items()}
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
        differs = judged[levels[-1]].verdict == "different"
        if differs and study.baseline.quantises and _gives_up_passes(remedy, study, levels[-1]):
            warnings.append(QUANTISED)

    verdict: Verdict = next(v for v in ("different", "undecided", "same") if v in verdicts)
    messages = (*failures, *miscounts), tuple(dict.fromkeys(warnings))
    return Gate(study.model.name, portability.portable, verdict, *messages, remedy)


def _with_settings(study: Study, config: Mapping[str, str], disable: Collection[str]) -> Study:
    """A study on the same inputs, whose every session has these keys set and these passes off."""
    if not config and not disable:
        return study
    names = [disable] if isinstance(disable, str) else disable
    changed = Study(typos.with_settings(study.model, config, names))
    changed.recipe = study.recipe
    return changed


def _remedy(study: Study, judged: Mapping[Level, Agreement]) -> Remedy | None:
    """A session that is right, with the study's own settings, if one of the levels is wrong."""
    wrong = [level for level, found in judged.items() if not found.faultless]
    if not wrong:
        return None
    model, top, diagnosis = study.model, list(judged)[-1], study.diagnosis
    found: Remedy | None = Remedy(top)
    if top in wrong:
        found = find_remedy(
            model,
            judged[top].baseline,
            top,
            seconds=diagnosis.seconds,
            suspect=study.blame(wrong[0]),
            known=diagnosis.levels[top],
        )
    if found is None:
        return None
    settings = (*model.disabled, *found.disabled), {**model.config, **found.config}
    return Remedy(found.level, *settings, path=short_path(model.path) if model.path else found.path)


def _gives_up_passes(remedy: Remedy | None, study: Study, top: Level) -> bool:
    return remedy is not None and (remedy.level, remedy.disabled) != (top, study.model.disabled)


def _miscounts(
    study: Study, level: Level, expect: Mapping[str, int], at_most: Mapping[str, int]
) -> Iterator[str]:
    """A sentence for each operator of which `level` leaves too few or too many."""
    if not expect and not at_most:
        return
    saved = study.at(level)
    if saved.error:
        yield f"No operator can be counted, because the model does not load at {level}."
        return
    counts = Counter[str]()
    for node in all_nodes(saved.outline):
        counts.update({text(node.op_type), f"{text(node.domain)}.{text(node.op_type)}"})
    typos.require_operators(at_most.keys() - counts.keys(), study.model)
    for operator in {**expect, **at_most}:
        count = counts[operator]
        left = f"{level} leaves {plural(count, f'{operator} node')}"
        advice = "`labkit why` looks for the cause."
        if count < expect.get(operator, 0):
            yield f"{left}, short of the {expect[operator]} expected; {advice}"
        if count > at_most.get(operator, count):
            yield f"{left}, more than the {at_most[operator]} allowed; {advice}"
