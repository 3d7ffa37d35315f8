"""What `why` found, in words, as a table and as JSON."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.explain.why.causes import Suspect
from labkit.explain.why.experiments import Finding
from labkit.text import Displayed, Table, plural
from labkit.timing.timer import Ratio, duration

if TYPE_CHECKING:
    from labkit.explain.profile import Profile
    from labkit.explain.why.fix import Fix

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text(encoding="utf-8"))
COLUMNS = ("Finding", "Time", "Fixable", "First at", "Explanation")
NO_GAIN = ("slower", "no difference")
MAX_OPERATORS = 4  # in the sentence on where the time goes


@dataclass(frozen=True)
class Change:
    """One table of `wording.toml`, which describes the fields."""

    condition: str
    because: str
    advice: str
    fixable: bool = False
    fault: bool = True
    local: str = ""


CHANGES = {name: Change(**fields) for name, fields in WORDING["changes"].items()}


@dataclass(frozen=True)
class Miss:
    """The places where one pattern failed to fuse, or was left over, for one reason.

    `places` has, for each, the indices of its nodes in the file. `nodes` names them all, by their
    output where they have no name. `causes` are the things that had to be undone together.
    `changes` are the whole-model changes that cure it. `share` is its part of the time, if timed.
    """

    pattern: str
    places: tuple[tuple[int, ...], ...]
    nodes: tuple[str, ...]
    sentence: str
    causes: tuple[str, ...] = ()
    becomes: tuple[str, ...] = ()
    fixable: bool = False
    changes: tuple[str, ...] = ()
    share: float | None = None

    @property
    def count(self) -> int:
        return len(self.places)

    @property
    def cause(self) -> str | None:
        """None if no experiment made it fuse."""
        return self.causes[0] if self.causes else None


@dataclass(frozen=True)
class WhatIf:
    """A whole-model change that alters the optimised graph.

    `after` are the changes without which it does nothing; it is then timed on top of them.
    `config` has the session keys that the changed model needs on this CPU, and was timed with.
    `wrong` is true if its outputs were seen to move further than rounding explains.
    """

    change: str
    sentence: str
    fixable: bool
    after: tuple[str, ...] = ()
    timing: Ratio | None = None
    config: Mapping[str, str] = field(default_factory=dict)
    wrong: bool = False

    @property
    def ratio(self) -> float | None:
        """The time with the change over the time without it."""
        return self.timing.value if self.timing else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return (self.timing.low, self.timing.high) if self.timing else None

    @property
    def verdict(self) -> str | None:
        return self.timing.verdict if self.timing else None

    @property
    def promising(self) -> bool:
        """Whether it measured faster, or else removes a fault and was not seen to gain nothing."""
        unrefuted = CHANGES[self.change].fault and self.verdict in (None, "too noisy to tell")
        return not self.wrong and (self.verdict == "faster" or unrefuted)


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    """Where a model loses time. `fused` counts the patterns that were found and did fuse.

    `tried` are the whole-model changes that were looked for. `together` is the time with all those
    that remove a fault, if there are several, over the time without.
    """

    name: str
    missed: tuple[Miss, ...]
    fused: int
    warnings: tuple[str, ...] = ()
    fix: "Fix | None" = None
    what_if: tuple[WhatIf, ...] = ()
    tried: tuple[str, ...] = ()
    together: Ratio | None = None
    profile: "Profile | None" = None

    def table(self) -> Table:
        leading = [each for each in self.what_if if each.promising]
        others = [each for each in self.what_if if not each.promising]
        misses = (_miss_row(miss, self.what_if) for miss in self.missed)
        rows = [*map(_change_row, leading), *misses, *map(_change_row, others)]
        # A column that no row fills, such as the time without --time, is left out.
        header = [column for column in COLUMNS if any(row.get(column) for row in rows)]
        counts = Counter({"whole-model change{} to try": len(leading)})
        for miss in self.missed:
            leftover = WORDING["leftovers"].get(miss.pattern)
            counts[leftover["noun"] + "{}" if leftover else "fusion{} missed"] += miss.count
        found = [f"{n:,} {noun.format('s' * (n > 1))}" for noun, n in counts.items() if n]
        return Table(
            header,
            [[row.get(column, "") for column in header] for row in rows],
            f"{self.name}: {', '.join(found) or 'nothing to explain in what was looked for'}",
            list(self._notes()),
        )

    def __repr__(self) -> str:
        return self.table().as_paragraphs()

    def _notes(self) -> Iterator[str]:
        if self.together:
            faults = " and ".join(c.change for c in self.what_if if CHANGES[c.change].fault)
            yield f"With {faults} together, the time is {self.together}."
        if self.profile:
            shares = list(self.profile.operators.items())[:MAX_OPERATORS]
            largest = ", ".join(f"{op} {share:.0%}" for op, share in shares if share >= 0.01)
            total = duration(sum(node.seconds for node in self.profile.nodes))
            noisy = " The machine was busy, so these shares are uncertain." * self.profile.noisy
            yield (
                f"Where the time goes: {largest or 'no node runs'}. The nodes take {total} on one "
                f"thread at {self.profile.level}, with the inputs "
                f"{self.profile.entry.described_inputs}.{noisy}"
            )
        breaks = ", layout breaks, Convs outside NCHWc" * bool(self.profile)
        leftovers = f", float islands, ConvInteger chains{breaks}" * bool(self.tried)
        yield (
            f"Looked for: known fusion patterns (matches that did fuse: {self.fused:,}){leftovers}."
            + f" Whole-model changes tried: {', '.join(self.tried)}." * bool(self.tried)
            + " Nothing was timed; --time measures what each finding costs." * (not self.profile)
        )
        yield from self.warnings
        if self.fix:
            *details, outcome = self.fix.sentences
            yield from filter(None, [" ".join(details), outcome])

    def as_json(self) -> dict[str, Any]:
        of_miss = ("pattern", "count", "nodes", "cause", "causes", "sentence", "becomes", "fixable")
        of_change = ("change", "sentence", "ratio", "interval", "verdict", "fixable", "after")
        return {
            "schema": 1,
            "missed": [_fields(miss, *of_miss, "changes", "share") for miss in self.missed],
            "what_if": [_fields(each, *of_change, "config", "wrong") for each in self.what_if],
            "tried": self.tried,
            "together": self.together.value if self.together else None,
            "operators": self.profile.operators if self.profile else None,
            "fused": self.fused,
            "warnings": self.warnings,
            "fix": self.fix.as_json() if self.fix else None,
        }


def _fields(result: object, *keys: str) -> dict[str, Any]:
    return {key: getattr(result, key) for key in keys}


def _change_row(change: WhatIf) -> dict[str, str]:
    return {
        "Finding": f"what if: {change.change}",
        "Time": f"{change.timing}, {change.verdict}" if change.timing else "",
        "Fixable": "yes" if change.fixable else "no",
        "Explanation": change.sentence,
    }


def _miss_row(miss: Miss, what_if: Sequence[WhatIf]) -> dict[str, str]:
    # A large share suggests a large gain, so a cure that was timed and gained nothing is named.
    futile = "".join(
        f" The change {each.change} cures this, but was not faster."
        for each in what_if
        if (*each.after, each.change) == miss.changes and each.verdict in NO_GAIN
    )
    return {
        "Finding": miss.pattern,
        "Time": "" if miss.share is None else f"{miss.share:.0%} of a run",
        "Fixable": "yes" if miss.fixable else "no",
        "First at": miss.nodes[0] if miss.nodes else "",
        "Explanation": miss.sentence + futile,
    }


def sentence(noun: str, count: int, finding: Finding, changes: Sequence[Suspect]) -> str:
    """Such as `2 GELUs stay 5 nodes each, because ...; with Div, each becomes one Gelu.`"""
    stay, each, it = ("stays", "", "it") if count == 1 else ("stay", " each", "each")
    start, stays = f"{plural(count, noun)} {stay}", finding.stays
    if not stays:
        return f"{start} unfused, although the same nodes fuse on their own; no cause was found."
    start += f" {len(stays)} nodes{each}" if len(stays) > 3 else f" {' + '.join(stays)}"
    if not finding.cause_changes:
        return f"{start}; no experiment led to a fusion, so no cause was found."
    because = " and ".join(changes[position].because for position in finding.cause_changes)
    ways = dict.fromkeys(filter(None, (finding.cause_changes, finding.fix_changes)))
    repair = ", or ".join(" and ".join(changes[i].repair for i in way) for way in ways)
    result = " + ".join(finding.becomes) if finding.becomes[1:] else f"one {finding.becomes[0]}"
    return f"{start}, because {because}; {repair}, {it} becomes {result}."
