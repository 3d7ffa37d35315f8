"""The check of the learner's own graph, and why a valid one may not fuse."""

import onnx

from labkit.course import InputError, Level, Study, Work, Wrong, load, require_model, tally
from labkit.course.builder import PRODUCER, six_nodes
from labkit.explain.why import why
from labkit.measure.model import ModelLike
from labkit.measure.model.tensor_types import TensorType

from ..handin.folder import Folder
from .calculation import compare_with_numpy
from .unaided import call_unaided

OPERATORS = ("MatMul", "Add", "Relu", "Identity", "Mul")


def graph(work: Work, seed: int) -> str:
    if folder := Folder.of(work):
        folder.file("build_graph.py")
        study = require_valid_graph(folder.file("graph.onnx"))
        compared = ""  # only the notebook gives the six lines
    else:
        model = build_learner_graph(work)
        study = require_valid_graph(model.SerializeToString())
        compared = compare_with_numpy(work, model, seed)
    if remark := why_unsuitable(study):
        work.warn(remark)
    count = len(study.model.graph.nodes)
    return f"A valid model of {count} nodes, which the runtime accepts. {compared}".strip()


def build_learner_graph(work: Work) -> onnx.ModelProto:
    """What the notebook's `build_graph` returns, if that is a model of the learner's own."""
    model = call_unaided(work, "build_graph")
    if isinstance(model, onnx.GraphProto):
        raise Wrong("`build_graph` returns a graph. `helper.make_model` makes a model from it.")
    own = require_model(model, "build_graph")
    if own.producer_name == PRODUCER:
        raise Wrong("That is the workbook's own graph; build yours with `onnx.helper`.")
    return own


def require_valid_graph(model: ModelLike) -> Study:
    """Raise `Wrong` at the first requirement of `graph.onnx` that the model does not meet."""
    try:
        _check_brackets(load(model).outline.graph)
        study = Study(model, run=False)
    except InputError as error:
        raise _wrong_from_error("The graph cannot be read.", error) from None
    found = study.model.graph
    _check_signature(study.model.outline.graph, found.inputs)
    try:
        onnx.checker.check_model(study.model.whole(), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise _wrong_from_error("`onnx.checker` refuses the graph.", error) from None
    used = {node.op_type for node in found.nodes if node.standard}
    if missing := [name for name in OPERATORS if name not in used]:
        raise Wrong(
            f"The graph has no {' and no '.join(missing)}.",
            expected=", ".join(OPERATORS),
            got=tally(found.op_types),
        )
    if not any(node.inputs and found.initializers.issuperset(node.inputs) for node in found.nodes):
        calls = ", ".join(f"{node.op_type}({', '.join(node.inputs)})" for node in found.nodes)
        message = "No node reads initializers alone, as `bias = b * gain` does."
        raise Wrong(message, got=f"{calls}; the initializers are {sorted(found.initializers)}")
    try:
        after = study.at(Level.ALL).graph
    except InputError as error:
        raise _wrong_from_error("ONNX Runtime cannot load the graph.", error) from None
    if len(after.nodes) >= len(found.nodes):
        raise Wrong(
            f"The graph should have fewer nodes after {Level.ALL}.",
            expected=f"fewer than {len(found.nodes)}",
            got=tally(after.op_types),
        )
    return study


def _check_brackets(proto: onnx.GraphProto) -> None:
    """Catch `make_node("Relu", "bias", ...)`, which silently reads the inputs b, i, a and s."""
    known = {value.name for value in proto.input} | {weight.name for weight in proto.initializer}
    for node in (*proto.node, *six_nodes().graph.node):
        known.update(node.input, node.output)
    for node in proto.node:
        for role, names in (("inputs", node.input), ("outputs", node.output)):
            word = "".join(names)
            if len(word) == len(names) > 1 and word in known:
                raise Wrong(
                    f"The {node.op_type} node has a letter for each of its {role}.",
                    got=list(names),
                    cause=f'The square brackets are missing: write `["{word}"]`, not `"{word}"`.',
                )


def _wrong_from_error(message: str, error: Exception) -> Wrong:
    said, _, context = str(error).partition("==>")
    return Wrong(message, got=said, more=context)


def _check_signature(proto: onnx.GraphProto, fed: tuple[str, ...]) -> None:
    inputs = [value for value in proto.input if value.name in fed]
    for role, values, name, width in (("input", inputs, "x", 6), ("output", proto.output, "y", 5)):
        is_tensor = bool(values) and values[0].type.HasField("tensor_type")
        declared = TensorType.of(values[0]) if is_tensor else TensorType()
        axes = declared.axes
        if [value.name for value in values] != [name]:
            message = f"The graph should have one {role}, `{name}`."
        elif declared.element != onnx.TensorProto.FLOAT:
            message = f"The type of `{name}` should be `TensorProto.FLOAT`."
        elif axes[1:] == (str(width),):
            message = f"Write the width of `{name}` without quotes: in quotes it is a name."
        elif axes[1:] != (width,):
            message = f"`{name}` has the wrong shape."
        elif not isinstance(axes[0], str):
            message = f"The first size of `{name}` should be a name, to allow any number of rows."
        else:
            continue
        got = ", ".join(map(_format_value, values)) or "none"
        raise Wrong(message, expected=f"{name}: FLOAT {['rows', width]}", got=got)


def _format_value(value: onnx.ValueInfoProto) -> str:
    """As the learner wrote it. `TensorType` would show a size of -1 as unknown."""
    kind = value.type.tensor_type
    sizes = [dim.dim_param or dim.dim_value or None for dim in kind.shape.dim]
    names = {number: name for name, number in onnx.TensorProto.DataType.items()}
    return f"{value.name}: {names.get(kind.elem_type)} {sizes}"


def why_unsuitable(study: Study) -> str:
    """Why a valid graph will not show the folding and fusion of the later steps, or ""."""
    source = study.model.graph
    for node in source.nodes:
        if not any(name == "y" or source.consumers.get(name) for name in node.outputs):
            return f"Nothing reads `{node.outputs[0]}`, so its {node.op_type} has no effect on `y`."
    if "FusedGemm" not in study.at(Level.EXTENDED).graph.op_types:
        missed = why(study, attention=False, what_if=False).missed
        reasons = [miss.sentence for miss in missed]
        none = "It gives no FusedGemm, and no MatMul that leads into an Add and a Relu was found."
        return " ".join(reasons) or none
    basic = study.at(Level.BASIC).graph
    if any(basic.initializers.issuperset(node.inputs) for node in basic.nodes):
        return f"The node that reads initializers alone is still there at {Level.BASIC}."
    return ""
