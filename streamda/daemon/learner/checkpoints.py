"""When streams are saved: each once its oldest unsaved change is a period old, one at a time."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.store import Store


class Unsaved(NamedTuple):
    since: float
    due: float


class Checkpoints:
    """Snapshots are taken between blocks and written by a thread, so learning never waits for a
    disk. `wake` is called from that thread when `advance` has something to do."""

    def __init__(self, store: Store, every: float, wake: Callable[[], None]) -> None:
        self._store, self._every, self._wake = store, every, wake
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="checkpoints")
        self._unsaved: dict[Stream, Unsaved] = {}  # the first is due first
        self._writing: tuple[Stream, float, Future[None]] | None = None
        self._errors: dict[Stream, str] = {}
        self.failures = 0

    @property
    def error(self) -> str | None:
        """Why some stream's last save failed."""
        return next(iter(self._errors.values()), None)

    def age(self) -> float:
        """Seconds since the oldest change that a crash would lose. Safe from any thread."""
        now, unsaved, writing = time.monotonic(), list(self._unsaved.values()), self._writing
        oldest = min((each.since for each in unsaved), default=now)
        return now - min(oldest, writing[1] if writing else now)

    def changed(self, stream: Stream) -> None:
        if stream not in self._unsaved:
            now = time.monotonic()
            self._unsaved[stream] = Unsaved(now, now + self._every)

    def advance(self) -> float:
        """Start the next write if one is due. Returns the seconds until there is more to do."""
        if self._writing is not None and self._writing[2].done():
            self._finish()
        while self._writing is None and self._unsaved:
            stream, unsaved = next(iter(self._unsaved.items()))
            if (wait := unsaved.due - time.monotonic()) > 0:
                return wait
            self._start(stream)
        return inf

    def save(self, stream: Stream) -> str | None:
        """Write one stream now, and wait for the disk. Returns what went wrong, if anything did."""
        self._finish()
        self.changed(stream)
        self._start(stream)
        self._finish()
        return self._errors.get(stream) or stream.error

    def save_all(self, on_progress: Callable[[], None]) -> OSError | None:
        """Write all that has changed. Returns an error if that failed for any stream."""
        self._finish()
        problems = []
        for stream in list(self._unsaved):
            if stream.error is None and (problem := self.save(stream)):
                problems.append(problem)
            on_progress()
        if not problems:
            return None
        return OSError(f"{len(problems)} stream(s) go on from an older checkpoint: {problems[0]}")

    def delete(self, name: str, fingerprint: str | None = None) -> bool:
        """As `Store.delete`, once no file is being written."""
        self._finish()
        return self._store.delete(name, fingerprint)

    def abandon(self, stream: Stream) -> None:
        self._unsaved.pop(stream, None)
        self._errors.pop(stream, None)

    def _start(self, stream: Stream) -> None:
        if (state := stream.state()) is None:
            self.abandon(stream)
            return
        write = self._writer.submit(self._store.save, stream.source.fingerprint, stream.name, state)
        self._writing = stream, self._unsaved[stream].since, write
        del self._unsaved[stream]
        write.add_done_callback(lambda _: self._wake())

    def _finish(self) -> None:
        if self._writing is None:
            return
        stream, since, write = self._writing
        if (error := write.exception()) is None:
            if self._errors.pop(stream, None) and not self._errors:
                logs.info("checkpoints work again")
        else:
            problem = f"saving in {self._store.folder} failed: {error}"
            if not self._errors:
                logs.error("checkpoint failed", stream=stream.name, reason=problem)
            self.failures += 1
            self._errors[stream] = problem
            self._unsaved.pop(stream, None)
            self._unsaved[stream] = Unsaved(since, time.monotonic() + self._every)
        self._writing = None
