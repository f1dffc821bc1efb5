"""When cameras' records are saved: before a reply that confirms an entry, or else within seconds.

Records have a thread of their own, so a label never waits behind a checkpoint.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial
from math import inf

from streamda.daemon.learner.stream import Stream
from streamda.daemon.learner.writer import Then, Write, Writer, ignore
from streamda.daemon.storage.store import Store
from streamda.records.entries import CountLost, Entry, RefsReused

PAUSE_SECONDS = 1.0  # between two writes of labels that came with a stream's rows


class RecordWriter(Writer):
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
