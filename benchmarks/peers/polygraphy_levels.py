"""Compare MiniLM's answers at the four levels with Polygraphy."""

import sys

import numpy as np
import onnxruntime as ort
from polygraphy.backend.onnxrt import OnnxrtRunner
from polygraphy.comparator import Comparator


def opener(level):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    return lambda: ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])


levels = ("DISABLE_ALL", "ENABLE_BASIC", "ENABLE_EXTENDED", "ENABLE_ALL")
feeds = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((4, 16), np.int64))
results = Comparator.run([OnnxrtRunner(opener(level), level) for level in levels], [feeds])
Comparator.compare_accuracy(results)
