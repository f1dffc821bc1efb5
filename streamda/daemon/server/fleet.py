"""The server's view of the streams: it answers their rows, and queues them for the learner."""

import time
from math import isfinite
from typing import Any

import numpy as np

from streamda.arrays import Matrix
from streamda.daemon.counters import (
    ALL_ANSWERED,
    ANSWERED,
    LAST_SEEN,
    RECEIVED,
    UNKNOWN,
    Counts,
    Tally,
)
from streamda.daemon.link import Link, Open, Parcel, Ready, Receipts, Update
from streamda.daemon.server.backlog import Backlog, Queue
from streamda.daemon.settings import Settings
from streamda.inputs import BadRows, as_rows
from streamda.model.predictor import Predictor
from streamda.model.source import SourceModel
from streamda.wire.messages import Refusal, Request, Rows

MAX_CLIENTS = 32  # whose retries a stream recognises; the one longest unheard makes room


class Stream(Queue):
    """What the server holds of one stream."""

    def __init__(self, name: str, slot: int, counts: Counts, predictor: Predictor) -> None:
        super().__init__(counts)
        self.name, self.slot, self.predictor = name, slot, predictor
        self.receipts: Receipts = {}

    def apply(self, update: Update) -> None:
        self.predictor = update.predictor or self.predictor

    def is_retry(self, client: str, seq: int) -> bool:
        """Whether this request was accepted before. From now on, it was."""
        highest = self.receipts.pop(client, -1)
        self.receipts[client] = max(highest, seq)
        if len(self.receipts) > MAX_CLIENTS:
            del self.receipts[next(iter(self.receipts))]
        return seq <= highest


class Fleet:
    """Every check comes before the first change, so a refused request leaves no trace."""

    def __init__(
        self,
        model: SourceModel,
        settings: Settings,
        tally: Tally,
        link: Link,
        ready: Ready,
    ) -> None:
        self._model, self._tally, self._link = model, tally, link
        self._width, self._max_streams = model.width, settings.max_streams
        self._outputs, self._known_labels = ready.classes, {*ready.classes, None}
        self._unknown = len(model.classes)  # only an open stream has this output
        self._first_predictor = ready.first_predictor
        self._free_slots = list(reversed(range(len(ready.streams), settings.max_streams)))
        self._batch: list[Stream] = []
        self.backlog = Backlog[Stream](settings.queue_memory, model.width)
        self.streams: dict[str, Stream] = {}
        for each in ready.streams:
            stream = self._add(each.name, each.slot)
            stream.apply(each.update)
            stream.receipts = each.receipts

    def accept(self, request: Request, sent: Rows) -> dict[str, Any]:
        """Take the rows of a predict or learn request, and return the fields of its reply."""
        assert request.stream is not None
        rows = self._checked(request, sent)
        stream = self.streams.get(request.stream) or self._open(request.stream)
        counts, size = stream.counts, len(rows)
        counts[LAST_SEEN] = time.time()

        reply: dict[str, Any] = {}
        outputs: list[int] = []
        if request.op == "predict":
            outputs, confidence = stream.predictor.classify(rows)
            reply = {
                "labels": [self._outputs[output] for output in outputs],
                "confidence": confidence,
                "model": stream.predictor.version,
            }

        numbered = request.client is not None and request.seq is not None
        if size and not (numbered and stream.is_retry(str(request.client), request.seq or 0)):
            counts[RECEIVED] += size
            counts[ANSWERED] += len(outputs)
            counts[UNKNOWN] += outputs.count(self._unknown)
            self._tally.daemon[ALL_ANSWERED] += len(outputs)
            self.backlog.add(stream, rows, request.labels)
        return reply

    def next_batch(self) -> list[Parcel]:
        """Rows for the learner, which must answer with `learned` before it is given more."""
        parcels = []
        for stream, rows, labels in self.backlog.take():
            self._batch.append(stream)
            parcels.append(Parcel(stream.name, rows, labels, stream.receipts))
        return parcels

    def learned(self, updates: list[Update]) -> None:
        for stream, update in zip(self._batch, updates, strict=True):
            stream.apply(update)
            stream.taken = 0
        self._batch = []

    def forget(self, stream: Stream) -> None:
        if self.streams.get(stream.name) is stream:
            self.backlog.skip(stream)
            del self.streams[stream.name]
            self._free_slots.append(stream.slot)

    def _checked(self, request: Request, sent: Rows) -> Matrix:
        named, expected = request.extractor, self._model.extractor
        if named is not None and expected is not None and named != expected:
            raise Refusal(
                "wrong_extractor",
                f"these rows come from {named!r:.80}, but the model was fitted on rows from "
                f"{expected!r}; send them to a daemon whose model was fitted on that extractor",
            )
        # The usual rows pass with one call: a NaN or an infinity would show in their squares' sum.
        usual = request.dtype == "float32" and sent.shape[1] == self._width
        try:
            rows = sent if usual and isfinite(np.vdot(sent, sent)) else as_rows(sent, self._width)
        except BadRows as error:
            raise Refusal(error.code, str(error)) from None
        if request.labels and not self._known_labels.issuperset(request.labels):
            label = next(each for each in request.labels if each not in self._known_labels)
            raise Refusal(
                "bad_labels",
                f"the model has no class {label!r:.80}; its classes are "
                f"{self._outputs!r:.400}, and null marks a row without a label",
            )
        return rows

    def _open(self, name: str) -> Stream:
        if not self._free_slots:
            raise Refusal(
                "too_many_streams",
                f"this daemon holds {self._max_streams:,} streams, which is its limit; "
                "retire one with `streamda stream forget`, or raise --max-streams",
            )
        stream = self._add(name, self._free_slots.pop())
        np.asarray(stream.counts)[:] = 0
        stream.counts[LAST_SEEN] = time.time()
        self._link.send(Open(name, stream.slot))
        return stream

    def _add(self, name: str, slot: int) -> Stream:
        self.streams[name] = Stream(name, slot, self._tally.stream(slot), self._first_predictor)
        return self.streams[name]
