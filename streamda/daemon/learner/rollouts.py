"""Brings each stream to the model that its source's plan names, one stream at a time.

A stream has switched once its checkpoint under the new model is on disk. The checkpoint under the
old model stays, for a crash before then and for going back. The camera's record is not touched.
"""

import time
from collections.abc import Collection
from functools import partial
from math import inf

from msgspec.structs import replace

from streamda.daemon import logs
from streamda.daemon.learner.saving import Checkpoints
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.plans import Plan
from streamda.daemon.registry import Registry, Source
from streamda.daemon.storage.schema import StreamState
from streamda.daemon.storage.store import Store
from streamda.records.classes import Changes


class Rollouts:
    def __init__(
        self, registry: Registry, store: Store, checkpoints: Checkpoints, tunings: Tunings
    ) -> None:
        self._registry, self._store = registry, store
        self._checkpoints, self._tunings = checkpoints, tunings
        self._due: dict[Stream, None] = {}
        self._saving: Stream | None = None
        self._rest_until = 0.0
        self.announced = True  # whether the server has the registry as it is

    def pending(self, source: str) -> int:
        """How many of the source's streams have yet to switch. Safe from any thread."""
        return sum(each.source.name == source for each in [*self._due, self._saving] if each)

    def consider(self, stream: Stream) -> None:
        """Queue the stream for a switch, unless it is on the model that its plan names."""
        if self._registry.target(stream.source.name, stream.name) is stream.source:
            self.abandon(stream)
        else:
            self._due[stream] = None

    def abandon(self, stream: Stream) -> None:
        self._due.pop(stream, None)

    def start(
        self, source: Source, file: bytes, names: list[str] | None, streams: Collection[Stream]
    ) -> None:
        """Plan this model for the named streams, or for all. On OSError the old plan stands."""
        registry = self._registry
        plan = registry.plans[source.name]
        plan = self._pruned(plan, {source, *(stream.source for stream in streams)})
        if source.fingerprint not in registry.sources:
            self._store.save_model(source.fingerprint, file)
        self._follow(plan.commanded(source.fingerprint, names, is_file=bool(file)))
        registry.sources = {source.fingerprint: source} | registry.sources
        for stream in streams:
            self.consider(stream)

    def change_classes(self, name: str, changes: Changes) -> None:
        """Save a source's class changes, and rename the outputs of all models that it holds."""
        self._follow(replace(self._registry.plans[name], class_changes=changes))
        for source in self._registry.sources.values():
            if source.name == name:
                source.follow(changes)

    def pass_on_exception(self, name: str, heir: str | None = None) -> None:
        """If this stream alone was given a model, give it to `heir` too, or else forget that."""
        for plan in self._registry.plans.values():
            if (model := plan.exceptions.get(name)) is not None:
                others = {each: x for each, x in plan.exceptions.items() if each != name}
                self._follow(
                    replace(plan, exceptions=plan.exceptions | {heir: model} if heir else others)
                )

    def _follow(self, plan: Plan) -> None:
        stored = self._store.load_plans()
        self._store.save_plans([plan if x.served and x.name == plan.name else x for x in stored])
        # Replaced whole, since a scrape reads them.
        self._registry.plans, self.announced = self._registry.plans | {plan.name: plan}, False

    def advance(self, *, busy: bool) -> float:
        """Switch the next stream if it is time. Returns the seconds until there is more to do.

        While the learner is `busy` with rows, it gets as long for them as the last refit took.
        """
        if self._saving or not self._due:
            return inf
        if (started := time.monotonic()) < self._rest_until and busy:
            return self._rest_until - started
        self._switch(next(iter(self._due)))
        self._rest_until = 2 * time.monotonic() - started
        return 0

    def finish(self) -> None:
        """Switch every stream now."""
        while self._due:
            self._switch(next(iter(self._due)))
            self._checkpoints.finish()

    def _switch(self, stream: Stream) -> None:
        old, new = stream.source, self._registry.target(stream.source.name, stream.name)
        earlier, kept = self._left_under(new, stream), {new.fingerprint}
        if not stream.disposable:
            self._checkpoints.save_if_changed(stream)
            kept.add(old.fingerprint)
        plan = self._registry.plans[new.name]
        stale = set(plan.held) - kept - plan.restorable - {plan.previous or ""}
        self._tunings.abandon(stream)
        stream.switch(new, earlier)
        self._saving = stream
        del self._due[stream]
        self._checkpoints.save(stream, partial(self._saved, stream, stale))

    def _left_under(self, source: Source, stream: Stream) -> StreamState | None:
        self._checkpoints.finish()
        try:
            return self._store.find(source.fingerprint, stream.name)
        except (OSError, ValueError) as error:
            logs.warning("checkpoint not read", stream=stream.name, reason=str(error))
            return None

    def _saved(self, stream: Stream, stale: set[str], problem: str | None) -> None:
        if stale and not problem:
            self._checkpoints.discard(stream.name, stale)
        self._saving = None
        if not self._due:
            logs.info("rollout finished")

    def _pruned(self, plan: Plan, in_use: set[Source]) -> Plan:
        """Let go of the models that no stream is on or can go back to."""
        self._checkpoints.finish()
        kept = {*plan.needed, plan.previous, *(source.fingerprint for source in in_use)}
        gone = [x for x in plan.held if x not in kept and self._store.remove_if_empty(x)]
        self._registry.sources = {k: v for k, v in self._registry.sources.items() if k not in gone}
        return replace(plan, held=tuple(each for each in plan.held if each not in gone))
