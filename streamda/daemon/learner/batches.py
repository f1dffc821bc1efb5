"""Holds the batches that the server sends for a stream, and cuts them into calls to its adapter."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamda.arrays import Matrix
from streamda.daemon.link import Batch
from streamda.daemon.registry import Source


class Run(NamedTuple):
    """Consecutive rows whose labels, if they have any, came with one key."""

    first: int  # the number of the first row in its stream
    rows: Matrix
    labels: Any
    refs: Any
    key: str | None


class HeldRows:
    """Rows that wait to be learned, because a call to an adapter costs as much as many rows."""

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._parts: list[list[bytes]] = []  # each batch's rows, which are joined only once
        self._next = 0  # the number of the row that would follow the last
        self.count = 0

    @property
    def has_labels(self) -> bool:
        return any(batch.labels for batch in self._batches)

    def add(self, batch: Batch, size: int) -> None:
        """Add a batch of `size` rows. One without labels is joined to the last, if they agree."""
        last = self._batches[-1] if self._batches and batch.first == self._next else None
        if last and not (last.labels or batch.labels) and bool(last.refs) == bool(batch.refs):
            self._parts[-1].append(batch.rows)
            last.refs = last.refs and batch.refs and last.refs + batch.refs
        else:
            self._batches.append(batch)
            self._parts.append([batch.rows])
        self._next, self.count = batch.first + size, self.count + size

    def pop(self, most: int, source: Source, suffix: str) -> Run:
        """Remove up to `most` of the oldest rows. `suffix` is that of default refs."""
        batch, row_bytes = self._batches.pop(0), 4 * source.width
        batch = replace(batch, rows=b"".join(self._parts.pop(0)))
        labels, refs = batch.labels or [], batch.refs or []
        keys = {at: told[1] for at, told in enumerate(labels[:most]) if told}
        key = next(iter(keys.values()), None)
        size = min(most, len(batch.rows) // row_bytes, *(at for at in keys if keys[at] != key))
        self.count -= size
        if rest := batch.rows[size * row_bytes :]:
            later = replace(batch, rows=rest, labels=labels[size:], refs=refs[size:])
            self._batches.insert(0, replace(later, first=batch.first + size))
            self._parts.insert(0, [rest])
        return Run(
            batch.first,
            np.frombuffer(batch.rows, np.float32, size * source.width).reshape(size, -1),
            # A rollout may have removed a class while these rows waited.
            [told and source.meant.get(told[0]) for told in labels[:size]] or None,
            [f"{ref}{suffix}" if isinstance(ref, int) else ref for ref in refs[:size]] or None,
            key,
        )
