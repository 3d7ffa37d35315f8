"""Open and run MiniLM at each level, one session at a time. Given a folder, list the nodes too."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

model, *folder = sys.argv[1:]
ones = np.ones((4, 16), np.int64)
for level in ("DISABLE_ALL", "ENABLE_BASIC", "ENABLE_EXTENDED", "ENABLE_ALL"):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    if folder:
        options.optimized_model_filepath = str(Path(folder[0]) / "saved.onnx")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.run(None, {spec.name: ones for spec in session.get_inputs()})
    del session
    if folder:
        import onnx

        print([node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node])
