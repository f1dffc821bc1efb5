"""The server's side of one stream: it checks its rows, and answers them."""

import pickle
import time
from math import isfinite

import numpy as np

from streamda.arrays import Matrix
from streamda.daemon.counters import LAST_SEEN, Counts
from streamda.daemon.link import Batch, Receipts, Update
from streamda.daemon.registry import Source
from streamda.daemon.server.backlog import ROW_OVERHEAD_BYTES, Chunk, Queue
from streamda.inputs import BadRows, NamedTable, as_rows
from streamda.model.predictor import Predictor
from streamda.wire.messages import NO_ROWS, Label, Refusal, Request, Rows, SentLabel, ok

MAX_CLIENTS = 32  # whose retries a stream recognises; the one longest unheard makes room


class Stream(Queue):
    def __init__(
        self, name: str, source: Source, slot: int, counts: Counts, receipts: Receipts
    ) -> None:
        super().__init__(counts, source.width)
        self.name, self.source, self.slot, self.receipts = name, source, slot, receipts
        self.predictor, self.disposable = source.predictor, True
        # What served it before its extractor last changed, by the source model's fingerprint.
        self.earlier: dict[str, Predictor] = {}
        self._pinned: Predictor | None = None  # for the remaining parts of one request
        self.commands = 0  # that are not answered yet, and may be about to make it worth keeping
        self.answers: dict[Label, int] = {}  # by class, since the last hand-over
        self.stand_in = self.count_lost = False
        # The arrivals of the last message with labels, and of the last whose labels are on disk.
        self.recorded = self.saved = 0

    @property
    def silence(self) -> float:
        return time.time() - self.counts[LAST_SEEN]

    def apply(self, update: Update, source: Source) -> None:
        """A source of another width only once no rows are queued."""
        if source.fingerprint != self.source.fingerprint:
            self._pinned = None
        self.source, self.row_bytes = source, 4 * source.width + ROW_OVERHEAD_BYTES
        self.predictor, self.disposable = pickle.loads(update.predictor), update.disposable

    def predictor_of_part(self, request: Request) -> Predictor:
        """One version answers all parts of a request, though the first may be learned meanwhile."""
        predictor = (request.part and self._pinned) or self.predictor
        self._pinned = predictor if request.more else None
        return predictor

    def batch(self, turn: Chunk, answers: dict[Label, int]) -> Batch:
        origin = self.source.fingerprint, turn.first, answers, self.stand_in
        return Batch(self.name, turn.rows, turn.labels, self.receipts, turn.refs, *origin)

    def is_retry(self, request: Request) -> bool:
        """Whether this request was accepted before. From now on, it was."""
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
    """The labels of these rows, and the header and the payload of the reply that gives them."""
    classes, version = source.classes, predictor.version
    if len(rows) == 1 and source.merging is None:
        output, probability, odds = predictor.classify_row(rows[0])
        labels, confidence = [classes[output]], [probability]
        table = np.multiply(odds, probability) if request.probabilities else NO_ROWS
    else:
        table = predictor.probabilities(rows)
        if source.merging is not None:
            table = np.minimum(table @ source.merging, 1)
        labels, confidence = [classes[x] for x in table.argmax(1).tolist()], table.max(1).tolist()
    if not request.probabilities:
        return labels, ok(request.id, labels=labels, confidence=confidence, model=version), b""
    header = ok(request.id, labels=labels, confidence=confidence, model=version, classes=classes)
    return labels, header, table.astype("<f4", copy=False).tobytes()


def checked_rows(request: Request, sent: Rows, source: Source) -> Matrix:
    """A request's rows as float32, or a Refusal if they do not suit this source model."""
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
    try:
        table = NamedTable(sent, request.columns) if request.columns else sent
        return as_rows(table, source.width, source.columns)
    except BadRows as error:
        raise Refusal(error.code, str(error)) from None


def checked_labels(labels: list[SentLabel], source: Source) -> list[Label | None]:
    try:
        return [source.meant[label] for label in labels]
    except KeyError as error:
        raise Refusal(
            "bad_labels",
            f"the model has no class {error.args[0]!r:.80}; its classes are "
            f"{source.class_list.names!r:.400}, and null marks a row without a label",
        ) from None
