"""Rows that wait to be learned: bounded in memory, and shared fairly between streams."""

import heapq
from collections import deque
from typing import Generic, TypeVar

from streamda.arrays import Matrix
from streamda.daemon.counters import SKIPPED, Counts
from streamda.daemon.link import Labels

TURN_ROWS = 256  # what a stream hands over before the next one has its turn
# A hand-over keeps the learner for some tens of milliseconds, which is how long a command may wait.
HAND_OVER_ROWS, HAND_OVER_STREAMS = 512, 64
# Charged to each row on top of its values. It covers a single-row message's bookkeeping, and keeps
# narrow rows from queueing for minutes.
ROW_OVERHEAD_BYTES = 1024

# At most a turn of one message: its arrival number, how many rows, the rows, and their labels.
# The rows are bytes of their own. A view would hold on to ZeroMQ's receive buffer, which may be far
# larger, and arrays take several times as long to join and to pickle.
Chunk = tuple[int, int, bytes, Labels]


class Queue:
    """One stream's waiting rows. Only the backlog changes it."""

    def __init__(self, counts: Counts, width: int) -> None:
        self.counts, self.row_bytes = counts, 4 * width + ROW_OVERHEAD_BYTES
        self.chunks: deque[Chunk] = deque()
        self.rows = 0


Q = TypeVar("Q", bound=Queue)


class Backlog(Generic[Q]):
    """Streams take turns at the learner. When memory is full, the largest queue loses its oldest
    rows, so a stream that sends less than its share loses none."""

    def __init__(self, megabytes: float) -> None:
        self.rows = self.arrivals = 0
        self._bytes, self._capacity = 0, megabytes * 1e6
        self._line: dict[Q, None] = {}  # the queues that hold rows, next turn first

    def add(self, queue: Q, rows: Matrix, labels: Labels) -> None:
        """`rows` are float32, and there is at least one."""
        self.arrivals += 1
        count = len(rows)
        if count <= TURN_ROWS:
            queue.chunks.append((self.arrivals, count, rows.tobytes(), labels))
        else:
            for start in range(0, count, TURN_ROWS):
                turn = slice(start, start + TURN_ROWS)
                chunk = len(rows[turn]), rows[turn].tobytes(), labels and labels[turn]
                queue.chunks.append((self.arrivals, *chunk))
        self._line[queue] = None
        self._account(queue, count)
        if self._bytes > self._capacity:
            self._shed()

    def take(self) -> list[tuple[Q, bytes, Labels]]:
        """A turn each for the streams at the front of the line."""
        turns, before = [], self.rows
        for _ in range(min(len(self._line), HAND_OVER_STREAMS)):
            queue = next(iter(self._line))
            turns.append((queue, *self._turn(queue)))
            if before - self.rows >= HAND_OVER_ROWS:
                break
        return turns

    def skip(self, queue: Q | None = None) -> None:
        """Give up all that waits, in one queue or in every one."""
        for each in list(self._line) if queue is None else [queue]:
            while each.chunks:
                self._skip_oldest(each)

    def holds(self, arrivals: int, queue: Q | None = None) -> bool:
        """Whether any of the first `arrivals` messages still waits, in one queue or in any."""
        queues = self._line if queue is None else (queue,)
        return any(each.chunks and each.chunks[0][0] <= arrivals for each in queues)

    def _turn(self, queue: Q) -> tuple[bytes, Labels]:
        chunks, room = [], TURN_ROWS
        while queue.chunks and (room := room - queue.chunks[0][1]) >= 0:
            chunks.append(queue.chunks.popleft())
        _, counts, rows, labels = zip(*chunks, strict=True)
        self._account(queue, -sum(counts))
        del self._line[queue]
        if queue.chunks:
            self._line[queue] = None
        if not any(labels):
            return b"".join(rows), None
        padded = (given or [None] * count for _, count, _, given in chunks)
        return b"".join(rows), [label for each in padded for label in each]

    def _shed(self) -> None:
        # Of equally large queues, the one furthest from its turn loses first. Going a little below
        # the capacity spreads the cost of this ranking over many messages.
        largest = [(-each.rows * each.row_bytes, -n, each) for n, each in enumerate(self._line)]
        heapq.heapify(largest)
        while self._bytes > self._capacity * 63 / 64 and self.rows > TURN_ROWS:
            _, place, queue = largest[0]
            self._skip_oldest(queue)
            heapq.heapreplace(largest, (-queue.rows * queue.row_bytes, place, queue))

    def _skip_oldest(self, queue: Q) -> None:
        _, count, _, _ = queue.chunks.popleft()
        queue.counts[SKIPPED] += count
        self._account(queue, -count)
        if not queue.chunks:
            del self._line[queue]

    def _account(self, queue: Q, rows: int) -> None:
        queue.rows += rows
        self.rows += rows
        self._bytes += rows * queue.row_bytes
