"""Getting a request to a live daemon and its reply back: time-outs, failover and lost rows.

There is no thread here. ZeroMQ moves the bytes in the background, and each call first catches
up on what has happened since the last.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import ceil
from threading import Lock
from time import monotonic

import zmq

from streamda.client.connection import Link, Parcel, Reply, Socket
from streamda.client.losses import Losses
from streamda.wire.messages import Request
from streamda.wire.routing import rank

BUFFER_BYTES = 64 << 20  # Rows that `post` holds for daemons that are slow or away.
_BOOKKEEPING_BYTES = 512  # What a held message costs beside its payload.
_CALL_AGAIN_SECONDS = 1.0  # After a daemon turned our key away; it may be admitted later.
_GLANCE_SECONDS = 0.05  # How often a waiting call looks at the clock and at other threads' rows.


class Courier:
    """The client's side of the sockets. Threads may share it: their calls take turns."""

    def __init__(
        self, endpoints: Sequence[str], timeout: float, secure: Callable[[Socket], None] | None
    ) -> None:
        self.timeout = timeout
        self.losses = Losses()
        self._turn = Lock()
        self._outbox: deque[tuple[Request, bytes]] = deque()
        self._held_bytes = 0
        self._seq = 0
        self._moves = 0  # Of posted rows from one daemon to another.
        self._context, self._poller = zmq.Context(), zmq.Poller()
        grace = min(timeout / 2, 1.0)
        links: dict[str, Link] = {}
        try:
            for name in endpoints:
                links[name] = Link(name, self._context, secure, self._poller, grace)
        except BaseException:
            self._context.destroy()
            raise
        self.links = links
        self.ranked = lru_cache(4096)(lambda stream: [links[name] for name in rank(links, stream)])

    def post(self, request: Request, payload: bytes) -> None:
        """Send rows without waiting, not even for another thread's turn."""
        self._check_open()
        self._outbox.append((request, payload))
        self.refresh()

    def ask(self, request: Request, payload: bytes) -> Reply:
        """The reply of the stream's first live daemon, within the time-out.

        A daemon that has a stand-in gets half of the time left. Every attempt carries the same
        `seq`, by which a daemon that has seen the rows knows not to learn them again.
        """
        deadline = monotonic() + self.timeout
        with self._my_turn():
            while (now := monotonic()) < deadline:
                link = self._choose(request.stream)
                if not link.connected:
                    self._catch_up(deadline - now)
                    continue
                spare = self._has_stand_in(link)
                until = (now + deadline) / 2 if spare else deadline
                connection, id = link.connection, link.transmit(self._numbered(request), payload)
                while link.connection == connection and (now := monotonic()) < until:
                    if reply := self._catch_up(until - now).get((link, id)):
                        return reply
                if link.connection == connection and spare:
                    link.suspect()
                    self._catch_up()  # Rows posted earlier move first, to keep their order.
        raise self._no_answer(self.timeout)

    def ask_all(self, request: Request, timeout: float) -> dict[str, Reply]:
        """The replies of all daemons that answer in time, in the stream's order of preference.

        A daemon known to be down is not waited for, unless all are.
        """
        deadline = monotonic() + timeout
        links = self.ranked(request.stream) if request.stream else list(self.links.values())
        asked: dict[Link, tuple[int, int]] = {}
        replies: dict[Link, Reply] = {}
        with self._my_turn():
            while (late := _awaited(request, links, replies)) or not replies:
                if (left := deadline - monotonic()) <= 0:
                    break
                for link in links:
                    lost = link in asked and asked[link][0] != link.connection
                    # A second rollback would undo one version more, so a command goes only once.
                    due = link not in asked or (lost and request.op != "control")
                    if due and link.connected and link not in replies:
                        asked[link] = link.connection, link.transmit(request)
                moves = self._moves
                for (link, id), reply in self._catch_up(left).items():
                    if link in asked and asked[link][1] == id:
                        replies[link] = reply
                if request.op == "sync" and self._moves != moves:
                    asked, replies = {}, {}  # It has to queue behind the rows that have moved.
            if request.op == "sync" and (busy := [x.endpoint for x in late if x.connected]):
                raise TimeoutError(f"{', '.join(busy)} did not finish learning in {timeout:g} s")
            if not replies:
                raise self._no_answer(timeout)
            for link in late:
                link.suspect()
        return {link.endpoint: replies[link] for link in links if link in replies}

    def refresh(self) -> None:
        """Catch up, unless another thread has the turn and will."""
        while self._turn.acquire(blocking=False):
            try:
                if self._context.closed:
                    return
                self._catch_up()
            finally:
                self._turn.release()
            if not self._outbox:
                return

    def close(self) -> None:
        try:
            self._flush()
        finally:
            with self._turn:
                for link in self.links.values():
                    while link.parcels:
                        self._lose(self._release(link), link)
                    link.close()
                self._context.term()

    def _flush(self) -> None:
        """Wait until all posted rows are accounted for, or none has been for a time-out."""
        with self._my_turn():
            held, deadline = 0, 0.0
            while self._held_bytes and (held != self._held_bytes or monotonic() < deadline):
                if held != self._held_bytes:
                    held, deadline = self._held_bytes, monotonic() + self.timeout
                self._catch_up(deadline - monotonic())

    @contextmanager
    def _my_turn(self) -> Iterator[None]:
        try:
            with self._turn:
                self._check_open()
                self._catch_up()
                yield
        finally:
            if self._outbox:
                self.refresh()

    def _catch_up(self, wait: float = 0.0) -> dict[tuple[Link, int], Reply]:
        """Take in what has arrived, send what has been posted, and return the replies."""
        ready = dict(self._poller.poll(ceil(1000 * min(max(wait, 0.0), _GLANCE_SECONDS))))
        replies = {}
        for link in self.links.values():
            if link.monitor in ready:
                link.read_events()
            if link.socket in ready:
                for reply in link.read_replies():
                    self._settle(link, reply)
                    replies[link, reply.header["id"]] = reply
        for link in self.links.values():
            if link.parcels or not link.connected or link.silent:
                self._review(link)
        while self._outbox:
            request, payload = self._outbox.popleft()
            if self._held_bytes + len(payload) > BUFFER_BYTES:
                self.losses.add(request, "full", f"{BUFFER_BYTES >> 20} MiB are waiting already")
            else:
                self._hold(self._choose(request.stream), self._numbered(request), payload)
        return replies

    def _settle(self, link: Link, reply: Reply) -> None:
        """A daemon takes rows in order, so a reply also accounts for all rows sent before it."""
        id = reply.header["id"]
        while link.parcels and link.parcels[0].id <= id:
            parcel = self._release(link)
            if parcel.id == id and (refusal := reply.refusal):
                self.losses.add_refused(parcel.request, refusal)
            elif parcel.id < id and parcel.connection != link.connection:
                self._lose(parcel, link)

    def _review(self, link: Link) -> None:
        """Keep calling a daemon that is down, and move the rows that wait for it to others."""
        now = monotonic()
        spare = self._has_stand_in(link)
        if spare and link.up and link.parcels:
            waited = now - max(link.heard_at, link.parcels[0].sent_at)
            if waited > self.timeout / 2:
                link.suspect()
        if link.silent and link.connected and now - link.probed_at > self.timeout:
            link.suspect()
        call_again = link.turned_away_at and now - link.turned_away_at > _CALL_AGAIN_SECONDS
        if not (call_again or (spare and link.parcels and not link.up)):
            return
        link.reopen()
        while link.parcels:
            parcel = self._release(link)
            # Rows only move down their stream's ranking, so they reach no daemon twice.
            ranked = self.ranked(parcel.request.stream)
            if stand_in := next((x for x in ranked[ranked.index(link) + 1 :] if x.up), None):
                self._hold(stand_in, parcel.request, parcel.payload)
                self._moves += 1
            else:
                self._lose(parcel, link)

    def _choose(self, stream: str | None) -> Link:
        links = self.ranked(stream)
        return max(links, key=lambda link: 2 if link.up else link.connected)

    def _has_stand_in(self, link: Link) -> bool:
        return any(other.up for other in self.links.values() if other is not link)

    def _numbered(self, request: Request) -> Request:
        if request.seq is None:
            self._seq = request.seq = self._seq + 1
        return request

    def _hold(self, link: Link, request: Request, payload: bytes) -> None:
        id = link.transmit(request, payload)
        link.parcels.append(Parcel(id, link.connection, monotonic(), request, payload))
        self._held_bytes += len(payload) + _BOOKKEEPING_BYTES

    def _release(self, link: Link) -> Parcel:
        parcel = link.parcels.popleft()
        self._held_bytes -= len(parcel.payload) + _BOOKKEEPING_BYTES
        return parcel

    def _lose(self, parcel: Parcel, link: Link) -> None:
        cause = link.failure or "it did not acknowledge them"
        self.losses.add(parcel.request, "lost", f"{link.endpoint}: {cause}")

    def _check_open(self) -> None:
        if self._context.closed:
            raise ValueError("this Client is closed; make a new one")

    def _no_answer(self, timeout: float) -> TimeoutError:
        causes = ", ".join(f"{name} ({link.trouble})" for name, link in self.links.items())
        return TimeoutError(f"no answer within {timeout:g} s from {causes}")


def _awaited(request: Request, links: list[Link], replies: dict[Link, Reply]) -> list[Link]:
    """The live daemons whose reply is still needed.

    A stream's sync or export is settled by the first daemon that holds it, so that a camera never
    waits for a hung daemon that serves only others.
    """
    first_settles = request.stream and request.op in ("sync", "export")
    awaited = []
    for link in links:
        if link not in replies and link.up:
            awaited.append(link)
        elif link in replies and first_settles and not replies[link].lacks_stream:
            break
    return awaited
