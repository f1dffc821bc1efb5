"""Turns the server's batches into what an adapter takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamda.arrays import Matrix
from streamda.daemon.link import Batch, Labels
from streamda.daemon.registry import Source
from streamda.inputs import Label


class Run(NamedTuple):
    """Consecutive rows whose labels, if they have any, came with one key."""

    key: str | None
    first: int  # the number of the first row in its stream
    rows: Matrix
    labels: Any
    refs: Any


def runs_of(batches: list[Batch], source: Source, suffix: str) -> Iterator[Run]:
    """Join consecutive batches, of which only the last may hold labels, and cut them by key."""
    if not batches:
        return
    rows = np.frombuffer(b"".join([batch.rows for batch in batches]), np.float32)
    rows, refs = rows.reshape(-1, source.width), _refs_of(batches, source.width, suffix)
    for key, part, given in _by_key(batches[-1].labels, len(rows)):
        # A rollout may have removed a class while these rows waited.
        labels = given and [source.meant.get(each) for each in given]
        yield Run(key, batches[0].first + part.start, rows[part], labels, refs and refs[part])


def split(batch: Batch, rows: int, width: int) -> tuple[Batch, Batch]:
    """The first rows of a batch, and the rest."""

    def part(values: bytes, chosen: slice, **others: Any) -> Batch:
        labels, refs = batch.labels and batch.labels[chosen], batch.refs and batch.refs[chosen]
        return replace(batch, rows=values, labels=labels, refs=refs, **others)

    end = 4 * width * rows
    rest = part(batch.rows[end:], slice(rows, None), first=batch.first + rows, answers={})
    return part(batch.rows[:end], slice(rows)), rest


def _refs_of(batches: list[Batch], width: int, suffix: str) -> Any:
    """A ref for each row, or None if all have default refs that follow from the first's number."""
    if not any(batch.refs for batch in batches):
        return None
    return [
        f"{ref}{suffix}" if isinstance(ref, int) else ref
        for batch in batches
        for ref in batch.refs or range(batch.first, batch.first + len(batch.rows) // 4 // width)
    ]


def _by_key(
    labels: Labels, rows: int
) -> Iterator[tuple[str | None, slice, list[Label | None] | None]]:
    """Cut rows into runs whose labels came with one key. `labels` are those of the last rows."""
    if not labels:
        yield None, slice(0, rows), None
        return
    told = [None] * (rows - len(labels)) + labels
    classes = [each[0] if each else None for each in told]
    start, key = 0, next((each[1] for each in labels if each), None)
    for place, each in enumerate(told):
        if each and each[1] != key:
            yield key, slice(start, place), classes[start:place]
            start, key = place, each[1]
    yield key, slice(start, rows), classes[start:]
