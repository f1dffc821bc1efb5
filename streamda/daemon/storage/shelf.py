"""A scratch file for the rows that a large fleet's streams remember, and seldom read."""

import os
import weakref
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SLOT_BYTES = 16_384  # An array takes a multiple of this, so that others can reuse its place.


class Shelved:
    """An array on the shelf. numpy reads it back wherever it is used as an array."""

    def __init__(self, file: IO[bytes], offset: int, array: NDArray[Any]) -> None:
        self._file, self._offset = file, offset
        self._shape, self._dtype, self._size = array.shape, array.dtype, array.nbytes

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        content = os.pread(self._file.fileno(), self._size, self._offset)
        stored = np.frombuffer(content, self._dtype).reshape(self._shape)
        return np.array(stored, dtype, copy=copy)


class Shelf:
    """A scratch file that holds arrays in place of the process's memory.

    The file has no name, so the system deletes it when the process ends; checkpoints hold the
    lasting copy of the rows. The system caches the file only while it has memory to spare.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._end = folder, 0
        self._file: IO[bytes] | None = None  # A small fleet never needs it.
        self._free: dict[int, list[int]] = defaultdict(list)  # the offsets of each size of slot

    def put(self, array: NDArray[Any] | Shelved) -> NDArray[Any] | Shelved:
        """Move an array to the file for as long as it is used. A full disk leaves it in memory."""
        if isinstance(array, Shelved) or array.nbytes < SLOT_BYTES:
            return array
        size = -(-array.nbytes // SLOT_BYTES) * SLOT_BYTES
        free = self._free[size]
        if not free:
            free.append(self._end)
            self._end += size
        try:
            self._file = self._file or TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            shelved = Shelved(self._file, offset := free.pop(), array)
            weakref.finalize(shelved, free.append, offset)
            written = os.pwrite(self._file.fileno(), array.tobytes(), offset)
        except OSError:
            return array
        return shelved if written == array.nbytes else array
