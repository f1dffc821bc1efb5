"""Rows that can be found again: by the sender's name for them, or by their content."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streamda.adaptation.memory.packing import Packed, stacked, unpack
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.source import SourceModel

WILDEST = 1e3  # the bound on standardised values; a source row has a length of about 1


class StoredRows(Struct, frozen=True):
    values: Packed
    digests: Indices
    refs: str  # each is followed by a NUL


@dataclass(slots=True, eq=False)
class Rows:
    """Rows with their refs and digests. A digest is the checksum of a row as it was sent."""

    values: Matrix
    digests: Indices
    refs: NDArray[Any]  # of str; empty for a row that was stored before there were refs

    @classmethod
    def sent(cls, table: Matrix, refs: Sequence[str]) -> "Rows":
        digests = np.fromiter(map(zlib.crc32, np.ascontiguousarray(table)), np.uint32, len(table))
        return cls(table, digests, np.array(refs, dtype=object))

    @classmethod
    def none(cls, width: int) -> "Rows":
        return cls.sent(np.zeros((0, width), np.float32), [])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*((each.values, each.digests, each.refs) for each in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @classmethod
    def unpacked(cls, *parts: StoredRows) -> "Rows":
        whole = joined_stored(parts) if len(parts) > 1 else parts[0]
        return cls(unpack(whole.values), whole.digests, _unpack_refs(whole.refs))

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, chosen: slice | Mask | Indices) -> "Rows":
        return Rows(self.values[chosen], self.digests[chosen], self.refs[chosen])

    def valued(self, values: Matrix) -> "Rows":
        """Return the same rows in other units."""
        return Rows(values, self.digests, self.refs)

    def stored_as(self, values: Packed) -> StoredRows:
        return StoredRows(values, self.digests, _pack_refs(self.refs))


def bounded(source: SourceModel, raw: Matrix) -> Matrix:
    """Standardise rows that no feed check has seen, and clip any wild value."""
    with np.errstate(over="ignore"):
        return source.standardise(raw).clip(-WILDEST, WILDEST)


def joined_stored(parts: Sequence[StoredRows], places: Indices | None = None) -> StoredRows:
    """Return the rows of all the parts, or those at these places."""
    digests = np.concatenate([each.digests for each in parts])
    values, refs = [each.values for each in parts], "".join(each.refs for each in parts)
    if places is None:
        return StoredRows(stacked(values), digests, refs)
    refs = _pack_refs(_unpack_refs(refs)[places])
    return StoredRows(stacked(values, places), digests[places], refs)


def refs_of(*parts: StoredRows) -> list[str]:
    """Return the refs of stored rows, which costs far less than unpacking the rows."""
    return "".join(each.refs for each in parts).split("\0")[:-1]


def _pack_refs(refs: NDArray[Any]) -> str:
    """Join refs into one string, which takes far less memory. No ref holds a NUL."""
    return "\0".join([*refs.tolist(), ""])


def _unpack_refs(packed: str) -> NDArray[Any]:
    return np.array(packed.split("\0")[:-1], dtype=object)
