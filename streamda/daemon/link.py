"""The private connection between the server and the learner, and what travels on it.

The server gives orders, and the learner answers each but `Open` in the order given. Both ends are
this program and nobody else can reach the socket pair, which is why pickle is safe here.
"""

import pickle
import socket
import struct
from collections import deque
from typing import Any

from msgspec import Struct

from streamda.model.predictor import Predictor
from streamda.wire.messages import Label, Refusal, Request

# For each client of a stream, named as text, the highest `seq` that was accepted.
Receipts = dict[str, int]


class Open(Struct):
    """A stream has appeared, and has this place in the tally."""

    name: str
    slot: int


class Parcel(Struct):
    """One stream's next rows. A list of parcels is answered with a list of updates."""

    name: str
    rows: bytes  # float32
    labels: list[Label | None] | None
    receipts: Receipts


class Command(Struct):
    """A status, export or control request, with the streams that its sender may see."""

    request: Request
    names: list[str]


class Stop(Struct):
    """Checkpoint and leave. Answered with None, or with the error that left a stream unsaved."""


class Update(Struct):
    """What serves a stream from now on. `predictor` is None while it is the last one sent."""

    predictor: Predictor | None


class Answer(Struct):
    """The reply to a command: its encoded header or a refusal, and what it changed."""

    header: bytes | Refusal
    payload: bytes = b""
    update: Update | None = None


class Restored(Struct):
    name: str
    slot: int
    update: Update
    receipts: Receipts


class Ready(Struct):
    """The learner's first word, unless that is the error that kept it from starting."""

    streams: list[Restored]
    first_predictor: Predictor  # what serves a stream that has learned nothing
    classes: list[Label]  # of a predictor's outputs
    metrics_url: str
    tuning: str


Order = Open | list[Parcel] | Command | Stop

_LENGTH = struct.Struct("<Q")


class Link:
    """Whole objects over a stream socket. It blocks only if the socket does."""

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
        try:
            while self.unsent:
                sent = self.connection.send(self.unsent[0])
                if sent < len(self.unsent[0]):
                    self.unsent[0] = self.unsent[0][sent:]
                else:
                    self.unsent.popleft()
        except BlockingIOError:
            pass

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
