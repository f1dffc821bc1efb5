"""The server's streams: which there are, and where their rows are on the way to the learner."""

import time
from collections import deque
from math import inf
from operator import attrgetter

import numpy as np

from streamda.daemon.counters import ALL_ANSWERED, ANSWERED, LAST_SEEN, RECEIVED, UNKNOWN, Counters
from streamda.daemon.link import HandOver, Labels, Link, Notice, Open, Receipts, Restored, Update
from streamda.daemon.registry import Registry, Source
from streamda.daemon.server.backlog import Backlog
from streamda.daemon.server.stream import Stream, answer, checked_labels, checked_rows
from streamda.daemon.settings import Settings
from streamda.wire.keys import Key
from streamda.wire.messages import Refusal, Request, Rows, ok, unknown_stream
from streamda.wire.ops import OPS

SEARCH_EVERY_SECONDS = 0.25  # for streams to evict, so that a flood of new names costs little


class Fleet:
    """Every check comes before the first change, so a refused request leaves no trace."""

    def __init__(
        self, settings: Settings, counters: Counters, link: Link, registry: Registry
    ) -> None:
        self.registry, self._settings = registry, settings
        self._counters, self._link = counters, link
        self._free_slots = list(reversed(range(settings.max_streams)))
        self._evictable: list[Stream] = []  # the longest silent is last
        self._next_search = 0.0
        self.backlog = Backlog[Stream](settings.queue_memory)
        # The hand-overs that the learner holds, each with its streams' earliest arrivals.
        self.learning: deque[dict[Stream, int]] = deque()
        self.streams: dict[str, Stream] = {}
        self.recorded = self.saved = 0  # as a stream's, for labels in any stream

    def restore(self, restored: Restored) -> None:
        """They come in the order of their slots."""
        self._free_slots.pop()
        self._add(restored.opened, restored.receipts)
        if restored.update is not None:
            self.apply(restored.update)

    def accept(self, request: Request, sent: Rows, key: Key | None) -> tuple[bytes, bytes]:
        """Take the rows of a predict or learn request. Returns its reply's header and payload."""
        assert request.stream is not None
        stream = self.streams.get(request.stream)
        source = self._source(request, stream)
        if request.fingerprint is not None:
            return self._answer_as_before(request, sent, source, stream)
        rows = checked_rows(request, sent, source)
        told: Labels = None
        if request.labels is not None:
            given = checked_labels(request.labels, source)
            told = [None if x is None else (x, key.name if key else None) for x in given]
            told = told if any(told) else None
            if told and not self.backlog.takes_labels:
                raise Refusal(
                    "busy", "too many labelled rows wait to be learned; send fewer labels"
                )
        stream = stream or self._open(request.stream, source)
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
                stream.recorded = self.recorded = self.backlog.arrivals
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
        assert request.stream is not None
        stream = self.streams.get(request.stream)
        if stream is None and not OPS[request.op].opens_stream:
            raise unknown_stream(request.stream)
        if OPS[request.op].payload == "checkpoint":
            source = self.registry.holding(request.fingerprint)
        elif request.op == "report":
            source = self._source(request, stream)
        else:
            sent = checked_rows(request, sent, source := self._source(request, stream))
            request.fingerprint = source.fingerprint  # A rollout may overtake the command.
        if stream is None:
            self._open(request.stream, source)
        return sent

    def confine(self, request: Request, source: str) -> None:
        """For a key that reaches one source only, which its new streams then belong to."""
        stream = self.streams.get(request.stream or "")
        if request.source not in (None, source) or (stream and stream.source.name != source):
            raise Refusal("forbidden", f"this key reaches only streams of the source {source!r}")
        request.source = source

    def visible(self, key: Key | None) -> list[str]:
        return [
            name
            for name, stream in self.streams.items()
            if key is None or (key.reaches(name) and key.source in (None, stream.source.name))
        ]

    def hand_over(self) -> HandOver:
        """Rows for the learner. They count as `learning` until the caller pops them from there."""
        turns = self.backlog.take()
        self.learning.append({stream: turn.arrival for stream, turn in turns.items()})
        batches = [stream.batch(turn, stream.answers) for stream, turn in turns.items()]
        for stream in turns:
            stream.answers = {}
        return batches

    def has_unlearned_rows(self, arrivals: int, stream: Stream | None) -> bool:
        """Of the first `arrivals` messages, in one stream or in any."""
        for held in self.learning:
            if (min(held.values()) if stream is None else held.get(stream, inf)) <= arrivals:
                return True
        return self.backlog.holds(arrivals, stream)

    def follow(self, registry: Registry) -> None:
        """Take the learner's new registry, in which classes may have other names."""
        self.registry = registry
        for stream in self.streams.values():
            stream.source = registry.sources.get(stream.source.fingerprint, stream.source)

    def apply(self, update: Update) -> None:
        if stream := self.streams.get(update.name):
            source = self.registry.sources[update.source]
            if not source.kind.matches(stream.source.kind):
                self.give_up_rows(stream)
                stream.earlier = {stream.source.fingerprint: stream.predictor}
            stream.apply(update, source)

    def give_up_rows(self, stream: Stream) -> None:
        """Skip the stream's waiting rows. The labels among them still reach its record."""
        for turn in self.backlog.skip(stream):
            self._link.send(stream.batch(turn, answers={}))

    def remove(self, stream: Stream) -> None:
        if self.streams.get(stream.name) is stream:
            self.backlog.skip(stream)
            del self.streams[stream.name]
            self._free_slots.append(stream.slot)

    def evict_if_unused(self, stream: Stream) -> None:
        """After the command that opened it was refused."""
        if stream.disposable and not stream.commands and not stream.counts[RECEIVED]:
            self._evict(stream)

    def _evict(self, stream: Stream) -> None:
        if self.streams.get(stream.name) is stream:
            self.remove(stream)
            self._link.send(Notice("evicted", stream.name))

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

    def _open(self, name: str, source: Source) -> Stream:
        if not self._free_slots:
            self._make_room()
        opened = Open(name, source.fingerprint, self._free_slots.pop())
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
        if not self._evictable and time.monotonic() >= self._next_search:
            self._next_search = time.monotonic() + SEARCH_EVERY_SECONDS
            found = filter(self._is_evictable, self.streams.values())
            self._evictable = sorted(found, key=attrgetter("silence"))
        while self._evictable:
            if self._is_evictable(stream := self._evictable.pop()):
                self._evict(stream)
                return
        raise Refusal(
            "too_many_streams",
            f"this daemon holds {len(self.streams):,} streams, which is its limit; "
            "retire some with `streamda stream forget`, or raise --max-streams",
        )

    def _is_evictable(self, stream: Stream) -> bool:
        return (
            stream.disposable
            and not stream.commands
            and stream.silence > self._settings.stale_after
            and not self.has_unlearned_rows(self.backlog.arrivals, stream)
            and self.streams.get(stream.name) is stream
        )
