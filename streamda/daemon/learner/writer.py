"""Writes streams' files in order on a thread, so that learning never waits for a disk."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from streamda.daemon import logs
from streamda.daemon.learner.stream import Stream
from streamda.daemon.storage.store import Store

Then = Callable[[str | None], None]  # is told what went wrong, if anything did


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
