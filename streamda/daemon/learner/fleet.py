"""The learner's streams: which there are, and who has to hear when one has changed."""

from collections.abc import Callable, Iterator
from uuid import uuid4

from streamda.daemon import logs
from streamda.daemon.counters import RECEIVED, Counters
from streamda.daemon.learner.parts import Parts
from streamda.daemon.learner.rollouts import Rollouts
from streamda.daemon.learner.saving import Checkpoints, RecordWriter
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Open, Restored, Update
from streamda.daemon.registry import Registry, Source
from streamda.daemon.settings import Settings
from streamda.daemon.storage.schema import StreamState
from streamda.daemon.storage.store import Store
from streamda.records.entries import Entry
from streamda.records.history import HistoryEntry
from streamda.wire.messages import unknown_stream


class Fleet:
    """`wake` is called from other threads when something has been written."""

    def __init__(
        self,
        registry: Registry,
        settings: Settings,
        counters: Counters,
        store: Store,
        tunings: Tunings,
        wake: Callable[[], None],
    ) -> None:
        self.registry, self.settings, self.store, self.tunings = registry, settings, store, tunings
        self.checkpoints = Checkpoints(store, settings.checkpoint_every, wake)
        self.records, self.parts = RecordWriter(store, wake), Parts()
        self.rollouts = Rollouts(registry, store, self.checkpoints, tunings)
        self._counters = counters
        # Under two spellings of its endpoint, a daemon would adopt its own stream and forget it.
        self.identity = uuid4().hex
        self.streams: dict[str, Stream] = {}
        self.arriving: dict[str, Stream] = {}  # created, and waiting to be added
        self.unclaimed: dict[str, list[Entry]] = {}  # the records of streams that are not served
        self._changed: dict[Stream, None] = {}  # since the server last heard

    def named(self, name: str) -> Stream:
        if name not in self.streams:
            raise unknown_stream(name)
        return self.streams[name]

    def create(self, order: Open) -> Stream:
        """A stream that is not yet of the fleet. Safe from any thread."""
        source, counts = self.registry.sources[order.source], self._counters.stream(order.slot)
        return Stream(order.name, source, counts, self.tunings.outcomes, self._on_change)

    def open(self, stream: Stream) -> None:
        """Add a stream that has just appeared. Its camera may have been here before."""
        if entries := self.unclaimed.pop(stream.name, None):
            stream.record.load(entries)
            stream.follow_record()
        if entries or self.store.records.was_evicted(stream.name):
            stream.lose_count("the camera has sent rows before")
        self.add(stream)
        logs.info("stream opened", stream=stream.name)

    def add(self, stream: Stream) -> None:
        stream.follow_classes()
        stream.record.begin_numbering(stream.source.fingerprint)
        self.records.changed(stream)
        self.streams[stream.name] = stream
        if self.arriving.get(stream.name) is stream:
            del self.arriving[stream.name]
        self.rollouts.consider(stream)

    def find(self, name: str) -> Stream | None:
        """Also one that is arriving. Safe from any thread."""
        return self.arriving.get(name) or self.streams.get(name)

    def history_of(self, stream: Stream) -> list[HistoryEntry]:
        """Safe from any thread: an entry leaves the memory only once it is in the file."""
        return [*stream.record.unsaved_history(), *self.store.records.history(stream.name)]

    def save_all(self, on_progress: Callable[[], None]) -> OSError | None:
        """Save all that has changed, at a stop. Returns an error if that failed for any stream."""
        errors = self.records.save_all(on_progress), self.checkpoints.save_all(on_progress)
        if error := errors[0] or errors[1]:
            return error
        try:
            self.store.save_final_counts({k: x.counts[RECEIVED] for k, x in self.streams.items()})
        except OSError as failure:
            logs.warning("counts not saved", reason=str(failure))
        return None

    def install(self, stream: Stream, source: Source, state: StreamState) -> None:
        self.tunings.abandon(stream)
        stream.source = source
        stream.restore(state)
        self._changed[stream] = None
        self.rollouts.consider(stream)

    def for_server(self) -> Iterator[Restored]:
        for slot, (name, stream) in enumerate(self.streams.items()):
            opened = Open(name, stream.source.fingerprint, slot)
            yield Restored(opened, stream.receipts, stream.update())

    def updates(self) -> list[Registry | Update]:
        changed, self._changed = self._changed, {}
        first = [] if self.rollouts.announced else [self.registry]
        self.rollouts.announced = True
        return [*first, *(update for stream in changed if (update := stream.update()))]

    def forget(self, name: str, *, moved: bool = False) -> bool:
        """Delete a stream with all its files. False if there was none.

        One that has `moved` keeps its checkpoints under models that are not held, since those of
        an earlier release may hold labels that could not be read yet.
        """
        self._finish_writing()
        had_checkpoints, had_record = (
            self.store.delete(name, self.registry.sources if moved else None),
            self.store.records.delete(name),
        )
        self.unclaimed.pop(name, None)
        return self._remove(name) or had_checkpoints or had_record

    def evict(self, name: str) -> None:
        """What a stream of this name has learned under another source stays."""
        self._finish_writing()
        stream = self.streams[name]
        self.checkpoints.discard(name, [stream.source.fingerprint])
        self.evict_files(name, numbered=stream.has_numbered_rows)
        self._remove(name)
        logs.info("stream evicted", stream=name, reason="long silent, and it had learned nothing")

    def evict_files(self, name: str, *, numbered: bool) -> None:
        """Delete a record that holds nothing but its camera's numbering."""
        self.unclaimed.pop(name, None)
        try:
            if numbered:
                self.store.records.note_evicted(name)
            self.store.records.delete(name)
        except OSError as error:
            logs.warning("record not deleted", stream=name, reason=str(error))

    def _finish_writing(self) -> None:
        self.records.finish()  # first, since a checkpoint may follow a record
        self.checkpoints.finish()

    def _remove(self, name: str) -> bool:
        if stream := self.streams.pop(name, None):
            self.checkpoints.abandon(stream)
            self.records.abandon(stream)
            self.tunings.abandon(stream)
            self.rollouts.abandon(stream)
            self._changed.pop(stream, None)
        return stream is not None

    def _on_change(self, stream: Stream) -> None:
        self._changed[stream] = None
        self.checkpoints.changed(stream)
        self.records.changed(stream)
