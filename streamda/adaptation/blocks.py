"""Rows with their labels, and how they are cut into blocks whatever batches they came in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamda.adaptation.state import BlocksState, RowsState
from streamda.arrays import Indices, Mask, Matrix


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


def empty(width: int) -> Batch:
    return Batch(np.zeros((0, width), np.float32), np.zeros(0, np.int64))


def joined(batches: Sequence[Batch], dtype: type = np.float32) -> Batch:
    rows: Matrix = np.concatenate([each.rows for each in batches], dtype=dtype)
    return Batch(rows, np.concatenate([each.labels for each in batches]))


@dataclass(frozen=True)
class BlockParameters:
    """Small blocks adapt a quiet camera after tens of rows; large ones cost less a row."""

    smallest: int = 8
    largest: int = 128
    growth: int = 32  # a block is the next power of two above the scene's rows over this


class Blocks:
    """Holds rows until there is a block of them. `room` is how many are still missing."""

    def __init__(
        self, width: int, parameters: BlockParameters, state: BlocksState | None = None
    ) -> None:
        self._parameters, self._empty = parameters, empty(width)
        self._waiting = [Batch(state.waiting.rows, state.waiting.labels)] if state else []
        self.room = state.room if state else parameters.smallest

    def add(self, batch: Batch) -> None:
        self._waiting.append(Batch(batch.rows.copy(), batch.labels.copy()))
        self.room -= len(batch)

    def waiting(self) -> Batch:
        return joined([self._empty, *self._waiting])

    def begin_next(self, scene_rows: int) -> None:
        size = 1 << (scene_rows // self._parameters.growth).bit_length()
        self._waiting = []
        self.room = min(max(size, self._parameters.smallest), self._parameters.largest)

    def state(self) -> BlocksState:
        waiting = self.waiting()
        return BlocksState(RowsState(waiting.rows, waiting.labels), self.room)
