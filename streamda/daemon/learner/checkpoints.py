"""When streams are saved: each once its oldest unsaved change is a period old, one at a time."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Pupil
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
        self._unsaved: dict[Pupil, Unsaved] = {}  # the first is due first
        self._writing: tuple[Pupil, float, Future[None]] | None = None
        self._errors: dict[Pupil, str] = {}
        self.failures = 0

    @property
    def error(self) -> str | None:
        """Why some stream's last save failed."""
        return next(iter(self._errors.values()), None)

    def age(self) -> float:
        """Seconds since the oldest change that a crash would lose. Safe from any thread."""
        now, writing = time.monotonic(), self._writing
        oldest = min((each.since for each in list(self._unsaved.values())), default=now)
        return now - min(oldest, writing[1] if writing else now)

    def changed(self, pupil: Pupil) -> None:
        if pupil not in self._unsaved:
            now = time.monotonic()
            self._unsaved[pupil] = Unsaved(now, now + self._every)

    def advance(self) -> float:
        """Start the next write if one is due. Returns the seconds until there is more to do."""
        if self._writing is not None and self._writing[2].done():
            self._finish()
        while self._writing is None and self._unsaved:
            pupil, unsaved = next(iter(self._unsaved.items()))
            if (wait := unsaved.due - time.monotonic()) > 0:
                return wait
            self._start(pupil)
        return inf

    def save(self, pupil: Pupil) -> str | None:
        """Write one stream now. Returns what went wrong, if anything did."""
        self._finish()
        self.changed(pupil)
        self._start(pupil)
        self._finish()
        return self._errors.get(pupil)

    def forget(self, name: str, pupil: Pupil | None) -> bool:
        """Delete a stream's files. False if it had none."""
        self._finish()
        had_files = self._store.forget(name)
        if pupil is not None:
            self._unsaved.pop(pupil, None)
            self._errors.pop(pupil, None)
        return had_files

    def close(self) -> OSError | None:
        """Write all that has changed. Returns an error if that failed for any stream."""
        self._finish()
        for pupil in list(self._unsaved):
            self.save(pupil)
        self._writer.shutdown()
        if not self._errors:
            return None
        return OSError(
            f"{len(self._errors)} stream(s) will go on from an older checkpoint: {self.error}"
        )

    def _start(self, pupil: Pupil) -> None:
        since = self._unsaved[pupil].since
        with pupil.contained():
            if pupil.error is None:
                write = self._writer.submit(self._store.save, pupil.name, pupil.state())
                self._writing = pupil, since, write
                write.add_done_callback(lambda _: self._wake())
        del self._unsaved[pupil]
        if pupil.error is not None:
            self._errors.pop(pupil, None)

    def _finish(self) -> None:
        if self._writing is None:
            return
        pupil, since, write = self._writing
        if (error := write.exception()) is None:
            if self._errors.pop(pupil, None) and not self._errors:
                logs.info("checkpoints work again")
        else:
            problem = f"saving in {self._store.folder} failed: {error}"
            if not self._errors:
                logs.error("checkpoint failed", stream=pupil.name, reason=problem)
            self.failures += 1
            self._errors[pupil] = problem
            self._unsaved.pop(pupil, None)
            self._unsaved[pupil] = Unsaved(since, time.monotonic() + self._every)
        self._writing = None
