"""Brings back a daemon's source models and streams at its start, from the state folder."""

from pathlib import Path

from msgspec.structs import replace

from streamda.adaptation.labels.feedback import takes_rows_of
from streamda.adaptation.settings import AdapterSettings
from streamda.daemon import logs
from streamda.daemon.counters import LAST_SEEN
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.live_record import LiveRecord
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Open
from streamda.daemon.plans import Plan, plans_for
from streamda.daemon.registry import Registry, Source
from streamda.daemon.storage.earlier_labels import upgrade
from streamda.daemon.storage.schema import StreamState
from streamda.daemon.storage.store import Store
from streamda.model.source import SourceModel
from streamda.records.entries import Numbering
from streamda.records.record import Record

_UNCERTAIN = "the daemon did not stop cleanly, or its state was copied"


def open_registry(
    store: Store, files: dict[str, Path], settings: AdapterSettings
) -> tuple[Registry, bool]:
    """The models to serve, given these files and earlier rollouts, and whether a file is new."""
    given = {name: SourceModel.load(path) for name, path in files.items()}

    def akin(plan: Plan, name: str) -> bool:
        old, new = store.load_model(plan.model), given[name]
        return bool(old and takes_rows_of(new, old) and set(old.classes) & set(new.classes))

    stored = store.load_plans()
    plans = plans_for({name: model.fingerprint for name, model in given.items()}, stored, akin)
    sources: dict[str, Source] = {}
    for plan in plans[: len(given)]:
        for fingerprint in plan.held:
            if fingerprint in sources:
                names = f"{sources[fingerprint].name} and {plan.name}"
                raise ValueError(f"the sources {names} have the same model; serve it once")
            model = store.load_model(fingerprint)
            if fingerprint == plan.file:
                if model is None:
                    store.save_model(fingerprint, files[plan.name].read_bytes())
                model = given[plan.name]
            if model is not None:
                sources[fingerprint] = Source(model, settings, plan.name, plan.class_changes)
            elif fingerprint in plan.needed:
                raise ValueError(
                    f"{store.folder} has lost the model {fingerprint[:16]}, which was rolled out "
                    f"to {plan.name}; start with that model's file"
                )
        if plan.model != plan.file:
            reason = f"a rollout chose another model than {files[plan.name]}, and that stands"
            logs.info("rollout kept", source=plan.name, model=plan.model[:16], reason=reason)
    unused = store.report_unused(sources)
    if not stored and len(plans) == 1:  # the models that 0.1.0 served from this folder
        plans = [replace(plans[0], history=(*unused, *plans[0].history))]
    if plans != stored:
        store.save_plans(plans)
    replaced = bool({plan.file for plan in plans} - {plan.file for plan in stored})
    return Registry({plan.name: plan for plan in plans if plan.served}, sources), replaced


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
