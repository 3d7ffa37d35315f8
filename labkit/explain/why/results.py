"""What `why` found, in words, as a table and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from labkit.explain.why.causes import Suspect
from labkit.explain.why.experiments import Finding
from labkit.text import Displayed, Table, plural

if TYPE_CHECKING:
    from labkit.explain.why.fix import Fix


@dataclass(frozen=True)
class Miss:
    """The places where one pattern failed to fuse for one reason.

    `places` has, for each, the indices of its nodes in the file. `nodes` names them all, by their
    output where they have no name. `causes` are the things that had to be undone together.
    """

    pattern: str
    places: tuple[tuple[int, ...], ...]
    nodes: tuple[str, ...]
    sentence: str
    causes: tuple[str, ...] = ()
    becomes: tuple[str, ...] = ()
    fixable: bool = False

    @property
    def count(self) -> int:
        return len(self.places)

    @property
    def cause(self) -> str | None:
        """None if no experiment made it fuse."""
        return self.causes[0] if self.causes else None


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """A model's missed fusions. `fused` counts the patterns that were found and did fuse."""

    name: str
    missed: tuple[Miss, ...]
    fused: int
    warnings: tuple[str, ...] = ()
    fix: "Fix | None" = None

    def table(self) -> Table:
        notes = [*self.warnings, *(self.fix.sentences if self.fix else ())]
        if not self.missed:
            found = "Its graph has none of the patterns that labkit knows."
            if self.fused:
                found = f"labkit found {plural(self.fused, 'pattern')} in it, and each one fuses."
            return Table([], [], f"{self.name}: nothing to explain", [found, *notes])
        rows = [
            (m.pattern, m.count, ", ".join(m.causes) or "none found", " + ".join(m.becomes) or "-",
             "yes" if m.fixable else "no", m.nodes[0])
            for m in self.missed
        ]  # fmt: skip
        total = sum(miss.count for miss in self.missed)
        return Table(
            ["Pattern", "Count", "Cause", "Would become", "Fixable", "First at"],
            rows,
            f"{self.name}: {plural(total, 'fusion')} missed",
            [*(miss.sentence for miss in self.missed), *notes],
        )

    def as_json(self) -> dict[str, Any]:
        keys = ("pattern", "count", "nodes", "cause", "causes", "sentence", "becomes", "fixable")
        return {
            "schema": 1,
            "missed": [{key: getattr(miss, key) for key in keys} for miss in self.missed],
            "fused": self.fused,
            "warnings": self.warnings,
            "fix": self.fix.as_json() if self.fix else None,
        }


def sentence(noun: str, count: int, finding: Finding, changes: Sequence[Suspect]) -> str:
    """Such as `2 GELUs stay 5 nodes each, because ...; with Div, each becomes one Gelu.`"""
    stay, each, it = ("stays", "", "it") if count == 1 else ("stay", " each", "each")
    start, stays = f"{plural(count, noun)} {stay}", finding.stays
    if not stays:
        return f"{start} unfused, but not when cut out of the model; no cause was found."
    start += f" {len(stays)} nodes{each}" if len(stays) > 3 else f" {' + '.join(stays)}"
    if not finding.cause_changes:
        return f"{start}; no experiment led to a fusion, so no cause was found."
    because = " and ".join(changes[position].because for position in finding.cause_changes)
    ways = dict.fromkeys(filter(None, (finding.cause_changes, finding.fix_changes)))
    repair = ", or ".join(" and ".join(changes[i].repair for i in way) for way in ways)
    result = " + ".join(finding.becomes) if finding.becomes[1:] else f"one {finding.becomes[0]}"
    return f"{start}, because {because}; {repair}, {it} becomes {result}."
