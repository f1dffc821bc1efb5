"""Brings each stream to the model that its source's plan names, one stream at a time.

A stream has switched once its checkpoint under the new model is on disk. The checkpoint under the
old model stays, for a crash before then and for going back. The camera's record is not touched.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from math import inf

from msgspec.structs import replace

from streamda.daemon import logs
from streamda.daemon.learner.saving import Saver
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.plans import Plan
from streamda.daemon.registry import Registry, Source
from streamda.daemon.storage.store import Store


class Rollouts:
    def __init__(self, registry: Registry, store: Store, saver: Saver, tunings: Tunings) -> None:
        self._registry, self._store, self._saver, self._tunings = registry, store, saver, tunings
        self.due: dict[Stream, None] = {}
        self._rest_until = 0.0

    def pending(self, source: str) -> int:
        """Return how many of the source's streams have yet to switch. Any thread may call this."""
        return sum(stream.source.name == source for stream in list(self.due))

    def consider(self, stream: Stream) -> None:
        """Queue the stream for a switch, unless it is on the model that its plan names."""
        if self._registry.target(stream.source.name, stream.name) is stream.source:
            self.due.pop(stream, None)
        else:
            self.due[stream] = None

    def start(
        self, source: Source, file: bytes, names: list[str] | None, streams: Collection[Stream]
    ) -> None:
        """Plan this model for the named streams, or for all. On OSError the old plan stands."""
        registry, plan = self._registry, self._registry.plans[source.name]
        # First let go of the models that no stream is on or can go back to.
        self._saver.finish()
        in_use = {source.fingerprint, *(stream.source.fingerprint for stream in streams)}
        spare = set(plan.held) - in_use - {*plan.needed, plan.previous}
        gone = set(filter(self._store.remove_if_empty, spare))
        plan = replace(plan, held=tuple(model for model in plan.held if model not in gone))
        if source.fingerprint not in registry.sources:
            self._store.save_model(source.fingerprint, file)
        held = {model: each for model, each in registry.sources.items() if model not in gone}
        registry.sources = {source.fingerprint: source} | held
        self.save_plan(plan.commanded(source.fingerprint, names, is_file=bool(file)))
        for stream in streams:
            self.consider(stream)

    def pass_on_exception(self, name: str, heir: str | None = None) -> None:
        """If this stream alone was given a model, give it to `heir` too, or else forget that."""
        for plan in self._registry.plans.values():
            if name in (exceptions := dict(plan.exceptions)):
                if heir:
                    exceptions[heir] = exceptions[name]
                else:
                    del exceptions[name]
                self.save_plan(replace(plan, exceptions=exceptions))

    def save_plan(self, plan: Plan) -> None:
        stored = self._store.load_plans()
        self._store.save_plans([plan if x.served and x.name == plan.name else x for x in stored])
        # The plans are replaced whole, since a scrape reads them.
        self._registry.plans = self._registry.plans | {plan.name: plan}

    def advance(self, *, busy: bool) -> float:
        """Switch the next stream if it is time, and return the seconds until there is more to do.

        While the learner is `busy` with rows, it gets as long for them as the last switch took.
        """
        if not self.due:
            return inf
        if (started := time.monotonic()) < self._rest_until and busy:
            return self._rest_until - started
        self._switch(stream := next(iter(self.due)))
        self._rest_until = 2 * time.monotonic() - started
        del self.due[stream]
        if not self.due:
            logs.info("rollout finished")
        return 0

    def finish(self) -> None:
        """Switch every stream now."""
        while self.due:
            self.advance(busy=False)

    def _switch(self, stream: Stream) -> None:
        old, new = stream.source, self._registry.target(stream.source.name, stream.name)
        plan, earlier = self._registry.plans[new.name], None
        stale = set(plan.held) - plan.restorable - {new.fingerprint, plan.previous}
        if not stream.disposable:
            stale.discard(old.fingerprint)
            if stream in self._saver.unsaved:
                self._saver.save(stream, checkpoint=True)
        try:
            earlier = self._store.find(new.fingerprint, stream.name)
        except (OSError, ValueError) as error:
            logs.warning("checkpoint not read", stream=stream.name, reason=str(error))
        self._tunings.abandon(stream)
        stream.switch(new, earlier)
        if not (self._saver.save(stream, checkpoint=True).result() or stream.error):
            with suppress(OSError):  # These checkpoints do no harm if they stay.
                self._store.delete(stream.name, stale)
