"""Running a file on runtimes other than the one that optimised it."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from labkit.backends import web
from labkit.measure.model import load
from labkit.measure.sessions.runtime import Feeds
from labkit.measure.shipping.saving import draft
from labkit.measure.verdict.distance import Outputs
from labkit.needs import Need, packages
from labkit.worker import scratch


@dataclass(frozen=True)
class Runtime:
    """`run` gives the outputs by name, or raises whatever that runtime raises."""

    need: Need
    run: Callable[[Path, Feeds], Outputs]


def _reference(path: Path, feeds: Feeds) -> Outputs:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(load(path).whole())
    with warnings.catch_warnings(action="ignore"):
        values = evaluator.run(None, dict(feeds))
    return dict(zip(evaluator.output_names, values, strict=True))


def _tract(path: Path, feeds: Feeds) -> Outputs:
    import tract

    source = load(path)
    with scratch() as folder:
        if source.outline.graph.value_info:  # it would name the axes that are pinned below
            proto = source.whole()
            proto.graph.ClearField("value_info")
            path = folder / "model.onnx"
            draft(proto, path)
        model = tract.onnx().load(path)
    values = [feeds[model.input_name(index)] for index in range(model.input_count())]
    for index, value in enumerate(values):  # tract cannot parse every exporter's symbolic sizes
        if value.dtype.kind in "fiu":
            sizes = [*map(str, value.shape), f"{value.dtype.kind}{value.dtype.itemsize * 8}"]
            model.set_input_fact(index, ",".join(sizes))
    for index in range(model.output_count()):
        model.set_output_fact(index, None)
    results = model.into_model().into_runnable().run(values)
    return {n: np.array(r.to_numpy()) for n, r in zip(source.graph.outputs, results, strict=True)}


def _openvino(path: Path, feeds: Feeds) -> Outputs:
    core = _import_openvino().Core()
    # Some CPUs would otherwise compute in bfloat16, and "differ" for that reason alone.
    compiled = core.compile_model(str(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    wanted = {name for port in compiled.inputs for name in port.get_names()}
    results = compiled({name: value for name, value in feeds.items() if name in wanted})
    return {name: results[name] for name in load(path).graph.outputs}


def _import_openvino() -> Any:
    """Import it without its model converter, which reports each import to an analytics service."""
    converter = "openvino.tools.ovc"
    if converter in sys.modules:
        return import_module("openvino")
    sys.modules[converter] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules[converter]


RUNTIMES = {
    "onnx.reference": Runtime(packages("onnx", ["onnx"], "onnx"), _reference),
    "tract": Runtime(packages("tract", ["tract"], "tract"), _tract),
    "OpenVINO": Runtime(packages("OpenVINO", ["openvino"], "openvino"), _openvino),
    "onnxruntime-web": Runtime(web.WEB, web.run),
}
