"""A graph as a person types it: ONNX's own text syntax, with less to write.

    dense (float[N,6] x) => (y) <float[6,5] W> {
        product = MatMul(x, W)
        y = Relu(product)
    }

The header and the outputs' types may be left out. A declared tensor that no node writes, such as
`W`, is a random weight. Its values depend only on its name, type and shape, so an edit keeps them.
"""

import math
import re
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

from labkit.errors import InputError
from labkit.measure.model.graph import all_graphs, all_nodes, reads
from labkit.measure.model.tensor_types import TensorType, with_shapes

OPSET = 17  # of a text with no header; the labs use it too
MAX_WEIGHT_VALUES = 2**24  # in all the random weights together

_STRING_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\])*"|#.*')


class TextError(InputError):
    """A mistake in the text, on this `line`, which counts from 1.

    `parser_said` is the complaint of ONNX's parser, if nothing more exact is known.
    """

    def __init__(self, line: int, sentence: str, parser_said: str = "") -> None:
        super().__init__(sentence)
        self.line, self.parser_said = line, parser_said

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.line, str(self), self.parser_said)


@dataclass(frozen=True)
class TypedGraph:
    """`lines` has the line of each top-level node, in the model's order."""

    model: onnx.ModelProto
    lines: tuple[int, ...]


def parse(text: str) -> TypedGraph:
    """The model that `text` describes. A mistake raises `TextError`."""
    code = _STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else found[0], text)
    has_header = code.lstrip().startswith("<")
    try:
        # Our header goes on the first line, so that the parser's line numbers stay right.
        model = parser.parse_model(code if has_header else f"<ir_version: 8> {code}")
    except parser.ParseError as error:
        raise _syntax_error(error, code) from None
    lines = _node_lines(code, len(model.graph.node))
    _fill_header(model)
    _add_weights(model, code)
    _check_names(model.graph, lines, code)
    _type_outputs(model)
    return TypedGraph(model, lines)


def _syntax_error(error: parser.ParseError, code: str) -> TextError:
    said = error.args[0].decode(errors="replace")
    position = re.search(r"line: (\d+)", said)
    line = min(int(position[1]) if position else 1, code.rstrip().count("\n") + 1)
    if "=>" not in code:
        return TextError(1, "A graph starts with a line such as `g (float[N,4] x) => (y) {`.")
    if code.count("{") > code.count("}") and not code.rstrip().endswith("}"):
        return TextError(line, "A `{` is not closed; end the graph with `}`.")
    if unclosed := _unclosed_lines(code):
        return TextError(unclosed[-1], "A bracket `(` on this line is not closed; add its `)`.")
    said = said.rpartition("\n")[2].rstrip(".")
    cause = re.sub(r"Expected character (.) not found", r"it expected `\1`", said)
    return TextError(line, f"ONNX's parser stopped on this line or the one above ({cause}).", said)


def _bare(code: str) -> str:
    """The same lines without their strings."""
    return _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), code)


def _unclosed_lines(code: str) -> list[int]:
    opened = []
    for number, line in enumerate(_bare(code).split("\n"), 1):
        for bracket in re.findall(r"[()]", line):
            if bracket == "(":
                opened.append(number)
            else:
                del opened[-1:]
    return opened


def _node_lines(code: str, count: int) -> tuple[int, ...]:
    """The parser keeps no positions, but a node has one `=` directly inside the graph's braces."""
    lines, open_brackets, line = [], list[str](), 1
    for mark in re.findall(r"=>|[\n=(){}<>]", _bare(code)):
        if mark == "\n":
            line += 1
        elif mark in "({<":
            open_brackets.append(mark)
        elif mark in ")}>":
            del open_brackets[-1:]
        elif mark == "=" and open_brackets == ["{"]:
            lines.append(line)
    return (*lines, *[line] * count)[:count]  # later ones belong to local functions


