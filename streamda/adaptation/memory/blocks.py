"""Rows with their labels, and how rows are cut into blocks whatever batches they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamda.adaptation.memory.packing import WIDE, pack, unrounded
from streamda.adaptation.memory.rows import Rows, joined_stored
from streamda.adaptation.state import BlocksState, StoredRows
from streamda.arrays import Indices, Mask, Matrix
from streamda.model.source import SourceModel

LOOSE_ROWS = 8  # that are packed together, since that costs about the same as packing one
ROUNDING = 2e-4  # of a standardised row's length: a fifth of the distance at which rows repeat


@dataclass(slots=True, eq=False)
class Batch:
    """Rows, oldest first, each with the number of its label or −1."""

    rows: Matrix
    labels: Indices

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: slice | Mask | Indices) -> "Batch":
        return Batch(self.rows[chosen], self.labels[chosen])

    @property
    def labelled(self) -> "Batch":
        return self[self.labels >= 0]


def joined(batches: Sequence[Batch]) -> Batch:
    rows = np.concatenate([each.rows for each in batches])
    return Batch(rows, np.concatenate([each.labels for each in batches]))


class Stored(NamedTuple):
    """What a fit has to go by, standardised."""

    latest: Batch
    others: Batch  # labelled rows that are not among the latest, but fit the scene
    asked: float  # the share of the labels that answer a review, so were not picked as errors


@dataclass(frozen=True)
class BlockParameters:
    """Small blocks adapt a quiet camera after tens of rows; large ones cost less a row."""

    smallest: int = 8
    largest: int = 128
    growth: int = 32  # a block is the next power of two above the scene's rows over this
    recognised: int = 4096  # rows within which one that comes again with a label is not traffic
    copies: int = 2  # of a row, beyond which the next is a stuck feed's after all


class Blocks:
    """Holds raw rows until there is a block of them. `room` is how many are still missing.

    A row that is sent again to bring its label takes up room, but is left out. `late` counts those.
    """

    def __init__(
        self, source: SourceModel, parameters: BlockParameters, state: BlocksState | None = None
    ) -> None:
        self._parameters, self._none = parameters, Rows.none(source.width)
        self._pack = pack if _bears_rounding(source) else unrounded
        self._packed: list[StoredRows] = []
        self._loose: list[Rows] = []
        self._sent = [self._none.digests]
        self.room, self.late = parameters.smallest, 0
        if state:
            self._packed = [state.waiting] if len(state.waiting.digests) else []
            self._sent, self.room, self.late = [state.sent], state.room, state.late

    def add(self, batch: Rows, labelled: Indices) -> None:
        """`labelled` are the places of the rows that came with a label."""
        self._sent.append(batch.digests.copy())
        self.room -= len(batch)
        if len(labelled):
            sent, traffic = np.concatenate(self._sent), np.ones(len(batch), np.bool_)
            for place in labelled:
                copies = np.sum(sent[: place - len(batch)] == batch.digests[place])
                traffic[place] = not 0 < copies <= self._parameters.copies
            self.late += int(np.sum(~traffic))
            batch = batch[traffic]
        if len(batch) + len(self._loose) < LOOSE_ROWS:
            self._loose.append(Rows.joined([batch]))  # a copy, as the sender may reuse its buffer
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
        size = 1 << (scene_rows // self._parameters.growth).bit_length()
        self._packed, self._loose, self.late = [], [], 0
        self._sent = [np.concatenate(self._sent)[-self._parameters.recognised :]]
        self.room = min(max(size, self._parameters.smallest), self._parameters.largest)

    def state(self) -> BlocksState:
        sent = np.concatenate(self._sent)
        return BlocksState(joined_stored(self._all()), self.room, self.late, sent)


@lru_cache(maxsize=8)
def _bears_rounding(source: SourceModel) -> bool:
    """Whether raw rows can wait at two bytes a value: not if their columns differ much in size."""
    step = np.median(pack(source.restore_units(source.sample[:128])).steps)
    return source.width > WIDE and bool(np.linalg.norm(step / source.scale) / 12**0.5 < ROUNDING)
