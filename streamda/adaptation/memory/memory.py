"""Remembers a scene's latest rows for labelling, and its distinct rows for fitting models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from streamda.adaptation.memory.packing import WIDE, Packed, pack
from streamda.adaptation.memory.rows import Rows, StoredRows, joined_stored, refs_of
from streamda.arrays import Indices, Mask, Matrix
from streamda.monitoring.feed.repeats import directions

ROWS = 512  # the number of latest rows that can be labelled, and of distinct rows in a fit
SAMPLE_ROWS = 128  # the size of the random sample of older distinct rows
ROUNDING = 1e-3  # Wide rows may lose this share of their variance to save a byte a value.
SIGNATURE = 24  # the number of random projections; they keep squared distances to about 30%
STILL_COPY = 0.35  # In a still feed, copies lie within this share of the scene's variance.


class Memory(Struct):
    """Holds standardised rows. A near-copy is kept only while it is recent, so it can be labelled.

    Distinct rows that are no longer recent move to `older`, which keeps a random sample of them.
    Where copies fill the recent rows, it also keeps its newest, so that a fit has enough rows.
    """

    older: StoredRows  # oldest first
    known: Matrix  # the signatures of the latest distinct rows
    blocks: tuple[StoredRows, ...] = ()
    distinct: tuple[Mask, ...] = ()  # for each block
    passed: int = 0  # the number of distinct rows of which `older` is a sample

    @classmethod
    def of(cls, older: Rows, passed: int = 0) -> "Memory":
        """Return a memory that begins with these earlier rows, a sample of `passed` rows."""
        return cls(packed_rows(older), signatures(older.values), passed=passed)

    def which_distinct(self, marks: Matrix, limit: float) -> Mask:
        """Return which rows, given as signatures, are not near-copies of an earlier row."""
        return are_distinct(marks, self.known, limit)

    def add(self, block: Rows, distinct: Mask, marks: Matrix) -> None:
        self.blocks, self.distinct = (*self.blocks, packed_rows(block)), (*self.distinct, distinct)
        self.known = np.concatenate([self.known, marks[distinct]])[-ROWS:].copy()
        while sum(map(len, self.distinct[1:])) >= ROWS:
            oldest, places = self.blocks[0], np.flatnonzero(self.distinct[0])
            self.blocks, self.distinct = self.blocks[1:], self.distinct[1:]
            if len(places):
                self._retire(oldest, places)

    def _retire(self, block: StoredRows, places: Indices) -> None:
        self.passed += len(places)
        held = len(self.older.digests)
        places = np.concatenate([np.arange(held), held + places])
        digests = np.concatenate([self.older.digests, block.digests])[places]
        missing = min(ROWS - sum(map(np.count_nonzero, self.distinct)), ROWS // 2)
        # The lowest digests are a random sample that does not depend on how rows were batched.
        kept = np.arange(len(places)) >= len(places) - missing
        kept[np.argsort(digests, kind="stable")[:SAMPLE_ROWS]] = True
        if kept[held:].any() or not kept[:held].all():
            self.older = _narrowed(joined_stored([self.older, block], places[kept]))

    def release(self, digests: Indices) -> None:
        """Drop these rows from `older`, since the record has them, if enough remain for a fit."""
        places = np.flatnonzero(~np.isin(self.older.digests, digests))
        if len(places) + sum(map(np.count_nonzero, self.distinct)) >= ROWS // 2:
            self.older = joined_stored([self.older], places)

    def shelve(self, put: Callable[[Any], Any]) -> None:
        """Replace each array of values by `put(array)`, which numpy must read as that array."""
        self.older, *blocks = (
            StoredRows(
                Packed(put(each.values.multiples), each.values.steps), each.digests, each.refs
            )
            for each in (self.older, *self.blocks)
        )
        self.blocks = tuple(blocks)

    def held(self) -> tuple[Rows, Mask]:
        """Return all rows, oldest first, and which of them are distinct."""
        distinct = np.concatenate([np.ones(len(self.older.digests), np.bool_), *self.distinct])
        return Rows.unpacked(self.older, *self.blocks), distinct

    def window(self, *, with_copies: bool = False) -> Rows:
        """Return the latest distinct rows, oldest first, and optionally the copies among them."""
        rows, distinct = self.held()
        places = np.flatnonzero(distinct)[-ROWS:]
        return rows[places[0] :] if with_copies and len(places) else rows[places]

    def refs(self) -> list[str]:
        return refs_of(self.older, *self.blocks)


def packed_rows(rows: Rows) -> StoredRows:
    """Pack rows at two bytes a value, or wide ones at one byte if that loses little."""
    values, (count, width) = rows.values, rows.values.shape
    if not count:
        return rows.stored_as(pack(values, np.int8))
    if width > WIDE:
        coarse, total = pack(values, np.int8), np.ones(count, np.float32) @ values
        scatter = np.vdot(values, values) - total @ total / count
        if coarse.steps @ coarse.steps * width / 12 < ROUNDING * scatter:
            return rows.stored_as(coarse)
    return rows.stored_as(pack(values))


def _narrowed(rows: StoredRows) -> StoredRows:
    """Go back to one byte a value, once the last row that needed two has left."""
    multiples = rows.values.multiples
    if multiples.itemsize == 1 or np.abs(multiples).max() > np.iinfo(np.int8).max:
        return rows
    return StoredRows(Packed(multiples.astype(np.int8), rows.values.steps), rows.digests, rows.refs)


def signatures(rows: Matrix) -> Matrix:
    width = rows.shape[1]
    return rows if width <= SIGNATURE else rows @ directions(width, SIGNATURE) / SIGNATURE**0.5


def are_distinct(new: Matrix, known: Matrix, limit: float) -> Mask:
    """Return which new signatures have a squared distance over `limit` to all earlier ones."""
    if not len(new):
        return np.zeros(0, np.bool_)
    # The points are centred on one of them, or a large offset would cost their distances' digits.
    points = np.concatenate([known, new]) - new[0]
    halves = np.vecdot(points, points)[:, None] / 2
    # With two more columns, one product gives half of each pair's squared distance.
    left = np.concatenate([-points, np.ones_like(halves), halves], axis=1)[len(known) :]
    apart = np.concatenate([points, halves, np.ones_like(halves)], axis=1) @ left.T
    from_known, among_new = apart[: len(known)], apart[len(known) :]
    np.fill_diagonal(among_new, np.inf)
    distinct: Mask = from_known.min(0, initial=np.inf) > limit / 2
    for place in np.flatnonzero(distinct & (among_new.min(0) <= limit / 2)):
        if distinct[place]:
            distinct[place + 1 :] &= among_new[place, place + 1 :] > limit / 2
    return distinct
