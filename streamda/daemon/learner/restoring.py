"""Brings back a daemon's streams at its start, from their records and their checkpoints."""

from streamda.daemon.counters import LAST_SEEN
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.live_record import LiveRecord
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Open
from streamda.daemon.registry import Source
from streamda.daemon.storage.earlier_labels import upgrade
from streamda.daemon.storage.schema import StreamState
from streamda.records.entries import Numbering
from streamda.records.record import Record

_UNCERTAIN = "the daemon did not stop cleanly, or its state was copied"


def restore(fleet: Fleet) -> None:
    """Each stream comes back under the model that it was on last, with all that it was told."""
    store, sources = fleet.store, fleet.registry.sources
    fleet.unclaimed = dict(store.records.load())
    counted = store.load_final_counts()
    for name, found in store.load_streams(sources):
        by_age = sorted(found.items(), key=lambda each: each[1].since)
        states = {sources[fingerprint]: state for fingerprint, state in by_age}
        for source, state in states.items():
            _check_setting(fleet, source, state)
        source, state = list(states.items())[-1]
        # Earlier releases left no word of a clean stop, and their counts are taken as they are.
        certain = state.earlier is not None or counted.get(name) == state.counts.received
        if any(each.earlier for each in states.values()):
            record = Record(fleet.unclaimed.get(name, ()))
            state = upgrade(store, name, states, record)[source]
            fleet.unclaimed[name] = list(record.entries())
        fleet.install(stream := _open(fleet, name, source), source, state)
        if not certain:
            stream.lose_count(_UNCERTAIN)
        fleet.add(stream)

    # These had no checkpoint yet at a crash, or else belong to a source that is not served now.
    for name, entries in list(fleet.unclaimed.items()):
        record = LiveRecord(entries)
        began = {each.source for each in record.all_of(Numbering)}
        plans = [plan for plan in fleet.registry.plans.values() if began.intersection(plan.history)]
        if plans and record.has_been_told:
            stream = _open(fleet, name, fleet.registry.target(plans[0].name, name))
            stream.lose_count(_UNCERTAIN)
            stream.counts[LAST_SEEN] = max(each.time or 0 for each in entries)
            stream.follow_record()
            fleet.add(stream)
        elif plans:
            fleet.evict_files(name, numbered=True)


def _open(fleet: Fleet, name: str, source: Source) -> Stream:
    if len(fleet.streams) == (most := fleet.settings.max_streams):
        raise ValueError(f"{fleet.store.folder} holds over {most:,} streams; raise --max-streams")
    stream = fleet.create(Open(name, source.fingerprint, len(fleet.streams)))
    stream.record.load(fleet.unclaimed.pop(name, []))
    return stream


def _check_setting(fleet: Fleet, source: Source, state: StreamState) -> None:
    if state.setting != source.settings.setting:
        raise ValueError(
            f"{fleet.store.folder} was learned with --setting {state.setting}; "
            "pass that, or name another folder with --state"
        )
