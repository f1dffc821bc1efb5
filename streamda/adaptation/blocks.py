"""Rows with their labels, and how rows are cut into blocks whatever batches they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamda.adaptation.rows import Rows, pack_refs, unpack_refs
from streamda.adaptation.state import BlocksState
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
        self, width: int, parameters: BlockParameters, state: BlocksState | None = None
    ) -> None:
        self._parameters, self._none = parameters, Rows.none(width)
        self._waiting: list[Rows] = []
        self._sent = [self._none.digests]
        self.room, self.late = parameters.smallest, 0
        if state:
            self._waiting = [Rows(state.rows, state.digests, unpack_refs(state.refs))]
            self._sent, self.room, self.late = [state.sent], state.room, state.late

    def add(self, batch: Rows, labelled: Indices) -> None:
        """`labelled` are the places of the rows that came with a label."""
        traffic = np.ones(len(batch), np.bool_)
        self._sent.append(batch.digests.copy())
        if len(labelled):
            sent = np.concatenate(self._sent)
            for place in labelled:
                copies = np.sum(sent[: place - len(batch)] == batch.digests[place])
                traffic[place] = not 0 < copies <= self._parameters.copies
            self.late += int(np.sum(~traffic))
        self._waiting.append(batch[traffic])
        self.room -= len(batch)

    def waiting(self) -> Rows:
        return Rows.joined([self._none, *self._waiting])

    def begin_next(self, scene_rows: int) -> None:
        size = 1 << (scene_rows // self._parameters.growth).bit_length()
        self._waiting, self.late = [], 0
        self._sent = [np.concatenate(self._sent)[-self._parameters.recognised :]]
        self.room = min(max(size, self._parameters.smallest), self._parameters.largest)

    def state(self) -> BlocksState:
        rows, sent = self.waiting(), np.concatenate(self._sent)
        refs = pack_refs(rows.refs)
        return BlocksState(rows.values, rows.digests, refs, self.room, self.late, sent)
