"""Brings back a daemon's source models and streams at its start, from the state folder."""

from pathlib import Path

from msgspec.structs import replace

from streamda.adaptation.adapter import Adapter
from streamda.adaptation.labels.view import takes_rows_of
from streamda.adaptation.settings import AdapterSettings
from streamda.daemon import logs
from streamda.daemon.counters import LAST_SEEN
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.learner.stream import Stream
from streamda.daemon.link import Open
from streamda.daemon.plans import Plan, plans_for
from streamda.daemon.registry import Registry, Source
from streamda.daemon.storage.earlier_labels import upgrade
from streamda.daemon.storage.store import Store
from streamda.model.source import SourceModel
from streamda.records.record import Record

_UNCERTAIN = "the daemon did not stop cleanly, or its state was copied"


def open_registry(
    store: Store, files: dict[str, Path], settings: AdapterSettings
) -> tuple[Registry, bool]:
    """Return the models to serve after earlier rollouts, and whether any of the files is new."""
    given = {name: SourceModel.load(path) for name, path in files.items()}

    def akin(plan: Plan, name: str) -> bool:
        old, new = store.load_model(plan.model), given[name]
        return bool(old and takes_rows_of(new, old) and set(old.classes) & set(new.classes))

    stored = store.load_plans()
    plans = plans_for({name: model.fingerprint for name, model in given.items()}, stored, akin)
    sources: dict[str, Source] = {}
    for plan in plans[: len(given)]:
        if store.load_model(plan.file) is None:
            store.save_model(plan.file, files[plan.name].read_bytes())
        for fingerprint in plan.held:
            if fingerprint in sources:
                names = f"{sources[fingerprint].name} and {plan.name}"
                raise ValueError(f"the sources {names} have the same model; serve it once")
            model = given[plan.name] if fingerprint == plan.file else store.load_model(fingerprint)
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
    if not stored and len(plans) == 1:  # These are the models that 0.1.0 served from this folder.
        plans = [replace(plans[0], history=(*unused, *plans[0].history))]
    if plans != stored:
        store.save_plans(plans)
    replaced = bool({plan.file for plan in plans} - {plan.file for plan in stored})
    return Registry({plan.name: plan for plan in plans if plan.served}, sources), replaced


def restore(fleet: Fleet) -> None:
    """Bring back each stream under the model that it was on last, with all that it was told."""
    store, sources, setting = fleet.store, fleet.registry.sources, fleet.settings.setting
    counted = store.load_final_counts()
    for name, found in store.load_streams(sources):
        by_age = sorted(found, key=lambda model: found[model].progress.since)
        states, source = {sources[model]: found[model] for model in by_age}, sources[by_age[-1]]
        if others := {state.setting for state in states.values()} - {setting}:
            raise ValueError(
                f"{store.folder} was learned with --setting {others.pop()}; "
                "pass that, or name another folder with --state"
            )
        # Earlier releases left no word of a clean stop, and their counts are taken as they are.
        certain = states[source].earlier or counted.get(name) == states[source].counts.received
        if any(state.earlier for state in states.values()):
            upgrade(store, name, states)
        (stream := _create(fleet, name, source)).restore(source, states[source])
        if not certain:
            stream.lose_count(_UNCERTAIN)
        fleet.add(stream)
    for name in sorted(store.records.saved.keys() - fleet.streams.keys()):
        _restore_from_record(fleet, name, Record(store.records.saved[name]))
    fleet.saver.save_all(fleet.streams.values(), checkpoint=False)


def _restore_from_record(fleet: Fleet, name: str, record: Record) -> None:
    """Bring back a stream that had no checkpoint yet at a crash, if its source is served."""
    began = {each.source for each in record.numberings}
    if plans := [plan for plan in fleet.registry.plans.values() if began & set(plan.history)]:
        source = fleet.registry.target(plans[0].name, name)
        if record.has_been_told:
            (stream := _create(fleet, name, source)).lose_count(_UNCERTAIN)
            stream.counts[LAST_SEEN] = max(each.time or 0 for each in record.entries())
            stream.change(Adapter.follow_record)
            fleet.add(stream)
        else:
            fleet.evict(name, source.fingerprint, had_rows=True)


def _create(fleet: Fleet, name: str, source: Source) -> Stream:
    if len(fleet.streams) == (most := fleet.settings.max_streams):
        raise ValueError(f"{fleet.store.folder} holds over {most:,} streams; raise --max-streams")
    stream = fleet.create(Open(name, source.fingerprint, len(fleet.streams)))
    stream.load_record(fleet.store.records.saved.get(name, ()))
    return stream
