"""A random sample of the rows that the served model and the source model answered differently."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from streamda.adaptation.memory.memory import packed_rows
from streamda.adaptation.memory.rows import Rows, StoredRows, joined_stored
from streamda.arrays import Indices, Vector


class Pool(Struct, frozen=True):
    """Each changed row gets a random number, its lot. The pool keeps the lowest, in order.

    So its first rows are a simple random sample of the changed rows, however many are taken.
    Near-copies draw a lot each, because each of them was an answer.
    """

    rows: StoredRows  # standardised
    lots: Vector
    answers: Indices  # for each row, the served model's output and the source model's
    compared: int = 0  # all rows of the period that the pool covers
    changed: int = 0  # those of them that the two models answered differently
    round: int = 0  # the record's stamp when an audit ended that period, or else 0

    @classmethod
    def empty(cls, width: int) -> "Pool":
        return cls(packed_rows(Rows.none(width)), np.zeros(0), np.zeros((0, 2), np.int32))

    def __len__(self) -> int:
        return len(self.lots)

    def after(self, block: Rows, served: Indices, source: Indices, size: int) -> "Pool":
        """The pool, of at most `size` rows, once it also covers a block with these answers."""
        places = np.flatnonzero(served != source)
        pool = replace(
            self, compared=self.compared + len(block), changed=self.changed + len(places)
        )
        if not len(places):
            return pool
        lots = np.random.default_rng([self.compared, block.digests[0]]).random(len(places))
        # Once a row has been dropped, no row with a higher lot may enter, even if the size grows.
        low = lots < (self.lots[-1] if len(self) < self.changed else 1)
        if not low.any() and len(self) <= size:
            return pool
        places, lots = places[low], np.concatenate([self.lots, lots[low]])
        answers = np.concatenate([self.answers, np.c_[served, source][places]], dtype=np.int32)
        kept = np.argsort(lots)[:size]
        rows = joined_stored([self.rows, packed_rows(block[places])], kept)
        return replace(pool, rows=rows, lots=lots[kept], answers=answers[kept])

    def without_first(self, count: int) -> "Pool":
        kept = np.arange(count, len(self))
        rows = joined_stored([self.rows], kept)
        return replace(self, rows=rows, lots=self.lots[kept], answers=self.answers[kept])
