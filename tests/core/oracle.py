"""The runtime used directly, with none of labkit's code, to check labkit against."""

import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort

LEVELS = ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"]


def session(path, level="ORT_DISABLE_ALL", save_to=""):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(save_to)
    options.log_severity_level = 4
    return ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def operators(path, level):
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "saved.onnx"
        session(path, level, saved)
        return [node.op_type for node in onnx.load(saved, load_external_data=False).graph.node]
