"""A client's connection to one daemon, and what is known of that daemon's health."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
import zmq
from zmq.utils.monitor import parse_monitor_message

from streamda.wire.messages import VERSION, Refusal, Request, encode

Socket = zmq.Socket[bytes]

_SOCKET_OPTIONS = {
    zmq.LINGER: 0,  # Closing waits for acknowledgements instead.
    zmq.SNDHWM: 0,  # The courier bounds the rows that are under way.
    zmq.RCVHWM: 0,
    zmq.RECONNECT_IVL: 50,
    zmq.RECONNECT_IVL_MAX: 500,
    zmq.CONNECT_TIMEOUT: 5_000,
    # A host that lost power closes no connection, so the kernel has to give up on it.
    zmq.TCP_MAXRT: 20_000,
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 20,
    zmq.TCP_KEEPALIVE_INTVL: 5,
}
_HANDSHAKE_FAILURES: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "it does not admit this key",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "the handshake failed, as when only one side uses keys",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "it hung up in the handshake, as when a key is wrong",
}
_EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | sum(_HANDSHAKE_FAILURES)


class Reply(NamedTuple):
    header: dict[str, Any]
    payload: bytes

    @property
    def refusal(self) -> Refusal | None:
        if self.header["ok"]:
            return None
        return Refusal(self.header["error"]["code"], self.header["error"]["message"])

    @property
    def lacks_stream(self) -> bool:
        return not self.header["ok"] and self.header["error"]["code"] == "unknown_stream"


class Parcel(NamedTuple):
    """Rows that were handed to the socket and have not been acknowledged."""

    id: int
    connection: int
    sent_at: float
    request: Request
    payload: bytes


class Link:
    """A DEALER socket with its monitor. No method waits.

    ZeroMQ reconnects by itself and keeps what is sent meanwhile. The monitor tells at once of a
    daemon that died; one that hangs is found out by the caller's time-outs, since ZMTP's own
    heartbeats can abort a process whose queue is full.
    """

    def __init__(
        self,
        endpoint: str,
        context: zmq.Context[Socket],
        secure: Callable[[Socket], None] | None,
        poller: zmq.Poller,
        grace: float,
    ) -> None:
        self.endpoint = endpoint
        self.connected = False
        self.connection = 0  # Counts the connections lost: a request cannot outlive its own.
        self.silent = False
        self.failure: str | None = None  # Why the last handshake failed.
        self.turned_away_at: float | None = None  # After that, ZeroMQ does not call again.
        self.heard_at = self.probed_at = monotonic()
        self.parcels: deque[Parcel] = deque()
        self._context, self._secure, self._poller = context, secure, poller
        self._trusted_until = monotonic() + grace  # The first handshake is given time.
        self._last_id = 0
        self._open()

    @property
    def up(self) -> bool:
        return not self.silent and (self.connected or monotonic() < self._trusted_until)

    @property
    def trouble(self) -> str:
        """The likely reason for getting no answer."""
        if self.connected:
            return "connected, but it does not reply"
        return self.failure or "not connected; is `streamda serve` running there?"

    def transmit(self, request: Request, payload: bytes = b"") -> int:
        """Queue a request under an id that this link has never used, and return that id."""
        self._last_id = request.id = self._last_id + 1
        # Only a socket that was turned away has no queue. Its requests count as lost at `reopen`.
        with suppress(zmq.Again):
            self.socket.send_multipart((encode(request), payload), zmq.DONTWAIT)
        return self._last_id

    def suspect(self) -> None:
        """Count the daemon as down until it answers again, and give it something to answer."""
        self.silent, self.probed_at = True, monotonic()
        self.transmit(Request(VERSION, "sync"))

    def read_events(self) -> None:
        while self.monitor.poll(0):
            event = parse_monitor_message(self.monitor.recv_multipart())["event"]
            self._trusted_until = 0.0
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.connected, self.failure, self.heard_at = True, None, monotonic()
            elif event != zmq.EVENT_DISCONNECTED:
                self.failure = _HANDSHAKE_FAILURES[event]
                if event != zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL:
                    self.turned_away_at = monotonic()
            else:
                # The question that `suspect` asked is lost, so the next connection starts afresh.
                self.connection += self.connected
                self.connected = self.silent = False

    def read_replies(self) -> Iterator[Reply]:
        with suppress(zmq.Again):
            while True:
                frames = self.socket.recv_multipart(zmq.DONTWAIT)
                # Whatever else listens on that port is not a daemon, and its words are no reply.
                with suppress(msgspec.DecodeError, UnicodeDecodeError, IndexError):
                    header = msgspec.json.decode(frames[-2], type=dict[str, Any])
                    if isinstance(header.get("id"), int) and "ok" in header:
                        self.silent, self.heard_at = False, monotonic()
                        yield Reply(header, frames[-1])

    def reopen(self) -> None:
        """Start again with a new socket, so that nothing queued on the old one arrives later."""
        self.close()
        self._open()
        self._trusted_until = 0.0
        self.connected = False
        self.connection += 1
        if self.silent:
            self.suspect()

    def close(self) -> None:
        self._poller.unregister(self.monitor)
        self._poller.unregister(self.socket)
        self.socket.disable_monitor()
        self.monitor.close()
        self.socket.close()

    def _open(self) -> None:
        self.turned_away_at = None
        self.socket = self._context.socket(zmq.DEALER)
        self.socket.ipv6 = "[" in self.endpoint
        for option, value in _SOCKET_OPTIONS.items():
            self.socket.setsockopt(option, value)
        if self._secure:
            self._secure(self.socket)
        self.monitor: Socket = self.socket.get_monitor_socket(_EVENTS, f"inproc://{uuid4()}")
        try:
            self.socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            raise ValueError(
                f"cannot connect to {self.endpoint!r} ({zmq.strerror(error.errno or 0)}); "
                "an endpoint looks like tcp://127.0.0.1:5555"
            ) from None
        self._poller.register(self.monitor, zmq.POLLIN)
        self._poller.register(self.socket, zmq.POLLIN)
