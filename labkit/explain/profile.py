"""Where a model's time goes, node by node, and what each pass is worth."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from labkit import worker
from labkit.measure.levels import Level
from labkit.measure.model import ModelLike, load
from labkit.measure.model.graph import Graph
from labkit.measure.model.naming import with_node_names
from labkit.measure.passes.history import Origin
from labkit.measure.sessions.evaluation import in_worker, orphan_inputs
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.sessions.snapshot import optimise
from labkit.measure.study import Study
from labkit.text import Displayed, Table, plural, tally
from labkit.timing import profiler
from labkit.timing.bench import Entry, time_entries
from labkit.timing.timer import Ratio, duration

RUNS, SECONDS = 50, 1.5  # a slow model gets fewer runs
MAX_NOISE = 0.1  # an undisturbed profile has a few hundredths
SECONDS_A_PASS = 1.5
MAX_ROWS = 12


@dataclass(frozen=True)
class NodeTime:
    """A node of the optimised graph. `sources` are the file's nodes behind it, as indices."""

    name: str
    op_type: str
    outputs: tuple[str, ...]
    sources: tuple[int, ...]
    seconds: float
    share: float


@dataclass(frozen=True)
class PassWorth:
    """The time without one pass over the time with all. `ratio` is None if it then fails."""

    name: str
    ratio: Ratio | None

    @property
    def finding(self) -> str:
        if self.ratio is None:
            return "the model fails without it"
        saved = f"saves {1 - 1 / self.ratio.value:.0%}"
        cost = f"costs {1 / self.ratio.value - 1:.0%}"
        return {"slower": saved, "faster": cost}.get(self.ratio.verdict, self.ratio.verdict)


@dataclass(frozen=True, repr=False)
class Profile(Displayed):
    """`nodes` are in the graph's order. An If or a Loop includes the time of its body.

    `noise` is how uncertain the nodes' times are, as a share of their total.
    """

    entry: Entry
    runs: int
    nodes: tuple[NodeTime, ...]
    passes: tuple[PassWorth, ...] | None = None
    noise: float = 0.0

    @property
    def noisy(self) -> bool:
        """Whether the times are too uncertain to rank the nodes by."""
        return self.noise > MAX_NOISE

    @property
    def level(self) -> Level:
        return self.entry.level

    @property
    def operators(self) -> dict[str, float]:
        """Each operator's share of the time, largest first."""
        shares: dict[str, float] = {}
        for node in self.nodes:
            shares[node.op_type] = shares.get(node.op_type, 0) + node.share
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def table(self) -> Table:
        file = self.entry.model.graph
        slowest = sorted(self.nodes, key=lambda node: -node.seconds)
        rows = [
            (f"{n.share:.1%}", duration(n.seconds), n.op_type, *_in_the_file(n, file))
            for n in slowest[:MAX_ROWS]
        ]
        if rest := slowest[MAX_ROWS:]:
            share, seconds = sum(n.share for n in rest), sum(n.seconds for n in rest)
            rows.append((f"{share:.1%}", duration(seconds), "", f"{len(rest):,} more", ""))
        operators = [f"{op} {share:.0%}" for op, share in self.operators.items() if share >= 0.01]
        total, count = sum(node.seconds for node in self.nodes), plural(len(self.nodes), "node")
        warning = (
            f"Too noisy to trust: the times are uncertain by {self.noise:.0%} of their total. "
            "Close other programs and profile again."
        )
        return Table(
            ["Share", "Time", "Operator", "Node", "In the file"],
            rows,
            f"{self.entry.model.name} at {self.level}: {duration(total)} in {count}",
            [
                *([warning] if self.noisy else []),
                f"By operator: {', '.join(operators) or 'none'}.",
                f"Each node's fastest of {self.runs} runs on one thread. Inputs: "
                f"{self.entry.described_inputs}. The profiler adds microseconds to each node.",
            ],
        )

    def passes_table(self) -> Table:
        """What each pass is worth."""
        if not self.passes:
            return Table([], [], f"No pass that can be switched off acts at {self.level}.")
        rows = [(each.name, each.ratio or "", each.finding) for each in self.passes]
        note = (
            "Each pass is switched off alone and timed against all of them. Another may then do "
            'its work, so the savings do not add up. "No difference" means within 5%.'
        )
        return Table(["Pass", "Time without it (95% interval)", "Worth"], rows, notes=[note])

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables())

    def _tables(self) -> list[Table]:
        return [self.table()] if self.passes is None else [self.table(), self.passes_table()]

    def as_json(self) -> dict[str, Any]:
        file = self.entry.model.graph
        nodes = [vars(n) | {"sources": Origin.sources_as_json(n.sources, file)} for n in self.nodes]
        found = {"schema": 1, "level": self.level, "inputs": self.entry.shapes, "runs": self.runs}
        found |= {"noise": self.noise, "noisy": self.noisy}
        found |= {"nodes": nodes, "operators": self.operators}
        if self.passes is not None:
            found["passes"] = [
                {
                    "name": each.name,
                    "ratio": each.ratio and each.ratio.value,
                    "interval": each.ratio and [each.ratio.low, each.ratio.high],
                    "verdict": each.ratio.verdict if each.ratio else "fails",
                    "worth": each.finding,
                }
                for each in self.passes
            ]
        return found


