"""One model quantised in two ways by ONNX Runtime's own quantiser."""

import logging
import tempfile
from pathlib import Path
from types import SimpleNamespace

import onnx

from labkit.course import LabkitError

from . import running


def quantised(model: onnx.ModelProto, how: str) -> onnx.ModelProto:
    """`qdq` fixes each scale from sample inputs; `dynamic` works them out on every run."""
    from onnxruntime import quantization

    if how not in ("qdq", "dynamic"):
        raise LabkitError(f"{how!r} is no way to quantise; use qdq or dynamic.")
    samples = (running.feeds(model, seed) for seed in range(1, 65))
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    muted = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises pre-processing, on stderr, for every model
    try:
        with tempfile.TemporaryDirectory(prefix="labkit-") as folder:
            source, out = Path(folder, "float.onnx"), Path(folder, "quantised.onnx")
            onnx.save(model, source)
            if how == "qdq":
                form = quantization.QuantFormat.QDQ
                quantization.quantize_static(source, out, reader, quant_format=form)
            else:
                quantization.quantize_dynamic(source, out)
            result = onnx.load(out)
    finally:
        logging.disable(muted)
    result.graph.name = how
    return result
