"""When streams are saved: each once its oldest unsaved change is a period old, one at a time.

A settled stream that has only seen more of the same waits several periods, to spare the disk. A
stream's history is written with its checkpoints.
"""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.writer import Then, Write, Writer, ignore
from streamda.daemon.storage.schema import StreamState
from streamda.daemon.storage.store import Store
from streamda.records.history import HistoryEntry

QUIET_PERIODS = 6
WRITERS_AT_A_STOP = 8  # most of a write is a wait for the disk, which takes several at once


class Unsaved(NamedTuple):
    since: float
    due: float
    periods: int = 1


class Checkpoints(Writer):
    """Snapshots are taken between blocks, on the learner's main thread."""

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
