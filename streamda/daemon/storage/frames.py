"""A log file is a series of checksummed frames, and only ever grows until it is replaced whole.

So a copy taken at any moment is a valid log, at worst with its last frame cut short. A damaged
frame costs that frame alone, because the reader looks for the start of the next.
"""

import struct
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import msgpack

from streamda.daemon.storage.checkpoint import FORMAT, check_format, pack_array

_MAGIC = b"SDAFRAME"
_SEAL = struct.Struct("<8sI")  # the magic, and the CRC-32 of the rest of the frame
_HEADER = struct.Struct("<IQ")  # the state format, and the length of the MessagePack that follows
_BEFORE_BODY = _SEAL.size + _HEADER.size


class Log(NamedTuple):
    bodies: list[bytes]
    cut_short: bool  # the last frame is not whole, as a crash or a backup may leave it
    damaged: bool  # some other bytes are no frame


def frame(content: Any) -> bytes:
    body = msgpack.encode(content, enc_hook=pack_array)
    sealed = _HEADER.pack(FORMAT, len(body)) + body
    return _SEAL.pack(_MAGIC, zlib.crc32(sealed)) + sealed


def read(path: Path) -> Log:
    """Raises ValueError if a later release wrote it."""
    data, start = path.read_bytes(), 0
    bodies, damaged = [], False
    while start + _BEFORE_BODY <= len(data):
        magic, checksum = _SEAL.unpack_from(data, start)
        format, length = _HEADER.unpack_from(data, start + _SEAL.size)
        end = start + _BEFORE_BODY + length
        if magic == _MAGIC and zlib.crc32(memoryview(data)[start + _SEAL.size : end]) == checksum:
            check_format(format, str(path))
            bodies.append(data[start + _BEFORE_BODY : end])
            start = end
        elif (following := data.find(_MAGIC, start + 1)) >= 0:
            start, damaged = following, True
        else:
            return Log(bodies, True, damaged or magic != _MAGIC or end <= len(data))
    return Log(bodies, start < len(data), damaged)
