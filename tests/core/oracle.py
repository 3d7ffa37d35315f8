"""The runtime used directly, with none of labkit's code, to check labkit against."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

LEVELS = ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"]


def session(path, level="ORT_DISABLE_ALL", save_to="", disabled_optimizers=(), config=None):
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(save_to)
    options.log_severity_level = 4
    for entry in (config or {}).items():
        options.add_session_config_entry(*entry)
    return ort.InferenceSession(
        str(path),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=list(disabled_optimizers),
        enable_fallback=0,
    )


def answers(path, feeds, level="ORT_DISABLE_ALL", **how):
    return session(path, level, **how).run(None, feeds)


def right(source, path, feeds, level, **how):
    """Whether the file at `path`, opened so, runs and gives its source's unoptimised answers."""
    try:
        pairs = list(zip(answers(source, feeds), answers(path, feeds, level, **how), strict=True))
    except Exception:  # the runtime's exceptions share no narrower base
        return False
    for expected, got in pairs:
        allowed = (1e-2 if expected.dtype == np.float16 else 1e-4) * np.abs(expected).max(initial=0)
        if (expected.shape, expected.dtype) != (got.shape, got.dtype) or not np.allclose(
            got, expected, 0, allowed
        ):
            return False
    return True


def operators(path, level):
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "saved.onnx"
        session(path, level, saved)
        return [node.op_type for node in onnx.load(saved, load_external_data=False).graph.node]
