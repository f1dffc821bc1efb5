"""A client's connection to one daemon, and what is known of that daemon's health."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf
from time import monotonic
from typing import NamedTuple
from uuid import uuid4

import zmq
from zmq.utils.monitor import parse_monitor_message

from streamda.client.address import CONNECT_SECONDS, Address
from streamda.client.records import Reply
from streamda.wire.messages import VERSION, Message, Refusal, Request, encode

log = logging.getLogger("streamda.client")

QUIET_SECONDS = 60  # Between two warnings of one kind, since a camera sends many times a second.
Socket = zmq.Socket[bytes]

# A host that lost power closes no connection, so this long a silence is looked into. TCP_MAXRT
# is no help: it also cuts off a daemon that has only paused, with the rows on their way to it.
SILENCE_SECONDS = 20
READMIT_SECONDS = 1  # between attempts with a key that was turned away
BOOKKEEPING_BYTES = 512  # what a held message costs beside its payload

_SOCKET_OPTIONS = {
    zmq.LINGER: 0,  # Closing waits for acknowledgements instead.
    zmq.SNDHWM: 0,  # `Failover` bounds the rows that are under way.
    zmq.RCVHWM: 0,
    zmq.RECONNECT_IVL: 50,
    zmq.RECONNECT_IVL_MAX: 500,
    zmq.CONNECT_TIMEOUT: 1000 * CONNECT_SECONDS,
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: SILENCE_SECONDS,
    zmq.TCP_KEEPALIVE_INTVL: 5,
}
_HANDSHAKE_FAILURES: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "it does not admit this key",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "the handshake failed, as when only one side uses keys",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "it hung up in the handshake, as when a key is wrong",
}
_EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | sum(_HANDSHAKE_FAILURES)


class Losses:
    """The count of rows that `Client.send` did not deliver, and why."""

    def __init__(self) -> None:
        self.rows = 0
        self.last_refusal: Refusal | None = None
        self._warned_at: dict[str, float] = {}

    def add(self, request: Request, kind: str, cause: str) -> None:
        self.rows += request.shape[0] if request.shape else 0
        if monotonic() - self._warned_at.get(kind, -inf) > QUIET_SECONDS:
            self._warned_at[kind] = monotonic()
            log.warning("Dropped rows of %r: %s (%d so far)", request.stream, cause, self.rows)

    def add_refused(self, request: Request, refusal: Refusal) -> None:
        self.last_refusal = refusal
        self.add(request, refusal.code, refusal.message)


class Ticket(NamedTuple):
    """A request's id, and the TCP connection that it cannot outlive."""

    id: int
    generation: int


class Shared(NamedTuple):
    """What all connections of one client have in common."""

    context: zmq.Context[Socket]
    poller: zmq.Poller
    secure: Callable[[Socket], None] | None
    timeout: float
    losses: Losses
    refresh: Callable[[], None]
    next_seq: Callable[[], int]


