"""A model's way from its file to ORT_ENABLE_ALL, with each node traced back to the file."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import onnx

from labkit.measure.compare import Gap
from labkit.measure.diff import Diff, diff
from labkit.measure.graph import Graph, subgraphs, text
from labkit.measure.levels import Level
from labkit.measure.model import Outline
from labkit.measure.notes import Note, explain_pass, note
from labkit.measure.portability import Portability, assess
from labkit.text import Displayed, Table, tally

__all__ = ["Failure", "History", "Origin", "Stage"]


@dataclass(frozen=True)
class Origin:
    """Where a node came from.

    `key` is the same in every stage that has this very node. `sources` are indices into the
    file's nodes. `made_by` is the last pass that rewrote it, or None if none has.
    """

    key: str
    sources: tuple[int, ...]
    made_by: str | None


@dataclass(frozen=True)
class Failure:
    """The first pass after which the model no longer loads."""

    level: Level
    pass_name: str | None
    error: str

    @property
    def sentence(self) -> str:
        return f"After {self.pass_name or self.level} the model no longer loads: {self.error}."


@dataclass(frozen=True, eq=False, repr=False)
class Stage(Displayed):
    """The graph at one point.

    `gap` and `agrees` are None where it was not run, and `error` says why if a run failed.
    """

    name: str
    level: Level | None  # None for the file itself
    model: Outline
    previous: "Stage | None" = None
    gap: Gap | None = None
    agrees: bool | None = None
    error: str | None = None

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @property
    def outline(self) -> onnx.ModelProto:
        return self.model.outline

    @property
    def explanation(self) -> str:
        return explain_pass(self.name)

    @cached_property
    def diff(self) -> Diff:
        """The change from the stage before."""
        return diff(self.previous.graph if self.previous else self.graph, self.graph)

    @cached_property
    def portability(self) -> Portability:
        return assess(self.outline)

    @cached_property
    def origins(self) -> tuple[Origin, ...]:
        """One for each node of `graph`."""
        if self.previous is None:
            return tuple(Origin(f"0.{i}", (i,), None) for i in range(len(self.graph.nodes)))
        earlier = self.previous.origins
        found = {new: earlier[old] for new, old in self.diff.kept.items()}
        for rewrite in self.diff.rewrites:
            sources = tuple(sorted({s for old in rewrite.before for s in earlier[old].sources}))
            for new in rewrite.after:
                found[new] = Origin(f"{self.number}.{new}", sources, self.name)
        return tuple(found[index] for index in range(len(found)))

    @property
    def number(self) -> int:
        return 0 if self.previous is None else self.previous.number + 1

    @property
    def summary(self) -> list[tuple[str, int]]:
        """The distinct rewrites, each with how often it happened, commonest first."""
        found = Counter(map(self.diff.describe, self.diff.rewrites)).most_common()
        before, after = _nested((self.previous or self).outline), _nested(self.outline)
        if before != after:
            fewer, more = (
                tally(c.elements()) or "nothing" for c in (before - after, after - before)
            )
            found.append((f"Inside If, Loop or Scan bodies, {fewer} became {more}", 1))
        return found

    def table(self) -> Table:
        title = f"{self.name}: {len(self.graph.nodes)} nodes"
        return Table(["Rewrite", "Times"], self.summary, title, [self.explanation])


@dataclass(frozen=True, repr=False)
class History(Displayed):
    """`stages` are the file, the graph as loaded, then one for each pass that changed it."""

    stages: tuple[Stage, ...]
    failure: Failure | None = None

    @property
    def passes(self) -> tuple[Stage, ...]:
        return self.stages[2:]

    @property
    def warnings(self) -> list[Note]:
        stand_ins = any(stage.name == stage.level for stage in self.passes)
        return [note("no_replay")] if stand_ins else []

    def at(self, level: Level | str) -> Stage:
        """The stage that equals a level, or the last one before a failure."""
        order = list(Level)
        allowed = order[: order.index(Level.parse(level)) + 1]
        return next(stage for stage in reversed(self.stages) if stage.level in allowed)

    def table(self) -> Table:
        rows = [
            (s.name, s.level.name if s.level else "", len(s.graph.nodes), _brief(s.summary))
            for s in self.stages
            if s.previous is None or s.name != Level.DISABLE_ALL or s.diff.rewrites
        ]
        notes: list[object] = [*self.warnings]
        if self.failure:
            notes.append(self.failure.sentence)
        return Table(["Pass", "Level", "Nodes", "What it did"], rows, notes=notes)


def _nested(model: onnx.ModelProto) -> Counter[str]:
    bodies = [body for node in model.graph.node for body in subgraphs(node)]
    for body in bodies:  # grows as it goes
        bodies.extend(inner for node in body.node for inner in subgraphs(node))
    return Counter(text(node.op_type) for body in bodies for node in body.node)


def _brief(summary: Iterable[tuple[str, int]]) -> str:
    phrases = [f"{what} ({times} times)" if times > 1 else what for what, times in summary]
    more = [f"{len(phrases) - 3} more kinds"] if len(phrases) > 3 else []
    return "; ".join(phrases[:3] + more)
