"""Rows that wait to be learned: bounded in memory, and shared fairly between streams."""

import heapq
from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

from msgspec import Struct

from streamda.arrays import Matrix
from streamda.daemon.counters import RECEIVED, SKIPPED, Counts
from streamda.daemon.link import Labels, Refs

TURN_ROWS = 256  # what a stream hands over before the next one has its turn
HAND_OVER_ROWS = 512  # these keep the learner for some tens of milliseconds, and cannot be shed
# Charged to each row on top of its values. It covers a single-row message's bookkeeping, and keeps
# narrow rows from queueing for minutes.
ROW_OVERHEAD_BYTES = 1024
SPARED_BYTES = 128 << 20  # of labelled rows that overload has spared; then no more are accepted


class Chunk(Struct, gc=False):
    """A part of one message, or a whole turn joined from such parts.

    The rows are bytes of their own. A view would hold on to ZeroMQ's receive buffer, which may be
    far larger, and arrays take several times as long to join and to pickle.
    """

    arrival: int  # the number of its first message
    first: int  # the number of the first row in its stream
    size: int
    rows: bytes
    labels: Labels
    refs: Refs


class Queue:
    """One stream's waiting rows. Only the backlog changes it."""

    def __init__(self, counts: Counts, width: int) -> None:
        self.counts, self.row_bytes = counts, 4 * width + ROW_OVERHEAD_BYTES
        self.spared: deque[Chunk] = deque()  # labelled rows of chunks that were shed, one each
        self.chunks: deque[Chunk] = deque()
        self.rows = 0

    @property
    def front(self) -> deque[Chunk]:
        return self.spared or self.chunks

    @property
    def sheddable_bytes(self) -> int:
        return (self.rows - len(self.spared)) * self.row_bytes


Q = TypeVar("Q", bound=Queue)


class Backlog(Generic[Q]):
    """Streams take turns at the learner. When memory is full, the largest queue loses its oldest
    rows without labels, so a stream that sends less than its share loses none."""

    def __init__(self, megabytes: float) -> None:
        self.rows = self.arrivals = self._spared_rows = 0
        self._bytes, self._spared_bytes, self._capacity = 0, 0, megabytes * 1e6
        self._line: dict[Q, None] = {}  # the queues that hold rows, next turn first

    @property
    def takes_labels(self) -> bool:
        return self._spared_bytes < SPARED_BYTES

    def add(self, queue: Q, rows: Matrix, labels: Labels, refs: Refs = None) -> None:
        """`rows` are float32, and there is at least one. They are counted as received."""
        self.arrivals += 1
        size, first = len(rows), int(queue.counts[RECEIVED])
        if size <= TURN_ROWS:
            queue.chunks.append(Chunk(self.arrivals, first, size, rows.tobytes(), labels, refs))
        else:
            for start in range(0, size, TURN_ROWS):
                part = rows[turn := slice(start, start + TURN_ROWS)]
                content = part.tobytes(), labels and labels[turn], refs and refs[turn]
                queue.chunks.append(Chunk(self.arrivals, first + start, len(part), *content))
        queue.counts[RECEIVED] += size
        self._line[queue] = None
        self._account(queue, size)
        if self._bytes > self._capacity:
            self._shed()

    def take(self) -> dict[Q, Chunk]:
        """A turn each for the streams at the front of the line."""
        turns, before = dict[Q, Chunk](), self.rows
        while self._line and before - self.rows < HAND_OVER_ROWS:
            if (queue := next(iter(self._line))) in turns:
                break
            turns[queue] = self._turn(queue)
        return turns

    def skip(self, queue: Q | None = None) -> list[Chunk]:
        """Give up all that waits, in one queue or in every one. Returns the turns with labels."""
        labelled = []
        for each in list(self._line) if queue is None else [queue]:
            while each.rows:
                turn = self._turn(each)
                each.counts[SKIPPED] += turn.size
                labelled += [turn] if turn.labels else []
        return labelled

    def holds(self, arrivals: int, queue: Q | None = None) -> bool:
        """Whether any of the first `arrivals` messages still waits, in one queue or in any."""
        queues = self._line if queue is None else (queue,)
        return any(each.rows and each.front[0].arrival <= arrivals for each in queues)

    def _turn(self, queue: Q) -> Chunk:
        front, chunks, size = queue.front, [], 0
        while front and size + front[0].size <= TURN_ROWS:
            chunks.append(front.popleft())
            size += chunks[-1].size
        self._account(queue, -size, spared=front is queue.spared)
        del self._line[queue]
        if queue.rows:
            self._line[queue] = None
        labels, refs = None, None
        if any(chunk.labels for chunk in chunks):
            labels = [label for each in chunks for label in each.labels or [None] * each.size]
        # After a gap, the rows' numbers no longer follow from that of the first.
        if queue.counts[SKIPPED] or any(chunk.refs for chunk in chunks):
            refs = [ref for chunk in chunks for ref in _refs(chunk)]
        rows = b"".join([chunk.rows for chunk in chunks])
        return Chunk(chunks[0].arrival, chunks[0].first, size, rows, labels, refs)

    def _shed(self) -> None:
        # Of equally large queues, the one furthest from its turn loses first. Going below the
        # capacity, by about a row a queue, spreads the cost of this ranking over many messages.
        largest = [(-each.sheddable_bytes, -n, each) for n, each in enumerate(self._line)]
        heapq.heapify(largest)
        enough = self._capacity * (1 - min(max(len(largest) / self.rows, 1 / 64), 1 / 4))
        while self._bytes > enough and self.rows - self._spared_rows > TURN_ROWS:
            _, place, queue = largest[0]
            chunk = queue.chunks.popleft()
            self._account(queue, -(lost := chunk.size))
            if chunk.labels:
                queue.spared += (labelled := _labelled_rows(chunk))
                self._account(queue, len(labelled), spared=True)
                lost -= len(labelled)
            queue.counts[SKIPPED] += lost
            if not queue.rows:
                del self._line[queue]
            heapq.heapreplace(largest, (-queue.sheddable_bytes, place, queue))

    def _account(self, queue: Q, rows: int, *, spared: bool = False) -> None:
        queue.rows += rows
        self.rows += rows
        if spared:
            self._spared_rows += rows
            self._spared_bytes += rows * queue.row_bytes
        else:
            self._bytes += rows * queue.row_bytes


def _refs(chunk: Chunk) -> Iterable[str | int | None]:
    if not chunk.refs:
        return range(chunk.first, chunk.first + chunk.size)
    given = enumerate(chunk.refs, chunk.first)
    return [number if ref in (None, "") else str(ref) for number, ref in given]


def _labelled_rows(chunk: Chunk) -> list[Chunk]:
    step, found = len(chunk.rows) // chunk.size, []
    for at, label in enumerate(chunk.labels or ()):
        if label is not None:
            row, ref = chunk.rows[at * step : (at + 1) * step], chunk.refs and [chunk.refs[at]]
            found.append(Chunk(chunk.arrival, chunk.first + at, 1, row, [label], ref))
    return found
