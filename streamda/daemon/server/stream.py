"""The server's side of one stream: it checks the stream's rows, and answers them."""

import time
from math import isfinite

import numpy as np

from streamda.arrays import Matrix
from streamda.daemon.counters import LAST_SEEN, Counts
from streamda.daemon.link import Labels, Receipts
from streamda.daemon.registry import Source
from streamda.daemon.server.backlog import Queue
from streamda.inputs import Label, NamedTable, as_rows
from streamda.model.predictor import Predictor
from streamda.wire import messages
from streamda.wire.keys import Key
from streamda.wire.messages import NO_ROWS, VERSION, Answers, Refusal, Request, Rows, encode

MAX_CLIENTS = 32  # A stream recognises retries from this many of its latest clients.


class Stream(Queue):
    """A stream's waiting rows, with the model that answers them."""

    def __init__(
        self, name: str, source: Source, slot: int, counts: Counts, receipts: Receipts
    ) -> None:
        super().__init__(name, source, counts, receipts)
        self.slot, self.predictor, self.disposable = slot, source.predictor, True
        # What served it before its extractor last changed, by the source model's fingerprint.
        self.earlier: dict[str, Predictor] = {}
        self.pinned: Predictor | None = None  # for the remaining parts of one request
        self.commands = 0  # A stream with unanswered commands is never evicted.
        self.count_lost = False

    @property
    def silence(self) -> float:
        return time.time() - self.counts[LAST_SEEN]

    def predictor_of_part(self, request: Request) -> Predictor:
        """Return the model that answered a request's first part, so one version answers all."""
        predictor = (request.part and self.pinned) or self.predictor
        self.pinned = predictor if request.more else None
        return predictor

    def is_retry(self, request: Request) -> bool:
        """Return whether this request was accepted before, and remember it as accepted."""
        if request.client is None or request.seq is None:
            return False
        highest = self.receipts.pop(client := str(request.client), -1)
        self.receipts[client] = highest if highest > request.seq else request.seq
        if len(self.receipts) > MAX_CLIENTS:
            del self.receipts[next(iter(self.receipts))]
        return request.seq <= highest


def answer(
    request: Request, rows: Matrix, source: Source, predictor: Predictor
) -> tuple[list[Label], bytes, bytes]:
    """Return the labels of these rows, and the header and the payload of their reply."""
    classes = source.classes
    if len(rows) == 1 and source.merging is None:
        output, probability, odds = predictor.classify_row(rows[0])
        labels, confidence = [classes[output]], [probability]
        table = np.multiply(odds, probability) if request.probabilities else NO_ROWS
    else:
        table = predictor.probabilities(rows)
        if source.merging is not None:
            table = np.minimum(table @ source.merging, 1)
        labels, confidence = [classes[x] for x in table.argmax(1).tolist()], table.max(1).tolist()
    header = Answers(VERSION, True, labels, confidence, predictor.version, None, request.id)
    if not request.probabilities:
        return labels, encode(header), b""
    header.classes = classes
    return labels, encode(header), table.astype("<f4", copy=False).tobytes()


def checked_rows(request: Request, sent: Rows, source: Source) -> Matrix:
    """Return a request's rows as float32, or raise if they do not suit this source model."""
    named, expected = request.extractor, source.extractor
    if named is None and source.has_backbone:  # Its earlier backbones had the same width.
        raise Refusal(
            "wrong_extractor",
            "these rows name no extractor, but the model has its own backbone; embed the pictures "
            f"with that backbone, and send {expected!r} as `extractor`",
        )
    if named is not None and expected is not None and named != expected:
        raise Refusal(
            "wrong_extractor",
            f"these rows come from {named!r:.80}, but the model was fitted on rows from "
            f"{expected!r}; send them to a daemon whose model was fitted on that extractor",
        )
    # The usual rows pass with one call: a NaN or an infinity would show in their squares' sum.
    usual = request.dtype == "float32" and sent.shape[1] == source.width
    if usual and not request.columns and isfinite(np.vdot(sent, sent)):
        return sent
    table = NamedTable(sent, request.columns) if request.columns else sent
    return as_rows(table, source.width, source.columns)


def checked_labels(labels: list[messages.SentLabel], source: Source, key: Key | None) -> Labels:
    """Return the class that each label means, with its sender's name, or None if there is none."""
    try:
        classes = [source.meant[label] for label in labels]
    except KeyError as error:
        raise Refusal(
            "bad_labels",
            f"the model has no class {error.args[0]!r:.80}; its classes are "
            f"{source.class_list.names!r:.400}, and null marks a row without a label",
        ) from None
    told = [None if each is None else (each, key.name if key else None) for each in classes]
    return told if any(told) else None
