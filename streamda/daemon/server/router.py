"""The public socket: a ZeroMQ ROUTER that never blocks."""

import socket
import weakref
from collections import Counter, deque
from contextlib import ExitStack
from pathlib import Path
from types import MethodType

import zmq
import zmq.backend

from streamda.daemon.keyring import Keyring
from streamda.wire.messages import MAX_FRAME_BYTES, Frames

LIMIT_BYTES = 64 << 20  # as much as a `Client` has under way
SHARE_BYTES = 32 << 10  # what a peer may hold even past that limit

# What ZeroMQ holds for each peer. Past the first it stops reading from that peer, who then waits;
# past the second, replies to a peer that does not read them are dropped and counted.
QUEUED_REQUESTS, QUEUED_REPLIES = 64, 1000
LARGE_REPLY_BYTES = 4096  # Unread replies of this size also count against a budget of bytes.

# Plain integers: arithmetic on pyzmq's enums would be a tenth of the cost of a reply.
_NOW = int(zmq.DONTWAIT)
_MORE_NOW = int(zmq.DONTWAIT | zmq.SNDMORE)


class Budget:
    """A limit on the bytes of messages that wait in memory, shared between the daemon's peers.

    Past the limit, a peer may still hold a small share, or a few messages of any size. So a peer
    that waits for each reply is served whatever the others do.
    """

    def __init__(self, messages_per_peer: int) -> None:
        self._messages_per_peer = messages_per_peer
        self._total, self._bytes, self._messages = 0, Counter[bytes](), Counter[bytes]()

    def admits(self, peer: bytes) -> bool:
        return (
            self._total < LIMIT_BYTES
            or self._bytes[peer] < SHARE_BYTES
            or self._messages[peer] < self._messages_per_peer
        )

    def add(self, peer: bytes, size: int) -> None:
        self._total += size
        self._bytes[peer] += size
        self._messages[peer] += 1

    def remove(self, peer: bytes, size: int) -> None:
        self._total -= size
        self._bytes[peer] -= size
        self._messages[peer] -= 1
        if not self._messages[peer]:
            del self._bytes[peer], self._messages[peer]


class Router:
    """Receives and sends messages. `closing` closes its socket.

    Wait for `descriptor` to be readable only straight after `receive` has returned None. It signals
    changes, not waiting messages, and any other call may use up the signal.
    """

    def __init__(self, endpoint: str, keyring: Keyring | None, closing: ExitStack) -> None:
        # A peer's next request may come before ZeroMQ reports that its last reply has left.
        self._unread = Budget(messages_per_peer=2)
        self._departed: deque[tuple[bytes, int]] = deque()  # a peer, and the size of its reply
        context: zmq.Context[zmq.Socket[bytes]] = closing.enter_context(zmq.Context())
        router = self._socket = closing.enter_context(context.socket(zmq.ROUTER))
        router.router_mandatory = True  # or a dropped reply would go unnoticed
        # This lets a camera with a fixed routing id reconnect at once. Between keys it would let
        # one camera take over another's replies.
        router.router_handover = keyring is None
        router.maxmsgsize = MAX_FRAME_BYTES
        router.rcvhwm, router.sndhwm = QUEUED_REQUESTS, QUEUED_REPLIES
        router.backlog = 4096  # A whole fleet reconnects at once after a restart.
        router.tcp_keepalive = 1  # frees the connection of a camera that lost its power
        router.ipv6 = "[" in endpoint
        router.linger = 500
        router.copy_threshold = 0  # or `send` could not tell when a reply has left
        if keyring:
            closing.callback(keyring.secure(router).stop)
            keyring.watch()
        _bind(router, endpoint)
        self.endpoint = router.getsockopt_string(zmq.LAST_ENDPOINT)
        self.descriptor = router.fileno()
        # This is the compiled method. The Python one around it doubles the cost of a frame.
        self._send, self._receive = MethodType(zmq.backend.Socket.send, router), router.recv

    def receive(self) -> Frames | None:
        """Return the next message's frames without copying them, or None if none is waiting."""
        receive = self._receive
        try:
            frames: Frames = [receive(_NOW)]  # the routing id, which is never alone
        except zmq.Again:
            return None
        while True:
            frames.append(frame := receive(0, False))
            if not frame.more:
                return frames

    def send(self, envelope: Frames, header: bytes, payload: bytes) -> bool:
        """Send a reply, or return False if the peer has gone or does not read."""
        send, peer, size = self._send, envelope[0], len(header) + len(payload)
        if size >= LARGE_REPLY_BYTES and not self._has_room(peer):
            return False
        try:
            for frame in envelope:
                send(frame, _MORE_NOW)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise
            return False
        send(header, _MORE_NOW)
        if size < LARGE_REPLY_BYTES:
            send(payload, _NOW)
        else:
            # ZeroMQ holds this view until the reply has left. Then a thread of pyzmq's drops it.
            weakref.finalize(view := memoryview(payload), self._departed.append, (peer, size))
            self._unread.add(peer, size)
            self._socket.send(view, _NOW, copy=False)
        return True

    def _has_room(self, peer: bytes) -> bool:
        while self._departed:
            self._unread.remove(*self._departed.popleft())
        return self._unread.admits(peer)


def _bind(router: zmq.Socket[bytes], endpoint: str) -> None:
    path = endpoint.removeprefix("ipc://")
    if path != endpoint and Path(path).exists() and not _is_abandoned_socket(path):
        # libzmq would delete whatever is there, even another daemon's socket.
        raise OSError(f"cannot listen on {endpoint}: that path is in use; name another with --bind")
    try:
        router.bind(endpoint)
    except zmq.ZMQError as error:
        raise OSError(
            f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}; "
            "name a free address with --bind, as in tcp://127.0.0.1:5556"
        ) from None


def _is_abandoned_socket(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return Path(path).is_socket() and probe.connect_ex(path) != 0
