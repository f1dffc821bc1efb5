"""Writes streams' records and checkpoints on other threads, so learning never waits for a disk."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.schema import StreamState
from streamda.daemon.storage.store import Store
from streamda.records.entries import CountLost, Entry, RefsReused
from streamda.records.history import HistoryEntry

Then = Callable[[str | None], None]  # is told what went wrong, if anything did
PAUSE_SECONDS = 1.0  # between two writes of labels that came with a stream's rows
QUIET_PERIODS = 6
WRITERS_AT_A_STOP = 8  # most of a write is a wait for the disk, which takes several at once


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


class Unsaved(NamedTuple):
    since: float
    due: float
    periods: int = 1


class Checkpoints(Writer):
    """Saves each stream once its oldest unsaved change is a period old, one at a time.

    A settled stream that has only seen more of the same waits several periods, to spare the disk.
    Its history is written with its checkpoints. Snapshots are taken between blocks, on the
    learner's main thread.
    """

    def __init__(self, store: Store, every: float, wake: Callable[[], None]) -> None:
        super().__init__("checkpoint", store, wake)
        self._every = every
        self._unsaved: dict[Stream, Unsaved] = {}  # the first is due first
        self._saved: dict[Stream, tuple[int, ...]] = {}  # its `_milestones` at the last write

    def age(self) -> float:
        """Seconds since the oldest change that a crash would lose. Safe from any thread.

        For a quiet stream, they count from the last time that its write was put off.
        """
        changes: list[Unsaved | Write] = [*self._unsaved.values(), *self._writes]
        now = time.monotonic()
        return now - min((each.since for each in changes), default=now)

    def changed(self, stream: Stream) -> None:
        if stream not in self._unsaved:
            now = time.monotonic()
            self._unsaved[stream] = Unsaved(now, now + self._every)

    def hurry(self, stream: Stream) -> None:
        """Save this stream next, since the model that a person has just improved is worth it."""
        self.changed(stream)
        unsaved = self._unsaved[stream]._replace(due=0, periods=QUIET_PERIODS)
        self._unsaved = {stream: unsaved} | self._unsaved | {stream: unsaved}

    def advance(self) -> float:
        """Start the next write if one is due. Returns the seconds until there is more to do."""
        self._collect()
        while not self._writes and self._unsaved:
            stream, unsaved = next(iter(self._unsaved.items()))
            if (wait := unsaved.due - time.monotonic()) > 0:
                return wait
            if unsaved.periods < QUIET_PERIODS and self._is_quiet(stream):
                now = time.monotonic()
                del self._unsaved[stream]
                self._unsaved[stream] = Unsaved(now, now + self._every, unsaved.periods + 1)
            else:
                self.save(stream)
        return inf

    def _is_quiet(self, stream: Stream) -> bool:
        return stream.status.settled and self._saved.get(stream) == _milestones(stream)

    def save(self, stream: Stream, then: Then = ignore) -> None:
        """Write one stream as it is now. `then` is called on this thread, once the disk has it."""
        self._start(stream, then, self._thread)

    def _start(self, stream: Stream, then: Then, writer: ThreadPoolExecutor) -> None:
        self.changed(stream)
        state, history = stream.state(), stream.record.unsaved_history()
        self._saved[stream] = _milestones(stream)
        job = writer.submit(self._write, stream.source.fingerprint, stream.name, state, history)
        since, error = self._unsaved[stream].since, stream.error

        def written(problem: str | None) -> None:
            if problem:
                self._saved.pop(stream, None)
                self._unsaved.pop(stream, None)
                self._unsaved[stream] = Unsaved(since, time.monotonic() + self._every)
            else:
                stream.record.history_written(history)
            then(problem or error)

        self._follow(Write(stream, job, written, since))
        del self._unsaved[stream]

    def _write(
        self, model: str, name: str, state: StreamState | None, history: tuple[HistoryEntry, ...]
    ) -> None:
        """After an error in learning there is no state, and the last checkpoint stands."""
        if state is not None:
            self._store.save(model, name, state)
        if history:
            self._store.records.add_history(name, history)

    def save_if_changed(self, stream: Stream) -> None:
        if stream in self._unsaved:
            self.save(stream)

    def save_all(self, on_progress: Callable[[], None]) -> OSError | None:
        """Write all that has changed. Returns an error if that failed for any stream."""
        self.finish()
        outcomes: list[str | None] = []
        with ThreadPoolExecutor(WRITERS_AT_A_STOP, thread_name_prefix="checkpoints") as writers:
            for stream in list(self._unsaved):
                self._start(stream, ignore if stream.error else outcomes.append, writers)
                if len(self._writes) == WRITERS_AT_A_STOP:
                    self._finish_first()
                on_progress()
            self.finish()
        if not (problems := list(filter(None, outcomes))):
            return None
        return OSError(f"{len(problems)} stream(s) go on from an older checkpoint: {problems[0]}")

    def discard(self, name: str, fingerprints: Iterable[str]) -> None:
        """Delete checkpoints that do no harm if they stay."""
        self.finish()
        try:
            self._store.delete(name, fingerprints)
        except OSError as error:
            logs.warning("checkpoint not deleted", stream=name, reason=str(error))

    def abandon(self, stream: Stream) -> None:
        for each in self._unsaved, self._errors, self._saved:
            each.pop(stream, None)


def _milestones(stream: Stream) -> tuple[int, ...]:
    """One of these moves with anything that the camera's next rows could not make up for."""
    status = stream.status
    decisions = status.decisions[-1].number if status.decisions else 0
    return decisions, status.labelled_rows, status.labels, status.to_review, status.in_shadow
