"""Reading an ONNX file without its weights.

Protobuf can only parse a whole message, which for a large model takes twice its size in memory.
But each field states its length, so the one field that holds weights can be stepped over.
"""

import os
from typing import BinaryIO

from google.protobuf.message import DecodeError

TO_WEIGHTS = (7, 5, 9)  # the field numbers of ModelProto.graph, .initializer and .raw_data
VARINT, WITH_LENGTH = 0, 2  # protobuf's wire types
FIXED_SIZES = {1: 8, 5: 4}  # the bytes of the other wire types that ONNX uses


def skim(file: BinaryIO, size: int, keep: int, route: tuple[int, ...] = TO_WEIGHTS) -> bytes:
    """The next `size` bytes of `file`, less any initializer's values longer than `keep`.

    Everything else is copied as it is spelt, so protobuf still finds any damage in it. Raises
    `DecodeError` where the fields cannot be told apart.
    """
    end, parts = file.tell() + size, []
    while file.tell() < end:
        tag, spelt_tag = _read_varint(file, end, longest=5)
        number, kind = divmod(tag, 8)
        if kind == VARINT:
            parts += [spelt_tag, _read_varint(file, end, longest=10)[1]]
            continue
        if kind == WITH_LENGTH:
            length, spelt_length = _read_varint(file, end, longest=5)
        elif kind in FIXED_SIZES:
            length, spelt_length = FIXED_SIZES[kind], b""
        else:
            raise DecodeError("a field is of a kind that ONNX does not use")
        if length > end - file.tell():
            raise DecodeError("a field runs past the end")
        if (number, kind) != (route[0], WITH_LENGTH) or length <= keep:
            parts += [spelt_tag, spelt_length, file.read(length)]
        elif len(route) > 1:
            body = skim(file, length, keep, route[1:])
            parts += [spelt_tag, _varint(len(body)), body]
        else:
            file.seek(length, os.SEEK_CUR)
            parts += [spelt_tag, _varint(0)]  # empty, so it still replaces any earlier value
    return b"".join(parts)


def _read_varint(file: BinaryIO, end: int, longest: int) -> tuple[int, bytes]:
    """A number, and the bytes that spell it."""
    value, spelt = 0, b""
    for place in range(min(longest, end - file.tell())):
        byte = file.read(1)
        if not byte:
            break
        value |= (byte[0] & 0x7F) << (7 * place)
        spelt += byte
        if byte[0] < 0x80:
            return value, spelt
    raise DecodeError("a number does not end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
