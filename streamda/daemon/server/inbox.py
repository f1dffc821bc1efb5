"""Requests that wait for their answer, bounded in bytes.

ZeroMQ limits each peer's queue by the number of messages, whatever their size, and cannot be told
to stop reading. A short queue would double the cost of a single row, and changing the length of a
live queue can block it for good. So whenever the queues could hold too many bytes, they are
emptied into this inbox, which keeps what fits its budget and refuses the rest.
"""

from collections import deque
from typing import Any, NamedTuple

from streamda.daemon.server.router import LIMIT_BYTES, QUEUED_REQUESTS, Budget, Frames, Router
from streamda.wire import messages
from streamda.wire.messages import Refusal

SMALL_BYTES = 8 << 10  # To refuse such a request would take almost as long as to answer it.
MOST_WAITING = 8192  # requests in the inbox, refused ones included


class Refused(NamedTuple):
    """What is kept of a request that did not fit, so that its reply comes in its turn."""

    envelope: Frames
    refusal: Refusal


class Inbox:
    def __init__(self, router: Router) -> None:
        self._receive, self.send = router.receive, router.send
        self._waiting: deque[Frames | Refused] = deque()
        self._budget = Budget(messages_per_peer=1)
        # The largest request of each peer since ZeroMQ's queues were last empty, and their sum.
        self._largest: dict[bytes, int] = {}
        self._round_bytes = 0

    def next(self) -> Frames | Refused | None:
        """The next request in the order of arrival, or None if there is none."""
        request: Frames | Refused | None
        if self._waiting:
            if isinstance(request := self._waiting.popleft(), Refused):
                return request
            self._budget.remove(request[0], _size(request))
        elif (request := self._receive()) is None:
            self._start_round()
            return None
        if len(request[-2]) + len(request[-1]) > SMALL_BYTES:  # `_size`, without the cost of a call
            self._notice(request[0], _size(request))
        return request

    def peer(self, frames: Frames) -> Any:
        """The public key that the request's sender proved in the CURVE handshake."""
        return frames[-1].get("User-Id")

    def _notice(self, peer: bytes, size: int) -> None:
        """ZeroMQ may hold a full queue of such requests from this peer."""
        if (growth := size - self._largest.get(peer, 0)) > 0:
            self._largest[peer] = size
            self._round_bytes += growth
        if self._round_bytes * QUEUED_REQUESTS > LIMIT_BYTES:
            self._empty_queues()

    def _empty_queues(self) -> None:
        while len(self._waiting) < MOST_WAITING and (frames := self._receive()):
            if self._budget.admits(peer := frames[0]) or _size(frames) <= SMALL_BYTES:
                self._budget.add(peer, _size(frames))
                self._waiting.append(frames)
            else:
                self._waiting.append(_refused(frames))
        self._start_round()

    def _start_round(self) -> None:
        self._largest.clear()
        self._round_bytes = 0


def _size(frames: Frames) -> int:
    return len(frames[-2]) + len(frames[-1])


def _refused(frames: Frames) -> Refused:
    envelope, body = messages.split(frames)
    return Refused(
        list(map(bytes, envelope)), Refusal("busy", messages.INBOX_FULL, messages.readable_id(body))
    )
