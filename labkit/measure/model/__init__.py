"""What is in the file? This module loads a `Model`, or says what is wrong with the file.

- `formats` reads ONNX's text formats, and recognises files that are not ONNX.
- `text_syntax` reads a graph as a person types it, with random weights and errors by line.
- `skim` reads a large file without its weights.
- `graph` has the nodes as plain values, and `reachable`, the one graph walk.
- `tensor_types` reads element types and shapes, and runs shape inference.
- `bodies` turns If, Loop and Scan bodies into graphs of their own.
- `naming` gives every node a unique name.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, EncodeError

from labkit.allocation import gc_paused
from labkit.errors import LabkitError, one_line
from labkit.measure.model.formats import HEAD_BYTES, describe_unreadable, from_text, text_format
from labkit.measure.model.graph import Graph, all_tensors, label, subgraphs, text
from labkit.measure.model.skim import skim
from labkit.worker import resources

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit; external data has none
MAX_NESTING = 24  # If and Loop bodies; protobuf itself gives up at about 32
SCHEMA_BYTES = 2**26  # well above the memory that onnx's operator schemas take
SKIM_BYTES = 2**22  # larger files are read without their weights
SMALL_BYTES = 1024  # tensors up to this size, such as shapes and scales, stay in an outline

_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data")


@dataclass(frozen=True, eq=False)
class Outline:
    """A model without its large tensors' values. It can be read and drawn, but not run.

    Most questions need only the structure. Keeping outlines means that the runtime holds the only
    copy of the weights in memory.
    """

    name: str
    outline: onnx.ModelProto = field(repr=False)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.outline)

    @cached_property
    def nested(self) -> Counter[str]:
        """The operators inside If, Loop and Scan bodies, at any depth, by `Node.label`."""
        bodies = [body for node in self.outline.graph.node[:] for body in subgraphs(node)]
        for body in bodies:  # the loop also visits the bodies that it appends
            bodies.extend(inner for node in body.node[:] for inner in subgraphs(node))
        nodes = (node for body in bodies for node in body.node[:])
        return Counter(label(text(node.domain), text(node.op_type)) for node in nodes)

    @property
    def size(self) -> int:
        """How many nodes there are, counting those inside bodies."""
        return len(self.outline.graph.node) + self.nested.total()


@dataclass(frozen=True, eq=False)
class Model(Outline):
    """A model that can be run: its outline, and the file or bytes that have the weights.

    `path` is the file that it was read from, and `data_files` hold its external data. `source`
    is what the runtime is given: that path, or else the bytes of a binary model. Every
    session of it has the passes in `disabled` switched off, and the session keys in `config` set.
    """

    source: Path | bytes = field(repr=False)
    path: Path | None = None
    data_files: tuple[Path, ...] = ()
    disabled: tuple[str, ...] = ()
    config: Mapping[str, str] = field(default_factory=dict)

    @property
    def files(self) -> tuple[Path, ...]:
        """Everything on disk that belongs to this model, and must never be overwritten."""
        return (self.path, *self.data_files) if self.path else ()

    @property
    def data_folder(self) -> Path | None:
        """The folder from which it names its external data, if it has any."""
        return self.path.parent if self.path and self.data_files else None

    @property
    def stored_bytes(self) -> int:
        """The size of the model and its data. A file that was since deleted counts as 0."""
        own = [self.source] if isinstance(self.source, Path) else []
        on_disk = sum(file.stat().st_size for file in (*own, *self.data_files) if file.exists())
        return on_disk + (len(self.source) if isinstance(self.source, bytes) else 0)

    def edited(self, change: Callable[[onnx.ModelProto], object]) -> "Model":
        """A copy whose structure `change` has edited in place. It must leave the weights alone."""
        stored, outline = self.stored(), onnx.ModelProto()
        outline.CopyFrom(self.outline)
        change(stored)
        change(outline)
        return replace(self, source=stored.SerializeToString(), outline=outline)

    def stored(self) -> onnx.ModelProto:
        """A new copy of the model as its file has it, with external data left where it is."""
        source = self.source
        return onnx.ModelProto.FromString(
            source.read_bytes() if isinstance(source, Path) else source
        )

    def whole(self) -> onnx.ModelProto:
        """A new copy of the model with all its weights in memory."""
        proto = self.stored()
        for tensor in all_tensors(proto):
            if self.data_folder and tensor.data_location == onnx.TensorProto.EXTERNAL:
                path, offset, length = _external_data_location(tensor, self.data_folder)
                with path.open("rb") as data:
                    data.seek(offset)
                    tensor.raw_data = data.read(length or -1)
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
        return proto


ModelLike = str | os.PathLike[str] | onnx.ModelProto | bytes | Model


@gc_paused()
def load(given: ModelLike | Outline, check_data: bool = True) -> Model:
    """Read a path, a `ModelProto` or a file's bytes. What was given is never changed.

    With `check_data`, external data must be where the model says that it is.
    """
    if isinstance(given, Model):
        return given
    if isinstance(given, Outline):
        raise LabkitError(
            "A study keeps the graphs of its levels and passes without their weights, so they "
            "cannot be run; give the source model, or a file from `labkit optimize`."
        )
    path = None
    if isinstance(given, onnx.ModelProto):
        name, content = text(given.graph.name) or "The model", _serialise(given)
    elif isinstance(given, bytes):
        name, content = "The model", given
    elif isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        name, content, path = one_line(path.name), _read(path), path.absolute()
    else:
        raise LabkitError(
            f"A {type(given).__name__} is not a model; give a path or an onnx.ModelProto."
        )
    source = path or content
    if format_name := text_format(content):
        source = content = _serialise(from_text(name, content, format_name))
    proto = _parse(name, content)
    data_files: dict[Path, None] = {}
    for tensor in all_tensors(proto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            if check_data:
                data_files[_checked_data_file(name, tensor, path)] = None
            _drop_values(tensor)
        elif (
            math.prod(tensor.dims) * 4 > SMALL_BYTES and tensor.data_type != onnx.TensorProto.STRING
        ):
            _drop_values(tensor)
    # Protobuf frees memory only with the whole message, so keep a copy and drop the original.
    outline = onnx.ModelProto()
    outline.CopyFrom(proto)
    if path and check_data:
        # Short of memory, onnx loads only some of its operators' schemas, and raises no error.
        resources.require_memory(f"{name} cannot be examined", SCHEMA_BYTES)
    return Model(name, outline, source, path, tuple(data_files))


def lacks_values(tensor: onnx.TensorProto) -> bool:
    """Whether this tensor's values were left out when the outline was made."""
    stored = any(getattr(tensor, name) for name in (*_DATA_FIELDS, "string_data"))
    return not stored and math.prod(tensor.dims) > 0


