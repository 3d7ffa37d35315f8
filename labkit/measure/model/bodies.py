"""The bodies of If, Loop and Scan nodes, each as a standalone graph."""

import onnx

from labkit.measure.model import Outline
from labkit.measure.model.graph import outer_reads, text

BodyKey = tuple[
    int, str
]  # the index of the node that holds a body, and the attribute that it is in


def bodies_of(model: Outline) -> dict[BodyKey, Outline]:
    """The bodies of the top-level nodes. Each is named for people: `else_branch of If "choose"`."""
    if not model.nested:
        return {}
    outer = model.outline
    weights = {tensor.name: tensor for tensor in outer.graph.initializer}
    values = {value.name: value for value in (*outer.graph.input, *outer.graph.value_info)}

    def as_model(body: onnx.GraphProto) -> onnx.ModelProto:
        """`body` as a model, with the outer tensors that it reads as its inputs or initializers."""
        made = onnx.ModelProto(ir_version=outer.ir_version, opset_import=outer.opset_import)
        made.graph.CopyFrom(body)
        for name in outer_reads(body):
            if name in weights:
                made.graph.initializer.append(weights[name])
            else:
                made.graph.input.append(values.get(name) or onnx.ValueInfoProto(name=text(name)))
        return made

    found = {}
    for index, node in enumerate(outer.graph.node[:]):
        owner = f'"{text(node.name)}"' if node.name else f"#{index}"
        for attribute in node.attribute:
            graphs = {f"{text(attribute.name)} {n}": g for n, g in enumerate(attribute.graphs)}
            if attribute.HasField("g"):
                graphs[text(attribute.name)] = attribute.g
            for attribute_name, body in graphs.items():
                name = f"{attribute_name} of {text(node.op_type)} {owner}"
                found[index, attribute_name] = Outline(name, as_model(body))
    return found
