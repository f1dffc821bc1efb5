"""Holds the learner's streams, and passes their changes on to the server and the saver."""

from concurrent.futures import Future
from contextlib import suppress
from uuid import uuid4

from streamda.adaptation.adapter import Adapter
from streamda.daemon import logs
from streamda.daemon.counters import RECEIVED, Counters
from streamda.daemon.learner.saving import Saver, Wake
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Command, Open, Update
from streamda.daemon.plans import Plan
from streamda.daemon.registry import Registry
from streamda.daemon.settings import Settings
from streamda.daemon.storage.shelf import Shelf
from streamda.daemon.storage.store import Store

LARGE_FLEET = 2500  # From this many streams on, their remembered rows are kept on the shelf.


class Fleet:
    """The streams with their models, saver and tunings. Other threads call `wake` after a job."""

    def __init__(
        self, store: Store, registry: Registry, settings: Settings, counters: Counters, wake: Wake
    ) -> None:
        self.store, self.registry = store, registry
        self.settings, self.counters = settings, counters
        self.saver = Saver(store, settings.checkpoint_every, wake)
        self.tunings = Tunings(settings, wake)
        # Without this, a daemon that is listed under two names would move a stream onto itself.
        self.identity = uuid4().hex
        self.streams: dict[str, Stream] = {}
        self.arriving: dict[str, Stream] = {}  # These are created, and wait to be opened.
        self.to_switch: dict[Stream, None] = {}  # These are not on their planned model.
        self.switching: dict[Stream, Future[None]] = {}  # the last to switch, until it is saved
        self.unfinished: dict[object, list[Command]] = {}  # the first parts of calls, oldest first
        self._changed: dict[Stream, None] = {}  # since the server last heard
        self._announced = registry.plans
        self._shelf = Shelf(store.folder)

    def create(self, order: Open) -> Stream:
        """Return a new stream, without adding it to the fleet. Any thread may call this."""
        source, counts = self.registry.sources[order.source], self.counters.stream(order.slot)
        return Stream(order.name, source, counts, self.tunings.outcomes, self.changed)

    def open(self, stream: Stream) -> None:
        """Add a stream that has just appeared. Its camera may have been here before."""
        entries = self.store.records.saved.get(stream.name, ())
        stream.load_record(entries)
        if entries:
            stream.change(Adapter.follow_record)
        if entries or self.store.records.eviction_mark(stream.name).exists():
            stream.lose_count("the camera has sent rows before")
        self.add(stream)
        logs.info("stream opened", stream=stream.name)

    def add(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        self.arriving.pop(stream.name, None)
        self.saver.soon[stream] = False
        self.check_model(stream)
        if len(self.streams) == LARGE_FLEET:
            for each in self.streams.values():
                each.use_shelf(self._shelf)
        elif len(self.streams) > LARGE_FLEET:
            stream.use_shelf(self._shelf)

    def check_model(self, stream: Stream) -> None:
        """Queue the stream for a switch, unless it is on the model that its plan names."""
        if self.registry.target(stream.source.name, stream.name) is stream.source:
            self.to_switch.pop(stream, None)
        else:
            self.to_switch[stream] = None

    def pending(self, source: str) -> int:
        """Return how many of the source's streams have yet to switch. Any thread may call this."""
        return sum(stream.source.name == source for stream in self.to_switch | self.switching)

    def save_plan(self, plan: Plan) -> None:
        stored = self.store.load_plans()
        self.store.save_plans([plan if x.served and x.name == plan.name else x for x in stored])
        self.registry.plans = self.registry.plans | {plan.name: plan}  # A scrape may read the old.

    def changed(self, stream: Stream) -> None:
        self._changed[stream] = None
        self.saver.changed(stream)

    def updates(self) -> list[Registry | Update]:
        """Return what the server has to be told since the last call."""
        changed, self._changed = self._changed, {}
        first = [] if self._announced is self.registry.plans else [self.registry]
        self._announced = self.registry.plans
        return [*first, *(update for stream in changed if (update := stream.update()))]

    def save_all(self) -> OSError | None:
        """Save all that has changed, at a stop. Returns an error if that failed for any stream."""
        saver = self.saver
        saver.finish()  # A write that is under way may yet add to `errors`.
        saver.save_all({*saver.soon, *saver.unsaved, *saver.errors}, checkpoint=True)
        if problems := list(saver.errors.values()):
            return OSError(f"{len(problems)} stream(s) go on from older state: {problems[0]}")
        with suppress(OSError):  # If the counts are lost, default refs merely get a suffix.
            self.store.save_final_counts({k: x.counts[RECEIVED] for k, x in self.streams.items()})
        return None

    def forget(self, name: str, *, moved: bool = False) -> bool:
        """Delete a stream with all its files, and return whether there was any.

        One that has `moved` keeps its checkpoints under models that are not held, since those of
        an earlier release may hold labels that could not be read yet.
        """
        self.saver.finish()
        had_checkpoints = self.store.delete(name, self.registry.sources if moved else None)
        had_record = self.store.records.delete(name)
        return self._remove(name) or had_checkpoints or had_record

    def evict(self, name: str, model: str, *, had_rows: bool) -> None:
        """Delete a stream that holds nothing. What it has learned under another model stays."""
        self.saver.finish()
        self._remove(name)
        try:
            if had_rows:
                self.store.records.eviction_mark(name).touch(mode=0o600)
            self.store.delete(name, [model])
            self.store.records.delete(name)
        except OSError as error:
            logs.warning("stream not deleted", stream=name, reason=str(error))
        logs.info("stream evicted", stream=name, reason="it had learned nothing")

    def _remove(self, name: str) -> bool:
        if stream := self.streams.pop(name, None):
            self.saver.abandon(stream)
            self.tunings.abandon(stream)
            self.to_switch.pop(stream, None)
            self._changed.pop(stream, None)
        return stream is not None
