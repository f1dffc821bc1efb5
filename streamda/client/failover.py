"""Getting a request to a live daemon and its reply back: time-outs and failover.

ZeroMQ moves the bytes in the background, and each call first catches up on what has happened
since the last.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from math import ceil
from threading import Lock
from time import monotonic

import zmq

from streamda.client.connection import Connection, Losses, Shared, Socket, Ticket
from streamda.client.records import Reply
from streamda.client.sources import Sources
from streamda.wire.messages import VERSION, Message, Request
from streamda.wire.routing import rank

BUFFER_BYTES = 64 << 20  # of rows that `post` holds for daemons that are slow or away
POLL_SECONDS = 0.02  # how often a waiting call looks at the clock and at other threads' rows


class Failover:
    """The connections to all daemons. Threads may share it: their calls take turns."""

    def __init__(
        self, endpoints: Sequence[str], timeout: float, secure: Callable[[Socket], None] | None
    ) -> None:
        self.timeout, self.losses, self.sources = timeout, Losses(), Sources()
        self._process, self._turn = os.getpid(), Lock()
        self._outbox: deque[Message] = deque()
        self._seqs = count(1)
        self.rows_sent: dict[str | None, int] = {}  # by stream, so that a daemon can see a gap
        self._moves = 0  # of posted rows from one daemon to another
        self._context, self._poller = zmq.Context(), zmq.Poller()
        shared = Shared(
            self._context,
            self._poller,
            secure,
            timeout,
            self.losses,
            self.refresh,
            self._seqs.__next__,
        )
        try:
            named = {endpoint: Connection(endpoint, shared) for endpoint in endpoints}
        except BaseException:
            self._context.destroy()
            raise
        self._all = list(named.values())
        self._ranked = lru_cache(4096)(lambda stream: [named[name] for name in rank(named, stream)])
        self.refresh()

    def troubles(self) -> dict[str, str]:
        """For each endpoint, the likely reason if it does not answer."""
        return {each.endpoint: each.trouble for each in self._all}

    def post(self, message: Message) -> None:
        """Send rows without waiting, not even for another thread's turn."""
        self._check_usable()
        self._outbox.append(message)
        self.refresh()

    def ask(self, message: Message) -> Reply:
        """The reply of the stream's first live daemon, within the time-out.

        A daemon that has a stand-in gets half of the time left. Every attempt carries the same
        `seq`, by which a daemon that has seen the rows knows not to learn them again.
        """
        deadline = monotonic() + self.timeout
        with self._my_turn():
            self._count(message.request)
            while (now := monotonic()) < deadline:
                self._check_sources(deadline)
                daemon = self._choose(message)
                if not daemon.connected:
                    self._catch_up(deadline - now)
                    continue
                has_stand_in = self._has_stand_in(daemon)
                until = (now + deadline) / 2 if has_stand_in else deadline
                id, generation = daemon.transmit(*self._addressed(message, daemon))
                while daemon.generation == generation and (now := monotonic()) < until:
                    reply = self._catch_up(until - now).get((daemon, id))
                    if reply and reply.asks_again:
                        message.request.seq = None
                        id, generation = daemon.transmit(*self._addressed(message, daemon))
                    elif reply:
                        self._check_sources(deadline)  # It may only now have said what it serves.
                        sent = message.request  # Rows that are not to be learned were not counted.
                        if reply.refusal and sent.shape and sent.learn:
                            self.rows_sent[sent.stream] -= sent.shape[0]
                        return reply
                if daemon.generation == generation and has_stand_in:
                    daemon.suspect()
                    self._catch_up()  # Rows posted earlier move first, to keep their order.
        raise _no_answer(self._all, self.timeout)

    def ask_one(self, endpoint: str, message: Message) -> Reply:
        """The reply of this daemon, for which no other may stand in."""
        daemons = [each for each in self._all if each.endpoint == endpoint]
        if not daemons:
            raise ValueError(f"{endpoint} is not among this client's endpoints")
        return self._gather(message, daemons, self.timeout)[endpoint]

    def ask_all(self, request: Request, timeout: float | None = None) -> dict[str, Reply]:
        """The replies of all daemons that answer in time, in the stream's order of preference.

        A daemon known to be down is not waited for, unless all are.
        """
        daemons = self._ranked(request.stream) if request.stream else self._all
        return self._gather(Message(request, b""), daemons, timeout or self.timeout)

    def _gather(
        self, message: Message, daemons: list[Connection], timeout: float
    ) -> dict[str, Reply]:
        request, deadline = message.request, monotonic() + timeout
        # A second rollback would undo one version more. A move's `forget` names what it forgets.
        may_repeat = request.op != "control" or request.have is not None
        asked: dict[Connection, Ticket] = {}
        replies: dict[Connection, Reply] = {}
        with self._my_turn():
            while (late := _awaited(request, daemons, replies)) or not replies:
                if (left := deadline - monotonic()) <= 0:
                    break
                for daemon in daemons:
                    lost = daemon in asked and asked[daemon].generation != daemon.generation
                    due = daemon not in asked or (lost and may_repeat)
                    if due and daemon.connected and daemon not in replies:
                        asked[daemon] = daemon.transmit(*message)
                moves = self._transmitted_again()
                for (daemon, id), reply in self._catch_up(left).items():
                    if daemon in asked and asked[daemon].id == id:
                        del asked[daemon]
                        if not reply.asks_again:
                            replies[daemon] = reply
                if request.op == "sync" and self._transmitted_again() != moves:
                    asked, replies = {}, {}  # It has to queue behind the rows that went again.
            if request.op == "sync" and (busy := [x.endpoint for x in late if x.connected]):
                raise TimeoutError(f"{', '.join(busy)} did not finish learning in {timeout:g} s")
            if not replies:
                raise _no_answer(daemons, timeout)
            for daemon in late:
                daemon.suspect()
        return {daemon.endpoint: replies[daemon] for daemon in daemons if daemon in replies}

    def refresh(self) -> None:
        """Catch up, unless another thread has the turn and will."""
        while os.getpid() == self._process and self._turn.acquire(blocking=False):
            try:
                if self._context.closed:
                    return
                self._catch_up()
            finally:
                self._turn.release()
            if not self._outbox:
                return

    def close(self) -> None:
        """Wait until all posted rows are accounted for, or none has been for a time-out."""
        if os.getpid() != self._process:
            return  # A forked child has no ZeroMQ thread, and the rows are its parent's.
        with self._my_turn():
            try:
                held, deadline = 0, 0.0
                while self._held_bytes() and (held != self._held_bytes() or monotonic() < deadline):
                    if held != self._held_bytes():
                        held, deadline = self._held_bytes(), monotonic() + self.timeout
                    self._catch_up(deadline - monotonic())
            finally:
                for daemon in self._all:
                    daemon.close()
                self._context.term()

    @contextmanager
    def _my_turn(self) -> Iterator[None]:
        self._check_usable()  # before the lock, which a fork may have copied while it was held
        try:
            with self._turn:
                self._check_usable()
                self._catch_up()
                yield
        finally:
            if self._outbox:
                self.refresh()

    def _catch_up(self, wait: float = 0.0) -> dict[tuple[Connection, int], Reply]:
        """Take in what has arrived, send what has been posted, and return the replies."""
        ready = dict(self._poller.poll(ceil(1000 * min(max(wait, 0.0), POLL_SECONDS))))
        replies = {}
        for daemon in self._all:
            if daemon.read_events(ready) and len(self._all) > 1:
                daemon.transmit(Request(VERSION, "hello"))
            for reply in daemon.read_replies(ready):
                replies[daemon, reply.header["id"]] = reply
                if hello := reply.header.get("hello"):
                    self.sources.update(daemon.endpoint, hello)
        for daemon in self._all:
            for message in daemon.maintain(self._has_stand_in(daemon)):
                self._move(message, daemon)
        while self._outbox:
            self._count((message := self._outbox.popleft()).request)
            if self._held_bytes() + len(message.payload) <= BUFFER_BYTES:
                (daemon := self._choose(message)).hold(self._addressed(message, daemon))
            else:
                self.losses.add(message.request, "full", f"{BUFFER_BYTES >> 20} MiB are waiting")
        return replies

    def _check_sources(self, deadline: float) -> None:
        """A daemon that has yet to say what it serves may be the one that ties the others."""
        while self.sources.conflict and (left := deadline - monotonic()) > 0:
            if all(self.sources.knows(each.endpoint) for each in self._all if each.up):
                break
            self._catch_up(left)
        self.sources.check()

    def _move(self, message: Message, away_from: Connection) -> None:
        """Rows only move down their stream's ranking, so they reach no daemon twice."""
        ranked = self._ranked(message.request.stream)
        if stand_in := next((x for x in ranked[ranked.index(away_from) + 1 :] if x.up), None):
            stand_in.hold(self._addressed(message, stand_in))
            self._moves += 1
        else:
            away_from.lose(message)

    def _choose(self, message: Message) -> Connection:
        return max(self._ranked(message.request.stream), key=lambda x: 2 if x.up else x.connected)

    def _has_stand_in(self, daemon: Connection) -> bool:
        return any(other.up for other in self._all if other is not daemon)

    def _transmitted_again(self) -> int:
        return self._moves + sum(daemon.resent for daemon in self._all)

    def _held_bytes(self) -> int:
        return sum(daemon.held_bytes for daemon in self._all)

    def _count(self, request: Request) -> None:
        """A retry has been counted already."""
        sent = self.rows_sent.setdefault(request.stream, 0)
        if request.first_row is None and request.shape and request.learn:
            request.first_row, self.rows_sent[request.stream] = sent, sent + request.shape[0]

    def _addressed(self, message: Message, daemon: Connection) -> Message:
        request = message.request
        request.seq = request.seq or next(self._seqs)
        request.stand_in = daemon is not self._ranked(request.stream)[0]
        return message

    def _check_usable(self) -> None:
        if os.getpid() != self._process:
            raise ValueError("this Client was made before a fork; make a new one in this process")
        if self._context.closed:
            raise ValueError("this Client is closed; make a new one")


def _no_answer(daemons: list[Connection], timeout: float) -> TimeoutError:
    causes = ", ".join(f"{each.endpoint} ({each.trouble})" for each in daemons)
    return TimeoutError(f"no answer within {timeout:g} s from {causes}")


def _awaited(
    request: Request, daemons: list[Connection], replies: dict[Connection, Reply]
) -> list[Connection]:
    """The live daemons whose reply is still needed.

    A stream's sync or export is settled by the first daemon that holds it, so that a camera never
    waits for a hung daemon that serves only others.
    """
    first_settles = request.stream and request.op in ("sync", "export")
    awaited = []
    for daemon in daemons:
        if daemon not in replies and daemon.up:
            awaited.append(daemon)
        elif daemon in replies and first_settles and not replies[daemon].lacks_stream:
            break
    return awaited
