"""The private connection between the server and the learner, and what travels on it.

The learner begins with `Ready`, or with the error that kept it from starting. From then on the
server gives orders. The learner carries them out in order, though an `Answer` may wait for the
disk, and sends the `Registry` or a stream's `Update` whenever that has changed. Both ends are this
program and nobody else can reach the socket pair, which is why pickle is safe here.
"""

import pickle
import socket
import struct
from collections import deque
from contextlib import suppress
from typing import Any

from msgspec import Struct

from streamda.daemon.registry import Registry
from streamda.wire.messages import Label, Refusal, Request

Labels = list[Label | None] | None
Refs = list[str | int | None] | None
Receipts = dict[str, int]  # for each client of a stream, the highest `seq` that was accepted


class Open(Struct):
    """A stream has appeared."""

    name: str
    source: str  # its source model's fingerprint
    slot: int  # its place in the counters


class Evict(Struct):
    """A disposable stream has made room for a new one."""

    name: str


class Batch(Struct):
    """One stream's next rows. A list of batches is answered with None, once all are learned."""

    name: str
    rows: bytes  # float32
    labels: Labels
    receipts: Receipts
    refs: Refs = None
    source: str = ""  # the fingerprint of the model that they were checked against


class Command(Struct):
    """A request that the learner has to answer, with the streams that its sender may see."""

    number: int
    request: Request
    names: list[str]
    payload: bytes  # rows are float32


class Stop(Struct):
    """Save and leave. Answered with None, or with the error that left a stream unsaved."""


class Answer(Struct):
    """The reply to the command of this number."""

    number: int
    header: bytes | Refusal
    payload: bytes = b""
    applied: bool = False  # whether it took effect, which it may have done unsaved


class Update(Struct):
    """What serves a stream from now on."""

    name: str
    predictor: bytes  # pickled apart, so that one that cannot be costs only its own stream
    disposable: bool  # it holds nothing learned, and may make room once it is long silent
    source: str  # a fingerprint
    left_behind: str | None  # the model that it came from, if the rows for that suit it no more


class Ready(Struct):
    streams: list[tuple[Open, Receipts, Update | None]]
    metrics_url: str
    tuning: str
    registry: Registry


Order = Open | Evict | list[Batch] | Command | Stop

_LENGTH = struct.Struct("<Q")


class Link:
    """Whole objects over a stream socket. It blocks only if the socket does.

    multiprocessing's Connection would make the server wait for the rest of a message. A ZeroMQ
    socket would not, but it is slower and does not say when the other process has died.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unsent: deque[memoryview] = deque()
        self._received = bytearray()
        self._buffer = memoryview(bytearray(1 << 18))

    def send(self, message: object) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.unsent.append(memoryview(_LENGTH.pack(len(data)) + data))
        self.flush()

    def flush(self) -> None:
        """Write as much as the socket takes. Raises ConnectionError if the other end is gone."""
        with suppress(BlockingIOError):
            while self.unsent:
                sent = self.connection.send(self.unsent[0])
                if rest := self.unsent.popleft()[sent:]:
                    self.unsent.appendleft(rest)

    def receive(self) -> list[Any]:
        """Read once, and return the messages that are now whole."""
        size = self.connection.recv_into(self._buffer)
        if not size:
            raise ConnectionResetError("the other process has closed the link")
        received, messages = self._received, []
        received += self._buffer[:size]
        while len(received) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
            if len(received) < end:
                break
            messages.append(pickle.loads(memoryview(received)[_LENGTH.size : end]))
            del received[:end]
        return messages
