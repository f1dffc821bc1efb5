"""The server's streams: which there are, and what becomes of the rows that they are sent."""

import pickle
import time

import numpy as np

from streamda.daemon.counters import ALL_ANSWERED, ANSWERED, LAST_SEEN, RECEIVED, UNKNOWN, Counters
from streamda.daemon.link import Link, Notice, Open, Receipts, Restored, Update
from streamda.daemon.registry import Registry, Source
from streamda.daemon.server.backlog import Backlog
from streamda.daemon.server.stream import Stream, answer, checked_labels, checked_rows
from streamda.daemon.settings import Settings
from streamda.wire.keys import Key
from streamda.wire.messages import Refusal, Request, Rows, ok, unknown_stream
from streamda.wire.ops import OPS

# A search that finds no stream to evict is not repeated at once, so a flood of names costs little.
SEARCH_PAUSE_SECONDS = 0.25


class Fleet:
    """The streams by name. A request is checked before it changes anything."""

    def __init__(
        self, settings: Settings, counters: Counters, link: Link, registry: Registry
    ) -> None:
        self.registry, self._stale_after = registry, settings.stale_after
        self._counters, self._link = counters, link
        self._free_slots = list(reversed(range(settings.max_streams)))
        self._next_search = 0.0
        self.backlog = Backlog(settings.queue_memory)
        self.streams: dict[str | None, Stream] = {}
        self.labelled: set[str] = set()  # the streams whose rows have brought labels

    def restore(self, restored: Restored) -> None:
        """Add a stream from the state folder. They come in the order of their slots."""
        self._add(restored.opened, restored.receipts)
        self._free_slots.pop()
        if restored.update is not None:
            self.apply(restored.update)

    def accept(self, request: Request, sent: Rows, key: Key | None) -> tuple[bytes, bytes]:
        """Take the rows of a predict or learn request. Return its reply's header and payload."""
        stream = self.streams.get(request.stream)
        source = self._source(request, stream)
        if request.fingerprint is not None:
            return self._answer_as_before(request, sent, source, stream)
        rows = checked_rows(request, sent, source)
        told = checked_labels(request.labels, source, key) if request.labels else None
        if told and not self.backlog.takes_labels:
            raise Refusal("busy", "too many labelled rows wait to be learned; send fewer labels")
        stream = stream or self._open(request, source)
        counts = stream.counts
        counts[LAST_SEEN] = time.time()

        if request.op == "predict":
            in_parts = request.part or request.more
            predictor = stream.predictor_of_part(request) if in_parts else stream.predictor
            labels, header, payload = answer(request, rows, source, predictor)
        else:
            labels, header, payload = [], ok(request.id), b""

        if len(rows) and (request.learn or told) and not stream.is_retry(request):
            stream.stand_in = request.stand_in
            if (request.first_row or 0) > counts[RECEIVED] and not stream.count_lost:
                stream.count_lost = True
                self._link.send(Notice("count lost", stream.name))  # ahead of these rows
            counts[ANSWERED] += len(labels)
            if source.is_open:
                counts[UNKNOWN] += labels.count(source.classes[-1])
            self._counters.daemon[ALL_ANSWERED] += len(labels)
            for label in labels:
                stream.answers[label] = stream.answers.get(label, 0) + 1
            self.backlog.add(stream, rows, told, request.refs)
            if told:
                self.labelled.add(stream.name)
        return header, payload

    def _answer_as_before(
        self, request: Request, sent: Rows, present: Source, stream: Stream | None
    ) -> tuple[bytes, bytes]:
        """Answer a camera that is still fetching a new backbone. Nothing is learned or counted."""
        source = self.registry.holding(request.fingerprint)
        if source.name != present.name:
            raise Refusal("wrong_source", "that model belongs to another source than this stream")
        predictor = (stream.earlier if stream else {}).get(source.fingerprint, source.predictor)
        return answer(request, checked_rows(request, sent, source), source, predictor)[1:]

    def admit(self, request: Request, sent: Rows) -> Rows:
        """Check a command's rows, which are not traffic, and open its stream."""
        stream, op = self.streams.get(request.stream), OPS[request.op]
        if stream is None and not op.opens_stream:
            raise unknown_stream(str(request.stream))
        if op.payload == "checkpoint":
            source = self.registry.holding(request.fingerprint)
        else:
            source = self._source(request, stream)
        if op.payload == "rows":
            sent = checked_rows(request, sent, source)
            request.fingerprint = source.fingerprint  # A rollout may overtake the command.
        if stream is None:
            self._open(request, source)
        return sent

    def confine(self, request: Request, source: str) -> None:
        """Hold a request to the one source that its key reaches, which a new stream then joins."""
        stream = self.streams.get(request.stream)
        if request.source not in (None, source) or (stream and stream.source.name != source):
            raise Refusal("forbidden", f"this key reaches only streams of the source {source!r}")
        request.source = source

    def visible(self, key: Key | None) -> list[str]:
        """Return the names of the streams that this key reaches."""
        return [
            stream.name
            for stream in self.streams.values()
            if key is None
            or (key.reaches(stream.name) and key.source in (None, stream.source.name))
        ]

    def follow(self, registry: Registry) -> None:
        """Take the learner's new registry, in which classes may have other names."""
        self.registry = registry
        for stream in self.streams.values():
            stream.source = registry.sources.get(stream.source.fingerprint, stream.source)

    def apply(self, update: Update) -> None:
        """Serve a stream with its new model."""
        if (stream := self.streams.get(update.name)) is None:
            return
        if (source := self.registry.sources[update.source]) is not stream.source:
            if not source.kind.matches(stream.source.kind):
                self.give_up_rows(stream)
                stream.earlier = {stream.source.fingerprint: stream.predictor}
            stream.source, stream.pinned = source, None
        stream.predictor, stream.disposable = pickle.loads(update.predictor), update.disposable

    def give_up_rows(self, stream: Stream) -> None:
        """Skip the stream's waiting rows. The labels among them still reach its record."""
        for batch in self.backlog.skip(stream):
            self._link.send(batch)

    def remove(self, stream: Stream, *, evicted: bool = False) -> None:
        """Drop a stream with its waiting rows. The learner is told only of an eviction."""
        if self.streams.get(stream.name) is stream:
            self.backlog.skip(stream)
            del self.streams[stream.name]
            self.labelled.discard(stream.name)
            self._free_slots.append(stream.slot)
            if evicted:
                self._link.send(Notice("evicted", stream.name))

    def is_unused(self, stream: Stream) -> bool:
        """Whether nothing would be lost with this stream."""
        has_rows = self.backlog.holds(self.backlog.arrivals, stream)
        return stream.disposable and not (
            stream.commands or has_rows or stream.name in self.labelled
        )

    def _source(self, request: Request, stream: Stream | None) -> Source:
        if stream is None:
            return self.registry.for_new_stream(request)
        if request.source not in (None, stream.source.name):
            raise Refusal(
                "wrong_source",
                f"this stream belongs to the source {stream.source.name!r}, not "
                f"{request.source!r}; send these rows under another stream's name",
            )
        return stream.source

    def _open(self, request: Request, source: Source) -> Stream:
        if not self._free_slots:
            self._make_room()
        opened = Open(str(request.stream), source.fingerprint, self._free_slots.pop())
        stream = self._add(opened, {})
        np.asarray(stream.counts)[:] = 0
        stream.counts[LAST_SEEN] = time.time()
        self._link.send(opened)
        return stream

    def _add(self, opened: Open, receipts: Receipts) -> Stream:
        source, counts = self.registry.sources[opened.source], self._counters.stream(opened.slot)
        self.streams[opened.name] = Stream(opened.name, source, opened.slot, counts, receipts)
        return self.streams[opened.name]

    def _make_room(self) -> None:
        """Evict the stream that has been silent for longest, among the stale and unused ones."""
        if time.monotonic() >= self._next_search:
            stale = [each for each in self.streams.values() if each.silence > self._stale_after]
            for stream in sorted(stale, key=lambda each: each.counts[LAST_SEEN]):
                if self.is_unused(stream):
                    self.remove(stream, evicted=True)
                    return
            self._next_search = time.monotonic() + SEARCH_PAUSE_SECONDS
        raise Refusal(
            "too_many_streams",
            f"this daemon holds {len(self.streams):,} streams, which is its limit; "
            "retire some with `streamda stream forget`, or raise --max-streams",
        )
