"""Which nodes an accelerator takes, whichever backend was asked."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import onnx

from labkit.measure.model.graph import Graph, text
from labkit.measure.model.tensor_types import Axis, TensorType, tensor_types
from labkit.text import Displayed, Table, plural, tally

Partitions = tuple[tuple[int, ...], ...]

MAX_ROWS = 12  # of each kind in the table; the JSON has them all
MAX_OPERATORS = 6  # in one row


@dataclass(frozen=True)
class SizedType:
    """A tensor's type in the terms that ONNX and LiteRT share, with enough to count its bytes.

    `dtype` is a name such as `float32`, since LiteRT has types that ONNX has no code for.
    `shape` is None if even the rank is unknown.
    """

    dtype: str = "unknown"
    shape: tuple[Axis, ...] | None = None
    itemsize: int = 0

    @classmethod
    def of(cls, declared: TensorType) -> "SizedType":
        # Shape inference invents a symbol such as `unk__3` for each size that it cannot work out.
        shape = declared.shape and tuple(
            None if str(axis).startswith("unk__") else axis for axis in declared.shape
        )
        if declared.element == onnx.TensorProto.STRING:
            return cls("string", shape)
        if declared.element not in onnx.helper.get_all_tensor_dtypes():
            return cls(shape=shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.element)
        return cls(dtype.name, shape, dtype.itemsize)

    @property
    def bytes(self) -> int | None:
        """None unless every size is known."""
        sizes = [size for size in self.shape or () if isinstance(size, int)]
        known = self.itemsize and self.shape is not None and len(sizes) == len(self.shape)
        return math.prod(sizes) * self.itemsize if known else None

    def __str__(self) -> str:
        if self.shape is None:
            return self.dtype
        return f"{self.dtype}[{', '.join('?' if s is None else str(s) for s in self.shape)}]"


def sized_types(graph: onnx.GraphProto) -> dict[str, SizedType]:
    """The type of each value that `graph` lists. It is unknown for a sequence or a map."""
    listed = (*graph.value_info, *graph.input, *graph.output)
    unknown = {text(value.name): SizedType() for value in listed}
    return unknown | {name: SizedType.of(found) for name, found in tensor_types(graph).items()}


@dataclass(frozen=True)
class Crossing:
    """A tensor that is copied between devices, from its producer `source` to nodes `readers`."""

    tensor: str
    type: SizedType
    source: int
    readers: tuple[int, ...]
    to_cpu: bool


@dataclass(frozen=True, repr=False, eq=False)
class Placement(Displayed):
    """One backend's answer about one model.

    `backend` says in words who was asked. `partitions` hold indices into `graph.nodes`, and a
    node in none of them stays on the CPU, for the reason in `reasons` if the backend gave one.
    `notes` are sentences on what the answer does not cover.
    """

    model: str
    target: str
    backend: str
    graph: Graph
    partitions: Partitions
    types: Mapping[str, SizedType] = field(default_factory=dict)
    reasons: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @cached_property
    def partition_of(self) -> dict[int, int]:
        """For each node that the accelerator takes, the index of its partition."""
        return {node: number for number, nodes in enumerate(self.partitions) for node in nodes}

    @property
    def taken(self) -> list[int]:
        return sorted(self.partition_of)

    @property
    def left(self) -> list[int]:
        """The nodes that stay on the CPU."""
        return [i for i in range(len(self.graph.nodes)) if i not in self.partition_of]

    @property
    def on_cpu(self) -> list[str]:
        """The operators of the nodes that stay on the CPU, in order."""
        return [self.graph.nodes[i].op_type for i in self.left]

    @property
    def share(self) -> float:
        """The share of the nodes that the accelerator takes. It is not the share of the work."""
        return len(self.partition_of) / max(len(self.graph.nodes), 1)

    @cached_property
    def crossings(self) -> tuple[Crossing, ...]:
        """The tensors that pass between the CPU and the accelerator, inside the graph."""
        found = []
        for name, source in self.graph.producers.items():
            to_cpu = source in self.partition_of
            consumers = self.graph.consumers.get(name, ())
            if across := tuple(i for i in consumers if (i in self.partition_of) != to_cpu):
                sized = self.types.get(name, SizedType())
                found.append(Crossing(name, sized, source, across, to_cpu))
        return tuple(found)

    @property
    def summary(self) -> str:
        """`7 of 9 nodes in 2 partitions; 2 tensors cross (8,192 bytes)`."""
        nodes = f"{len(self.partition_of):,} of {plural(len(self.graph.nodes), 'node')}"
        taken = f"{nodes} in {plural(len(self.partitions), 'partition')}"
        sizes = [crossing.type.bytes for crossing in self.crossings]
        if not sizes:
            return f"{taken}; no tensor crosses"
        total = plural(sum(filter(None, sizes)), "byte")
        size = f" ({'at least ' * (None in sizes)}{total})" if any(sizes) else ""
        return f"{taken}; {plural(len(sizes), 'tensor')} cross{'es' * (len(sizes) == 1)}{size}"

    def table(self) -> Table:
        taken = [
            (f"Partition {number}", plural(len(indices), "node"), self._operators(indices))
            for number, indices in enumerate(self.partitions, 1)
        ]
        by_reason: dict[str, list[int]] = {}
        for index in self.left:
            by_reason.setdefault(self.reasons.get(index, ""), []).append(index)
        left = [
            (
                "CPU",
                plural(len(indices), "node"),
                self._operators(indices) + f": {reason}" * bool(reason),
            )
            for reason, indices in by_reason.items()
        ]
        crossing = [
            (self._route(c), str(c.type), f"the tensor {c.tensor} is copied")
            for c in self.crossings
        ]
        rows = [
            *_truncated(taken, "partitions"),
            *_truncated(left, "reasons"),
            *_truncated(crossing, "tensors that cross"),
        ]
        title = f"{self.model} on {self.target}: {self.summary}"
        return Table(
            ["Where", "Size", "What"], rows, title, [f"Asked: {self.backend}.", *self.notes]
        )

    def _route(self, crossing: Crossing) -> str:
        """`Partition 1 to CPU`, or `CPU to partition 2`, with the table's numbers."""
        if crossing.to_cpu:
            return f"Partition {self.partition_of[crossing.source] + 1} to CPU"
        numbers = sorted({self.partition_of[index] + 1 for index in crossing.readers})
        more = f" and {len(numbers) - 1} more" if len(numbers) > 1 else ""
        return f"CPU to partition {numbers[0]}{more}"

    def _operators(self, indices: Collection[int]) -> str:
        counts = Counter(self.graph.nodes[index].op_type for index in indices)
        shown = dict(counts.most_common(MAX_OPERATORS))
        rest = f" and {len(counts) - len(shown)} more" if len(counts) > len(shown) else ""
        return tally(operator for operator in counts.elements() if operator in shown) + rest

    def json(self) -> dict[str, object]:
        """What `labkit place --json` prints. Nodes and partitions are counted from 0."""
        nodes = [
            {
                "op_type": node.op_type,
                "domain": node.domain,
                "name": node.name,
                "partition": self.partition_of.get(i),
                "reason": self.reasons.get(i),
            }
            for i, node in enumerate(self.graph.nodes)
        ]
        crossings = [
            {
                "tensor": c.tensor,
                "to": "cpu" if c.to_cpu else "accelerator",
                "source": c.source,
                "readers": list(c.readers),
                "dtype": c.type.dtype,
                "shape": None if c.type.shape is None else list(c.type.shape),
                "bytes": c.type.bytes,
            }
            for c in self.crossings
        ]
        return {
            "schema": 1,
            "model": self.model,
            "target": self.target,
            "backend": self.backend,
            "total": len(nodes),
            "taken": len(self.partition_of),
            "cpu": dict(Counter(self.on_cpu)),
            "partitions": [list(indices) for indices in self.partitions],
            "crossings": crossings,
            "nodes": nodes,
            "notes": list(self.notes),
        }


