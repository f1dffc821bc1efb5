"""Turns the server's batches into what an adapter takes."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from streamda.daemon.link import Batch, Labels
from streamda.inputs import Label


def split(batch: Batch, rows: int, width: int) -> tuple[Batch, Batch]:
    """The first rows of a batch, and the rest."""

    def part(values: bytes, chosen: slice, **others: Any) -> Batch:
        labels, refs = batch.labels and batch.labels[chosen], batch.refs and batch.refs[chosen]
        return replace(batch, rows=values, labels=labels, refs=refs, **others)

    end = 4 * width * rows
    rest = part(batch.rows[end:], slice(rows, None), first=batch.first + rows, answers={})
    return part(batch.rows[:end], slice(rows)), rest


def refs_of(batches: list[Batch], width: int, suffix: str) -> Any:
    """A ref for each row, or None if all have default refs that follow from the first's number."""
    if not any(batch.refs for batch in batches):
        return None
    return [
        f"{ref}{suffix}" if isinstance(ref, int) else ref
        for batch in batches
        for ref in batch.refs or range(batch.first, batch.first + len(batch.rows) // 4 // width)
    ]


def by_key(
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
