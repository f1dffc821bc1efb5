"""Rows that wait to be learned: bounded in memory, and shared fairly between streams."""

import heapq
from collections import OrderedDict, deque
from math import inf
from time import monotonic

from msgspec import Struct

from streamda.arrays import Matrix
from streamda.daemon.counters import RECEIVED, SKIPPED, Counts
from streamda.daemon.link import Batch, Labels, Receipts, Refs
from streamda.daemon.registry import Source
from streamda.wire.messages import Label

TURN_ROWS = 256  # what a stream hands over before the next one has its turn
HAND_OVER_ROWS = 512  # These keep the learner for some tens of milliseconds, and cannot be shed.
# A batch costs both processes as much as several rows do. So rows wait until their streams have
# this many on average, or for a time that grows with the number of streams.
GATHERED_ROWS, LEAST_WAIT_SECONDS, WAIT_SECONDS_A_STREAM = 16, 0.05, 0.0005
ROW_OVERHEAD_BYTES = 1024  # covers a row's bookkeeping, and keeps narrow rows from queueing long
SPARED_BYTES = 128 << 20  # of labelled rows that overload has spared; then no more are accepted


class Turn(Struct, gc=False):
    """Rows of one stream that go to the learner together.

    The rows are copies. A view would hold on to ZeroMQ's receive buffer, which may be far larger.
    """

    arrival: int  # the number of its first message
    first: int  # the number of its first row in the stream
    size: int
    rows: list[bytes]
    labels: Labels
    refs: Refs  # Without them, the rows' numbers follow from that of the first.


class Queue:
    """One stream's waiting rows, and what goes to the learner with them."""

    def __init__(self, name: str, source: Source, counts: Counts, receipts: Receipts) -> None:
        self.name, self.source, self.counts, self.receipts = name, source, counts, receipts
        self.answers: dict[Label, int] = {}  # by class, since the last batch
        self.stand_in = False
        self.spared: deque[Turn] = deque()  # the labelled rows of turns that were shed
        self.turns: deque[Turn] = deque()
        self.bytes = 0  # of `turns`


