"""Rows that wait to be learned: bounded in memory, and shared fairly between streams."""

import heapq
from collections import deque
from typing import Generic, TypeVar

import numpy as np

from streamda.arrays import Matrix
from streamda.daemon.tally import SKIPPED, Counts
from streamda.wire.messages import Label

Labels = list[Label | None] | None

TURN_ROWS = 256  # what a stream hands over before the next one has its turn
# A batch keeps the learner for some tens of milliseconds, which is how long a command may wait.
BATCH_ROWS, BATCH_STREAMS = 512, 64
# Charged to each row on top of its values. It covers a single-row message's bookkeeping, and keeps
# narrow rows from queueing for minutes.
ROW_OVERHEAD_BYTES = 1024


class Queue:
    """One stream's waiting rows, in chunks of at most a turn."""

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.chunks: deque[tuple[int, Matrix, Labels]] = deque()  # arrival number, rows, labels
        self.rows = 0


Q = TypeVar("Q", bound=Queue)


class Backlog(Generic[Q]):
    """Streams take turns at the learner. When memory is full, the longest queue loses its oldest
    rows, so a stream that sends less than its share loses none."""

    def __init__(self, megabytes: float, width: int) -> None:
        self.capacity = max(int(megabytes * 1e6) // (4 * width + ROW_OVERHEAD_BYTES), TURN_ROWS)
        self.rows = 0
        self.arrivals = 0
        self._line: dict[Q, None] = {}  # the queues that hold rows, next turn first

    def add(self, queue: Q, rows: Matrix, labels: Labels) -> None:
        self.arrivals += 1
        if len(rows) <= TURN_ROWS:
            queue.chunks.append((self.arrivals, rows, labels))
        else:
            # Copies, because the last view of a long message would hold all of its memory.
            for start in range(0, len(rows), TURN_ROWS):
                part = slice(start, start + TURN_ROWS)
                queue.chunks.append((self.arrivals, rows[part].copy(), labels and labels[part]))
        queue.rows += len(rows)
        self.rows += len(rows)
        self._line[queue] = None
        if self.rows > self.capacity:
            self._shed()

    def take(self) -> list[tuple[Q, Matrix, Labels]]:
        """The next batch: a turn each for the streams at the front of the line."""
        batch: list[tuple[Q, Matrix, Labels]] = []
        size = 0
        for _ in range(min(len(self._line), BATCH_STREAMS)):
            queue = next(iter(self._line))
            rows, labels = self._turn(queue)
            batch.append((queue, rows, labels))
            if (size := size + len(rows)) >= BATCH_ROWS:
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

    def _turn(self, queue: Q) -> tuple[Matrix, Labels]:
        chunks, size = [], 0
        while queue.chunks and size + len(queue.chunks[0][1]) <= TURN_ROWS:
            chunks.append(queue.chunks.popleft())
            size += len(chunks[-1][1])
        queue.rows -= size
        self.rows -= size
        del self._line[queue]
        if queue.chunks:
            self._line[queue] = None
        _, tables, labels = zip(*chunks, strict=True)
        rows = tables[0] if len(tables) == 1 else np.concatenate(tables)
        if not any(labels):
            return rows, None
        padded = (given or [None] * len(table) for _, table, given in chunks)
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
        size = len(queue.chunks.popleft()[1])
        queue.counts[SKIPPED] += size
        queue.rows -= size
        self.rows -= size
        if not queue.chunks:
            del self._line[queue]
