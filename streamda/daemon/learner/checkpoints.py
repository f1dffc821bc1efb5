"""When streams are saved: each once its oldest unsaved change is a period old, one at a time.

A settled stream that has only seen more of the same waits several periods, to spare the disk.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.store import Store

QUIET_PERIODS = 6
WRITERS_AT_A_STOP = 8  # most of a write is a wait for the disk, which takes several at once


class Unsaved(NamedTuple):
    since: float
    due: float
    periods: int = 1


Then = Callable[[str | None], None]  # is told what went wrong, if anything did


class Write(NamedTuple):
    stream: Stream
    since: float
    job: Future[None]
    then: Then


class Checkpoints:
    """Snapshots are taken between blocks and written in order by a thread, so learning never waits
    for a disk. `wake` is called from that thread when `advance` has something to do."""

    def __init__(self, store: Store, every: float, wake: Callable[[], None]) -> None:
        self._store, self._every, self._wake = store, every, wake
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="checkpoints")
        self._unsaved: dict[Stream, Unsaved] = {}  # the first is due first
        self._writes: list[Write] = []
        self._errors: dict[Stream, str] = {}
        self._saved: dict[Stream, tuple[int, ...]] = {}  # its `_milestones` at the last write
        self.failures = 0

    @property
    def error(self) -> str | None:
        """Why some stream's last save failed. Safe from any thread."""
        return next(iter(self._errors.copy().values()), None)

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

    def advance(self) -> float:
        """Start the next write if one is due. Returns the seconds until there is more to do."""
        while self._writes and self._writes[0].job.done():
            self._finish_first()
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

    def save(self, stream: Stream, then: Then = lambda _: None) -> None:
        """Write one stream as it is now. `then` is called on this thread, once the disk has it."""
        self._start(stream, then, self._writer)

    def _start(self, stream: Stream, then: Then, writer: ThreadPoolExecutor) -> None:
        self.changed(stream)
        if (state := stream.state()) is None:
            self.abandon(stream)
            then(stream.error)
            return
        self._saved[stream] = _milestones(stream)
        job = writer.submit(self._store.save, stream.source.fingerprint, stream.name, state)
        self._writes.append(Write(stream, self._unsaved[stream].since, job, then))
        del self._unsaved[stream]
        job.add_done_callback(lambda _: self._wake())

    def save_if_changed(self, stream: Stream) -> None:
        if stream in self._unsaved:
            self.save(stream)

    def save_all(self, on_progress: Callable[[], None]) -> OSError | None:
        """Write all that has changed. Returns an error if that failed for any stream."""
        self.finish()
        outcomes: list[str | None] = []
        with ThreadPoolExecutor(WRITERS_AT_A_STOP, thread_name_prefix="checkpoints") as writers:
            for stream in list(self._unsaved):
                if stream.error is None:
                    self._start(stream, outcomes.append, writers)
                if len(self._writes) == WRITERS_AT_A_STOP:
                    self._finish_first()
                on_progress()
            self.finish()
        if not (problems := list(filter(None, outcomes))):
            return None
        return OSError(f"{len(problems)} stream(s) go on from an older checkpoint: {problems[0]}")

    def delete(self, name: str, fingerprint: str | None = None) -> bool:
        """As `Store.delete`, once no file is being written."""
        self.finish()
        return self._store.delete(name, fingerprint)

    def discard(self, name: str, fingerprint: str) -> None:
        """Delete files that do no harm if they stay."""
        try:
            self.delete(name, fingerprint)
        except OSError as error:
            logs.warning("checkpoint not deleted", stream=name, reason=str(error))

    def abandon(self, stream: Stream) -> None:
        self._unsaved.pop(stream, None)
        self._errors.pop(stream, None)
        self._saved.pop(stream, None)

    def finish(self) -> None:
        """Wait until no file is being written."""
        while self._writes:
            self._finish_first()

    def _finish_first(self) -> None:
        stream, since, job, then = self._writes[0]
        if (error := job.exception()) is None:
            if self._errors.pop(stream, None) and not self._errors:
                logs.info("checkpoints work again")
        else:
            problem = f"saving in {self._store.folder} failed: {error}"
            if not self._errors:
                logs.error("checkpoint failed", stream=stream.name, reason=problem)
            self.failures += 1
            self._errors[stream] = problem
            self._saved.pop(stream, None)
            self._unsaved.pop(stream, None)
            self._unsaved[stream] = Unsaved(since, time.monotonic() + self._every)
        del self._writes[0]
        then(self._errors.get(stream))


def _milestones(stream: Stream) -> tuple[int, ...]:
    """One of these moves with anything that the camera's next rows could not make up for."""
    status = stream.status
    decisions = status.decisions[-1].number if status.decisions else 0
    return decisions, status.labelled_rows, status.labels, status.to_review, status.in_shadow
