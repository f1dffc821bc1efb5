"""Rows that wait to be learned: bounded in memory, and shared fairly between streams."""

import heapq
from collections import deque
from typing import Generic, TypeVar

from streamda.arrays import Matrix
from streamda.daemon.counters import SKIPPED, Counts
from streamda.wire.messages import Label

Labels = list[Label | None] | None

TURN_ROWS = 256  # what a stream hands over before the next one has its turn
# A batch keeps the learner for some tens of milliseconds, which is how long a command may wait.
BATCH_ROWS, BATCH_STREAMS = 512, 64
# Charged to each row on top of its values. It covers a single-row message's bookkeeping, and keeps
# narrow rows from queueing for minutes.
ROW_OVERHEAD_BYTES = 1024


class Queue:
    """One stream's waiting rows, in chunks of at most a turn.

    They are kept as bytes of their own. A view would hold on to ZeroMQ's receive buffer, which may
    be far larger, and arrays take several times as long to join and to pickle.
    """

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.chunks: deque[tuple[int, bytes, Labels]] = deque()  # arrival number, rows, labels
        self.rows = 0
        self.taken = 0  # the rows of its last turn, until the learner is done with them


Q = TypeVar("Q", bound=Queue)


class Backlog(Generic[Q]):
    """Streams take turns at the learner. When memory is full, the longest queue loses its oldest
    rows, so a stream that sends less than its share loses none."""

    def __init__(self, megabytes: float, width: int) -> None:
        self._row_bytes = 4 * width
        room = int(megabytes * 1e6) // (self._row_bytes + ROW_OVERHEAD_BYTES)
        self.capacity = max(room, TURN_ROWS)
        self.rows = 0
        self.arrivals = 0
        self._line: dict[Q, None] = {}  # the queues that hold rows, next turn first

    def add(self, queue: Q, rows: Matrix, labels: Labels) -> None:
        """`rows` are float32, and there is at least one."""
        self.arrivals += 1
        if len(rows) <= TURN_ROWS:
            queue.chunks.append((self.arrivals, rows.tobytes(), labels))
        else:
            for start in range(0, len(rows), TURN_ROWS):
                part = slice(start, start + TURN_ROWS)
                queue.chunks.append((self.arrivals, rows[part].tobytes(), labels and labels[part]))
        queue.rows += len(rows)
        self.rows += len(rows)
        self._line[queue] = None
        if self.rows > self.capacity:
            self._shed()

    def take(self) -> list[tuple[Q, bytes, Labels]]:
        """The next batch: a turn each for the streams at the front of the line."""
        batch, before = [], self.rows
        for _ in range(min(len(self._line), BATCH_STREAMS)):
            queue = next(iter(self._line))
            batch.append((queue, *self._turn(queue)))
            if before - self.rows >= BATCH_ROWS:
                break
        return batch

    def skip(self, queue: Q) -> None:
        """Give up all that a stream has waiting."""
        while queue.chunks:
            self._skip_oldest(queue)

    def skip_all(self) -> None:
        for queue in list(self._line):
            self.skip(queue)

    def holds(self, arrivals: int, queue: Q | None = None) -> bool:
        """Whether any of the first `arrivals` messages still waits, in one queue or in any."""
        queues = self._line if queue is None else (queue,)
        return any(each.chunks and each.chunks[0][0] <= arrivals for each in queues)

    def _turn(self, queue: Q) -> tuple[bytes, Labels]:
        chunks, room = [], TURN_ROWS * self._row_bytes
        while queue.chunks and (room := room - len(queue.chunks[0][1])) >= 0:
            chunks.append(queue.chunks.popleft())
        _, parts, labels = zip(*chunks, strict=True)
        rows = b"".join(parts)
        queue.taken = self._count(rows)
        queue.rows -= queue.taken
        self.rows -= queue.taken
        del self._line[queue]
        if queue.chunks:
            self._line[queue] = None
        if not any(labels):
            return rows, None
        padded = (given or [None] * self._count(part) for _, part, given in chunks)
        return rows, [label for part in padded for label in part]

    def _shed(self) -> None:
        # Of equally long queues, the one furthest from its turn loses first. Going a little below
        # the capacity spreads the cost of this ranking over many messages.
        longest = [(-queue.rows, -place, queue) for place, queue in enumerate(self._line)]
        heapq.heapify(longest)
        while self.rows > self.capacity - self.capacity // 64:
            _, place, queue = longest[0]
            self._skip_oldest(queue)
            heapq.heapreplace(longest, (-queue.rows, place, queue))

    def _skip_oldest(self, queue: Q) -> None:
        size = self._count(queue.chunks.popleft()[1])
        queue.counts[SKIPPED] += size
        queue.rows -= size
        self.rows -= size
        if not queue.chunks:
            del self._line[queue]

    def _count(self, rows: bytes) -> int:
        return len(rows) // self._row_bytes
