"""The base of all feeds, which retries after a failure and knows when a camera is offline."""

import socket
import ssl
import time
from abc import ABC, abstractmethod
from threading import Event

import av

from streamda.pictures.cameras_file import Camera
from streamda.pictures.decoding import Frame
from streamda.pictures.stills import Unreadable

RETRY_SECONDS = 2.0
# The waits after each refused login in a row. Many cameras lock after five in half an hour.
REFUSED_SECONDS = (60.0, 300.0, 1800.0)
TOO_LATE = "its frames come too late"

_CAUSES: dict[type[BaseException], str] = {
    socket.gaierror: "its host name is not known",
    ConnectionRefusedError: "it refuses the connection; check the port, and that the camera is on",
    ConnectionError: "it broke off the connection",
    ssl.SSLError: "it does not speak TLS 1.2 or later on that port",
    av.HTTPNotFoundError: "it has no stream at that path",
    av.EOFError: "it ended the stream",
    av.InvalidDataError: "it sends no video or picture that can be read",
}


class Refused(Unreadable):
    """The camera turned a login down. Calling it again soon could lock the account."""


class PerhapsRefused(Refused):
    """A failure that counts as a refused login unless the camera has given a frame before."""


class Feed(ABC):
    """Keeps a camera's newest good frame at hand, and offers one at the camera's rate."""

    def __init__(self, camera: Camera, news: Event) -> None:
        self.fresh = False  # whether a frame is waiting to be taken
        self.ended = False
        self.dropped = 0  # frames that were damaged, built on a damaged one, or too late
        self.is_calm = False  # The caller sets this while nothing changes in the frames.
        self._camera, self._news, self._stopping = camera, news, Event()
        self._patience = camera.timeout  # the seconds that may pass between two good frames
        self._good_at = time.monotonic()  # when the last good frame arrived
        self._newest: Frame | None = None
        self._failure: str | None = None  # why the source cannot be read
        self._flaw: str | None = None  # why its data since the last good frame was unusable
        self._refusals, self._has_worked = 0, False

    @property
    def trouble(self) -> str | None:
        """Why the camera is offline. It never quotes the address, which may hold a password."""
        if self._failure or self.ended or time.monotonic() - self._good_at <= self._patience:
            return self._failure
        if self._flaw:
            return f"it sent no good frame for {self._patience:g} s: {self._flaw}"
        return f"it sent nothing for {self._patience:g} s"

    def run(self) -> None:
        while not (self.ended or self._stopping.is_set()):
            try:
                self._read()
            except Exception as error:  # Whatever it is, it must not stop the other cameras.
                self._stopping.wait(self._fail(error))
        self._news.set()

    def stop(self) -> None:
        """Stop without waiting, because the thread may be stuck on a camera that says nothing."""
        self._stopping.set()

    def take(self) -> Frame | None:
        """Return the newest good frame, unless it was taken before. Never wait for the camera."""
        self.fresh = False
        frame, self._newest = self._newest, None
        return None if frame is None or self._is_stale(frame) else frame

    @abstractmethod
    def _read(self) -> None:
        """Receive for a while, or raise. It is called again until the feed stops or ends."""

    def _is_stale(self, frame: Frame) -> bool:
        return time.monotonic() - frame.arrived > self._patience and not self.ended

    def _fail(self, error: Exception) -> float:
        """Go offline, and return the seconds to wait before the next call."""
        self._newest, self._failure = None, _explain(error, self._camera.timeout)
        self._news.set()
        is_cleared = isinstance(error, PerhapsRefused) and self._has_worked
        if is_cleared or not isinstance(error, Refused):
            return RETRY_SECONDS
        self._refusals = min(self._refusals + 1, len(REFUSED_SECONDS))
        return REFUSED_SECONDS[self._refusals - 1]

    def _keep(self, frame: Frame, arrived: float) -> None:
        frame.arrived = arrived
        if self._is_stale(frame):
            self._drop(TOO_LATE, 0)
            return
        self._newest, self._good_at = frame, max(arrived, self._good_at)
        self._failure = self._flaw = None
        self._refusals, self._has_worked = 0, True

    def _drop(self, flaw: str, frames: int = 1) -> None:
        self.dropped += frames
        self._flaw = flaw
        if time.monotonic() - self._good_at > self._patience:
            self._failure = None  # The source answers again, so the flaw is now the true cause.

    def _offer(self) -> None:
        self.fresh = True
        self._news.set()


def _explain(error: BaseException, timeout: float) -> str:
    """Say why a source cannot be read. A library's own message may quote the password."""
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, av.ExitError | TimeoutError):
        return f"it sent nothing for {timeout:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = "renew it, name its `ca`, or pin its `certificate`"
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')}); {advice}"
    for kind, cause in _CAUSES.items():
        if isinstance(error, kind):
            return cause
    if words := getattr(error, "strerror", None):
        return str(words)
    if inner := error.__cause__ or error.__context__:  # httpx2 wraps the socket's errors.
        return _explain(inner, timeout)
    return f"its answer cannot be read ({type(error).__name__})"
