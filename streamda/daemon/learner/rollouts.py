"""Brings each stream to the model that its source's plan names, one stream at a time.

A stream has switched once its checkpoint under the new model is on disk. The checkpoint under the
old model stays, for a crash before then and for going back. The camera's record is not touched.
"""

from msgspec.structs import replace

from streamda.daemon import logs
from streamda.daemon.learner.fleet import Fleet
from streamda.daemon.registry import Source


def start_rollout(fleet: Fleet, source: Source, file: bytes, names: list[str] | None) -> None:
    """Plan this model for the named streams, or for all. On OSError the old plan stands."""
    registry, plan = fleet.registry, fleet.registry.plans[source.name]
    # First let go of the models that no stream is on or can go back to.
    fleet.saver.finish()
    in_use = {source.fingerprint, *(each.source.fingerprint for each in fleet.streams.values())}
    spare = set(plan.held) - in_use - {*plan.needed, plan.previous}
    gone = set(filter(fleet.store.remove_if_empty, spare))
    plan = replace(plan, held=tuple(model for model in plan.held if model not in gone))
    held = {model: each for model, each in registry.sources.items() if model not in gone}
    if source.fingerprint not in held:
        fleet.store.save_model(source.fingerprint, file)
    registry.sources = {source.fingerprint: source} | held
    fleet.save_plan(plan.commanded(source.fingerprint, names, is_file=bool(file)))
    for stream in fleet.streams.values():
        fleet.check_model(stream)


def switch_next(fleet: Fleet) -> None:
    """Switch the first stream that is not on its planned model, and start to save it."""
    stream, earlier = next(iter(fleet.to_switch)), None
    new = fleet.registry.target(stream.source.name, stream.name)
    plan = fleet.registry.plans[new.name]
    stale = set(plan.held) - plan.restorable - {new.fingerprint, plan.previous}
    if not stream.disposable:
        stale.discard(stream.source.fingerprint)
        if stream in fleet.saver.unsaved:
            fleet.saver.save(stream, checkpoint=True)
    try:
        earlier = fleet.store.find(new.fingerprint, stream.name)
    except (OSError, ValueError) as error:
        logs.warning("checkpoint not read", stream=stream.name, reason=str(error))
    fleet.tunings.abandon(stream)
    stream.switch(new, earlier)
    write = fleet.saver.save(stream, checkpoint=True)

    def delete_stale() -> None:
        """Delete checkpoints that nothing goes back to. If that fails, they do no harm."""
        if not (write.result() or stream.error):
            fleet.store.delete(stream.name, stale)

    fleet.switching = {stream: fleet.saver.afterwards(delete_stale)}
    del fleet.to_switch[stream]


def end_switch(fleet: Fleet) -> None:
    """Count the last switch as done, if its checkpoint has been written."""
    if any(job.done() for job in fleet.switching.values()):
        fleet.switching = {}
        if not fleet.to_switch:
            logs.info("rollout finished")


def switch_all(fleet: Fleet) -> None:
    """Switch every stream that is not on its planned model, and wait for the disk."""
    while fleet.to_switch:
        switch_next(fleet)
        fleet.saver.finish()
        end_switch(fleet)
