"""The learner's streams: which there are, and who has to hear when one has changed."""

from collections.abc import Iterator

from streamda.daemon import logs
from streamda.daemon.counters import Counters
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.rollouts import Rollouts
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Open, Restored, Update
from streamda.daemon.registry import Registry, Source
from streamda.daemon.settings import Settings
from streamda.daemon.storage.schema import StreamState
from streamda.daemon.storage.store import Store
from streamda.wire.messages import Refusal


class Fleet:
    def __init__(
        self,
        registry: Registry,
        settings: Settings,
        counters: Counters,
        checkpoints: Checkpoints,
        tunings: Tunings,
        rollouts: Rollouts,
    ) -> None:
        self.registry, self.checkpoints, self.tunings = registry, checkpoints, tunings
        self.rollouts, self.settings, self._counters = rollouts, settings, counters
        self.streams: dict[str, Stream] = {}
        self.arriving: dict[str, Stream] = {}  # created, and waiting to be added
        self._changed: dict[Stream, None] = {}  # since the server last heard

    def named(self, name: str) -> Stream:
        if name not in self.streams:
            raise unknown_stream(name)
        return self.streams[name]

    def create(self, order: Open) -> Stream:
        """A stream that is not yet of the fleet. Safe from any thread."""
        source, counts = self.registry.sources[order.source], self._counters.stream(order.slot)
        return Stream(order.name, source, counts, self.tunings.outcomes, self._on_change)

    def add(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        if self.arriving.get(stream.name) is stream:
            del self.arriving[stream.name]
        self.rollouts.consider(stream)

    def find(self, name: str) -> Stream | None:
        """Also one that is arriving. Safe from any thread."""
        return self.arriving.get(name) or self.streams.get(name)

    def restore(self, store: Store) -> None:
        """Each stream under the model that it was on last."""
        for source in reversed(self.registry.sources.values()):
            for name, state in store.load(source.fingerprint):
                if name not in self.streams:
                    if len(self.streams) == (most := self.settings.max_streams):
                        raise ValueError(
                            f"{store.folder} holds over {most:,} streams; raise --max-streams"
                        )
                    self.add(self.create(Open(name, source.fingerprint, len(self.streams))))
                elif state.since <= self.streams[name].since:
                    continue
                if state.setting != source.settings.setting:
                    raise ValueError(
                        f"{store.folder} was learned with --setting {state.setting}; "
                        "pass that, or name another folder with --state"
                    )
                self.install(self.streams[name], source, state)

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

    def forget(self, name: str) -> bool:
        """Delete a stream, with its files under every source model. False if there was none."""
        had_files = self.checkpoints.delete(name)
        return self._remove(name) or had_files

    def evict(self, name: str) -> None:
        """What a stream of this name has learned under another source model stays."""
        self.checkpoints.discard(name, self.streams[name].source.fingerprint)
        self._remove(name)
        logs.info("stream evicted", stream=name, reason="long silent, and it had learned nothing")

    def _remove(self, name: str) -> bool:
        if stream := self.streams.pop(name, None):
            self.checkpoints.abandon(stream)
            self.tunings.abandon(stream)
            self.rollouts.abandon(stream)
            self._changed.pop(stream, None)
        return stream is not None

    def _on_change(self, stream: Stream) -> None:
        self._changed[stream] = None
        self.checkpoints.changed(stream)


def unknown_stream(name: str) -> Refusal:
    return Refusal(
        "unknown_stream", f"there is no stream called {name!r}; `streamda status` lists them"
    )
