"""Gets a request to a live daemon and its reply back, with time-outs and failover.

ZeroMQ moves the bytes in the background, and each call first catches up on what has happened
since the last.
"""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import ceil
from threading import Lock
from time import monotonic

from streamda.client.connection import Connection, Shared, Socket
from streamda.client.records import Reply
from streamda.client.sources import Sources
from streamda.wire.messages import Message, Request
from streamda.wire.routing import rank

BUFFER_BYTES = 64 << 20  # of rows that `post` holds for daemons that are slow or away
POLL_SECONDS = 0.02  # how often a waiting call looks at the clock and at other threads' rows


class Failover:
    """The connections to all daemons. Threads may share it: their calls take turns."""

    def __init__(
        self, endpoints: Sequence[str], timeout: float, secure: Callable[[Socket], None] | None
    ) -> None:
        self.timeout, self.shared, self.sources = timeout, Shared(timeout, secure), Sources()
        self.rows_sent = Counter[str | None]()  # by stream, so that a daemon can see a gap
        self._process, self._turn = os.getpid(), Lock()
        self._outbox: deque[Message] = deque()
        try:
            named = {each: Connection(each, self.shared, self.refresh) for each in endpoints}
        except BaseException:
            self.shared.context.destroy()
            raise
        self.all = list(named.values())
        self._ranked = lru_cache(4096)(lambda stream: [named[name] for name in rank(named, stream)])
        self.refresh()

    def post(self, message: Message) -> None:
        """Send rows without waiting, not even for another thread's turn."""
        self._check_usable()
        self._outbox.append(message)
        self.refresh()

    def ask(self, message: Message) -> Reply:
        """Return the reply of the stream's first live daemon, or raise its refusal.

        A daemon that has a stand-in gets half of the time left. Every attempt carries the same
        `seq`, by which a daemon that has seen the rows knows not to learn them again.
        """
        request, deadline = message.request, monotonic() + self.timeout
        with self._my_turn():
            self._number_rows(request)
            while (now := monotonic()) < deadline:
                self._check_sources(deadline)
                daemon = self._choose(request)
                if not daemon.connected:
                    self._catch_up(deadline)
                    continue
                has_stand_in = self._has_stand_in(daemon)
                until = (now + deadline) / 2 if has_stand_in else deadline
                daemon.ask(message)
                while not (daemon.reply or daemon.has_lost_request) and monotonic() < until:
                    self._catch_up(until)
                if reply := daemon.reply:
                    self._check_sources(deadline)  # It may only now have said what it serves.
                    if reply.refusal and request.shape and request.learn:
                        self.rows_sent[request.stream] -= request.shape[0]
                    return reply.accepted()
                if has_stand_in and not daemon.has_lost_request:
                    daemon.suspect()
                    self._catch_up()  # Rows posted earlier move first, to keep their order.
        raise _no_answer(self.all, self.timeout)

    def ask_one(self, endpoint: str, message: Message) -> Reply:
        """Return the reply of this daemon, for which no other may stand in."""
        if not (daemons := [each for each in self.all if each.endpoint == endpoint]):
            raise ValueError(f"{endpoint} is not among this client's endpoints")
        return self._gather(message, daemons, self.timeout)[endpoint]

    def ask_all(self, request: Request, timeout: float | None = None) -> dict[str, Reply]:
        """Return the replies that come in time, in the stream's order of preference.

        A daemon that is known to be down is not waited for, unless all are.
        """
        daemons = self._ranked(request.stream) if request.stream else self.all
        return self._gather(Message(request), daemons, timeout or self.timeout)

    def _gather(
        self, message: Message, daemons: list[Connection], timeout: float
    ) -> dict[str, Reply]:
        request, deadline = message.request, monotonic() + timeout
        # A second rollback would undo one version more. A move's `forget` names what it forgets.
        may_repeat = request.op != "control" or request.have is not None
        with self._my_turn():
            while (late := _awaited(request, daemons)) or not any(x.reply for x in daemons):
                if monotonic() >= deadline:
                    break
                for daemon in daemons:
                    is_due = not daemon.was_asked or (daemon.has_lost_request and may_repeat)
                    if is_due and daemon.connected:
                        daemon.ask(message)
                resent = self.shared.resent
                self._catch_up(deadline)
                if request.op == "sync" and self.shared.resent != resent:
                    for daemon in daemons:  # It has to queue behind the rows that went again.
                        daemon.ask(None)
            if request.op == "sync" and (busy := [x.endpoint for x in late if x.connected]):
                raise TimeoutError(f"{', '.join(busy)} did not finish learning in {timeout:g} s")
            if not (replies := {x.endpoint: x.reply for x in daemons if x.reply}):
                raise _no_answer(daemons, timeout)
            for daemon in late:
                daemon.suspect()
        return replies

    def refresh(self) -> None:
        """Catch up, unless another thread has the turn and will."""
        while os.getpid() == self._process and self._turn.acquire(blocking=False):
            try:
                if self.shared.context.closed:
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
                deadline = monotonic() + self.timeout
                while (held := self._held_bytes()) and monotonic() < deadline:
                    self._catch_up(deadline)
                    if self._held_bytes() != held:
                        deadline = monotonic() + self.timeout
            finally:
                for daemon in self.all:
                    daemon.close()
                self.shared.context.term()

    @contextmanager
    def _my_turn(self) -> Iterator[None]:
        self._check_usable()  # before the lock, which a fork may have copied while it was held
        try:
            with self._turn:
                self._check_usable()
                for daemon in self.all:
                    daemon.ask(None)
                self._catch_up()
                yield
        finally:
            if self._outbox:
                self.refresh()

    def _catch_up(self, until: float = 0.0) -> None:
        """Take in what has arrived or soon does, and send what has been posted."""
        wait = min(max(until - monotonic(), 0.0), POLL_SECONDS)
        ready = dict(self.shared.poller.poll(ceil(1000 * wait)))
        for daemon in self.all:
            if daemon.read_events(ready) and len(self.all) > 1:
                daemon.say_hello()
            daemon.read_replies(ready)
            self.sources.update(daemon.endpoint, daemon.sources)
        for daemon in self.all:
            for message in daemon.maintain(self._has_stand_in(daemon)):
                self._move(message, daemon)
        while self._outbox:
            message = self._outbox.popleft()
            self._number_rows(message.request)
            if self._held_bytes() + len(message.payload) <= BUFFER_BYTES:
                self._choose(message.request).hold(message)
            else:
                self.shared.drop(message.request, "full", f"{BUFFER_BYTES >> 20} MiB are waiting")

    def _check_sources(self, deadline: float) -> None:
        """Raise if the daemons serve unrelated models, once all live ones have named theirs."""
        while self.sources.conflict and monotonic() < deadline:
            if all(each.sources for each in self.all if each.up):
                break
            self._catch_up(deadline)
        self.sources.check()

    def _move(self, message: Message, away_from: Connection) -> None:
        """Give rows to the next live daemon in their stream's ranking, so none gets them twice."""
        ranked = self._ranked(message.request.stream)
        if stand_in := next((x for x in ranked[ranked.index(away_from) + 1 :] if x.up), None):
            message.request.stand_in = True
            stand_in.hold(message)
            self.shared.resent += 1
        else:
            away_from.lose(message)

    def _choose(self, request: Request) -> Connection:
        """Return the stream's first live daemon, and mark the request if that is a stand-in."""
        ranked = self._ranked(request.stream)
        daemon = max(ranked, key=lambda each: 2 if each.up else each.connected)
        request.stand_in = daemon is not ranked[0]
        return daemon

    def _has_stand_in(self, daemon: Connection) -> bool:
        return any(other.up for other in self.all if other is not daemon)

    def _held_bytes(self) -> int:
        return sum(daemon.held_bytes for daemon in self.all)

    def _number_rows(self, request: Request) -> None:
        """Tell a request how many rows came before it, unless it is a retry and knows."""
        if request.first_row is None and request.shape and request.learn:
            request.first_row = self.rows_sent[request.stream]
            self.rows_sent[request.stream] += request.shape[0]

    def _check_usable(self) -> None:
        if os.getpid() != self._process:
            raise ValueError("this Client was made before a fork; make a new one in this process")
        if self.shared.context.closed:
            raise ValueError("this Client is closed; make a new one")


def _no_answer(daemons: list[Connection], timeout: float) -> TimeoutError:
    causes = ", ".join(f"{each.endpoint} ({each.trouble})" for each in daemons)
    return TimeoutError(f"no answer within {timeout:g} s from {causes}")


def _awaited(request: Request, daemons: list[Connection]) -> list[Connection]:
    """Return the live daemons whose reply is still needed.

    A stream's sync or export is settled by the first daemon that holds it, so that a camera never
    waits for a hung daemon that serves only others.
    """
    first_settles = request.stream and request.op in ("sync", "export")
    awaited = []
    for daemon in daemons:
        if daemon.reply is None and daemon.up:
            awaited.append(daemon)
        elif daemon.reply and first_settles and not daemon.reply.lacks_stream:
            break
    return awaited
