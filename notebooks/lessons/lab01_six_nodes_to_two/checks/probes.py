"""The graphs for the checks, each measured once: two that the learner knows, and random ones.

A seed changes a random graph's topology, widths, weights and names. It never changes the property
that a kind of graph is there to test, so a wrong answer fails for every seed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray

from labkit.course import Level, Study, Work, build, node
from labkit.course.builder import PRODUCER, six_nodes

from ..handin.folder import Folder

ProbeKind = Literal["fusing", "portable", "invalid", "too_new", "tiny", "six_nodes"]
FAMILIAR = {"tiny": "the small model `y = -x + c`", "six_nodes": "a graph like that of step 1"}


@dataclass(frozen=True, eq=False)
class Probe:
    """A graph, and the reference measurement of it for one SEED and ROWS."""

    file_name: str
    content: bytes
    study: Study
    description: str

    def output(self, level: Level) -> NDArray[Any]:
        return np.asarray(*self.study.answers(level)[0].values())


class _Chain:
    """A graph that grows at its end. `last` is the last tensor, of shape [rows, width]."""

    def __init__(self, rng: np.random.RandomState, width: int) -> None:
        self.rng = rng
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, NDArray[Any]] = {}
        self.names = 0
        self.last, self.width = self.name(), width
        self.input = f"float[rows,{width}] {self.last}"

    def name(self) -> str:
        self.names += 1
        return "".join(map(chr, self.rng.randint(ord("a"), ord("z"), 3))) + str(self.names)

    def pick(self, *options: str) -> str:
        return options[self.rng.randint(len(options))]

    def store(self, values: Any) -> str:
        name = self.name()
        array = np.asarray(values)
        self.weights[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def random(self, *shape: int) -> str:
        return self.store(self.rng.standard_normal(shape or self.width) / 2)

    def branch(self, op_type: str, *inputs: str, **more: Any) -> str:
        """Add a node and return its output's name, without changing `last`."""
        output = self.name()
        self.nodes.append(node(op_type, " ".join(inputs), output, name=self.name(), **more))
        return output

    def append(self, op_type: str, *inputs: str, **more: Any) -> None:
        self.last = self.branch(op_type, self.last, *inputs, **more)

    def project(self, width: int = 0) -> None:
        before, self.width = self.width, width or self.rng.randint(7, 13)
        self.append("MatMul", self.random(before, self.width))

    def dense(self, width: int = 0) -> None:
        """A layer that becomes FusedGemm, with a bias that is folded."""
        self.project(width)
        self.append("Add", self.branch(self.pick("Mul", "Sub"), self.random(), self.random()))
        self.append(self.pick("Relu", "Tanh", "LeakyRelu"))

    def filler(self) -> None:
        for _ in range(self.rng.randint(1, 4)):
            self.append(self.pick("Sin", "Cos", "Neg", "Softsign", "Identity"))

    def requantise(self) -> None:
        """Two QDQ pairs in a row. BASIC merges them into one, which really changes the answers."""
        zero = np.array(0, np.int8)
        for step in (self.rng.uniform(0.04, 0.06), self.rng.uniform(0.11, 0.15)):
            grid = self.store(step), self.store(zero)
            self.append("QuantizeLinear", *grid)
            self.append("DequantizeLinear", *grid)
        self.append("Sin")  # keeps the next layer out of the integer kernels, which vary by CPU

    def finish(self, opset: int = 17) -> onnx.ModelProto:
        # Far below zero, so that the largest value is not the largest in size.
        self.append("Sub", self.store(self.rng.uniform(4, 6, self.width)))
        self.nodes[self.rng.randint(len(self.nodes))].name = ""
        weights = dict(sorted(self.weights.items(), reverse=True))
        signature = f"{self.name()} ({self.input}) => (float[rows,{self.width}] {self.last})"
        return build(signature, self.nodes, weights, opset=opset, producer_name=PRODUCER)


def _tiny(rng: np.random.RandomState) -> onnx.ModelProto:
    """The notebook's first example."""
    signature = "tiny (float[rows,2] x) => (float[rows,2] y)"
    nodes, c = "negated = Neg(x)  y = Add(negated, c)", np.array([10, 20], np.float32)
    return build(signature, nodes, {"c": c}, producer_name=PRODUCER)


