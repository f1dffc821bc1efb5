"""Moves labels and freezes out of the checkpoints of formats 1 and 2, into a camera's record.

The same checkpoint always gives the same entries, and any later entry outranks them. So an upgrade
that is killed halfway can simply be done again.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from streamda.adaptation.labels.feedback import takes_rows_of, vector_kind
from streamda.daemon.registry import Source
from streamda.daemon.storage.schema import EarlierLabels, EarlierRow, StreamState
from streamda.daemon.storage.store import Store
from streamda.records.entries import Entry, Freeze, KeptRow, Numbering
from streamda.records.record import Record

ROWS_STAMPED = 1 << 20  # more than a checkpoint could hold, and about a second in stamps


def with_record(state: StreamState, source: Source) -> StreamState:
    """A checkpoint in which what an earlier format held has become `adapter.record`."""
    if (earlier := state.earlier) is None:
        return state
    # Of two copies of a stream, the one that was last given labels wins, as it did in 0.2.0.
    first, kind = max(int(1e6 * earlier.told_at) - ROWS_STAMPED, 2), vector_kind(source.model)
    entries: list[Entry] = [Numbering(stamp=1, suffix="", source=source.fingerprint)]
    for stamp, row in enumerate(_rows(earlier, source), first):
        entries.append(
            KeptRow(
                stamp=stamp,
                ref=row.ref,
                digest=row.digest,
                values=row.values,
                kind=kind,
                origin=row.origin,
                label=row.label,
                answered=row.label is not None or row.set_aside,
                set_aside=row.set_aside,
                offered=stamp if row.origin in ("chosen", "drawn") else 0,
                worth=row.worth,
            )
        )
    versions, last = state.adapter.versions, entries[-1].stamp + 1
    if versions.frozen:
        # Which labels a rollback undid is not known, so a new source model may use none of them.
        rolled_back = versions.reason.startswith("an operator rolled back") and len(entries) > 1
        entries.append(Freeze(stamp=last, rollback=rolled_back, to_source=rolled_back))
    record = Record(entries)
    versions = replace(versions, label_stamps=(last,) * len(versions.models))
    adapter = replace(
        state.adapter, record=record.entries(), followed=record.summary(), versions=versions
    )
    return replace(state, adapter=adapter, earlier=None)


def upgrade(
    store: Store, name: str, states: dict[Source, StreamState], record: Record
) -> dict[Source, StreamState]:
    """Merge what a stream's checkpoints of earlier formats hold into its record, and save both.

    The checkpoints come oldest first, and are rewritten in that order, after the record.
    """
    earlier = {source: x.earlier for source, x in states.items() if x.earlier is not None}
    upgraded = {source: with_record(state, source) for source, state in states.items()}
    for source in earlier:
        entries = upgraded[source].adapter.record
        # 0.2.0 carried labels on to the next model, where some may have been withdrawn since.
        carried_on = any(
            each.previous == source.fingerprint
            and takes_rows_of(heir.model, source.model)
            and states[heir].since > states[source].since
            for heir, each in earlier.items()
        )
        if source is not list(earlier)[-1]:  # only the latest says whether the stream is frozen
            entries = () if carried_on else tuple(x for x in entries if not isinstance(x, Freeze))
        record.merge(entries)
    store.records.save(name, {each.subject: each for each in record.entries()}, record.entries())
    for source in earlier:
        state = upgraded[source]
        if state.adapter.versions.frozen and record.hold.frozen:  # it is the same freeze
            followed = replace(
                state.adapter.followed, hold=record.hold.since, rollback=record.hold.rollback
            )
            upgraded[source] = state = replace(
                state, adapter=replace(state.adapter, followed=followed)
            )
        store.save(source.fingerprint, name, state, keep_previous=False)
    return upgraded


def _rows(earlier: EarlierLabels, source: Source) -> Iterator[EarlierRow]:
    for rows in earlier.numbered:
        raw = source.model.restore_units(rows.values) if rows.standardised else rows.values
        for values, digest, number in zip(raw, rows.digests.tolist(), rows.labels, strict=True):
            yield EarlierRow(f"row-{digest:08x}", digest, values, "sent", source.classes[number])
    yield from earlier.kept
