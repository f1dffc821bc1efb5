"""Writes streams' records and checkpoints on another thread, so learning never waits for a disk."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from typing import TypeVar

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.store import Store

QUIET_PERIODS = 6
PAUSE_SECONDS = 1.0  # between two writes of a record that no client waits for
WRITERS_AT_ONCE = 8  # Most of a write is a wait for the disk, which takes several at once.

T = TypeVar("T")
Wake = Callable[[], None]
Write = Future[str | None]  # Its result says what went wrong, if anything did.


class Saver:
    """Saves a changed record as soon as it can, and a checkpoint once a change is a period old.

    To spare the disk, a settled stream that has only seen more of the same waits several periods,
    and labels that come with rows are written about once a second. A failed write is tried again.

    Snapshots are taken on the learner's main thread, and `wake` is called after each write.
    `advance` waits for the last write to end, so one that a client waits for is never far behind.
    """

    def __init__(self, store: Store, every: float, wake: Wake) -> None:
        self._store, self._every, self._wake = store, every, wake
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="saving")
        self._last: Write | None = None
        self.soon: dict[Stream, bool] = {}  # records to save, and whether with their checkpoints
        self._paused: set[Stream] = set()  # Their records stay out of `soon` until `_pause_ends`.
        self._pause_ends = 0.0
        self.unsaved: dict[Stream, float] = {}  # when each changed after its snapshot, oldest first
        self._unwritten: dict[Stream, float] = {}  # the same, until a snapshot is on disk
        self._quiet: dict[Stream, tuple[float, object]] = {}  # a deadline, and saved `_milestones`
        self.errors: dict[Stream, str] = {}  # Each lasts until the stream's next checkpoint.
        self.failures = 0

    def age(self) -> float:
        """Return the seconds since the oldest change that a crash would lose, on any thread.

        For a quiet stream, they count from the last time that its write was put off.
        """
        now = time.monotonic()
        return now - min([now, *self.unsaved.values(), *self._unwritten.values()])

    def changed(self, stream: Stream) -> None:
        self.unsaved.setdefault(stream, time.monotonic())
        if stream.has_unsaved_record and stream not in self._paused:
            self.soon.setdefault(stream, False)

    def advance(self) -> float:
        """Start the writes that are due, and return the seconds until there is more to do."""
        if self._last and not self._last.done():
            return inf
        now = time.monotonic()
        if now >= self._pause_ends:
            waiting = [each for each in self._paused if each.has_unsaved_record]
            self._paused, self._pause_ends = set(), now + PAUSE_SECONDS
            for stream in [*waiting, *self.errors]:
                self.changed(stream)
        if self.soon:
            stream = next(iter(self.soon))
            if stream.has_unsaved_record and (stream.status.labels or stream in self.errors):
                self._paused.add(stream)
            self.save(stream, checkpoint=self.soon.pop(stream))
        while self.unsaved:
            stream, since = next(iter(self.unsaved.items()))
            if now < since + self._every:
                return since + self._every - now
            deadline, milestones = self._quiet.get(stream, (now, None))
            if now >= deadline or not stream.status.settled or milestones != _milestones(stream):
                self.save(stream, checkpoint=True)
                break
            del self.unsaved[stream]
            self.unsaved[stream] = now
        return inf

    def save(self, stream: Stream, checkpoint: bool, on: ThreadPoolExecutor | None = None) -> Write:
        """Start to write a stream's record and history as they are now, and its `checkpoint`."""
        state, now = stream.state() if checkpoint else None, time.monotonic()
        if checkpoint:
            self._quiet[stream] = now + QUIET_PERIODS * self._every, _milestones(stream)
            self._unwritten.setdefault(stream, self.unsaved.get(stream, now))
            self.unsaved.pop(stream, None)
        model, revision = stream.source.fingerprint, stream.record.revision
        entries = stream.record.entries()

        def write() -> str | None:
            try:
                self._store.records.save(stream.name, entries)
                stream.saved_revision = revision
                if state is not None:  # After an error in learning, the last checkpoint stands.
                    self._store.save(model, stream.name, state)
                if checkpoint or stream.journal.unsaved:
                    stream.journal.save_to(self._store.records)
            except Exception as error:
                return self._failed(stream, error)
            if checkpoint:
                if self.errors.pop(stream, None) and not self.errors:
                    logs.info("checkpoints work again")
                self._unwritten.pop(stream, None)
            return None

        self._last = (on or self._thread).submit(write)
        self._last.add_done_callback(lambda _: self._wake())
        return self._last

    def afterwards(self, job: Callable[[], T]) -> Future[T]:
        """Run a job on the saving thread, after all writes that have been started."""
        future = self._thread.submit(job)
        future.add_done_callback(lambda _: self._wake())
        return future

    def _failed(self, stream: Stream, error: Exception) -> str:
        problem = f"saving in {self._store.folder} failed: {error}"
        if not self.errors:
            logs.error("checkpoint failed", stream=stream.name, reason=problem)
        self._quiet.pop(stream, None)
        self.errors[stream] = problem
        self.failures += 1
        return problem

    def save_all(self, streams: Iterable[Stream], checkpoint: bool) -> None:
        """Write these streams several at a time, and wait. No other write may be under way."""
        writes = []
        with ThreadPoolExecutor(WRITERS_AT_ONCE, thread_name_prefix="saving") as threads:
            for stream in streams:
                self.soon.pop(stream, None)
                writes.append(self.save(stream, checkpoint, threads))
                if len(writes) == WRITERS_AT_ONCE:  # More snapshots would only fill the memory.
                    writes.pop(0).result()

    def finish(self) -> None:
        """Wait until no file is being written."""
        self.afterwards(lambda: None).result()

    def abandon(self, stream: Stream) -> None:
        self._paused.discard(stream)
        for each in self.soon, self.unsaved, self._unwritten, self._quiet, self.errors:
            each.pop(stream, None)


def _milestones(stream: Stream) -> tuple[int, ...]:
    """Return figures that move with anything that the camera's next rows could not make up for."""
    status = stream.status
    decisions = status.decisions[-1].number if status.decisions else 0
    return decisions, status.labelled_rows, status.labels, status.to_review, status.in_shadow