def _line_of(name: str, code: str) -> int:
    found = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", code)
    return code.count("\n", 0, found.start()) + 1 if found else 1


def _fill_header(model: onnx.ModelProto) -> None:
    """Import each domain that is used, and state an IR version that allows the imports."""
    imported = {entry.domain for entry in model.opset_import}
    for domain in sorted({"", *(node.domain for node in all_nodes(model))} - imported):
        model.opset_import.add(domain=domain, version=1 if domain else OPSET)
    if not model.ir_version:
        model.ir_version = max(8, helper.find_min_ir_version_for(model.opset_import, True))


def _given(graph: onnx.GraphProto) -> set[str]:
    return {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}


def _add_weights(model: onnx.ModelProto, code: str) -> None:
    values = 0
    for graph in list(all_graphs(model)):
        defined = {name for node in graph.node for name in node.output}
        defined |= _given(graph)
        for declared in [each for each in graph.value_info if each.name not in defined]:
            name, tensor = declared.name, TensorType.of(declared)
            if not tensor.fixed or tensor.element in (0, onnx.TensorProto.STRING):
                sentence = (
                    f"`{name}` is a weight, so it needs a type and sizes, as in `float[6,5]`."
                )
                raise TextError(_line_of(name, code), sentence)
            shape = [axis for axis in tensor.axes if isinstance(axis, int)]
            if (values := values + math.prod(shape)) > MAX_WEIGHT_VALUES:
                sentence = (
                    f"With `{name}` the weights have over {MAX_WEIGHT_VALUES:,} values; shrink it."
                )
                raise TextError(_line_of(name, code), sentence)
            graph.value_info.remove(declared)
            graph.initializer.append(_random_weight(name, tensor.element, shape))


def _random_weight(name: str, element: int, shape: list[int]) -> onnx.TensorProto:
    """Integers are from 0 to 7, which every type can hold.

    Floats of one axis or none are positive, since they may be variances or scales. Larger ones are
    around zero.
    """
    rng = np.random.RandomState(zlib.crc32(name.encode()))
    type_name = onnx.TensorProto.DataType.Name(element)
    if "INT" in type_name or type_name == "BOOL":
        drawn = rng.randint(0, 2 if type_name == "BOOL" else 8, shape).astype(np.float64)
    elif len(shape) < 2:
        drawn = rng.uniform(0.5, 1.5, shape)
    else:
        drawn = rng.standard_normal(shape) / 4
    array = np.asarray(drawn).astype(helper.tensor_dtype_to_np_dtype(element))
    return numpy_helper.from_array(array, name)


def _check_names(graph: onnx.GraphProto, lines: tuple[int, ...], code: str) -> None:
    """The runtime would refuse these mistakes too, but could not say where they are."""
    for value in graph.input:
        if not value.HasField("type"):
            sentence = f"The input `{value.name}` needs a type, as in `float[N,4] {value.name}`."
            raise TextError(_line_of(value.name, code), sentence)
    defined = {"", *_given(graph)}
    for node, line in zip(graph.node, lines, strict=True):
        for name in reads(node):
            if name not in defined:
                sentence = f"`{name}` is not an input, a weight or the result of an earlier line."
                raise TextError(line, sentence)
        for name in filter(None, node.output):
            if name in defined:
                raise TextError(line, f"`{name}` exists already; each tensor is written only once.")
            defined.add(name)
    for value in graph.output:
        if value.name not in defined:
            raise TextError(
                _line_of(value.name, code), f"No node writes the output `{value.name}`."
            )


def _type_outputs(model: onnx.ModelProto) -> None:
    """`onnx.checker` refuses an output with no type, which would make every graph unportable."""
    inferred = with_shapes(model).graph
    types = {value.name: value.type for value in (*inferred.output, *inferred.value_info)}
    for value in model.graph.output:
        if not value.HasField("type") and types[value.name].WhichOneof("value"):
            value.type.CopyFrom(types[value.name])
