"""The bytes of one checkpoint: a checksummed header, a JSON tree, and its arrays as safetensors."""

import errno
import hashlib
import json
import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from streamda.arrays import State

# Every release reads the state of all earlier ones. To change what a checkpoint holds, add the
# function that turns a stream's state of the last format into the new one.
UPGRADES: list[Callable[[State], State]] = []
FORMAT = 1 + len(UPGRADES)
MAX_BYTES = 256 * 2**20

_MAGIC = b"STREAMDA"
# Every later format must keep the seal and the header: that is how an older program tells a newer
# file, which it must leave alone, from a damaged one.
_SEAL = struct.Struct("<8sI")  # magic, CRC-32 of everything after the seal
_HEADER = struct.Struct("<I32sQQ")  # format, source model, bytes of tree, bytes of arrays

_Arrays = dict[str, NDArray[Any]]


class Damaged(ValueError):
    """The file is not a whole checkpoint."""


class Header(NamedTuple):
    format: int
    model: bytes
    tree_bytes: int
    array_bytes: int


def model_digest(fingerprint: str) -> bytes:
    """How a header names a source model."""
    return hashlib.sha256(fingerprint.encode()).digest()


def encode(name: str, state: State, fingerprint: str) -> list[bytes]:
    """The pieces of a checkpoint, to be written one after the other."""
    arrays: _Arrays = {}
    tree = json.dumps({"stream": name, "state": _flatten(state, arrays)}).encode()
    tensors = safetensors.numpy.save(arrays)
    if len(tree) + len(tensors) > MAX_BYTES:
        raise OSError(errno.EFBIG, f"a stream's state may take at most {MAX_BYTES:,} bytes")
    header = _HEADER.pack(FORMAT, model_digest(fingerprint), len(tree), len(tensors))
    return [_SEAL.pack(_MAGIC, _checksum(header, tree, tensors)), header, tree, tensors]


def peek(path: Path) -> Header:
    """What a file says of itself. Until `verify` has passed, that may be damage."""
    with path.open("rb") as file:
        return _parse_header(file.read(_SEAL.size + _HEADER.size))


def verify(path: Path) -> tuple[Header, bytes, bytes]:
    """A checkpoint's header, tree and arrays, read only if the declared sizes are sane and true."""
    with path.open("rb") as file:
        start = file.read(_SEAL.size + _HEADER.size)
        header = _parse_header(start)
        declared = header.tree_bytes + header.array_bytes
        present = os.fstat(file.fileno()).st_size - len(start)
        if declared > MAX_BYTES:
            raise Damaged(f"it declares {declared:,} bytes; the limit is {MAX_BYTES:,}")
        if declared != present:
            raise Damaged(f"it declares {declared:,} bytes but holds {present:,}")
        tree, tensors = file.read(header.tree_bytes), file.read(header.array_bytes)
    if _SEAL.pack(_MAGIC, _checksum(start[_SEAL.size :], tree, tensors)) != start[: _SEAL.size]:
        raise Damaged("its checksum does not match")
    return header, tree, tensors


def read(path: Path) -> tuple[str, State]:
    """The stream's name and its state, in the current format."""
    header, tree, tensors = verify(path)
    try:
        content = json.loads(tree)
        name = content["stream"]
        state = _rebuild(content["state"], safetensors.numpy.load(tensors))
    except (
        safetensors.SafetensorError,
        ArithmeticError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise Damaged(f"its content cannot be decoded ({type(error).__name__})") from error
    if not (isinstance(name, str) and isinstance(state, dict)):
        raise Damaged("it does not hold a stream's name and state")
    for upgrade in UPGRADES[header.format - 1 :]:
        state = upgrade(state)
    return name, state


def _parse_header(start: bytes) -> Header:
    if len(start) < _SEAL.size + _HEADER.size or not start.startswith(_MAGIC):
        raise Damaged("it does not start like a checkpoint")
    return Header(*_HEADER.unpack_from(start, _SEAL.size))


def _checksum(*pieces: bytes) -> int:
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _flatten(node: Any, arrays: _Arrays) -> Any:
    """Move a tree's arrays into `arrays`, leaving what JSON can hold.

    Dictionaries are tagged too, so that no key of theirs can pass for a tag. Memory order and
    numpy's scalar types are kept because both change how later arithmetic rounds.
    """

    def keep(array: NDArray[Any]) -> str:
        key = str(len(arrays))
        arrays[key] = np.asarray(array, order="C")
        return key

    match node:
        case dict():
            return {"dict": {key: _flatten(value, arrays) for key, value in node.items()}}
        case list() | tuple():
            return [_flatten(value, arrays) for value in node]
        case bytes():
            return {"bytes": keep(np.frombuffer(node, np.uint8))}
        case np.ndarray() if node.ndim > 1 and node.strides[0] < node.strides[-1]:
            return {"transposed": keep(node.T)}
        case np.ndarray():
            return {"array": keep(node)}
        case np.number() | np.bool_():
            return {"scalar": keep(np.asarray(node))}
    return node


def _rebuild(node: Any, arrays: _Arrays) -> Any:
    # Each array is popped, so that a small file cannot ask for many copies of one.
    match node:
        case list():
            return [_rebuild(value, arrays) for value in node]
        case {"dict": dict(items)}:
            return {key: _rebuild(value, arrays) for key, value in items.items()}
        case {"bytes": key}:
            return arrays.pop(key).tobytes()
        case {"transposed": key}:
            return arrays.pop(key).T
        case {"array": key}:
            return arrays.pop(key)
        case {"scalar": key}:
            return arrays.pop(key)[()]
        case dict():
            raise ValueError("unknown tag")
    return node
