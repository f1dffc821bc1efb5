"""The learner's streams: which there are, and who has to hear when one has changed."""

from streamda.daemon import logs
from streamda.daemon.counters import Counters
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.rollouts import Rollouts
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Open, Receipts, Update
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
        self._changed: dict[Stream, None] = {}  # since the server last heard

    def named(self, name: str) -> Stream:
        if name not in self.streams:
            raise unknown_stream(name)
        return self.streams[name]

    def open(self, order: Open) -> Stream:
        source, counts = self.registry.sources[order.source], self._counters.stream(order.slot)
        stream = Stream(order.name, source, counts, self.tunings.outcomes, self._on_change)
        self.streams[order.name] = stream
        self.rollouts.consider(stream)
        return stream

    def restore(self, store: Store) -> None:
        """Each stream under the model that it was on last."""
        for source in reversed(self.registry.sources.values()):
            for name, state in store.load(source.fingerprint):
                if name not in self.streams:
                    if len(self.streams) == (most := self.settings.max_streams):
                        raise ValueError(
                            f"{store.folder} holds over {most:,} streams; raise --max-streams"
                        )
                    self.open(Open(name, source.fingerprint, len(self.streams)))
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

    def for_server(self) -> list[tuple[Open, Receipts, Update | None]]:
        """The restored streams, as the server starts with them."""
        return [
            (Open(name, stream.source.fingerprint, slot), stream.receipts, stream.update())
            for slot, (name, stream) in enumerate(self.streams.items())
        ]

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
