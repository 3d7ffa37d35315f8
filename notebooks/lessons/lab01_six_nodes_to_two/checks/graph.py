"""The check of the learner's own graph, and why a valid one may not fuse."""

import onnx

from labkit.course import LabkitError, Level, Study, Work, Wrong, load, tally
from labkit.course.builder import PRODUCER
from labkit.course.causes import likely_cause
from labkit.explain.why import why
from labkit.measure.model import ModelLike
from labkit.measure.model.tensor_types import TensorType

from ..handin.folder import Folder
from .calculation import compare_with_numpy
from .unaided import USES_LABKIT, call_unaided

OPERATORS = ("MatMul", "Add", "Relu", "Identity", "Mul")
VERSIONS = 'Give `make_model` `opset_imports=[helper.make_opsetid("", 17)]` and `ir_version=8`.'
# Likely causes, by words in the error of the checker or the runtime.
CAUSES = {
    "topologically sorted": (
        "A node reads a name that nothing before it provides. Check the spelling, put each node "
        "after those that it reads, and pass the initializers to `make_graph`."
    ),
    "single static assignment": "Two nodes write the same name; each output needs its own.",
    "is not an output of any node": 'The last node must write the name "y".',
    "No Op registered": "The op type is misspelt, or too new for the opset. Capitals matter.",
    "tensor(double)": "numpy makes float64. Give every weight `.astype(np.float32)`.",
    "dimension": (
        "The shapes do not fit. MatMul reads `x`, which is [rows, 6], and then `W`, which is "
        "(6, 5). The other weights are (5,)."
    ),
    "input size": 'A node has the wrong number of inputs. They are a list, such as `["x", "W"]`.',
    "Field 'name'": 'A name is missing: `numpy_helper.from_array(array, "W")`.',
    "same node name": "Two nodes have one `name`. Change one, or leave the names out.",
    "output size": "A node has the wrong number of outputs. Each of these five writes one name.",
    "No opset import": 'A node has a domain that `opset_imports` lacks; the standard one is "".',
    "opset": VERSIONS,
    "IR version": VERSIONS,
    "ir_version": VERSIONS,
}


def graph(work: Work, seed: int) -> str:
    if folder := Folder.of(work):
        folder.file("build_graph.py")
        study = require_valid_graph(folder.file("graph.onnx"))
        differs, compared = False, ""  # only the notebook gives the six lines
    else:
        model = build_learner_graph(work)
        study = require_valid_graph(model.SerializeToString())
        differs, compared = compare_with_numpy(model, seed)
    said = [f"A valid model of {len(study.model.graph.nodes)} nodes, which the runtime accepts."]
    remark = why_unsuitable(study)
    if differs or remark:
        said.append("It earns the point, but look again.")
    return " ".join(filter(None, [*said, compared, remark]))


def build_learner_graph(work: Work) -> onnx.ModelProto:
    """What the notebook's `build_graph` returns, if that is a model of the learner's own."""
    model = call_unaided(work, "build_graph")
    if not isinstance(model, onnx.ModelProto):
        causes = {
            onnx.GraphProto: "That is the graph. Wrap it in `helper.make_model`.",
            type(None): "It has no `return`.",
        }
        message, kind = "`build_graph` should return a model.", type(model)
        raise Wrong(message, expected="ModelProto", got=kind.__name__, cause=causes.get(kind, ""))
    if model.producer_name == PRODUCER:
        raise Wrong("That is the workbook's own graph.", cause=USES_LABKIT)
    return model


def require_valid_graph(model: ModelLike) -> Study:
    """Raise `Wrong` at the first requirement of `graph.onnx` that the model does not meet."""
    try:
        _check_brackets(load(model).outline.graph)
        study = Study(model, run=False)
    except LabkitError as error:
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
        raise Wrong(
            "No node reads initializers alone.",
            got=tally(found.op_types),
            reminder="`bias = b * gain` is a Mul node that reads those two stored weights.",
        )
    try:
        after = study.at(Level.ALL).graph
    except LabkitError as error:
        raise _wrong_from_error("ONNX Runtime cannot load the graph.", error) from None
    if len(after.nodes) >= len(found.nodes):
        listed = found.initializers & {value.name for value in study.model.outline.graph.input}
        cause = "A weight that is also listed as a graph input is no constant to the runtime."
        raise Wrong(
            f"The graph should have fewer nodes after {Level.ALL}.",
            expected=f"fewer than {len(found.nodes)}",
            got=tally(after.op_types),
            cause=cause if listed else "",
        )
    return study


def _check_brackets(proto: onnx.GraphProto) -> None:
    """Catch `make_node("Relu", "bias", ...)`, which silently reads the inputs b, i, a and s."""
    known = {value.name for value in proto.input} | {weight.name for weight in proto.initializer}
    for node in proto.node:
        for role, names in (("inputs", node.input), ("outputs", node.output)):
            letters = len(names) > 1 and all(len(name) == 1 for name in names)
            word = "".join(names)
            if letters and (word in known or (role == "outputs" and node.op_type in OPERATORS)):
                raise Wrong(
                    f"A {node.op_type} node has a letter for each of its {role}.",
                    got=list(names),
                    cause=f'The square brackets are missing: write `["{word}"]`, not `"{word}"`.',
                )
        known.update(node.output)


def _wrong_from_error(message: str, error: Exception) -> Wrong:
    cause = likely_cause(str(error), CAUSES)
    return Wrong(message, got=str(error).partition("==>")[0], cause=cause)


def _check_signature(proto: onnx.GraphProto, fed: tuple[str, ...]) -> None:
    inputs = [value for value in proto.input if value.name in fed]
    for role, values, name, width in (("input", inputs, "x", 6), ("output", proto.output, "y", 5)):
        is_tensor = bool(values) and values[0].type.HasField("tensor_type")
        declared = TensorType.of(values[0]) if is_tensor else TensorType()
        axes = declared.axes
        if [value.name for value in values] != [name]:
            rule = f'Name it "{name}". Weights go in the initializers, and not in this list.'
        elif declared.element != onnx.TensorProto.FLOAT:
            rule = "Its type is `TensorProto.FLOAT`."
        elif axes[1:] == (str(width),):
            rule = f"Write the {width} without quotes: in quotes it is a name, and not a size."
        elif axes[1:] != (width,) or not isinstance(axes[0], str):
            rule = f'Its shape is `["rows", {width}]`: a name lets any number of rows through.'
        else:
            continue
        raise Wrong(
            f"The graph should have one {role}, `{name}`.",
            expected=f"{name}: FLOAT {['rows', width]}",
            got=", ".join(map(_format_value, values)) or "none",
            reminder=rule,
        )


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
        reasons = [miss.sentence for miss in why(study, attention=False).missed]
        none = "It gives no FusedGemm, and no MatMul that leads into an Add and a Relu was found."
        return " ".join(reasons) or none
    basic = study.at(Level.BASIC).graph
    if any(basic.initializers.issuperset(node.inputs) for node in basic.nodes):
        return f"The node that reads initializers alone is still there at {Level.BASIC}."
    return ""
