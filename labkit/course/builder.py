"""The one way that the labs build a model: from ONNX's text syntax and arrays of weights.

The syntax is described at https://onnx.ai/onnx/repo-docs/Syntax.html.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper, parser

from labkit.measure.model.graph import all_nodes

PRODUCER = "labkit"  # tells the workbook's graphs from a learner's


def build(
    signature: str,
    nodes: str | Iterable[str | onnx.NodeProto],
    weights: Mapping[str, ArrayLike] | None = None,
    *,
    opset: int | Mapping[str, int] = 17,
    **fields: Any,
) -> onnx.ModelProto:
    """A model in versions that old runtimes read too.

    Args:
        signature: The graph's name, inputs and outputs, such as
            `g (float[N,6] x) => (float[N,5] y)`.
        nodes: Text such as `h = MatMul(x, W)  y = Relu(h)`, or a list of texts and nodes.
        weights: The initializers. A Python float becomes float32, and an array keeps its type.
            Those that no node reads are left out.
        opset: The standard opset, beside which each other domain in use is imported at version 1;
            or the exact imports, by domain.
        fields: Other fields of the model, such as `producer_name` or `ir_version`.
    """
    graph = parser.parse_graph(f"{signature} {{}}")
    for part in [nodes] if isinstance(nodes, str) else nodes:
        graph.node.extend(_parsed(part) if isinstance(part, str) else [part])
    used = list(all_nodes(onnx.ModelProto(graph=graph)))
    read = {name for entry in used for name in entry.input}
    for name, values in (weights or {}).items():
        if name in read:
            array = np.asarray(values, np.float32 if type(values) is float else None)
            graph.initializer.append(numpy_helper.from_array(array, name))
    if isinstance(opset, int):
        opset = {"": opset} | {entry.domain: 1 for entry in used if entry.domain}
    fields.setdefault("ir_version", 10 if opset.get("", 0) > 20 else 8)
    imports = [helper.make_opsetid(domain, version) for domain, version in opset.items()]
    return helper.make_model(graph, opset_imports=imports, **fields)


def _parsed(text: str) -> Iterable[onnx.NodeProto]:
    return parser.parse_graph(f"nodes () => () {{ {text} }}").node


def node(op_type: str, inputs: str, output: str, **more: Any) -> onnx.NodeProto:
    """A node with a name, `make_OUTPUT` unless given. Spaces separate the `inputs`."""
    more.setdefault("name", f"make_{output}")
    return helper.make_node(op_type, inputs.split(), [output], **more)


def normal(
    rng: np.random.RandomState | np.random.Generator, *shape: int, scale: float = 1
) -> NDArray[np.float32]:
    """Random float32 weights around zero."""
    return (rng.standard_normal(shape) * scale).astype(np.float32)


class Builder:
    """Collects the nodes and weights of a model that is made piece by piece."""

    def __init__(self) -> None:
        self.nodes: list[str | onnx.NodeProto] = []
        self.weights: dict[str, ArrayLike] = {}

    def add(self, *nodes: str | onnx.NodeProto, **weights: ArrayLike) -> None:
        self.nodes += nodes
        self.weights |= weights

    def model(self, signature: str, **options: Any) -> onnx.ModelProto:
        """The model so far. The arguments are those of `build`."""
        return build(signature, self.nodes, self.weights, **options)


def six_nodes(seed: int = 0) -> onnx.ModelProto:
    """The small graph that `labkit build` writes: a dense layer, with some work to remove."""
    rng = np.random.RandomState(seed)
    nodes = [
        node("Mul", "b gain", "bias"),
        node("MatMul", "x W", "product"),
        node("Add", "product bias", "shifted"),
        node("Relu", "shifted", "positive"),
        node("Identity", "positive", "copy"),
        node("Mul", "copy scale", "y"),
    ]
    weights = {"W": normal(rng, 6, 5)} | {name: normal(rng, 5) for name in ("b", "gain", "scale")}
    signature = "six_nodes (float[rows,6] x) => (float[rows,5] y)"
    return build(signature, nodes, weights, producer_name=PRODUCER)
