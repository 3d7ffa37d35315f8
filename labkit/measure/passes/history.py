"""A model's stages from its file to ORT_ENABLE_ALL, with each node traced back to the file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import onnx

from labkit.measure.levels import Level
from labkit.measure.model import Outline
from labkit.measure.model.bodies import BodyKey, bodies_of
from labkit.measure.model.graph import Graph
from labkit.measure.notes import Note, explain_pass, note
from labkit.measure.passes.diff import Diff, Rewrite, diff
from labkit.measure.shipping.portability import Portability, assess
from labkit.measure.verdict.distance import Gap
from labkit.text import Displayed, Table, plural


@dataclass(frozen=True)
class Origin:
    """Where a node came from.

    `key` is the same in every stage that has this very node. `sources` are indices into the
    file's nodes. `made_by` is the last pass that rewrote it, or None if none has.
    """

    key: str
    sources: tuple[int, ...]
    made_by: str | None

    @staticmethod
    def sources_as_json(sources: Iterable[int], file: Graph) -> list[dict[str, int | str]]:
        """The nodes of `file` with these indices, as every command's JSON lists them."""
        nodes = file.nodes
        return [{"index": i, "op_type": nodes[i].op_type, "name": nodes[i].name} for i in sources]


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
            sources = self.sources_of(rewrite)
            for new in rewrite.after:
                found[new] = Origin(f"{self.number}.{new}", sources, self.name)
        return tuple(found[index] for index in range(len(found)))

    def sources_of(self, rewrite: Rewrite) -> tuple[int, ...]:
        """The indices of the file's nodes that went into one of this stage's rewrites."""
        earlier = self.previous.origins if self.previous else ()
        return tuple(sorted({index for old in rewrite.before for index in earlier[old].sources}))

    @property
    def number(self) -> int:
        return 0 if self.previous is None else self.previous.number + 1

    @property
    def size(self) -> int:
        """How many nodes there are, counting those inside bodies."""
        return self.model.size

    @cached_property
    def bodies(self) -> dict[BodyKey, "Stage"]:
        """The top-level nodes' bodies. Each is a stage whose `previous` is the same body before."""
        found, earlier = {}, self.previous.bodies if self.previous else {}
        for (index, attribute_name), body in bodies_of(self.model).items():
            same = (
                earlier[old, attribute_name]
                for old in self._previous_nodes[index]
                if (old, attribute_name) in earlier
            )
            found[index, attribute_name] = Stage(self.name, self.level, body, next(same, None))
        return found

    @property
    def all_bodies(self) -> list["Stage"]:
        return [each for body in self.bodies.values() for each in (body, *body.all_bodies)]

    @property
    def summary(self) -> list[tuple[str, int]]:
        """The distinct rewrites with how often each happened, commonest first, then the bodies'."""
        inside = Counter(
            f"In a body, {body.diff.describe(rewrite)}"
            for body in self.all_bodies
            for rewrite in body.diff.rewrites
        )
        own = Counter(map(self.diff.describe, self.diff.rewrites))
        return own.most_common() + inside.most_common()

    @cached_property
    def _previous_nodes(self) -> dict[int, tuple[int, ...]]:
        """For each node, the nodes of the stage before that it is, or was made from."""
        made = {new: rewrite.before for rewrite in self.diff.rewrites for new in rewrite.after}
        return made | {new: (old,) for new, old in self.diff.kept.items()}

    def table(self) -> Table:
        title = f"{self.name}: {self.size} nodes"
        return Table(["Rewrite", "Times"], self.summary, title, [self.explanation])


@dataclass(frozen=True)
class Body:
    """One If, Loop or Scan body of the file, followed through the passes.

    `owner` is the index of the file's top-level node that holds it, at whatever depth. `stages`
    match the history's, and stop early if the body goes, as when an If's condition is known.
    """

    name: str
    owner: int
    stages: tuple[Stage, ...]


@dataclass(frozen=True, repr=False)
class History(Displayed):
    """`stages` are the file, the graph as loaded, then one for each pass that changed it."""

    stages: tuple[Stage, ...]
    failure: Failure | None = None

    @property
    def passes(self) -> tuple[Stage, ...]:
        return self.stages[2:]

    @cached_property
    def bodies(self) -> tuple[Body, ...]:
        """Every body in the file, at any depth, each before those inside it."""
        return tuple(_trace_bodies(self.stages))

    @property
    def warnings(self) -> list[Note]:
        not_replayed = any(stage.name == stage.level for stage in self.passes)
        return [note("no_replay")] if not_replayed else []

    def at(self, level: Level | str) -> Stage:
        """The stage that equals a level, or the last one before a failure."""
        order = list(Level)
        allowed = order[: order.index(Level.parse(level)) + 1]
        return next(stage for stage in reversed(self.stages) if stage.level in allowed)

    def table(self) -> Table:
        rows = [
            (s.name, s.level.name if s.level else "", s.size, _shorten_summary(s.summary))
            for s in self.stages
            if s.previous is None or s.name != Level.DISABLE_ALL or s.summary
        ]
        notes: list[object] = [*self.warnings]
        if any(stage.model.nested for stage in self.stages):
            notes.append("The counts include the nodes inside If, Loop and Scan bodies.")
        if self.failure:
            notes.append(self.failure.sentence)
        return Table(["Pass", "Level", "Nodes", "What it did"], rows, notes=notes)


def _trace_bodies(stages: Sequence[Stage], outer: Body | None = None) -> Iterator[Body]:
    successors = {body.previous: body for stage in stages[1:] for body in stage.bodies.values()}
    for (index, _), first in stages[0].bodies.items():
        chain = [first]
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
        name = f"{first.model.name} in {outer.name}" if outer else first.model.name
        body = Body(name, outer.owner if outer else index, tuple(chain))
        yield body
        yield from _trace_bodies(chain, body)


def _shorten_summary(summary: Iterable[tuple[str, int]]) -> str:
    phrases = [f"{what} ({times} times)" if times > 1 else what for what, times in summary]
    more = [plural(len(phrases) - 3, "more kind")] if len(phrases) > 3 else []
    return "; ".join(phrases[:3] + more)
