"""The server's end of its link to the HTTP front."""

from collections import deque
from typing import Any

from streamda.daemon.link import Link
from streamda.daemon.server.inbox import Incoming
from streamda.wire.messages import Frames


class Front:
    """Gives the server HTTP's requests, as an `Inbox` gives it ZeroMQ's."""

    def __init__(self, link: Link) -> None:
        self.link, self.has_ended = link, False
        self._requests: deque[Incoming] = deque()

    def next(self) -> Incoming | None:
        """What the server has no time for yet stays with the front, which bounds it."""
        try:
            if not self._requests:
                self.link.flush()
                self._requests += self.link.receive()
        except BlockingIOError:
            pass
        except ConnectionError:
            self.has_ended = True
        return self._requests.popleft() if self._requests else None

    def public_key(self, envelope: Frames, body: Frames) -> Any:
        return envelope[0]

    def send(self, envelope: Frames, header: bytes, payload: bytes) -> bool:
        self.link.queue([header, payload])
        return True
