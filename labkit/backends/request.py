"""A model as the runtime offers it to an accelerator: simplified, with its types worked out."""

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
import onnxruntime as ort

from labkit.backends.placement import TensorType
from labkit.measure.levels import Level
from labkit.measure.model import Model, load
from labkit.measure.model.graph import text
from labkit.measure.sessions.runtime import (
    Session,
    SessionError,
    captured_log,
    load_error,
    open_session,
)
from labkit.worker import Stopped, pooled_worker


@dataclass(frozen=True)
class Opened:
    """A session, and the graph that it saved."""

    session: Session
    saved: Model


@dataclass(frozen=True)
class Offer:
    """`dims` are sizes for named axes. `folder` is scratch space for the saved graphs."""

    model: Model
    level: Level
    dims: Mapping[str, int]
    folder: Path

    def open(self, providers: list[str] | None = None, save: bool = True) -> Opened:
        if self._stopped:
            raise load_error(self.model, self.level, self._stopped)
        return self._open(providers, save)

    @cached_property
    def _stopped(self) -> Stopped | None:
        """A provider's session must live here, so first see in a worker that it is safe to load."""
        with pooled_worker() as worker:
            return worker.call(Offer._rehearse, self)

    def _rehearse(self) -> None:
        with suppress(SessionError):
            self._open(None, save=False)

    def _open(self, providers: list[str] | None, save: bool) -> Opened:
        path = Path(tempfile.mkdtemp(dir=self.folder)) / "offered.onnx" if save else None
        with captured_log():  # drivers write to stderr whatever the severity
            session = open_session(
                self.model,
                self.level,
                save_to=path,
                threads=1,
                configure=self._configure,
                providers=providers,
            )
        return Opened(session, load(path) if path else self.model)

    def _configure(self, options: ort.SessionOptions) -> None:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.add_session_config_entry("session.disable_prepacking", "1")  # it is never run
        for name, size in self.dims.items():
            options.add_free_dimension_override_by_name(name, size)


def with_shapes(outline: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with every shape that can be inferred."""
    model = onnx.ModelProto.FromString(outline.SerializeToString())
    # Under IR 3 inference ignores the weights that the runtime folded, as they are not inputs.
    model.ir_version = max(model.ir_version, 4)
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return onnx.shape_inference.infer_shapes(model)
    return model


def types_of(model: onnx.ModelProto) -> dict[str, TensorType]:
    """The type of each top-level tensor that the model declares one for."""
    graph = model.graph
    found = {text(t.name): _type(t.data_type, tuple(t.dims)) for t in graph.initializer}
    for value in (*graph.value_info, *graph.input, *graph.output):
        tensor = value.type.tensor_type
        shape = tuple(map(_axis, tensor.shape.dim)) if tensor.HasField("shape") else None
        found[text(value.name)] = _type(tensor.elem_type, shape)
    return found


def _axis(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    symbol = text(dim.dim_param)
    return None if not symbol or symbol.startswith("unk__") else symbol  # inference's own names


def _type(element: int, shape: tuple[int | str | None, ...] | None) -> TensorType:
    if element == onnx.TensorProto.STRING:
        return TensorType("string", shape)
    if element not in onnx.helper.get_all_tensor_dtypes():
        return TensorType(shape=shape)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    return TensorType(dtype.name, shape, dtype.itemsize)