def _truncated(rows: list[tuple[str, str, str]], what: str) -> list[tuple[str, str, str]]:
    if len(rows) <= MAX_ROWS + 1:
        return rows
    return [*rows[:MAX_ROWS], ("...", "", f"and {len(rows) - MAX_ROWS:,} more {what}")]


def group_into_partitions(graph: Graph, taken: Collection[int]) -> Partitions:
    """The fewest partitions for a backend that says which nodes it takes but does not group them.

    The CPU and the accelerator run in alternating phases, and each node runs in the first phase of
    its own device in which its inputs are ready. In the chain A, B, C with only B on the CPU, the
    phases are 1, 2 and 3, so A and C are two partitions. `graph.nodes` must be in topological
    order.
    """
    accepted, phases = set(taken), list[int]()
    for index, node in enumerate(graph.nodes):
        sources = [graph.producers[name] for name in node.inputs if name in graph.producers]
        # Even phases are the CPU's and odd phases the accelerator's.
        ready = max((phases[source] for source in sources if source < index), default=0)
        phases.append(ready + (ready % 2 != (index in accepted)))
    by_phase: dict[int, list[int]] = {}
    for index in sorted(accepted):
        by_phase.setdefault(phases[index], []).append(index)
    return tuple(tuple(by_phase[phase]) for phase in sorted(by_phase))
