"""Writes streams' files in order on a thread, so that learning never waits for a disk."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.store import Store
from streamda.records.entries import CountLost, Entry, RefsReused

Then = Callable[[str | None], None]  # is told what went wrong, if anything did
PAUSE_SECONDS = 1.0  # between two writes of labels that came with a stream's rows


def ignore(problem: str | None) -> None:
    """A failed write is logged, and is tried again."""


class Write(NamedTuple):
    stream: Stream
    job: Future[None]
    then: Then
    since: float = 0.0  # when the oldest change in it was made


class Writer:
    """`kind` names the files in the log. `wake` is called from the thread after each write."""

    def __init__(self, kind: str, store: Store, wake: Callable[[], None]) -> None:
        self._kind, self._store, self._wake = kind, store, wake
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=kind)
        self._writes: list[Write] = []
        self._errors: dict[Stream, str] = {}
        self.failures = 0

    @property
    def error(self) -> str | None:
        """Why some stream's last write failed. Safe from any thread."""
        return next(iter(self._errors.copy().values()), None)

    def finish(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """Wait until no file is being written."""
        while self._writes:
            self._finish_first()
            on_progress()

    def _follow(self, write: Write) -> None:
        self._writes.append(write)
        write.job.add_done_callback(lambda _: self._wake())

    def _collect(self) -> None:
        while self._writes and self._writes[0].job.done():
            self._finish_first()

    def _finish_first(self) -> None:
        stream, job, then, _ = self._writes[0]
        if (error := job.exception()) is not None:
            problem = f"saving in {self._store.folder} failed: {error}"
            if not self._errors:
                logs.error(f"{self._kind} failed", stream=stream.name, reason=problem)
            self.failures += 1
            self._errors[stream] = problem
        elif self._errors.pop(stream, None) and not self._errors:
            logs.info(f"{self._kind}s work again")
        del self._writes[0]
        then(self._errors.get(stream))


class RecordWriter(Writer):
    """Saves cameras' records: before a reply that confirms an entry, or else within seconds.

    Records have a thread of their own, so a label never waits behind a checkpoint.
    """

    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        super().__init__("record", store, wake)
        self._unsaved: dict[Stream, None] = {}
        self._written_at: dict[Stream, float] = {}

    def changed(self, stream: Stream) -> None:
        if stream.record.unsaved:
            self._unsaved[stream] = None

    def advance(self) -> float:
        """Start the next write if one is due. Returns the seconds until there is more to do."""
        self._collect()
        while self._unsaved and not self._writes:
            rested = time.monotonic() - PAUSE_SECONDS
            due = (each for each in self._unsaved if self._is_due(each, rested))
            if (stream := next(due, None)) is None:
                return min(self._written_at[each] for each in self._unsaved) - rested
            self.save([stream])
        return inf

    def _is_due(self, stream: Stream, rested: float) -> bool:
        """An entry about refs is rare, and is needed most just after a crash, so it never waits."""
        urgent = any(each.__name__ in stream.record.unsaved for each in (CountLost, RefsReused))
        return self._written_at.get(stream, -inf) <= rested or (urgent and not self._errors)

    def save(self, streams: Iterable[Stream], then: Then = ignore) -> None:
        """`then` is called on this thread, once the disk has all that these records hold."""
        waiting, problems = list[Stream](), list[str | None]()

        def written(stream: Stream, changes: dict[str, Entry | None], problem: str | None) -> None:
            self._written_at[stream] = time.monotonic()
            stream.record.written(changes, failed=bool(problem))
            self.changed(stream)
            problems.append(problem)
            if len(problems) == len(waiting):
                then(next(filter(None, problems), None))

        for stream in streams:
            self._unsaved.pop(stream, None)
            if changes := dict(stream.record.unsaved):
                waiting.append(stream)
                save, whole = self._store.records.save, stream.record.entries()
                job = self._thread.submit(save, stream.name, changes, whole)
                self._follow(Write(stream, job, partial(written, stream, changes)))
        if not waiting:
            then(None)

    def save_all(self, on_progress: Callable[[], None]) -> OSError | None:
        self.finish()
        self.save(list(self._unsaved))
        self.finish(on_progress)
        return OSError(f"some streams' records are unsaved: {self.error}") if self.error else None

    def abandon(self, stream: Stream) -> None:
        for each in self._unsaved, self._written_at, self._errors:
            each.pop(stream, None)
