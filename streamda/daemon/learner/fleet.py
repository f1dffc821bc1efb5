"""The learner's streams: which there are, and who has to hear when one has changed."""

from streamda.daemon import logs
from streamda.daemon.counters import Counters
from streamda.daemon.learner.checkpoints import Checkpoints
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.tunings import Tunings
from streamda.daemon.link import Open, Receipts, Update
from streamda.daemon.registry import Registry
from streamda.daemon.settings import Settings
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
    ) -> None:
        self.registry, self.checkpoints, self.tunings = registry, checkpoints, tunings
        self.settings, self._counters = settings, counters
        self.streams: dict[str, Stream] = {}
        self._changed: dict[Stream, None] = {}  # since the server last heard

    def named(self, name: str) -> Stream:
        if name not in self.streams:
            raise unknown_stream(name)
        return self.streams[name]

    def open(self, order: Open) -> Stream:
        source, counts = self.registry[order.source], self._counters.stream(order.slot)
        stream = Stream(order.name, source, counts, self.tunings.outcomes, self._on_change)
        self.streams[order.name] = stream
        return stream

    def restore(self, store: Store, max_streams: int) -> list[tuple[Open, Receipts, Update | None]]:
        restored: list[tuple[Open, Receipts, Update | None]] = []
        for source in self.registry:
            for name, state in store.load(source.fingerprint):
                if len(restored) == max_streams:
                    raise ValueError(
                        f"{store.folder} holds over {max_streams:,} streams; raise --max-streams"
                    )
                if state.setting != source.settings.setting:
                    raise ValueError(
                        f"{store.folder} was learned with --setting {state.setting}; "
                        "pass that, or name another folder with --state"
                    )
                stream = self.open(order := Open(name, source.fingerprint, len(restored)))
                stream.restore(state)
                restored.append((order, stream.receipts, stream.update()))
        return restored

    def updates(self) -> list[Update]:
        changed, self._changed = self._changed, {}
        return [update for stream in changed if (update := stream.update())]

    def forget(self, name: str) -> bool:
        """Delete a stream, with its files under every source model. False if there was none."""
        had_files = self.checkpoints.delete(name)
        return self._remove(name) or had_files

    def evict(self, name: str) -> None:
        """What a stream of this name has learned under another source model stays."""
        try:
            self.checkpoints.delete(name, self.streams[name].source.fingerprint)
        except OSError as error:
            logs.warning("checkpoint not deleted", stream=name, reason=str(error))
        self._remove(name)
        logs.info("stream evicted", stream=name, reason="long silent, and it had learned nothing")

    def _remove(self, name: str) -> bool:
        if stream := self.streams.pop(name, None):
            self.checkpoints.abandon(stream)
            self.tunings.abandon(stream)
            self._changed.pop(stream, None)
        return stream is not None

    def _on_change(self, stream: Stream) -> None:
        self._changed[stream] = None
        self.checkpoints.changed(stream)


def unknown_stream(name: str) -> Refusal:
    return Refusal(
        "unknown_stream", f"there is no stream called {name!r}; `streamda status` lists them"
    )
