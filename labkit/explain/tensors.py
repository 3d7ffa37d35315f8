"""Reading the tensors inside an optimised model, without changing how it was optimised.

A tensor that is made an output cannot be fused away, so the difference being looked for vanishes.
Instead the optimised graph is saved first, and then run unoptimised, a slice at a time. That also
bounds the memory: one slice's weights and results, and the tensors that later nodes still need.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import onnx
from onnx import TensorProto, helper

from labkit.explain.renaming import file_names
from labkit.measure.inputs.spec import fit
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.model.graph import Graph, Node, reachable
from labkit.measure.model.tensor_types import TensorType
from labkit.measure.sessions import machine
from labkit.measure.sessions.runtime import Feeds, SessionError, run
from labkit.measure.sessions.snapshot import optimise
from labkit.measure.shipping.portability import NCHWC

SLICE = 16  # nodes in a session


@dataclass(frozen=True, eq=False)
class Optimised:
    """`source` as the runtime saved it after the `stages`. Its large weights stay on disk."""

    source: Model
    stages: Sequence[Graph]
    saved: Model
    stored: onnx.ModelProto  # the saved file as it stands, with its references to those weights

    @classmethod
    def read(cls, source: Model, path: Path, stages: Sequence[Graph] = ()) -> Self:
        return cls(source, stages, load(path), onnx.ModelProto.FromString(path.read_bytes()))

    @property
    def graph(self) -> Graph:
        return self.saved.graph

    @cached_property
    def readable(self) -> list[str]:
        """The tensors that can be read, in the order of running."""
        nodes = [self.graph.nodes[index] for index in self._upstream_nodes(self.graph.outputs)]
        return [name for n in nodes for name in n.outputs if name and name not in self._unreadable]

    @cached_property
    def names(self) -> dict[str, str]:
        """The source's name for each of the `readable` tensors that stands for one of its own."""
        found = file_names(self.source, [*self.stages, self.graph])
        return {name: found[name] for name in self.readable if name in found}

    @cached_property
    def by_source_name(self) -> dict[str, str]:
        """The reverse of `names`. Of several copies, the namesake or else the last is taken."""
        last = {source_name: name for name, source_name in self.names.items()}
        return last | {name: name for name in last if name in self.names}

    def values(self, wanted: Sequence[str], feeds: Feeds) -> Iterator[Any]:
        """The `wanted` tensors one after another, with any NCHWc blocks undone."""
        nodes, order = self.graph.nodes, self._upstream_nodes(wanted)
        uses = Counter(name for index in order for name in nodes[index].inputs) + Counter(wanted)
        types = {value.name: value.type for value in self.stored.graph.input}
        # An optional input that is left out must still be declared by the slices that read it.
        live: dict[str, Any] = {
            name: None for name in types if types[name].HasField("optional_type")
        }
        live |= {name: fit(name, feeds[name], types[name]) for name in types if name in feeds}
        pending = iter(order)
        for name in wanted:
            while name not in live:
                indices, outputs = self._next_slice(pending, uses)
                read = {n: live[n] for index in indices for n in nodes[index].inputs if n in live}
                sliced = self._slice_model(indices, {n: types[n] for n in read}, outputs)
                snapshot, session = optimise(sliced, Level.DISABLE_ALL, save=False)
                if session is None:
                    raise cast(SessionError, snapshot.result)
                types |= {value.name: _parse_type(value.type) for value in session.get_outputs()}
                live = {n: value for n, value in live.items() if uses[n]} | run(session, read)
            uses[name] -= 1
            yield _from_nchwc(live[name]) if name in self.blocked else live[name]

    def _upstream_nodes(self, tensors: Iterable[str]) -> list[int]:
        """The nodes upstream of `tensors`, each as late as it can run, so that little is kept."""
        graph = self.graph

        def producers(names: Iterable[str]) -> list[int]:
            return [graph.producers[name] for name in names if name in graph.producers]

        def upstream(index: int) -> list[int]:
            # Constants come last, so that a weight is computed just before the node that uses it.
            inputs = sorted(
                graph.nodes[index].inputs,
                key=lambda name: (name in graph.constants, graph.producers.get(name, 0)),
            )
            return producers(inputs)

        return reachable(producers(tensors), upstream)

    def _next_slice(
        self, pending: Iterator[int], uses: Counter[str]
    ) -> tuple[list[int], list[str]]:
        """The next nodes to run, and those of their results that are used after them."""
        indices, outputs = [], list[str]()
        for index in pending:
            node = self.graph.nodes[index]
            indices.append(index)
            uses.subtract(node.inputs)
            outputs = [name for name in (*outputs, *node.outputs) if name and uses[name]]
            if len(indices) >= SLICE and self._unreadable.isdisjoint(outputs):
                break
        return indices, outputs

    def _slice_model(
        self, indices: list[int], inputs: dict[str, onnx.TypeProto], outputs: list[str]
    ) -> Model:
        whole = self.stored
        weights = {name for i in indices for name in self.graph.nodes[i].inputs} - inputs.keys()
        graph = helper.make_graph(
            [whole.graph.node[index] for index in indices],
            "slice",
            [helper.make_value_info(name, type_proto) for name, type_proto in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [self.weights[name] for name in weights if name in self.weights],
            sparse_initializer=[
                sparse for sparse in whole.graph.sparse_initializer if sparse.values.name in weights
            ],
        )
        sliced = helper.make_model(
            graph,
            opset_imports=whole.opset_import,
            ir_version=max(whole.ir_version, 4),  # before that, every weight had to be an input
            functions=whole.functions,
        )
        return replace(self.saved, name=self.source.name, source=sliced.SerializeToString())

    @cached_property
    def weights(self) -> dict[str, TensorProto]:
        return {tensor.name: tensor for tensor in self.stored.graph.initializer}

    @cached_property
    def _unreadable(self) -> set[str]:
        """Tensors of a type that numpy lacks, such as 4-bit integers. No slice may end on one."""
        values = self.stored.graph.value_info
        return {v.name for v in values if TensorType.of(v).element >= TensorProto.BFLOAT16}

    @cached_property
    def blocked(self) -> set[str]:
        """The tensors in NCHWc, which may have more channels than they have in the source."""
        found: set[str] = set()
        for index in self._upstream_nodes(self.graph.outputs):
            node = self.graph.nodes[index]
            is_blocked = node.domain == NCHWC or not found.isdisjoint(node.inputs)
            if is_blocked and node.op_type != "ReorderOutput":
                # A tensor that kept its name from the source also kept its layout.
                found.update(n for n in node.outputs if n not in self.source.graph.producers)
        return found

    def producer(self, name: str) -> Node:
        """The source's node that makes a tensor, or the runtime's if the source has none."""
        file, source_name = self.source.graph, self.names[name]
        if source_name in file.producers:
            return file.nodes[file.producers[source_name]]
        return self.graph.nodes[self.graph.producers[name]]


def _from_nchwc(value: Any) -> Any:
    """Convert NCHWc to NCHW. The channels that pad the last block are kept."""
    if np.ndim(value) < 3:
        return value
    block = machine.block_size() or 1
    rows, channels, *space = value.shape
    blocks = value.reshape(rows, channels // block, *space, block)
    return np.moveaxis(blocks, -1, 2).reshape(value.shape)


def _parse_type(text: str) -> onnx.TypeProto:
    """A type as a session names it, such as `seq(tensor(float))`. Any shape fits it."""
    wrapper, _, inner = text.removesuffix(")").partition("(")
    if wrapper == "seq":
        return helper.make_sequence_type_proto(_parse_type(inner))
    if wrapper == "optional":
        return helper.make_optional_type_proto(_parse_type(inner))
    if wrapper == "tensor":
        return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), None)
    return onnx.TypeProto()  # a map, which no other node reads
