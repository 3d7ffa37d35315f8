"""What the text box says about the line that has the cursor."""

from dataclasses import dataclass

import onnx

from labkit.measure.model.tensor_types import tensor_types, with_shapes
from labkit.measure.model.text_syntax import TypedGraph


@dataclass(frozen=True)
class LineNote:
    """A node's line, the types of its results, and how its operator is written."""

    line: int
    results: str
    usage: str


def line_notes(typed: TypedGraph) -> list[LineNote]:
    types = tensor_types(with_shapes(typed.model).graph)
    opsets = {entry.domain: entry.version for entry in typed.model.opset_import}
    return [
        LineNote(
            line,
            ", ".join(f"{name} is {types[name]}" for name in node.output if name in types),
            _usage(node, opsets[node.domain]),
        )
        for node, line in zip(typed.model.graph.node, typed.lines, strict=True)
    ]


def _usage(node: onnx.NodeProto, opset: int) -> str:
    """Such as `Gemm<alpha, beta, transA, transB>(A, B, C?)`."""
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:  # one of the runtime's own, or a local function
        return ""
    options = onnx.defs.OpSchema.FormalParameterOption
    marks = {options.Optional: "?", options.Variadic: "…"}
    inputs = ", ".join(each.name + marks.get(each.option, "") for each in schema.inputs)
    attributes = f"<{', '.join(sorted(schema.attributes))}>" if schema.attributes else ""
    return f"{node.op_type}{attributes}({inputs})"