def _fusing(rng: np.random.RandomState) -> onnx.ModelProto:
    """A graph that changes at every level. With NCHWc, it ends up using two vendor domains."""
    chain = _Chain(rng, rng.randint(7, 20))
    for _ in range(rng.randint(1, 3)):
        chain.dense()
        chain.filler()
    chain.append("Identity")
    chain.dense(32)
    chain.append("Reshape", chain.store([-1, 16, 2, 1]))
    chain.append("Conv", chain.random(16, 16, 1, 1))
    chain.append("Flatten")
    chain.project()  # one MatMul stays while the others go
    return chain.finish()


def _portable(rng: np.random.RandomState) -> onnx.ModelProto:
    """A graph that shrinks and changes its answers, but keeps only standard operators."""
    chain = _Chain(rng, rng.randint(7, 13))
    chain.requantise()
    chain.append("Identity")
    chain.filler()
    chain.project()
    chain.append("Add", chain.branch("Abs", chain.random()))
    return chain.finish()


def _invalid(rng: np.random.RandomState) -> onnx.ModelProto:
    """A graph with a vendor's node from the start, which also fails the checker once optimised."""
    chain = _Chain(rng, rng.randint(13, 20))
    chain.requantise()
    chain.filler()
    chain.append("Gelu", domain="com.microsoft")
    chain.dense()
    return _finish_with_layer_norm(chain)


def _too_new(rng: np.random.RandomState) -> onnx.ModelProto:
    """A graph that keeps only standard operators, but fails the checker once optimised."""
    chain = _Chain(rng, rng.randint(7, 13))
    chain.project()
    return _finish_with_layer_norm(chain)


def _finish_with_layer_norm(chain: _Chain) -> onnx.ModelProto:
    """End with primitives that fuse into LayerNormalization, an operator that opset 13 lacks."""
    chain.append("Sub", chain.branch("ReduceMean", chain.last, axes=[-1]))
    squares = chain.branch("Pow", chain.last, chain.store(2.0))
    variance = chain.branch("ReduceMean", squares, axes=[-1])
    chain.append("Div", chain.branch("Sqrt", chain.branch("Add", variance, chain.store(0.1))))
    chain.append("Mul", chain.random())
    chain.append("Add", chain.random())
    return chain.finish(opset=13)


# For each kind, its builder and the sign that its largest difference between levels must have.
# Both signs occur, so that an answer that forgets `abs` fails on one of the two graphs.
KINDS: dict[ProbeKind, tuple[Callable[[np.random.RandomState], onnx.ModelProto], int]] = {
    "fusing": (_fusing, 0),
    "portable": (_portable, 1),
    "invalid": (_invalid, -1),
    "too_new": (_too_new, 0),
    "tiny": (_tiny, 0),
    "six_nodes": (lambda rng: six_nodes(), 0),
}


def probes(work: Work, seed: int, *kinds: ProbeKind, run: bool = False) -> Iterator[Probe]:
    """A graph of each kind. The familiar ones only make a card simpler, so a folder skips them."""
    for kind in kinds:
        if not (kind in FAMILIAR and Folder.of(work)):
            yield probe(kind, seed, run)


@lru_cache(maxsize=2 * len(KINDS))  # room for all of one seed, or `prepare` would be wasted
def probe(kind: ProbeKind, seed: int, run: bool, /) -> Probe:
    """A graph of this kind. `run` also measures its answers, which is much slower."""
    make, sign = KINDS[kind]
    rng = np.random.RandomState([seed % 2**32, list(KINDS).index(kind)])
    for _ in range(40):  # about half have the right sign; if none has, the last one is used
        model = make(rng)
        content = model.SerializeToString()
        # The two graphs that `equal` gets never share ROWS.
        rows = rng.randint(7, 11) if sign > 0 else rng.randint(2, 6)
        study = Study(content, seed=rng.randint(100, 10**6), rows=rows, run=run, search=False)
        description = FAMILIAR.get(kind, f"a random graph of {len(model.graph.node)} nodes")
        found = Probe(f"{model.graph.name}.onnx", content, study, description)
        if not (run and sign) or _largest_difference_has_sign(found, sign):
            break
    return found


def _largest_difference_has_sign(found: Probe, sign: int) -> bool:
    """Whether the largest difference at BASIC clearly has this sign."""
    moved = sign * (found.output(Level.BASIC) - found.output(Level.DISABLE_ALL))
    return bool(moved.max() > max(-moved.min(), 0) + 1e-3)


def prepare(seed: int) -> None:
    """Measure every probe now, so that processes forked from this one need not."""
    for kind in KINDS:
        for found in (probe(kind, seed, False), probe(kind, seed, True)):
            found.study.table()
            found.study.portability.table()
