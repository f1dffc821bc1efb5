"""The two ways by which requests reach the server: ZeroMQ's inbox, and the HTTP front's link.

ZeroMQ limits each peer's queue by the number of messages, whatever their size, and cannot be told
to stop reading. A short queue would double the cost of a single row, and changing the length of a
live queue can block it for good. So whenever the queues could hold too many bytes, they are
emptied into the inbox, which keeps what fits its budget and refuses the rest.
"""

from collections import deque
from contextlib import suppress
from typing import Any

from streamda.daemon.link import Link
from streamda.daemon.server.router import LIMIT_BYTES, QUEUED_REQUESTS, Budget, Router
from streamda.wire.messages import INBOX_FULL, Frames, Refusal, readable_id, split

SMALL_BYTES = 8 << 10  # To refuse such a request would take almost as long as to answer it.
BURST_REQUESTS, BURST_BYTES = 32, 128 << 10  # A burst takes under a millisecond to answer.
MOST_WAITING = 8192  # requests in the inbox, refused ones included

# A request's envelope and body. A refusal in place of the body is sent when its turn comes.
Incoming = tuple[Frames, Frames | Refusal]


class Inbox:
    """Gives the server the requests that come through a `Router`, in bursts."""

    def __init__(self, router: Router) -> None:
        self._receive, self.send = router.receive, router.send
        self._waiting: deque[tuple[Incoming, int]] = deque()  # each with the bytes that it holds
        self._budget = Budget(messages_per_peer=1)
        # The largest request of each peer since ZeroMQ's queues were last empty.
        self._largest: dict[bytes, int] = {}
        self._was_idle = True

    def take(self) -> list[Incoming]:
        """Return a burst of requests in the order of arrival, or none if none is waiting."""
        burst, burst_bytes = list[Incoming](), 0
        # After a pause, a request is usually alone, so it is answered before looking for more.
        while len(burst) < (1 if self._was_idle else BURST_REQUESTS) and burst_bytes < BURST_BYTES:
            if self._waiting:
                request, size = self._waiting.popleft()
                if not isinstance(request[1], Refusal):
                    self._budget.remove(request[0][0], size)
            elif frames := self._receive():
                request, size = split(frames), len(frames[-2]) + len(frames[-1])
            else:
                self._largest.clear()
                break
            burst.append(request)
            burst_bytes += size
            # ZeroMQ may hold a full queue of such requests from this peer.
            if size > SMALL_BYTES and size > self._largest.get(peer := request[0][0], 0):
                self._largest[peer] = size
                if sum(self._largest.values()) * QUEUED_REQUESTS > LIMIT_BYTES:
                    self._empty_queues()
        self._was_idle = not burst
        return burst

    def public_key(self, envelope: Frames, body: Frames) -> Any:
        """Return the key that the request's sender proved in the CURVE handshake."""
        return body[-1].get("User-Id")

    def _empty_queues(self) -> None:
        while len(self._waiting) < MOST_WAITING and (frames := self._receive()):
            (envelope, body), size = split(frames), len(frames[-2]) + len(frames[-1])
            if size <= SMALL_BYTES or self._budget.admits(frames[0]):
                self._budget.add(frames[0], size)
                self._waiting.append(((envelope, body), size))
            else:  # The envelope is copied, or it would hold on to ZeroMQ's buffer.
                refusal = Refusal("busy", INBOX_FULL, readable_id(body))
                self._waiting.append(((list(map(bytes, envelope)), refusal), 0))
        self._largest.clear()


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
        """Close the link. The front then refuses the requests that are under way, and exits."""
        with self.link.connection, suppress(ConnectionError):
            self.link.flush()

    def public_key(self, envelope: Frames, body: Frames) -> Any:
        return envelope[0]

    def send(self, envelope: Frames, header: bytes, payload: bytes) -> bool:
        self.link.queue([header, payload])
        return True
