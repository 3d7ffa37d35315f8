"""`why` against `report`, what `--fix` wins on a quantised ResNet-50, and how `why` scales."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper, version_converter

import labkit
from benchmarks.core import layers
from benchmarks.harness import Ratio, python, side_by_side
from tests.slow_models import quantised
from tests.support import download_minilm, light

COMMAND = ("-m", "labkit")


def measure() -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        onnx.save(quantised(resnet50()), static := folder / "resnet50_static.onnx")
        yield from _fixing(static, folder / "fixed.onnx")
        for name, path in (("MiniLM", download_minilm()), ("quantised ResNet-50", static)):
            times = side_by_side(
                partial(python, *COMMAND, "why", path),
                partial(python, *COMMAND, "report", path, "--out", folder),
                rounds=3,
            )
            yield Ratio(f"`why` on {name} against `report`", *times, at_most=3)
        yield from _scaling(folder)


def resnet50() -> onnx.ModelProto:
    """The onnx wheel's ResNet-50 with random weights, and no batch norms, as after export."""
    model = version_converter.convert_version(onnx.load(light("resnet50")), 17)
    graph, rng = model.graph, np.random.RandomState(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":  # the file has the weights' shapes alone
            shape = stored[node.input[0]]
            stored[node.output[0]] = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
    nodes = [node for node in graph.node if node.op_type not in ("ConstantOfShape", "Softmax")]
    for before, node in pairwise(nodes):
        if node.op_type == "BatchNormalization":
            before.output[0] = node.output[0]
        elif node.op_type == "Sum":
            node.op_type = "Add"
    nodes = [node for node in nodes if node.op_type != "BatchNormalization"]
    nodes[0].input[0], nodes[-1].output[0] = "x", "y"
    weights = [
        numpy_helper.from_array(value.astype(np.float32) if value.dtype == float else value, name)
        for name, value in stored.items()
        if any(name in node.input for node in nodes)
    ]
    x, y = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", [1, 3, 224, 224]), ("y", [1, 1000]))
    )
    graph = onnx.helper.make_graph(nodes, "resnet50", x, y, weights)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=8)


def _fixing(source: Path, out: Path) -> Iterator[Ratio]:
    """Plain onnxruntime times and judges the fixed file, with the session keys that `why` gave."""
    fix = labkit.why(source, fix=out).fix
    if not fix.out:
        raise RuntimeError(" ".join(fix.sentences))
    x = np.random.RandomState(1).standard_normal((1, 3, 224, 224)).astype(np.float32)

    def runner(path, config=None, level=ort.GraphOptimizationLevel.ORT_ENABLE_ALL):
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.graph_optimization_level = 1, level
        for key, value in (config or {}).items():
            options.add_session_config_entry(key, value)
        return partial(ort.InferenceSession(path, options).run, None, {"x": x})

    fixed, keys = runner(out, fix.config), "".join(f", with {key}" for key in fix.config)
    times = side_by_side(fixed, runner(source), rounds=30)
    yield Ratio(f"Quantised ResNet-50 after `--fix`{keys}, against before", *times, at_most=0.85)
    (expected,) = runner(source, level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL)()
    sizes = float(np.abs(fixed()[0] - expected).max()), float(np.abs(expected).max())
    yield Ratio("Its largest error, against the largest unoptimised output", *sizes, 0.05, unit="")


def _scaling(folder: Path) -> Iterator[Ratio]:
    """The layers get inputs of three axes, so that each is a miss with a whole-model cure."""
    paths = []
    for nodes in (20_000, 2_000):
        model = layers(nodes // 6)
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.shape.dim.insert(
                0, onnx.TensorShapeProto.Dimension(dim_param="B")
            )
        paths.append(folder / f"layers{nodes}.onnx")
        onnx.save(model, paths[-1])
    for command, *rest in (["why"], ["explore", folder / "page.html"], ["levels"]):
        jobs = (partial(python, *COMMAND, command, path, *rest) for path in paths)
        target = None if command == "levels" else 12  # `levels` shows how the runtime itself scales
        yield Ratio(f"`{command}` on 20,000 nodes against 2,000", *side_by_side(*jobs, 1), target)
