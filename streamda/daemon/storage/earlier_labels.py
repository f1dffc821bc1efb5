"""Moves labels and freezes out of the checkpoints of formats 1 and 2, into a camera's record.

The same checkpoint always gives the same entries, and any later entry outranks them. So an upgrade
that is killed halfway can simply be done again.
"""

import zlib
from collections.abc import Iterator

import numpy as np
from msgspec import convert
from msgspec.structs import replace

from streamda.arrays import State
from streamda.daemon.registry import Source
from streamda.daemon.storage.checkpoint import StreamState
from streamda.daemon.storage.store import Store
from streamda.records.entries import Entry, Freeze, KeptRow, Numbering
from streamda.records.record import Record

ROWS_STAMPED = 1 << 20  # more than a checkpoint could hold, and about a second in stamps


def upgrade(store: Store, name: str, states: dict[Source, StreamState]) -> None:
    """Merge what a stream's checkpoints of earlier formats hold into its record, and save both.

    The checkpoints come oldest first. They are replaced in that order, on disk and in `states`.
    """
    earlier = {source: state.earlier for source, state in states.items() if state.earlier}
    copies = {source: _record_of(states[source], source, old) for source, old in earlier.items()}
    record, sources = Record(store.records.saved.get(name, ())), list(earlier)
    for place, source in enumerate(sources, 1):
        # 0.2.0 carried labels on to the next model, where some may have been withdrawn since.
        heirs = [x for x in sources[place:] if earlier[x]["previous"] == source.fingerprint]
        if not any(heir.kind.matches(source.kind) for heir in heirs):
            is_latest = place == len(sources)  # Only the latest says whether the stream is frozen.
            record.merge(x for x in copies[source].entries() if is_latest or type(x) is not Freeze)
    store.records.save(name, record.entries())

    for source, copy in copies.items():
        adapter, followed = states[source].adapter, copy.summary()
        if copy.hold.frozen and record.hold.frozen:  # It is the same freeze.
            followed = replace(followed, hold=record.hold.since, rollback=record.hold.rollback)
        stamps = (copy.latest,) * len(adapter.versions.models)
        versions = replace(adapter.versions, label_stamps=stamps)
        adapter = replace(adapter, followed=followed, versions=versions)
        states[source] = replace(states[source], adapter=adapter, earlier=None)
        store.save(source.fingerprint, name, states[source], keep_previous=False)


def _record_of(state: StreamState, source: Source, earlier: State) -> Record:
    # Of two copies of a stream, the one that was last given labels wins, as it did in 0.2.0.
    first = max(int(1e6 * (earlier["told_at"] or 0)) - ROWS_STAMPED, 2)
    entries: list[Entry] = [Numbering(stamp=1, suffix="", source=source.fingerprint)]
    for stamp, fields in enumerate(_rows(earlier, source), first):
        row = convert(fields | {"stamp": stamp, "kind": source.kind}, KeptRow)
        answered = row.label is not None or row.set_aside
        offered = stamp if row.origin in ("chosen", "drawn") else 0
        entries.append(replace(row, answered=answered, offered=offered))
    if (versions := state.adapter.versions).frozen:
        # Which labels a rollback undid is not known, so a new source model may use none of them.
        undone = versions.reason.startswith("an operator rolled back") and len(entries) > 1
        entries.append(Freeze(stamp=entries[-1].stamp + 1, rollback=undone, to_source=undone))
    return Record(entries)


def _rows(earlier: State, source: Source) -> Iterator[State]:
    """Yield each labelled or offered row. Only its source model can read one of format 1."""
    if "numbered" in earlier:
        standardised, raw, outputs = earlier["numbered"]
        rows = np.concatenate([source.model.restore_units(standardised), raw])
        for values, stored, output in zip(rows, [*standardised, *raw], outputs, strict=True):
            if output >= 0:
                digest, label = zlib.crc32(stored.tobytes()), source.class_list.outputs[output]
                row = {"ref": f"row-{digest:08x}", "digest": digest, "values": values}
                yield row | {"origin": "sent", "label": label}
    yield from earlier.get("kept", ())
