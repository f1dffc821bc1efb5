"""One stream's state out of two: from before and after a rollout, or from two daemons."""

from msgspec.structs import replace

from streamda.adaptation.state import AdapterState, LabelsState
from streamda.daemon.storage.schema import StreamState


def gone_back(earlier: AdapterState, now: AdapterState, *, same_rows: bool) -> AdapterState:
    """What was there, with the labels, the counts and the history of now."""
    history = {"last_version": now.versions.last_version, "decisions": now.versions.decisions}
    state = replace(
        earlier,
        counts=replace(now.counts, scene=now.counts.scene + 1),
        versions=replace(earlier.versions, **history),
    )
    return replace(state, labels=now.labels, numbered=()) if same_rows else state


def merged(kept: StreamState, other: StreamState) -> StreamState:
    """With the labels and any freeze of both."""
    state, versions = with_labels_of(kept, other), kept.adapter.versions
    versions = replace(versions, frozen=versions.frozen or other.adapter.versions.frozen)
    return replace(state, adapter=replace(state.adapter, versions=versions))


def with_labels_of(kept: StreamState, other: StreamState) -> StreamState:
    """Of two answers for a row, the later copy's stands."""
    older, newer = sorted([other, kept], key=lambda state: state.told_at)
    rows = {row.digest: row for row in older.adapter.labels.kept}
    for row in newer.adapter.labels.kept:
        if row.label is not None or row.set_aside or row.digest not in rows:
            rows[row.digest] = row
    labels = LabelsState(tuple(rows.values()), kept.adapter.labels.offers)
    return replace(kept, adapter=replace(kept.adapter, labels=labels), told_at=newer.told_at)