def _drop_values(tensor: onnx.TensorProto) -> None:
    for name in (*_DATA_FIELDS, "external_data", "data_location"):
        tensor.ClearField(name)


def _serialise(proto: onnx.ModelProto) -> bytes:
    try:
        return bytes(proto.SerializeToString())
    except (EncodeError, ValueError):
        resources.require_memory("the model cannot be serialised")  # protobuf does not say why
        raise LabkitError(
            "The model is over protobuf's 2 GB limit; save it with "
            "`save_as_external_data=True` and give the path."
        ) from None


def _read(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise LabkitError(f"{path} is a folder; give the .onnx file inside it.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise LabkitError(
                f"{path} is over the 2 GB that one ONNX file can hold; export it again "
                "with its weights as external data."
            )
        if not path.is_file():
            raise LabkitError(f"{path} is not an ordinary file; save the model to a file first.")
        if size > SKIM_BYTES:
            with path.open("rb") as file, suppress(DecodeError):  # if corrupt, `_parse` says how
                if not text_format(file.peek(HEAD_BYTES)):
                    return skim(file, size, keep=4 * SMALL_BYTES) or path.read_bytes()
        return path.read_bytes()
    except FileNotFoundError:
        raise LabkitError(f"{path} does not exist; check the path.") from None
    except OSError as error:
        raise LabkitError(f"{path} cannot be read ({error.strerror}); check the path.") from None


def _parse(name: str, content: bytes) -> onnx.ModelProto:
    if not content:
        raise LabkitError(f"{name} is empty; export or download the model again.")
    too_deep = LabkitError(
        f"{name} nests graphs more than {MAX_NESTING} deep; flatten its If and Loop bodies."
    )
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        if resources.is_out_of_memory(error):
            raise resources.memory_error(f"{name} cannot be read") from None
        if "depth" in str(error).lower():
            raise too_deep from None
        proto = onnx.ModelProto()
    # The opset imports come after the graph, so a file truncated between them still parses.
    if not proto.HasField("graph") or not (proto.opset_import or 0 < proto.ir_version < 3):
        raise LabkitError(f"{name} {describe_unreadable(content)}.")
    layer = [proto.graph.node, *(function.node for function in proto.functions)]
    for _ in range(MAX_NESTING + 1):
        layer = [body.node for nodes in layer for node in nodes for body in subgraphs(node)]
    if layer:
        raise too_deep
    return proto


def _external_data_location(tensor: onnx.TensorProto, folder: Path) -> tuple[Path, int, int]:
    entry = {item.key: text(item.value) for item in tensor.external_data}
    where = folder / os.fsdecode(entry.get("location", "").encode())
    return where, int(entry.get("offset", 0)), int(entry.get("length", 0))


def _checked_data_file(name: str, tensor: onnx.TensorProto, source: Path | None) -> Path:
    if source is None:
        raise LabkitError(f"{name} keeps its weights in another file; give its path instead.")
    try:
        path, offset, length = _external_data_location(tensor, source.parent)
    except ValueError:
        raise LabkitError(f"{name} has a corrupt external data entry; export it again.") from None
    # Symbolic links are not resolved, because model caches link each file to a blob elsewhere.
    if not Path(os.path.normpath(path)).is_relative_to(os.path.normpath(source.parent)):
        raise LabkitError(
            f"{name} points to weights outside its own folder ({path}); save it again with "
            "its data beside it."
        )
    location = path.relative_to(source.parent)
    if not path.is_file():
        raise LabkitError(
            f"{name} needs its data file {location}, which is missing; copy it next to the model."
        )
    if path.stat().st_size < offset + length:
        raise LabkitError(f"{name}'s data file {location} is cut short; copy or download it again.")
    return path
