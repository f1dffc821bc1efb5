"""When cameras' records are saved: before a reply that confirms an entry, or else within seconds.

Records have a thread of their own, so a label never waits behind a checkpoint.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.checkpoints import Then
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.records import RecordFolder
from streamda.records.entries import CountLost, Entry, RefsReused

PAUSE_SECONDS = 1.0  # between two writes of labels that came with a stream's rows


class Write(NamedTuple):
    stream: Stream
    changes: dict[str, Entry | None]
    job: Future[None]
    then: Then


class RecordWriter:
    """`wake` is called from the writing thread when `advance` has something to do."""

    def __init__(self, folder: RecordFolder, wake: Callable[[], None]) -> None:
        self._folder, self._wake = folder, wake
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="records")
        self._unsaved: dict[Stream, None] = {}
        self._written_at: dict[Stream, float] = {}
        self._writes: deque[Write] = deque()
        self._errors: dict[Stream, str] = {}
        self.failures = 0

    @property
    def error(self) -> str | None:
        """Why some record's last save failed. Safe from any thread."""
        return next(iter(self._errors.copy().values()), None)

    def changed(self, stream: Stream) -> None:
        if stream.unsaved:
            self._unsaved[stream] = None

    def advance(self) -> float:
        """Start the next write if one is due. Returns the seconds until there is more to do."""
        while self._writes and self._writes[0].job.done():
            self._finish_first()
        while self._unsaved and not self._writes:
            rested = time.monotonic() - PAUSE_SECONDS
            due = (x for x in self._unsaved if self._is_due(x, rested))
            if (stream := next(due, None)) is None:
                return min(self._written_at[each] for each in self._unsaved) - rested
            self.save([stream])
        return inf

    def _is_due(self, stream: Stream, rested: float) -> bool:
        """An entry about refs is rare, and is needed most just after a crash, so it never waits."""
        urgent = any(each.__name__ in stream.unsaved for each in (CountLost, RefsReused))
        return self._written_at.get(stream, -inf) <= rested or (urgent and not self._errors)

    def save(self, streams: Iterable[Stream], then: Then = lambda _: None) -> None:
        """`then` is called on this thread, once the disk has all that these records hold."""
        waiting, problems = list(streams), list[str | None]()
        for stream in waiting:
            self._unsaved.pop(stream, None)
        if not (waiting := [each for each in waiting if each.unsaved]):
            then(None)

        def one_done(problem: str | None) -> None:
            problems.append(problem)
            if len(problems) == len(waiting):
                then(next(filter(None, problems), None))

        for stream in waiting:
            # Changes stay in `unsaved` until they are on disk, so that a failed write loses none.
            changes, whole = dict(stream.unsaved), stream.record.entries()
            job = self._writer.submit(self._folder.save, stream.name, changes, whole)
            self._writes.append(Write(stream, changes, job, one_done))
            job.add_done_callback(lambda _: self._wake())

    def save_all(self, on_progress: Callable[[], None]) -> OSError | None:
        self.finish()
        self.save(list(self._unsaved))
        while self._writes:
            self._finish_first()
            on_progress()
        if not self._errors:
            return None
        return OSError(f"the records of {len(self._errors)} stream(s) are unsaved: {self.error}")

    def abandon(self, stream: Stream) -> None:
        for each in self._unsaved, self._written_at, self._errors:
            each.pop(stream, None)

    def finish(self) -> None:
        """Wait until no record is being written."""
        while self._writes:
            self._finish_first()

    def _finish_first(self) -> None:
        stream, changes, job, then = self._writes.popleft()
        error = job.exception()
        self._written_at[stream] = time.monotonic()
        if error is None:
            self._errors.pop(stream, None)
            for subject, entry in changes.items():
                if stream.unsaved.get(subject, stream) is entry:
                    del stream.unsaved[subject]
        else:
            problem = f"saving in {self._folder.folder} failed: {error}"
            if not self._errors:
                logs.error("record not saved", stream=stream.name, reason=problem)
            self.failures += 1
            self._errors[stream], self._unsaved[stream] = problem, None
            # The next write replaces the whole log, so it needs no list of what was dropped.
            stream.unsaved = {k: v for k, v in stream.unsaved.items() if v} or stream.unsaved
        then(self._errors.get(stream))
