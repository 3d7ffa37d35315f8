"""Checks of the exercises about operators that no opset has."""

from functools import partial

import numpy as np
import onnx
import onnxruntime as ort

from labkit.course import Work, Wrong, require_type

from ..models import graphs
from .own_process import check_in_worker
from .support import require_agreement, require_scores


def split(work: Work, seed: int) -> str:
    case, given = graphs.singular_values(seed), "a classifier with SingularValues in the middle"
    parts = work.call("split", case.model, given=given)
    wanted = "two `onnx.ModelProto`s, `(front, back)`"
    if len(require_type(parts, tuple | list, "split", wanted)) != 2:
        raise Wrong(f"`split` should return {wanted}.", got=f"{len(parts)} values")
    front, back = (require_type(part, onnx.ModelProto, "split", wanted) for part in parts)
    matrices = require_scores("the front part", front, case.x)
    if matrices.shape != (len(case.x), 4, 4):
        message = "The front part does not end at the matrices."
        raise Wrong(message, expected=(len(case.x), 4, 4), got=matrices.shape)
    values = np.linalg.svd(matrices, compute_uv=False)
    joined = require_scores("the back part", back, values)
    require_agreement(case.expected, joined, given)
    args = (front, back, case.x.copy())
    got = work.call("run_in_parts", *args, given="your parts, and a batch")
    require_type(got, np.ndarray, "run_in_parts", "an array of scores")
    found = require_agreement(case.expected, got, "your parts, run by `run_in_parts`")
    return f"Two standard models with NumPy between them: {found}."


def local_function(work: Work, seed: int) -> str:
    case = graphs.snake(seed)
    function = work.call("snake_function", given="no arguments")
    require_type(function, onnx.FunctionProto, "snake_function", "an `onnx.FunctionProto`")
    got = (function.domain, function.name, len(function.input), len(function.output))
    if got != (wanted := ("com.example", "Snake", 2, 1)):
        raise Wrong(
            "The function does not match the node that calls it.",
            expected=f"{wanted}: domain, name, inputs, outputs",
            got=got,
        )
    known = {"", *function.input, *(name for node in function.node for name in node.output)}
    if unknown := sorted({name for node in function.node for name in node.input} - known):
        raise Wrong(f"A node reads `{unknown[0]}`, which is not an input and which no node writes.")
    case.model.functions.append(function)
    result = require_scores("the model with your function", case.model, case.x)
    found = require_agreement(case.expected, result, "a classifier that calls Snake")
    return f"The file now holds its own Snake: {found}."


def python_operator(work: Work, seed: int) -> str:
    return check_in_worker(work, "open_with_python_operator", partial(_python_operator, seed=seed))


def _python_operator(work: Work, seed: int) -> str:
    name, case = "open_with_python_operator", graphs.singular_values(seed, graphs.PYTHON_DOMAIN)
    path = work.folder / "svd_python.onnx"
    onnx.save(case.model, path)
    session = work.call(name, str(path), given=f"`{path.name}`")
    require_type(session, ort.InferenceSession, name, "an `ort.InferenceSession`")
    try:
        # Not `runtime.run`: that captures stderr, where a dying process leaves its reason.
        (result,) = session.run(None, {case.model.graph.input[0].name: case.x})
    except Exception as error:  # the runtime's errors share no other base
        raise Wrong("The session fails to run.", got=str(error)) from None
    found = require_agreement(case.expected, result, "a classifier that calls SingularValues")
    return f"The runtime called your Python in the middle of the graph: {found}."