class Connection:
    """A DEALER socket, and the rows that its daemon has not acknowledged. No method waits.

    ZeroMQ reconnects by itself and keeps what is sent meanwhile. The monitor tells at once of a
    daemon that died; one that hangs is found out by time-outs, since ZMTP's own heartbeats can
    abort a process whose queue is full.
    """

    def __init__(self, endpoint: str, shared: Shared) -> None:
        self.endpoint, self._shared = endpoint, shared
        self.connected = False
        self.generation = 0  # counts the TCP connections lost
        self.held_bytes = 0
        self.resent = 0  # messages that found the daemon's inbox full
        self._held: deque[tuple[Ticket, Message]] = deque()
        self._last_id = 0
        self._failure: str | None = None  # of the last handshake
        self._turned_away_at: float | None = None
        self._dialled: str | None = None
        self._suspected_at: float | None = None
        self._waiting_since: float | None = None
        self._calling_since = monotonic()  # without a handshake
        self._trusted_until = monotonic() + min(shared.timeout / 2, 1)  # for the first handshake
        self._address = Address(endpoint, self._address_in_doubt, shared.refresh)
        self._open()

    @property
    def up(self) -> bool:
        return not self._suspected_at and (self.connected or monotonic() < self._trusted_until)

    @property
    def trouble(self) -> str:
        """The likely reason for getting no answer."""
        if self.connected:
            return "connected, but it does not reply"
        cause = self._address.failure or self._failure
        return cause or "not connected; is `streamda serve` running there?"

    def transmit(self, request: Request, payload: bytes = b"") -> Ticket:
        self._last_id = request.id = self._last_id + 1
        self._waiting_since = self._waiting_since or monotonic()
        # A socket that was turned away, or has no address, has no queue. `maintain` sees to it.
        with suppress(zmq.Again):
            self._socket.send_multipart((encode(request), payload), zmq.DONTWAIT)
        return Ticket(self._last_id, self.generation)

    def hold(self, message: Message) -> None:
        """Transmit rows, and keep them until they are acknowledged."""
        if not self._held:
            self._waiting_since = None
        self._held.append((self.transmit(*message), message))
        self.held_bytes += len(message.payload) + BOOKKEEPING_BYTES

    def suspect(self) -> None:
        """Count the daemon as down until it answers again, and give it something to answer."""
        self._suspected_at = monotonic()
        self.transmit(Request(VERSION, "sync"))

    def read_events(self, ready: dict[Socket, int]) -> bool:
        """True after a new handshake, behind which there may be another daemon."""
        shook_hands = False
        while self._monitor in ready and self._monitor.poll(0):
            event = parse_monitor_message(self._monitor.recv_multipart())["event"]
            self._trusted_until = 0.0
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.connected, self._failure, shook_hands = True, None, True
                self._address.confirm(self._dialled)
                self._waiting_since = monotonic() if self._held else None
            elif event == zmq.EVENT_DISCONNECTED:
                self.generation += self.connected
                self._calling_since = monotonic() if self.connected else self._calling_since
                # The question that `suspect` asked is lost, so the next connection starts afresh.
                self.connected, self._suspected_at = False, None
            else:
                self._failure = _HANDSHAKE_FAILURES[event]
                if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                    self._turned_away_at = monotonic()
        return shook_hands

    def read_replies(self, ready: dict[Socket, int]) -> Iterator[Reply]:
        with suppress(zmq.Again):
            while self._socket in ready:
                if reply := Reply.read(self._socket.recv_multipart(zmq.DONTWAIT)):
                    self._acknowledge(reply)
                    yield reply

    def maintain(self, has_stand_in: bool) -> list[Message]:
        """Keep calling a daemon that is down, and give up the rows that it cannot take."""
        timeout = self._shared.timeout
        hangs = has_stand_in and self._held and _older(self._waiting_since, timeout / 2)
        if (hangs and self.up) or (self.connected and _older(self._suspected_at, timeout)):
            self.suspect()
        self._address.check()
        # ZeroMQ does not call again once it has been turned away.
        turned_away = _older(self._turned_away_at, READMIT_SECONDS)
        if turned_away or (has_stand_in and self._held and not self.up):
            return self._reopen()
        address = self._address.current
        has_moved = address != self._dialled and (self._is_silent() if self.connected else address)
        # After garbage, ZeroMQ never calls again, or stays in a handshake that cannot end.
        if has_moved or (not self.connected and _older(self._calling_since, SILENCE_SECONDS)):
            for message in self._reopen():  # By `seq`, a daemon skips the rows that it has seen.
                self.hold(message)
        return []

    def lose(self, message: Message) -> None:
        cause = self._failure or "it did not acknowledge them"
        self._shared.losses.add(message.request, "lost", f"{self.endpoint}: {cause}")

    def close(self) -> None:
        self._address.close()
        for message in self._close_socket():
            self.lose(message)

    def _acknowledge(self, reply: Reply) -> None:
        """A daemon takes rows in order, so a reply also accounts for all rows sent before it."""
        id = reply.header["id"]
        while self._held and self._held[0][0].id <= id:
            ticket, message = self._held.popleft()
            self.held_bytes -= len(message.payload) + BOOKKEEPING_BYTES
            if ticket.id == id and reply.asks_again:
                self.resent += 1
                message.request.seq = self._shared.next_seq()  # later ones may have been taken
                self.hold(message)
            elif ticket.id == id and reply.refusal:
                self._shared.losses.add_refused(message.request, reply.refusal)
            elif ticket.id < id and ticket.generation != self.generation:
                self.lose(message)
        self._suspected_at, self._waiting_since = None, monotonic() if self._held else None

    def _is_silent(self) -> bool:
        return _older(self._waiting_since, SILENCE_SECONDS)

    def _address_in_doubt(self) -> bool:
        return self._is_silent() if self.connected else self._address.is_name or not self._dialled

    def _reopen(self) -> list[Message]:
        """Start again with a new socket, so that nothing queued on the old one arrives later."""
        held = self._close_socket()
        self._open()
        if self._suspected_at:
            self.suspect()
        return held

    def _close_socket(self) -> list[Message]:
        self._socket.disable_monitor()
        for socket in self._monitor, self._socket:
            self._shared.poller.unregister(socket)
            socket.close()
        held, self._held = self._held, deque()
        self.connected, self.generation, self.held_bytes = False, self.generation + 1, 0
        return [message for _, message in held]

    def _open(self) -> None:
        self._turned_away_at = None
        self._calling_since = monotonic()
        self._dialled = self._address.current
        self._socket = self._shared.context.socket(zmq.DEALER)
        for option, value in _SOCKET_OPTIONS.items():
            self._socket.setsockopt(option, value)
        if self._shared.secure:
            self._shared.secure(self._socket)
        self._monitor: Socket = self._socket.get_monitor_socket(_EVENTS, f"inproc://{uuid4()}")
        for socket in self._monitor, self._socket:
            self._shared.poller.register(socket, zmq.POLLIN)
        try:
            if self._dialled:
                self._socket.ipv6 = "[" in self._dialled
                self._socket.connect(self._dialled)
        except zmq.ZMQError as error:
            raise ValueError(
                f"cannot connect to {self.endpoint!r} ({zmq.strerror(error.errno or 0)}); "
                "an endpoint looks like tcp://127.0.0.1:5555"
            ) from None


def _older(moment: float | None, seconds: float) -> bool:
    return moment is not None and monotonic() - moment > seconds
