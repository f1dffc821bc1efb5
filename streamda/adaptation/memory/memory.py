"""A scene's rows: the latest, to which every model is fitted afresh, and a sample of the rest."""

from dataclasses import dataclass

import numpy as np

from streamda.adaptation.memory.packing import WIDE, pack
from streamda.adaptation.memory.rows import Rows, joined_stored
from streamda.adaptation.state import MemoryState, Packed, StoredRows
from streamda.arrays import Indices


@dataclass(frozen=True)
class MemoryParameters:
    rows: int = 512
    older_rows: int = 128
    rounding: float = 1e-3  # the share of wide rows' variance that may be lost to save a byte


class Memory:
    """Standardised rows, each held once. Of those that make room, the lowest digests stay."""

    def __init__(
        self, width: int, parameters: MemoryParameters, state: MemoryState | None = None
    ) -> None:
        self._parameters, self._none = parameters, Rows.none(width)
        state = state or MemoryState((), self._packed(self._none), 0)
        self._blocks, self._older = list(state.blocks), state.older
        self.passed = state.passed  # the rows that `older` stands for

    def add(self, block: Rows) -> None:
        self._blocks.append(self._packed(block))
        while sum(len(each.digests) for each in self._blocks[1:]) >= self._parameters.rows:
            self._retire(self._blocks.pop(0))

    def _packed(self, rows: Rows) -> StoredRows:
        """Two bytes a value, or one for wide rows, unless a few large values drown the rest."""
        values, (count, width) = rows.values, rows.values.shape
        if not count:
            return rows.stored_as(pack(values, np.int8))
        if width > WIDE:
            coarse, total = pack(values, np.int8), np.ones(count, np.float32) @ values
            scatter = np.vdot(values, values) - total @ total / count
            if coarse.steps @ coarse.steps * width / 12 < self._parameters.rounding * scatter:
                return rows.stored_as(coarse)
        return rows.stored_as(pack(values))

    def _retire(self, block: StoredRows) -> None:
        self.passed += len(block.digests)
        size, older = self._parameters.older_rows, self._older
        if len(older.digests) < size or block.digests.min() < older.digests[-1]:
            digests = np.concatenate([older.digests, block.digests])
            places = np.unique(digests, return_index=True)[1][:size]
            self._older = _narrowed(joined_stored([older, block], places))

    def take_older(self, rows: Rows, passed: int) -> None:
        """Begin with another memory's sample."""
        self._older, self.passed = self._packed(rows), passed

    def release(self, digests: Indices) -> None:
        """These rows are kept elsewhere now, so later ones may have their places in the sample."""
        places = np.flatnonzero(~np.isin(self._older.digests, digests))
        self._older = joined_stored([self._older], places)

    def blocks(self) -> list[Rows]:
        """The latest rows, oldest first."""
        return [Rows.unpacked(each) for each in self._blocks]

    def latest(self) -> Rows:
        return Rows.unpacked(*self._blocks) if self._blocks else self._none

    def refs(self) -> list[str]:
        """The refs of all rows held, which costs far less than unpacking the rows."""
        return "".join(each.refs for each in (self._older, *self._blocks)).split("\0")[:-1]

    def older(self) -> Rows:
        return Rows.unpacked(self._older)

    def state(self) -> MemoryState:
        return MemoryState(tuple(self._blocks), self._older, self.passed)


def _narrowed(rows: StoredRows) -> StoredRows:
    """One byte a value again, once the last row that needed two has left."""
    multiples = rows.values.multiples
    if multiples.itemsize == 1 or np.abs(multiples).max() > np.iinfo(np.int8).max:
        return rows
    return StoredRows(Packed(multiples.astype(np.int8), rows.values.steps), rows.digests, rows.refs)
