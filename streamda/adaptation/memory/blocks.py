"""Cuts a stream's rows into blocks, whatever batches they came in."""

from functools import lru_cache

import numpy as np
from msgspec import Struct

from streamda.adaptation.memory.packing import WIDE, pack, unrounded
from streamda.adaptation.memory.rows import Rows, StoredRows, joined_stored
from streamda.arrays import Indices
from streamda.model.source import SourceModel

# Small blocks adapt a quiet camera after tens of rows, and large ones cost less a row.
SMALLEST, LARGEST = 8, 128
RECOGNISED = 4096  # A row that is sent again with a label within this many rows is learned once.
ROUNDING = 2e-4  # the rounding error allowed in a waiting row: a fifth of `REPEAT_DISTANCE`


class BlocksState(Struct, frozen=True):
    waiting: StoredRows  # raw
    room: int
    late: int
    sent: Indices  # the digests of the latest rows


class Blocks:
    """Holds raw rows until there is a block of them. `room` is how many are still missing.

    A row that is sent again with its label uses up room, but is not added. `late` counts such rows.
    """

    def __init__(self, source: SourceModel, state: BlocksState | None = None) -> None:
        self._none = Rows.none(source.width)
        self._pack = pack if _bears_rounding(source) else unrounded
        self._packed: list[StoredRows] = []
        self._loose: list[Rows] = []
        self._sent = [self._none.digests]
        self.room, self.late = SMALLEST, 0
        if state:
            self._packed = [state.waiting] if len(state.waiting.digests) else []
            self._sent, self.room, self.late = [state.sent], state.room, state.late

    def add(self, batch: Rows, labelled: Indices) -> None:
        """Add rows to the block. `labelled` are the places of those that came with a label."""
        self._sent.append(batch.digests.copy())
        self.room -= len(batch)
        if len(labelled):
            sent, traffic = np.concatenate(self._sent), np.ones(len(batch), np.bool_)
            for place in labelled:
                copies = np.sum(sent[: place - len(batch)] == batch.digests[place])
                traffic[place] = not 0 < copies <= 2  # More copies mean a stuck feed.
            self.late += int(np.sum(~traffic))
            batch = batch[traffic]
        if len(batch) + len(self._loose) < SMALLEST:  # A few rows are packed together.
            self._loose.append(Rows.joined([batch]))  # It copies: a sender may reuse its buffer.
        else:
            self._packed.append(self._stored([*self._loose, batch]))
            self._loose = []

    def _stored(self, parts: list[Rows]) -> StoredRows:
        rows = Rows.joined(parts)
        return rows.stored_as(self._pack(rows.values))

    def _all(self) -> list[StoredRows]:
        if self._packed and not self._loose:
            return self._packed
        return [*self._packed, self._stored([self._none, *self._loose])]

    def waiting(self) -> Rows:
        return Rows.unpacked(*self._all())

    def begin_next(self, scene_rows: int) -> None:
        size = 1 << (scene_rows // 32).bit_length()  # A block is about 1/20 of the scene so far.
        self._packed, self._loose, self.late = [], [], 0
        self._sent = [np.concatenate(self._sent)[-RECOGNISED:]]
        self.room = min(max(size, SMALLEST), LARGEST)

    def state(self) -> BlocksState:
        sent = np.concatenate(self._sent)
        return BlocksState(joined_stored(self._all()), self.room, self.late, sent)


@lru_cache(maxsize=8)
def _bears_rounding(source: SourceModel) -> bool:
    """Return whether raw rows may be rounded to int16, which needs columns of similar scale."""
    step = np.median(pack(source.restore_units(source.sample[:128])).steps)
    return source.width > WIDE and bool(np.linalg.norm(step / source.scale) / 12**0.5 < ROUNDING)
