"""Reading an ONNX file without its weights.

Protobuf can only parse a whole message, which for a large model takes twice its size in memory.
But each field states its length, so the one field that holds weights can be stepped over.
"""

from typing import BinaryIO

from google.protobuf.message import DecodeError

__all__ = ["skim"]

TO_WEIGHTS = (7, 5, 9)  # the field numbers of ModelProto.graph, .initializer and .raw_data
FIXED_SIZES = {1: 8, 5: 4}  # by wire type; 0 is a varint, and 2 has its length in front


def skim(file: BinaryIO, size: int, keep: int, route: tuple[int, ...] = TO_WEIGHTS) -> bytes:
    """The next `size` bytes of `file`, less any initializer's values longer than `keep`."""
    end, parts = file.tell() + size, []
    while file.tell() < end:
        tag = _read_varint(file)
        number, kind = divmod(tag, 8)
        if kind == 0:
            parts += [_varint(tag), _varint(_read_varint(file))]
            continue
        length = _read_varint(file) if kind == 2 else FIXED_SIZES.get(kind, -1)
        if not 0 <= length <= end - file.tell():
            raise DecodeError("a field runs past the end")
        if number != route[0] or length <= keep:
            body = file.read(length)
        elif route[1:]:
            body = skim(file, length, keep, route[1:])
        else:
            file.seek(length, 1)
            continue
        parts += [_varint(tag), _varint(len(body)) if kind == 2 else b"", body]
    return b"".join(parts)


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError("a number does not end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
