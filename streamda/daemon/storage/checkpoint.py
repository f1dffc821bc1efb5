"""The bytes of one checkpoint: a checksummed header, then the schema's records in MessagePack."""

import errno
import hashlib
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from msgspec import msgpack

from streamda.daemon.storage.schema import Checkpoint, StreamState
from streamda.daemon.storage.upgrade import from_format_1, from_format_2

FORMAT = 3
MAX_BYTES = 256 * 2**20

_MAGIC = b"STREAMDA"
# Every later format must keep the seal and the header: that is how an older program tells a newer
# file, which it must leave alone, from a damaged one.
_SEAL = struct.Struct("<8sI")  # magic, CRC-32 of everything after the seal
_HEADER = struct.Struct("<I32sQQ")  # format, source model, and the sizes of the two sections
_ARRAY = 1  # the MessagePack extension that holds [dtype, shape, memory order, bytes]


class Damaged(ValueError):
    """The file is not a whole checkpoint."""


def encode(name: str, state: StreamState, fingerprint: str) -> list[bytes]:
    """The pieces of a checkpoint, to be written one after the other."""
    body = msgpack.encode(Checkpoint(name, state), enc_hook=pack_array)
    if len(body) > MAX_BYTES:
        raise OSError(errno.EFBIG, f"a stream's state may take at most {MAX_BYTES:,} bytes")
    header = _HEADER.pack(FORMAT, _digest(fingerprint), len(body), 0)
    return [_seal(header, body), header, body]


def read(path: Path, fingerprint: str | None = None) -> tuple[str, StreamState]:
    """The stream's name and its state, in the current format.

    Raises Damaged, or a plain ValueError for a whole file of a newer format or of another source
    model than this one.
    """
    with path.open("rb") as file:
        return decode(file, path.stat().st_size, fingerprint, str(path))


def decode(
    file: BinaryIO, size: int, fingerprint: str | None, path: str
) -> tuple[str, StreamState]:
    """As `read`, from an open file of this size that errors call `path`."""
    seal, header = file.read(_SEAL.size), file.read(_HEADER.size)
    if len(header) < _HEADER.size or not seal.startswith(_MAGIC):
        raise Damaged("it does not start like a checkpoint")
    format, model, first, second = _HEADER.unpack(header)
    if first + second > MAX_BYTES or first + second != size - file.tell():
        raise Damaged("its size is not the one that it declares")
    body = file.read()
    if seal != _seal(header, body):
        raise Damaged("its checksum does not match")
    check_format(format, path)
    if fingerprint is not None and model != _digest(fingerprint):
        raise ValueError(f"{path} was learned with another source model; move it out of its folder")
    try:
        if format == 1:
            found = from_format_1(body[:first], body[first:])
        elif format == 2:
            found = from_format_2(msgpack.decode(body, ext_hook=unpack_array))
        else:
            found = msgpack.decode(body, type=Checkpoint, ext_hook=unpack_array)
    except Exception as error:  # whatever is wrong with one file, the other streams start
        raise Damaged(f"its content cannot be decoded: {error!r:.200}") from error
    return found.stream, found.state


def check_format(format: int, path: str) -> None:
    if not 1 <= format <= FORMAT:
        raise ValueError(
            f"{path} has state format {format}, and this streamda reads formats up to {FORMAT}; "
            "run the release that wrote it, or name another folder with --state"
        )


def _seal(header: bytes, body: bytes) -> bytes:
    return _SEAL.pack(_MAGIC, zlib.crc32(body, zlib.crc32(header)))


def _digest(fingerprint: str) -> bytes:
    return hashlib.sha256(fingerprint.encode()).digest()


def pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    # The memory order is kept because it changes how later arithmetic rounds.
    order = "F" if value.ndim > 1 and value.strides[0] < value.strides[-1] else "C"
    fields = value.dtype.str, value.shape, order, value.tobytes(order)
    return msgpack.Ext(_ARRAY, msgpack.encode(fields))


def unpack_array(_: int, data: memoryview) -> Any:
    dtype, shape, order, values = msgpack.decode(data, type=tuple[str, list[int], Any, bytearray])
    return np.frombuffer(values, dtype).reshape(shape, order=order)
