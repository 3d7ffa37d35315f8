"""The part of `litert` that calls LiteRT or Vela, and so runs in a worker.

Both are native code that a damaged file can crash. This module imports nothing from labkit, so that
the worker starts quickly. Tensors are identified by their numbers in the file, since their names
may be missing or repeated.
"""

from pathlib import Path
from typing import Any


def ask(content: bytes, target: str) -> dict[str, Any]:
    """Describe the main graph and the backend's partitions, or else the `error` and its `stage`.

    Each of the `regions` is one partition, given as its input and output tensors. Vela's files are
    written in the current folder.
    """
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_litert.tools.flatbuffer_utils import read_model_from_bytearray

    stage = "read"
    try:
        interpreter = Interpreter(model_content=content)  # first, because it verifies the file
        model = read_model_from_bytearray(content)
        answer = _describe(model)
        stage = target
        return answer | (_compile(model) if target == "vela" else _delegate(interpreter, answer))
    except Exception as error:  # a damaged file can fail in any way
        return {"error": str(error) or type(error).__name__, "stage": stage}


def _int_list(values: Any) -> list[int]:
    return [] if values is None else [int(value) for value in values]


def _describe(model: Any) -> dict[str, Any]:
    from ai_edge_litert.tools.flatbuffer_utils import opcode_to_name, type_to_name

    def text(name: bytes | None) -> str:
        return (name or b"").decode(errors="backslashreplace")

    names = [
        text(code.customCode) or opcode_to_name(model, number) or "UNKNOWN"
        for number, code in enumerate(model.operatorCodes or ())
    ]
    graph = model.subgraphs[0]
    tensors = [
        {
            "name": text(tensor.name),
            "dtype": (type_to_name(tensor.type) or "unknown").lower(),
            "shape": _int_list(tensor.shape),
            "dynamic": -1 in _int_list(tensor.shapeSignature),
        }
        for tensor in graph.tensors or ()
    ]
    nodes = [
        {
            "op": names[op.opcodeIndex],
            "inputs": _int_list(op.inputs),
            "outputs": _int_list(op.outputs),
        }
        for op in graph.operators or ()
    ]
    return {
        "tensors": tensors,
        "nodes": nodes,
        "inputs": _int_list(graph.inputs),
        "outputs": _int_list(graph.outputs),
        "subgraphs": len(model.subgraphs),
    }


def _delegate(interpreter: Any, answer: dict[str, Any]) -> dict[str, Any]:
    """Allocating applies XNNPACK, which adds one node for each partition after the file's own."""
    interpreter.allocate_tensors()
    # `_get_ops_details` also looks up NumPy types, and fails on a tensor that has none.
    native = interpreter._interpreter
    added = range(len(answer["nodes"]), native.NumNodes())
    boundaries = [(native.NodeInputs(index), native.NodeOutputs(index)) for index in added]
    return {"regions": [[_int_list(inputs), _int_list(outputs)] for inputs, outputs in boundaries]}


def _compile(model: Any) -> dict[str, Any]:
    """Vela puts one `ethos-u` operator in place of each partition, and keeps tensors' names."""
    from ai_edge_litert.tools import flatbuffer_utils
    from ethosu.vela import vela

    for index, graph in enumerate(model.subgraphs):
        for number, tensor in enumerate(graph.tensors or ()):
            tensor.name = f"t{number}" if index == 0 else f"inner{index}_{number}"
    Path("model.tflite").write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    if vela.main(["model.tflite", "--output-dir", "."]):
        raise RuntimeError("it stopped with an error")
    content = Path("model_vela.tflite").read_bytes()
    compiled = _describe(flatbuffer_utils.read_model_from_bytearray(content))

    def original(tensors: list[int]) -> list[int]:
        # A tensor that Vela makes from `t7` is called `t7_something`.
        stems = [compiled["tensors"][n]["name"].partition("_")[0] for n in tensors if n >= 0]
        return [int(stem[1:]) for stem in stems if stem[:1] == "t" and stem[1:].isdecimal()]

    boundaries = [
        (n["op"], original(n["inputs"]), original(n["outputs"])) for n in compiled["nodes"]
    ]
    return {
        "regions": [[inputs, outputs] for op, inputs, outputs in boundaries if op == "ethos-u"],
        "on_cpu": [[op, inputs, outputs] for op, inputs, outputs in boundaries if op != "ethos-u"],
    }
