"""Checks of the exercises about operators that no opset has."""

from functools import partial

import numpy as np
import onnx
import onnxruntime as ort

from labkit.course import Work, Wrong, require_type

from ..models import graphs
from .own_process import check_in_worker
from .support import require_agreement, require_scores

SVD = "`np.linalg.svd(matrices, compute_uv=False)` gives the singular values, largest first."
SQUARE = "A node reads names, never numbers. To square a tensor, multiply it by itself."
# Each of these tables maps words in an error to its usual cause.
SPLIT_CAUSES = {
    "value_infos: matrices": (
        "The node's input has no type in the model that is cut; `infer_shapes` "
        "returns one where it has."
    ),
    "value_infos: values": (
        "The node's output has no type in the model that is cut. Append it to `graph.value_info` "
        "before you make the Extractor."
    ),
}
FEED_CAUSES = {
    "Required inputs": "A part is not fed under its own input's name, `part.graph.input[0].name`."
}
NAME_CAUSES = {"bad argument type": "A name is not a string: a node reads names, never numbers."}
REGISTRATION_CAUSES = {
    "is not a registered function": (
        'The session has no operator "SingularValues". Register that `op_type` inside your '
        "function, and only then give `get_library_path()` to the options that open the session."
    )
}


def split(work: Work, seed: int) -> str:
    case, given = graphs.singular_values(seed), "a classifier with SingularValues in the middle"
    parts = work.call("split", case.model, given=given, causes=SPLIT_CAUSES)
    wanted = "two `onnx.ModelProto`s, `(front, back)`"
    if len(require_type(parts, tuple | list, "split", wanted)) != 2:
        raise Wrong(f"`split` should return {wanted}.", got=f"{len(parts)} values")
    front, back = (require_type(part, onnx.ModelProto, "split", wanted) for part in parts)
    cut = "The front ends at the node's input, and the back starts at its output, in that order."
    matrices = require_scores("the front part", front, case.x, reminder=cut)
    if matrices.shape != (len(case.x), 4, 4):
        message = "The front part does not end at the matrices."
        raise Wrong(message, expected=(len(case.x), 4, 4), got=matrices.shape, reminder=cut)
    values = np.linalg.svd(matrices, compute_uv=False)
    joined = require_scores("the back part", back, values, reminder=cut)
    require_agreement(case.expected, joined, given, cut)
    args = (front, back, case.x.copy())
    got = work.call("run_in_parts", *args, given="your parts, and a batch", causes=FEED_CAUSES)
    if isinstance(got, list):
        cause = "`session.run` returns a list of outputs; take the first."
        raise Wrong("`run_in_parts` should return one array.", got="a list", cause=cause)
    require_type(got, np.ndarray, "run_in_parts", "an array of scores")
    found = require_agreement(case.expected, got, "your parts, run by `run_in_parts`", SVD)
    return f"Two standard models with NumPy between them: {found}."


def local_function(work: Work, seed: int) -> str:
    case = graphs.snake(seed)
    function = work.call("snake_function", given="no arguments", causes=NAME_CAUSES)
    require_type(function, onnx.FunctionProto, "snake_function", "an `onnx.FunctionProto`")
    got = (function.domain, function.name, len(function.input), len(function.output))
    if got != (wanted := ("com.example", "Snake", 2, 1)):
        raise Wrong(
            "The function does not match the node that calls it.",
            expected=f"{wanted}: domain, name, inputs, outputs",
            got=got,
            reminder="The runtime finds a function by the node's domain and operator name.",
        )
    known = {"", *function.input, *(name for node in function.node for name in node.output)}
    if unknown := sorted({name for node in function.node for name in node.input} - known):
        message = f"A node reads `{unknown[0]}`, which is neither an input nor another's output."
        raise Wrong(message, reminder=SQUARE)
    case.model.functions.append(function)
    reminder = 'It imports `helper.make_opsetid("", 17)`, and its last node writes its output.'
    result = require_scores("the model with your function", case.model, case.x, reminder=reminder)
    formula = "Snake is x + sin(alpha * x) ** 2 / alpha, and the inputs come as x, then alpha."
    found = require_agreement(case.expected, result, "a classifier that calls Snake", formula)
    return f"The file now carries its own Snake: {found}."


def python_operator(work: Work, seed: int) -> str:
    return check_in_worker(work, "open_with_python_operator", partial(_python_operator, seed=seed))


def _python_operator(work: Work, seed: int) -> str:
    name, case = "open_with_python_operator", graphs.singular_values(seed, graphs.PYTHON_DOMAIN)
    path = work.folder / "svd_python.onnx"
    onnx.save(case.model, path)
    session = work.call(name, str(path), given=f"`{path.name}`", causes=REGISTRATION_CAUSES)
    require_type(session, ort.InferenceSession, name, "an `ort.InferenceSession`")
    try:
        # Not `runtime.run`: that captures stderr, where a dying process leaves its reason.
        (result,) = session.run(None, {case.model.graph.input[0].name: case.x})
    except Exception as error:  # the runtime's errors share no other base
        raise Wrong("The session fails to run.", got=str(error), reminder=SVD) from None
    found = require_agreement(case.expected, result, "a classifier that calls SingularValues", SVD)
    return f"The runtime called your Python in the middle of the graph: {found}."
