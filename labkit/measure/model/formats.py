"""Files that are not binary ONNX: reading its text formats, and naming anything else."""

import re
import warnings

import onnx

from labkit.errors import LabkitError, one_line
from labkit.worker.resources import raise_if_machine

HEAD_BYTES = 4096  # enough of a file to tell what it is

# onnx's name for each text format: how a file of it opens, and what people call it.
_TEXT_FORMATS = {
    "json": (r'\{.*"(irVersion|ir_version|opsetImport|opset_import|graph)"\s*:', "JSON"),
    "onnxtxt": (r"<\s*\w+\s*:|\S+\s*\(.*\)\s*=>\s*\(", "text syntax"),
    "textproto": (
        r"(ir_version|producer_name)\s*:|(graph|opset_import)\s*:?\s*\{",
        "protobuf text",
    ),
}
_OTHER_FILE_TYPES = {
    (b"<!doctype", b"<html", b"<head", b"<body"): (
        "is an HTML page, probably a failed download; download the raw file again"
    ),
    (b"version https://git-lfs",): (
        "is a Git LFS pointer, not the model; run `git lfs pull` to get the real file"
    ),
    (b"pk\x03\x04",): (
        "is a zip archive, such as a PyTorch checkpoint; unpack it or export it to ONNX"
    ),
    (b"\x1f\x8b",): "is a gzip archive; unpack it first",
    (b"\x89hdf",): "is an HDF5 file, such as a Keras model; export it to ONNX first",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text; if it is in an ONNX text format, save it as UTF-8",
}
_FLATBUFFERS = {
    b"ORTM": "is in the .ort format, which is already optimised; use the .onnx it was made from",
    b"TFL3": "is a LiteRT model, not ONNX; `labkit place` is the command that reads those",
}


def text_format(content: bytes) -> str | None:
    """Which of ONNX's text formats this is in, going by how it starts and not by any name."""
    if content.startswith(b"\x08"):  # every binary file opens with its IR version
        return None
    head = content[:HEAD_BYTES].decode("utf-8-sig", "replace")
    head = re.sub(r"(?m)^\s*#.*", "", head).lstrip()
    formats = (name for name, (start, _) in _TEXT_FORMATS.items() if re.match(start, head, re.S))
    return next(formats, None)


def from_text(name: str, content: bytes, format_name: str) -> onnx.ModelProto:
    """The model in the file `name`, whose `content` is in the text format `format_name`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # that the text syntax is experimental
            proto = onnx.load_model_from_string(content.decode("utf-8-sig"), format_name)
    except Exception as error:  # each format's parser has its own
        raise_if_machine(error)
        raw_message = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
        cause = one_line(
            raw_message.decode(errors="replace") if raw_message else error, 200
        ).rstrip(".")
    else:
        if proto.HasField("graph") and proto.opset_import:
            return proto
        cause = "it needs both a graph and an opset_import"
    raise LabkitError(
        f"{name} is in ONNX's {_TEXT_FORMATS[format_name][1]} format but cannot be read ({cause}); "
        "correct that, or save it as a binary .onnx."
    )


def describe_unreadable(content: bytes) -> str:
    """What a file that does not parse seems to be, as a clause to follow its name."""
    start = content[:HEAD_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for prefixes, cause in _OTHER_FILE_TYPES.items():
        if start.startswith(prefixes):
            return cause
    if content.startswith(b"\x08"):
        fallback = "is cut short or corrupt; download or export it again"
    else:
        fallback = "is not an ONNX model, or is corrupt; export the model to ONNX again"
    return _FLATBUFFERS.get(content[4:8], fallback)
