"""What all feeds share: the thread, the calls after a failure, and when a camera is offline."""

import time
from abc import ABC, abstractmethod
from threading import Event, Thread
from typing import Self

from streamda.cameras.feeds.causes import PerhapsRefused, Refused, explain
from streamda.cameras.feeds.frame import Frame, Layout
from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Shown, Still
from streamda.pictures.stills import Unreadable

RETRY_SECONDS = 2.0
# The waits after each refused login in a row. Many cameras lock after five in half an hour.
REFUSED_SECONDS = (60.0, 300.0, 1800.0)
TOO_LATE = "its frames come too late"


class Feed(ABC):
    def __init__(self, camera: Camera, news: Event) -> None:
        self.fresh = False  # whether `take` is worth a call
        self.ended = False
        self.dropped = 0  # frames that were damaged, built on a damaged one, or too late
        self._camera, self._news, self._layout = camera, news, Layout(camera)
        self._stopping = Event()
        self._patience = camera.timeout  # the seconds that may pass between two good frames
        self._good_at = time.monotonic()  # when the last good frame arrived
        self._newest: tuple[Shown | Still, float, str | None] | None = None
        self._failure: str | None = None  # why the source cannot be read
        self._flaw: str | None = None  # why what it sent since the last good frame was of no use
        self._misfit: str | None = None  # why the regions do not fit its frames
        self._refusals, self._has_worked = 0, False

    @property
    def trouble(self) -> str | None:
        """Why the camera is offline. It never quotes the address, which may hold a password."""
        if self._failure or self.ended or time.monotonic() - self._good_at <= self._patience:
            return self._failure or self._misfit
        if self._flaw:
            return f"it sent no good frame for {self._patience:g} s: {self._flaw}"
        return f"it sent nothing for {self._patience:g} s"

    def start(self) -> Self:
        Thread(target=self._run, daemon=True).start()
        return self

    def stop(self) -> None:
        """Stop without waiting, because the thread may be stuck on a camera that says nothing."""
        self._stopping.set()

    def set_regions(self, camera: Camera) -> None:
        self._layout = Layout(camera)

    def take(self) -> Frame | None:
        """Return the newest good frame, unless it was taken before. Never wait for the camera."""
        self.fresh = False
        self._catch_up()
        newest, self._newest = self._newest, None
        if not newest:
            return None
        shown, arrived, path = newest
        if self._is_stale(time.monotonic() - arrived):
            return None
        try:
            boxes, self._misfit = self._layout.boxes(shown.size), None
        except Unreadable as error:
            self._misfit = str(error)
            return None
        return Frame(shown, arrived, boxes, path)

    @abstractmethod
    def _read(self) -> None:
        """Receive for a while, or raise. It is called again until the feed stops or ends."""

    def _catch_up(self) -> None:  # noqa: B027
        """Do the decoding that was put off until a frame is wanted."""

    def _is_stale(self, age: float) -> bool:
        return age > self._patience and not self.ended

    def _run(self) -> None:
        while not (self.ended or self._stopping.is_set()):
            try:
                self._read()
            except Exception as error:  # whatever it is, it stays this camera's own
                self._stopping.wait(self._fail(error))
        self._news.set()

    def _fail(self, error: Exception) -> float:
        """Go offline, and return the seconds to wait before the next call."""
        cause, wait = explain(error, self._camera.timeout), RETRY_SECONDS
        is_cleared = isinstance(error, PerhapsRefused) and self._has_worked
        if isinstance(error, Refused) and not is_cleared:
            wait = REFUSED_SECONDS[min(self._refusals, len(REFUSED_SECONDS) - 1)]
            self._refusals += 1
        self._newest, self._failure = None, cause
        self._news.set()
        return wait

    def _keep(self, shown: Shown | Still, arrived: float, path: str | None = None) -> None:
        if self._is_stale(time.monotonic() - arrived):
            self._drop(TOO_LATE, 0)
            return
        self._newest, self._good_at = (shown, arrived, path), max(arrived, self._good_at)
        self._failure = self._flaw = None
        self._refusals, self._has_worked = 0, True

    def _drop(self, flaw: str, frames: int = 1) -> None:
        self.dropped += frames
        self._flaw = flaw
        if time.monotonic() - self._good_at > self._patience:
            self._failure = None  # The source answers again, so the flaw is now the true cause.

    def _announce(self) -> None:
        if not self.fresh:
            self.fresh = True
            self._news.set()
