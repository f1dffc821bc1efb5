"""A client's connection to one daemon, and what is known of that daemon's health."""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from math import inf
from time import monotonic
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


class Shared:
    """What all connections of one client have in common, such as the count of lost rows."""

    def __init__(self, timeout: float, secure: Callable[[Socket], None] | None) -> None:
        self.timeout, self.secure = timeout, secure
        self.context, self.poller = zmq.Context[Socket](), zmq.Poller()
        self.seqs = count(1)
        self.resent = self.dropped = 0  # messages that were sent again, and rows that were lost
        self.last_refusal: Refusal | None = None
        self._warned_at: dict[str, float] = {}

    def drop(self, request: Request, kind: str, cause: str) -> None:
        self.dropped += request.shape[0] if request.shape else 0
        if monotonic() - self._warned_at.get(kind, -inf) > QUIET_SECONDS:
            self._warned_at[kind] = monotonic()
            log.warning("Dropped rows of %r: %s (%d so far)", request.stream, cause, self.dropped)


class Connection:
    """A DEALER socket, the rows that its daemon has not acknowledged, and one awaited request.

    No method waits. ZeroMQ reconnects by itself and keeps what is sent meanwhile. The monitor tells
    at once of a daemon that died. One that hangs is found out by time-outs, since ZMTP's own
    heartbeats can abort a process whose queue is full.
    """

    def __init__(self, endpoint: str, shared: Shared, refresh: Callable[[], None]) -> None:
        self.endpoint, self._shared = endpoint, shared
        self.connected = False
        self.held_bytes = 0
        self.reply: Reply | None = None  # to the awaited request
        self.sources: dict[str, list[str]] | None = None  # from its last `hello`
        self._asked: tuple[int, Message] | None = None  # the awaited request, with its id
        self._held: deque[tuple[int, Message]] = deque()
        self._last_id = self._lost_id = 0  # Requests up to the second went on a lost connection.
        self._failure: str | None = None  # of the last handshake
        self._suspected_at: float | None = None
        self._waiting_since: float | None = None
        self._trusted_until = monotonic() + min(shared.timeout / 2, 1)  # for the first handshake
        self._address = Address(endpoint, self._address_in_doubt, refresh)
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

    @property
    def was_asked(self) -> bool:
        return self._asked is not None

    @property
    def has_lost_request(self) -> bool:
        return self._asked is not None and self._asked[0] <= self._lost_id and not self.reply

    def ask(self, message: Message | None) -> None:
        """Send the request whose answer becomes `reply`, or with None stop waiting for one."""
        self._asked, self.reply = (self._transmit(message), message) if message else None, None

    def hold(self, message: Message) -> None:
        """Send rows, and keep them until they are acknowledged."""
        if not self._held:
            self._waiting_since = None
        self._held.append((self._transmit(message), message))
        self.held_bytes += len(message.payload) + BOOKKEEPING_BYTES

    def say_hello(self) -> None:
        self._transmit(Message(Request(VERSION, "hello")))

    def suspect(self) -> None:
        """Count the daemon as down until it answers again, and give it something to answer."""
        self._suspected_at = monotonic()
        self.say_hello()

    def read_events(self, ready: dict[Socket, int]) -> bool:
        """Return True after a new handshake, behind which there may be another daemon."""
        shook_hands = False
        while self._monitor in ready and self._monitor.poll(0):
            event = parse_monitor_message(self._monitor.recv_multipart())["event"]
            self._trusted_until = 0.0
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.connected, self._failure, shook_hands = True, None, True
                self._address.current, self._address.failure = self._dialled, None
                self._waiting_since = monotonic() if self._held else None
            elif event == zmq.EVENT_DISCONNECTED:
                if self.connected:
                    self._lost_id, self._redial_at = self._last_id, monotonic() + SILENCE_SECONDS
                # The question that `suspect` asked is lost, so the next connection starts afresh.
                self.connected, self._suspected_at = False, None
            else:
                self._failure = _HANDSHAKE_FAILURES[event]
                if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                    self._redial_at = monotonic() + READMIT_SECONDS
        return shook_hands

    def read_replies(self, ready: dict[Socket, int]) -> None:
        with suppress(zmq.Again):
            while self._socket in ready:
                if reply := Reply.read(self._socket.recv_multipart(zmq.DONTWAIT)):
                    self._take(reply)

    def maintain(self, has_stand_in: bool) -> list[Message]:
        """Keep calling a daemon that is down, and return the rows that a stand-in should take."""
        timeout = self._shared.timeout
        hangs = has_stand_in and self._held and _older(self._waiting_since, timeout / 2)
        if (hangs and self.up) or (self.connected and _older(self._suspected_at, timeout)):
            self.suspect()
        self._address.check()
        if has_stand_in and self._held and not self.up:
            return self._reopen()
        address = self._address.current
        has_moved = address != self._dialled and (self._is_silent() if self.connected else address)
        # ZeroMQ does not call again once it has been turned away, or has been sent garbage.
        if has_moved or (not self.connected and monotonic() > self._redial_at):
            for message in self._reopen():  # By `seq`, a daemon skips the rows that it has seen.
                self.hold(message)
        return []

    def lose(self, message: Message) -> None:
        cause = self._failure or "it did not acknowledge them"
        self._shared.drop(message.request, "lost", f"{self.endpoint}: {cause}")

    def close(self) -> None:
        self._address.closed.set()
        for message in self._close_socket():
            self.lose(message)

    def _transmit(self, message: Message) -> int:
        request, payload = message
        self._last_id = request.id = self._last_id + 1
        if request.shape and request.seq is None:
            request.seq = next(self._shared.seqs)
        self._waiting_since = self._waiting_since or monotonic()
        # A socket that was turned away, or has no address, takes nothing. `maintain` resends it.
        with suppress(zmq.Again):
            self._socket.send_multipart((encode(request), payload), zmq.DONTWAIT)
        return self._last_id

    def _take(self, reply: Reply) -> None:
        """Settle a reply's request, and all rows before it, since a daemon takes rows in order."""
        answered, self.sources = reply.header["id"], reply.header.get("hello", self.sources)
        while self._held and self._held[0][0] <= answered:
            id, message = self._held.popleft()
            self.held_bytes -= len(message.payload) + BOOKKEEPING_BYTES
            if id == answered and reply.asks_again:
                self._shared.resent += 1
                message.request.seq = None  # Later ones may have been taken.
                self.hold(message)
            elif id == answered and reply.refusal:
                self._shared.last_refusal = reply.refusal
                self._shared.drop(message.request, reply.refusal.code, reply.refusal.message)
            elif id < answered and id <= self._lost_id:
                self.lose(message)
        if self._asked and self._asked[0] == answered:
            self.reply = reply
            if reply.asks_again:
                self._asked[1].request.seq = None
                self.ask(self._asked[1])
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
        self.connected, self._lost_id, self.held_bytes = False, self._last_id, 0
        return [message for _, message in held]

    def _open(self) -> None:
        self._redial_at = monotonic() + SILENCE_SECONDS
        self._dialled: str | None = self._address.current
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
