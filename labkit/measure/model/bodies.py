"""The bodies of If, Loop and Scan nodes, each as a standalone graph."""

import onnx

from labkit.measure.model import Outline
from labkit.measure.model.graph import outer_reads, text

BodyKey = tuple[
    int, str
]  # the index of the node that holds a body, and the attribute that it is in


def bodies_of(model: Outline) -> dict[BodyKey, Outline]:
    """The bodies of the top-level nodes. Each is named for people: `else_branch of If "choose"`."""
    found = {}
    for index, node in enumerate(model.outline.graph.node[:]) if model.nested else ():
        owner = f'"{text(node.name)}"' if node.name else f"#{index}"
        for attribute in node.attribute:
            graphs = {f"{text(attribute.name)} {n}": g for n, g in enumerate(attribute.graphs)}
            if attribute.HasField("g"):
                graphs[text(attribute.name)] = attribute.g
            for attribute_name, body in graphs.items():
                name = f"{attribute_name} of {text(node.op_type)} {owner}"
                found[index, attribute_name] = Outline(name, _body_as_model(body, model.outline))
    return found


def _body_as_model(body: onnx.GraphProto, outer: onnx.ModelProto) -> onnx.ModelProto:
    """`body` as a model, with the outer tensors that it reads as its inputs or initializers."""
    model = onnx.ModelProto(ir_version=outer.ir_version, opset_import=outer.opset_import)
    model.graph.CopyFrom(body)
    weights = {tensor.name: tensor for tensor in outer.graph.initializer}
    values = {value.name: value for value in (*outer.graph.input, *outer.graph.value_info)}
    for name in outer_reads(body):
        if name in weights:
            model.graph.initializer.append(weights[name])
        else:
            model.graph.input.append(values.get(name) or onnx.ValueInfoProto(name=text(name)))
    return model
