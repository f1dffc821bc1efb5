"""Reads and writes the checksummed frames of which checkpoints and logs consist."""

import hashlib
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from msgspec import msgpack

FORMAT = 3
MAGIC = b"STREAMDA"
# Every later format must keep the seal and the header: that is how an older program tells a newer
# file, which it must leave alone, from a damaged one.
_SEAL = struct.Struct("<8sI")  # the magic, and the CRC-32 of everything after the seal
_HEADER = struct.Struct("<I32sQQ")  # the format, the source model, and the sizes of two sections
_ARRAY = 1  # the MessagePack extension that holds [dtype, shape, memory order, bytes]


class Damaged(ValueError):
    """The bytes are not a whole frame, or not the one that was expected."""


class CutShort(Damaged):
    """The bytes end before the frame does, as a crash or a backup may leave a log."""


class Frame(NamedTuple):
    format: int
    model: bytes  # the `digest` of the source model's fingerprint
    body: memoryview
    tensors: memoryview  # Only format 1 has this second section.
    end: int


def digest(fingerprint: str) -> bytes:
    return hashlib.sha256(fingerprint.encode()).digest()


def seal(content: Any, fingerprint: str = "") -> bytes:
    body = msgpack.encode(content, enc_hook=pack_array)
    header = _HEADER.pack(FORMAT, digest(fingerprint), len(body), 0)
    return _SEAL.pack(MAGIC, zlib.crc32(body, zlib.crc32(header))) + header + body


def unseal(data: bytes, file: object, start: int = 0) -> Frame:
    """Return the frame at `start`. Raises Damaged, or ValueError if a later release wrote it."""
    view, body = memoryview(data), start + _SEAL.size + _HEADER.size
    if body > len(data):
        raise CutShort("its header is cut short")
    magic, checksum = _SEAL.unpack_from(data, start)
    format, model, first, second = _HEADER.unpack_from(data, start + _SEAL.size)
    if magic == MAGIC and body + first + second > len(data):
        raise CutShort("it is shorter than it declares")
    middle, end = body + first, body + first + second
    if (magic, checksum) != (MAGIC, zlib.crc32(view[start + _SEAL.size : end])):
        raise Damaged("its checksum does not match")
    if not 1 <= format <= FORMAT:
        raise ValueError(
            f"{file} has state format {format}, and this streamda reads formats up to {FORMAT}; "
            "run the release that wrote it, or name another folder with --state"
        )
    return Frame(format, model, view[body:middle], view[middle:end], end)


def pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "logits"):  # A tuned network is stored as ONNX.
        return value.onnx
    value = np.asarray(value)  # It may be on the shelf.
    # The memory order is kept because it changes how later arithmetic rounds.
    order = "F" if value.ndim > 1 and value.strides[0] < value.strides[-1] else "C"
    fields = value.dtype.str, value.shape, order, value.tobytes(order)
    return msgpack.Ext(_ARRAY, msgpack.encode(fields))


def unpack_array(_: int, data: memoryview) -> Any:
    dtype, shape, order, values = msgpack.decode(data, type=tuple[str, list[int], Any, memoryview])
    # A view would keep four more objects alive, which adds up to a twentieth of a stream's memory.
    return np.frombuffer(values, dtype).reshape(shape, order=order).copy(order)