def _in_the_file(node: NodeTime, file: Graph) -> tuple[str, str]:
    """A name that the file has for the node, and the operators that it came from."""
    sources = [file.nodes[index] for index in node.sources]
    if not sources:
        return node.name, "added by the optimiser"
    # Of a Conv and the quantisers around it, the Conv gives the name.
    main = next((each for each in sources if each.op_type in node.op_type), sources[-1])
    return main.name or main.outputs[0], tally(each.op_type for each in sources)


def profile(
    model: ModelLike | Study, level: Level | str = Level.ALL, *, passes: bool = False
) -> Profile:
    """Measure each node's share of the time, and trace it back to the file's own nodes.

    Args:
        model: A path, a `ModelProto`, or a `Study`, whose first set of inputs is used.
        level: The optimisation level to run at.
        passes: Also time the model without each pass that acts, to say what it is worth.
    """
    study = model if isinstance(model, Study) else Study(model, search=False)
    level = Level.parse(level)
    study.answers(level)  # raises LabkitError if the model fails at this level
    entry = Entry(study.model, study.baseline.feeds[0], level)
    with worker.scratch() as folder:
        doing = f"Profiling {study.model.name}"
        graph, samples = in_worker(doing, _sample_nodes, entry, folder)
    stage, times = study.history.at(level), samples.fastest
    total = sum(times.values()) or 1
    nodes = []
    for index, node in enumerate(graph.nodes):
        position = stage.graph.producers.get(next(filter(None, node.outputs)), index)
        sources, seconds = stage.origins[position].sources, times.get(node.name, 0.0)
        nodes.append(
            NodeTime(node.name, node.op_type, node.outputs, sources, seconds, seconds / total)
        )
    worth = (
        tuple(_time_without_pass(entry, name) for name in _optional_passes(study, level))
        if passes
        else None
    )
    return Profile(entry, len(samples.cpu_seconds), tuple(nodes), worth, samples.noise)


def _sample_nodes(entry: Entry, folder: Path) -> tuple[Graph, profiler.Samples]:
    """The optimised graph, and the times of its nodes.

    The profiler identifies nodes by name, and a node need not have one. So the optimised graph is
    saved, its nodes are named, and that graph is profiled with no further optimisation.
    """
    path = folder / "saved.onnx"
    optimise(entry.model, entry.level, save_to=path)[0].require()
    saved = with_node_names(replace(load(path), config=entry.model.config))
    feeds = {**orphan_inputs(saved, entry.model), **entry.feeds}
    return saved.graph, profiler.sample(saved, feeds, RUNS, SECONDS, folder)


def _optional_passes(study: Study, level: Level) -> list[str]:
    stages = study.history.stages[: study.history.at(level).number + 1]
    return list(dict.fromkeys(stage.name for stage in stages[2:] if stage.name != stage.level))


def _time_without_pass(entry: Entry, name: str) -> PassWorth:
    entries = {"with": entry, "without": replace(entry, disabled=[name])}
    try:
        return PassWorth(name, time_entries(entries, SECONDS_A_PASS).ratio("without"))
    except SessionError:
        return PassWorth(name, None)
