"""Compare every tensor of MiniLM at two levels with Polygraphy, by marking them all as outputs."""

import sys

import numpy as np
import onnxruntime as ort
from polygraphy import constants
from polygraphy.backend.onnx import bytes_from_onnx, modify_outputs, onnx_from_path
from polygraphy.backend.onnxrt import OnnxrtRunner
from polygraphy.comparator import Comparator

marked = bytes_from_onnx(modify_outputs(onnx_from_path(sys.argv[1]), outputs=constants.MARK_ALL))


def opener(level):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    return lambda: ort.InferenceSession(marked, options, providers=["CPUExecutionProvider"])


feeds = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((4, 16), np.int64))
runners = [OnnxrtRunner(opener(level), level) for level in ("DISABLE_ALL", "ENABLE_ALL")]
Comparator.compare_accuracy(Comparator.run(runners, [feeds]))