class Backlog:
    """The streams' queues, which take turns at the learner.

    When memory is full, the largest queue loses its oldest rows without labels, so a stream that
    sends less than its share loses none.
    """

    def __init__(self, megabytes: float) -> None:
        self.rows = self.arrivals = self._bytes = self._spared_bytes = 0
        self._capacity = megabytes * 1e6
        # The queues that hold rows, in the order of their turns, and since when each has waited.
        self._line: OrderedDict[Queue, float] = OrderedDict()

    @property
    def takes_labels(self) -> bool:
        return self._spared_bytes < SPARED_BYTES

    def add(self, queue: Queue, rows: Matrix, labels: Labels, refs: Refs = None) -> None:
        """Queue at least one row of float32, and count the rows as received."""
        if (size := len(rows)) > TURN_ROWS:
            for start in range(0, size, TURN_ROWS):
                part = slice(start, start + TURN_ROWS)
                self.add(queue, rows[part], labels and labels[part], refs and refs[part])
            return
        self.arrivals += 1
        first = int(queue.counts[RECEIVED])
        queue.counts[RECEIVED] = first + size
        if refs:
            refs = [n if ref in (None, "") else str(ref) for n, ref in enumerate(refs, first)]
        _append(queue.turns, self.arrivals, first, size, rows.tobytes(), labels, refs)
        if queue not in self._line:
            self._line[queue] = monotonic()
        self._account(queue, size, is_spared=False)
        if self._bytes > self._capacity:
            self._shed()

    def seconds_until_due(self) -> float:
        """Return how much longer rows should gather before the next hand-over."""
        streams, since = len(self._line), next(iter(self._line.values()), inf)
        if self.rows >= max(HAND_OVER_ROWS, GATHERED_ROWS * streams):
            return 0
        if self._bytes > self._capacity / 2:
            return 0
        return since + max(LEAST_WAIT_SECONDS, WAIT_SECONDS_A_STREAM * streams) - monotonic()

    def take(self, urgent: Queue | None = None) -> list[Batch]:
        """Take a hand-over: a turn of the urgent queue, and of those at the front of the line."""
        if urgent is not None and urgent in self._line:
            self._line.move_to_end(urgent, last=False)
        batches, streams, before = list[Batch](), len(self._line), self.rows
        while len(batches) < streams and before - self.rows < HAND_OVER_ROWS:
            batches.append(self._next_batch(next(iter(self._line))))
        return batches

    def skip(self, queue: Queue) -> list[Batch]:
        """Give up all rows of a queue, and return the batches that hold labels."""
        batches, before = [], self.rows
        while queue in self._line:
            batches.append(self._next_batch(queue))
        queue.counts[SKIPPED] += before - self.rows
        return [batch for batch in batches if batch.labels]

    def holds(self, arrivals: int, queue: Queue | None) -> bool:
        """Whether any of the first `arrivals` messages still waits, in one queue or in any."""
        queues = self._line if queue is None else [queue] if queue in self._line else []
        return any((each.spared or each.turns)[0].arrival <= arrivals for each in queues)

    def _next_batch(self, queue: Queue) -> Batch:
        is_spared = bool(queue.spared)
        turn = (queue.spared or queue.turns).popleft()
        self._account(queue, -turn.size, is_spared)
        del self._line[queue]
        if queue.spared or queue.turns:
            self._line[queue] = monotonic()
        answers, queue.answers = queue.answers, {}
        rows = b"".join(turn.rows)
        origin = queue.source.fingerprint, turn.first, answers, queue.stand_in
        return Batch(queue.name, rows, turn.labels, queue.receipts, turn.refs, *origin)

    def _shed(self) -> None:
        # Of equally large queues, the one furthest from its turn loses first. Freeing an eighth of
        # the memory at once spreads the cost of this ranking over many messages.
        largest = [(-queue.bytes, -place, queue) for place, queue in enumerate(self._line)]
        heapq.heapify(largest)
        while self._bytes > self._capacity * 7 / 8:
            _, place, queue = largest[0]
            if self._bytes <= TURN_ROWS * _row_bytes(queue):
                return  # However small the memory is, one turn may wait.
            turn = queue.turns.popleft()
            spared = _spare_labelled(turn, queue.spared)
            self._account(queue, -turn.size, is_spared=False)
            self._account(queue, spared, is_spared=True)
            queue.counts[SKIPPED] += turn.size - spared
            if not (queue.spared or queue.turns):
                del self._line[queue]
            heapq.heapreplace(largest, (-queue.bytes, place, queue))

    def _account(self, queue: Queue, rows: int, is_spared: bool) -> None:
        self.rows += rows
        size = rows * _row_bytes(queue)
        if is_spared:
            self._spared_bytes += size
        else:
            self._bytes += size
            queue.bytes += size


def _row_bytes(queue: Queue) -> int:
    return 4 * queue.source.width + ROW_OVERHEAD_BYTES


def _append(
    turns: deque[Turn], arrival: int, first: int, size: int, rows: bytes, labels: Labels, refs: Refs
) -> None:
    """Add rows to the last turn, or begin a new turn if they do not fit."""
    if not turns or (turn := turns[-1]).size + size > TURN_ROWS:
        turns.append(Turn(arrival, first, size, [rows], labels, refs))
        return
    if labels or turn.labels:
        turn.labels = [*(turn.labels or [None] * turn.size), *(labels or [None] * size)]
    if refs or turn.refs:
        turn.refs = [
            *(turn.refs or range(turn.first, first)),
            *(refs or range(first, first + size)),
        ]
    turn.rows.append(rows)
    turn.size += size


def _spare_labelled(turn: Turn, spared: deque[Turn]) -> int:
    """Move a turn's labelled rows to `spared`, and return how many they are."""
    if not turn.labels:
        return 0
    rows, refs = b"".join(turn.rows), turn.refs or range(turn.first, turn.first + turn.size)
    step, places = len(rows) // turn.size, [n for n, label in enumerate(turn.labels) if label]
    for n in places:
        row = rows[n * step : (n + 1) * step]
        _append(spared, turn.arrival, turn.first + n, 1, row, [turn.labels[n]], [refs[n]])
    return len(places)
