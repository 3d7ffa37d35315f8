"""Finding the line of a mistake, and saying it for someone who is new to ONNX."""

import difflib
import math
import re

import onnx

from labkit.errors import LabkitError
from labkit.measure.levels import Level
from labkit.measure.model.tensor_types import tensor_types, with_shapes
from labkit.measure.model.text_syntax import TextError, TypedGraph, parse
from labkit.measure.sessions.runtime import SessionError
from labkit.measure.study import Study

MAX_VALUES = 2**22  # in an input or a result, which a study holds for every trial at every level

_ASSIGNMENT = re.compile(r"\s*\w+(\s*,\s*\w*)*\s*=[^>{}\"]*")
_NODE = re.compile(
    r"[^=]*=\s*[\w.:]+\s*(<.*>)?\s*\(\s*([A-Za-z_]\w*)?(\s*,\s*([A-Za-z_]\w*)?)*\s*\)\s*(<.*>)?\s*"
)
_IN_WEIGHTS = re.compile(r"=>\s*\([^()]*\)\s*<[^()]*\Z")
_STOPPED = re.compile(r"the runtime (crashed|ran out|was killed|gave no answer)[^)]*")
_WEIGHTS_FORM = (
    "Weights have commas between them and braces around their values, as in "
    "`<float[5] b, float two = {2}>`."
)
_NODE_FORM = (
    "A node is one operator on named tensors, as in `y = Add(a, b)`; give each step its own line, "
    "and each number a name, as in `two = Constant<value_float=2.0>()`. "
    "The Syntax button translates from numpy."
)


def read(text: str) -> TypedGraph:
    """As `parse`, but a line written as in Python, such as `y = f(g(x)) + 1`, gets the rule."""
    try:
        return parse(text)
    except TextError as error:
        if not error.parser_said:
            raise
        # The parser notices an unfinished line only on the next one.
        lines = [line.partition("#")[0] for line in text.split("\n")[: error.line]]
        written = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
        for number, line in written[-2:]:
            in_body = "{" in "".join(lines[:number]).partition("=>")[2]
            if in_body and _ASSIGNMENT.fullmatch(line) and not _NODE.fullmatch(line):
                raise TextError(number, _NODE_FORM) from None
        if "character >" in error.parser_said and _IN_WEIGHTS.search("\n".join(lines)):
            raise TextError(error.line, _WEIGHTS_FORM) from None
        raise


def check_sizes(typed: TypedGraph, text: str) -> None:
    """Refuse a huge tensor before it is made. One of unknown size meets the worker's limits."""
    graph = with_shapes(typed.model).graph
    types = tensor_types(graph)
    lines = {value.name: text.partition("=>")[0].count("\n") + 1 for value in graph.input}
    for node, line in zip(graph.node, typed.lines, strict=True):
        lines |= dict.fromkeys(node.output, line)
    for name, line in lines.items():
        if name in types and math.prod(size or 1 for size in types[name].sizes) > MAX_VALUES:
            sentence = f"`{name}` is {types[name]}, which is over {MAX_VALUES:,} values; shrink it."
            raise TextError(line, sentence)


def check_runs(typed: TypedGraph, study: Study) -> None:
    """Raise the runtime's complaint about the unoptimised graph, at its line if it names a node.

    A graph that loads, but for which no inputs can be made, is no mistake. It can still be drawn.
    """
    if not (complaint := _complaint(study)):
        return
    if stopped := _STOPPED.search(complaint):
        raise LabkitError(f"This graph stopped, because {stopped[0]}; undo the last change.")
    named = onnx.ModelProto()
    named.CopyFrom(typed.model)
    for index, node in enumerate(named.graph.node):
        node.name = f"typed_node_{index}_"
    complaint = _complaint(Study(named, search=False))
    for node, line in zip(named.graph.node, typed.lines, strict=True):
        if node.name in complaint or f"{node.domain}:{node.op_type}(-1)" in complaint:
            raise TextError(line, _sentence(node, complaint, typed.model))
    try:
        study.measure([Level.DISABLE_ALL])
    except SessionError as error:
        raise LabkitError(f"ONNX Runtime cannot load this graph ({error.cause}).") from None


def _complaint(study: Study) -> str:
    try:
        return study.cannot_run or ""
    except SessionError as error:
        return error.cause


def _sentence(node: onnx.NodeProto, complaint: str, model: onnx.ModelProto) -> str:
    if re.search("No Op registered|not a registered function", complaint):
        return _unknown_operator(node)
    # The runtime describes the node first, which the line already does, and gives its reason last.
    reason = re.split(r", Error |InferenceError\] |Status Message: |Type Error: ", complaint)[-1]
    reason = reason.partition("); give others")[0]
    reason = re.sub(rf"( \w\w node| with name|Node) ?[(']{node.name}[)']( with \S+)?", "", reason)
    reason = re.sub(r"^ has", "it has", reason).replace(node.name, node.op_type)
    types = tensor_types(with_shapes(model).graph)
    inputs = ", ".join(f"`{name}` is {types[name]}" for name in node.input if name in types)
    refusal = f"ONNX Runtime refuses this {node.op_type}: {reason.strip().rstrip('.')}."
    return f"{refusal} Here {inputs}." if inputs else refusal


def _unknown_operator(node: onnx.NodeProto) -> str:
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain == node.domain]
    if versions := [s.since_version for s in schemas if s.name == node.op_type]:
        header = f'<opset_import: ["{node.domain}" : {min(versions)}]>'
        return f"`{node.op_type}` needs a later opset; put `{header}` on the first line."
    names = {schema.name.lower(): schema.name for schema in schemas}
    wanted = node.op_type.lower()
    prefixes = sorted(filter(wanted.startswith, names), key=len, reverse=True)
    misspelt = difflib.get_close_matches(wanted, names, 1, cutoff=0.8)
    close = misspelt or prefixes or difflib.get_close_matches(wanted, names, 1)
    advice = f"try `{names[close[0]]}`" if close else "the Syntax button lists the common ones"
    written = f"{node.domain}.{node.op_type}".lstrip(".")
    return f"There is no operator `{written}`; {advice}."
