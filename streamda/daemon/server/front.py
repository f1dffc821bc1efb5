"""The server's end of its link to the HTTP front."""

from contextlib import suppress
from typing import Any

from streamda.daemon.link import Link
from streamda.daemon.server.inbox import Incoming
from streamda.wire.messages import Frames


class Front:
    """Gives the server HTTP's requests, as an `Inbox` gives it ZeroMQ's."""

    def __init__(self, link: Link) -> None:
        self.link, self.has_ended = link, False

    def take(self) -> list[Incoming]:
        """Send the queued replies, and return the requests that have arrived."""
        try:
            self.link.flush()
            return self.link.receive()
        except (BlockingIOError, ConnectionError) as error:
            self.has_ended = isinstance(error, ConnectionError)
            return []

    def close(self) -> None:
        """Close the link, on which the front refuses what is under way, and leaves."""
        with self.link.connection, suppress(ConnectionError):
            self.link.flush()

    def public_key(self, envelope: Frames, body: Frames) -> Any:
        return envelope[0]

    def send(self, envelope: Frames, header: bytes, payload: bytes) -> bool:
        self.link.queue([header, payload])
        return True
