"""Which of a model's outputs depend on random numbers."""

from dataclasses import dataclass

import onnx

from labkit.measure.model.graph import all_nodes, reachable, reads, subgraphs

RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
RANDOM |= {"Multinomial", "Bernoulli"}


@dataclass(frozen=True)
class Randomness:
    operators: tuple[str, ...] = ()
    outputs: frozenset[str] = frozenset()
    tensors: frozenset[str] = frozenset()  # every tensor downstream of those operators


def randomness(model: onnx.ModelProto) -> Randomness:
    """The random operators of a model as loaded, and the outputs that depend on them."""
    if not any(node.op_type in RANDOM or node.op_type == "Dropout" for node in all_nodes(model)):
        return Randomness()
    false_flags, operators = _false_flags(model.graph), set[str]()
    computed_from: dict[str, list[str]] = {}
    sources: list[str] = []
    for node in model.graph.node:
        for name in filter(None, reads(node)):
            computed_from.setdefault(name, []).extend(node.output)
        if found := _random_operators(node, false_flags):
            operators |= found
            sources += node.output
    random_tensors = frozenset(reachable(sources, lambda name: computed_from.get(name, ())))
    outputs = frozenset(value.name for value in model.graph.output if value.name in random_tensors)
    return Randomness(tuple(sorted(operators)), outputs, random_tensors)


def _false_flags(graph: onnx.GraphProto) -> set[str]:
    return {
        tensor.name
        for tensor in graph.initializer
        if tensor.data_type == onnx.TensorProto.BOOL
        and not (any(tensor.raw_data) or any(tensor.int32_data))
    }


def _random_operators(node: onnx.NodeProto, false_flags: set[str]) -> set[str]:
    """The random operators in `node` and its bodies.

    A Dropout is random only in training mode, which is when its third input is given and is not one
    of the constants in `false_flags`.
    """
    training = (
        node.op_type == "Dropout"
        and len(node.input) > 2
        and node.input[2] not in {"", *false_flags}
    )
    found = {node.op_type} if training or node.op_type in RANDOM else set()
    for body in subgraphs(node):
        inner_flags = false_flags | _false_flags(body)
        for inner in body.node:
            found |= _random_operators(inner, inner_flags)
    return found
