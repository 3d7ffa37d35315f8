"""Whether a learner's graph computes the six numpy lines that the notebook gives."""

import numpy as np
import onnx

from labkit.course import InputError, Level, Study, Work, gap_between

from ..models import six_nodes

SHAPES = {"W": (6, 5), "b": (5,), "gain": (5,), "scale": (5,)}


def compare_with_numpy(work: Work, model: onnx.ModelProto, seed: int) -> str:
    """Warn if the model's `y` is wrong. Otherwise return a sentence on what was compared."""
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    if any(name not in stored or stored[name].shape != shape for name, shape in SHAPES.items()):
        return "Its weights are not the four given, so `y` was not compared with numpy's."
    x = np.random.RandomState(seed).standard_normal((64, 6)).astype(np.float32)
    expected = np.maximum(x @ stored["W"] + stored["b"] * stored["gain"], 0) * stored["scale"]
    try:
        got = Study(model, inputs={"x": x}).answers(Level.DISABLE_ALL)[0]["y"]
    except InputError:
        work.warn(f"It does not run on an `x` of {len(x)} rows.{_first_differing_node(model)}")
        return ""
    if gap_between(expected, got).within(1e-5):
        return "Its `y` is that of the six numpy lines."
    work.warn(f"Its `y` is not that of the six numpy lines.{_first_differing_node(model)}")
    return ""


def _first_differing_node(model: onnx.ModelProto) -> str:
    """A sentence on the first node that differs from its numpy line, if the names match."""
    learner_nodes = {node.output[0]: node for node in model.graph.node}
    lines = {node.output[0]: node for node in six_nodes().graph.node}
    if learner_nodes.keys() == lines.keys():
        for name, line in lines.items():
            node = learner_nodes[name]
            if (node.op_type, sorted(node.input)) != (line.op_type, sorted(line.input)):
                got, expected = _format_call(node), _format_call(line)
                return f" Your `{name}` is {got}, and the line has {expected}."
    return ""


def _format_call(node: onnx.NodeProto) -> str:
    return f"`{node.op_type}({', '.join(node.input)})`"
