"""Reading an ONNX file without its weights.

Protobuf can only parse a whole message, which for a large model takes twice its size in memory.
But each field states its length, so the one field that holds weights can be stepped over.
"""

import os
from typing import BinaryIO

from google.protobuf.message import DecodeError

WEIGHTS_FIELD_PATH = (7, 5, 9)  # the field numbers of ModelProto.graph, .initializer and .raw_data
VARINT, LENGTH_DELIMITED = 0, 2  # protobuf's wire types
FIXED_SIZES = {1: 8, 5: 4}  # the bytes of the other wire types that ONNX uses


def skim(
    file: BinaryIO, size: int, keep: int, field_path: tuple[int, ...] = WEIGHTS_FIELD_PATH
) -> bytes:
    """The next `size` bytes of `file`, less any initializer's values longer than `keep`.

    Everything else is copied byte for byte, so protobuf still finds any damage in it. Raises
    `DecodeError` if the boundaries of the fields cannot be found.
    """
    end, chunks = file.tell() + size, []
    while file.tell() < end:
        tag, tag_bytes = _read_varint(file, end, max_bytes=5)
        number, wire_type = divmod(tag, 8)
        if wire_type == VARINT:
            chunks += [tag_bytes, _read_varint(file, end, max_bytes=10)[1]]
            continue
        if wire_type == LENGTH_DELIMITED:
            length, length_bytes = _read_varint(file, end, max_bytes=5)
        elif wire_type in FIXED_SIZES:
            length, length_bytes = FIXED_SIZES[wire_type], b""
        else:
            raise DecodeError("a field is of a kind that ONNX does not use")
        if length > end - file.tell():
            raise DecodeError("a field runs past the end")
        if (number, wire_type) != (field_path[0], LENGTH_DELIMITED) or length <= keep:
            chunks += [tag_bytes, length_bytes, file.read(length)]
        elif len(field_path) > 1:
            body = skim(file, length, keep, field_path[1:])
            chunks += [tag_bytes, _encode_varint(len(body)), body]
        else:
            file.seek(length, os.SEEK_CUR)
            chunks += [
                tag_bytes,
                _encode_varint(0),
            ]  # empty, so it still replaces any earlier value
    return b"".join(chunks)


def _read_varint(file: BinaryIO, end: int, max_bytes: int) -> tuple[int, bytes]:
    """A variable-length integer, and the bytes that encode it."""
    value, encoded = 0, b""
    for position in range(min(max_bytes, end - file.tell())):
        byte = file.read(1)
        if not byte:
            break
        value |= (byte[0] & 0x7F) << (7 * position)
        encoded += byte
        if byte[0] < 0x80:
            return value, encoded
    raise DecodeError("a number does not end")


def _encode_varint(value: int) -> bytes:
    return (
        bytes([value])
        if value < 0x80
        else bytes([value & 0x7F | 0x80]) + _encode_varint(value >> 7)
    )
