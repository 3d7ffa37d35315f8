"""Writing a model with its weights, so that it works from any folder."""

from pathlib import Path

import onnx

from labkit import files
from labkit.measure.levels import Level
from labkit.measure.model import MAX_FILE_BYTES, SMALL_BYTES, Model, load
from labkit.measure.model.graph import Graph, all_tensors
from labkit.measure.sessions.evaluation import optimised
from labkit.worker import scratch

ONE_FILE_BYTES = MAX_FILE_BYTES - 2**27  # more weights go in a data file; the rest is for nodes


def draft(proto: onnx.ModelProto, path: Path) -> Model:
    """Write `proto` in a scratch folder: as one file if it fits, else with `NAME.data`."""
    tensors = list(all_tensors(proto))
    if sum(len(tensor.raw_data) for tensor in tensors) > ONE_FILE_BYTES:
        name = f"{path.name}.data"
        with path.with_name(name).open("wb") as data:
            for tensor in tensors:
                content = tensor.raw_data
                if len(content) > SMALL_BYTES:
                    data.write(bytes(-data.tell() % 4096))  # aligned, so that it can be mapped
                    onnx.external_data_helper.set_external_data(
                        tensor, name, data.tell(), len(content)
                    )
                    tensor.ClearField("raw_data")
                    data.write(content)
    path.write_bytes(proto.SerializeToString())
    return load(path)


def publish(drafted: Model, out: Path, source: Model) -> None:
    """Copy a finished draft to `out`, data first, never onto one of the source's files."""
    copies = {out.with_name(file.name): file for file in reversed(drafted.files)}
    for target in copies:
        files.check_output(target, source.files)
    files.write_together(copies)


def save_optimised(model: Model, level: Level, out: Path) -> Graph:
    """Save the model as the runtime optimises it at `level`, and read the file back."""
    files.check_output(out, model.files)
    with scratch() as folder:
        drafted = draft(optimised(model, level), folder / out.name)
        publish(drafted, out, model)
    return drafted.graph
