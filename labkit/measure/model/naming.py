"""Giving every node a name of its own. The runtime reports nodes by name, and ONNX needs none."""

from collections import Counter

import onnx

from labkit.measure.model import Model
from labkit.measure.model.graph import all_nodes, text


def with_node_names(model: Model) -> Model:
    """`model`, or a copy in which each missing or repeated name has become `Relu#7` or `name#7`.

    The number is the node's place in the file. External weights stay where they are.
    """
    uses = Counter(node.name for node in all_nodes(model.outline))
    unusable = {name for name, n in uses.items() if not name or n > 1 or isinstance(name, bytes)}

    def rename(proto: onnx.ModelProto) -> None:
        for number, node in enumerate(all_nodes(proto)):
            if node.name in unusable:
                node.name = f"{text(node.name or node.op_type)}#{number}"

    return model.edited(rename) if unusable else model
