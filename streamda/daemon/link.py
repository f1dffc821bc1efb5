"""The private link between the server and each other process, and what travels on it.

The learner begins with `Ready` and its restored streams, or with the error that kept it from
starting. From then on the server gives orders. The learner carries out each stream's in order,
though a `status` goes first and an `Answer` may wait for the disk. It sends the `Registry` or a
stream's `Update` whenever that has changed. A list of batches is a hand-over, which the learner
answers with None once it has learned them.

The HTTP front sends wire messages, whose envelope is the sender's public key, and refusals of its
own to be counted. It gets the two frames of each reply, and the `Registry`.

Both ends are this program and nobody else can reach the socket pair, so pickle is safe here.
"""

import pickle
import socket
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from streamda.daemon.registry import Registry
from streamda.wire.messages import Label, Refusal, Request
from streamda.wire.ops import Role

BUFFER_BYTES = 4 << 20  # A hand-over fits, so it takes one write and not dozens.
_LENGTH_BYTES = 8

Labels = list[tuple[Label, str | None] | None] | None  # each with the name of the key that sent it
Refs = list[str | int | None] | None  # an integer is the row's number, for a default ref
Receipts = dict[str, int]  # for each client of a stream, the highest `seq` that was accepted


class Open(Struct):
    """A stream has appeared."""

    name: str
    source: str  # its source model's fingerprint
    slot: int  # its place in the counters


class Notice(Struct):
    """A stream was evicted, or its sender has sent more rows than this daemon has received."""

    event: Literal["evicted", "count lost"]
    name: str


class Batch(Struct):
    """One stream's next rows. Outside a hand-over they are not learned, and only leave labels."""

    name: str
    rows: bytes  # float32
    labels: Labels
    receipts: Receipts
    refs: Refs = None
    source: str = ""  # the fingerprint of the model that they were checked against
    first: int = 0  # the number of the first row in its stream
    answers: dict[Label, int] = {}  # how often each class was answered since the last batch
    stand_in: bool = False  # whether the sender would rather use another daemon


# The server is about to take rows, or the learner is to save and leave. Either is answered with
# True, or with the error that left a stream unsaved.
Phase = Literal["begin", "stop"]


class Command(Struct):
    """A request that the learner has to answer, with the streams that its sender may see."""

    number: int
    request: Request
    names: list[str]
    payload: bytes  # rows are float32
    key: str | None = None  # the name of the sender's key
    role: Role = "operator"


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


class Ready(Struct):
    """The learner has started, and says how many `Restored` messages follow."""

    streams: int  # They come one by one, so that their models are never all in transit.
    metrics_url: str
    tuning: str
    registry: Registry


class Restored(Struct):
    """A stream that the learner has read from the state folder."""

    opened: Open
    receipts: Receipts
    update: Update | None


class Link:
    """Sends and receives whole objects over a stream socket. It blocks only if the socket does.

    multiprocessing's Connection would make the server wait for the learner. A ZeroMQ socket would
    not, but it costs more, needs an address that others could reach, and does not say when the
    other process has died. Once it has, these methods raise ConnectionError.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unsent, self._unread = bytearray(), bytearray()
        self._buffer = memoryview(bytearray(BUFFER_BYTES))

    def send(self, message: object) -> None:
        self.queue(message)
        self.flush()

    def queue(self, message: object) -> None:
        """Add a message for the next `flush`, which wakes the other process once for many."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.unsent += len(data).to_bytes(_LENGTH_BYTES)
        self.unsent += data

    def flush(self) -> None:
        """Write as much as the socket takes."""
        with suppress(BlockingIOError):
            while self.unsent:
                del self.unsent[: self.connection.send(self.unsent)]

    def receive(self) -> list[Any]:
        """Read once, and return the messages that are now whole."""
        if not (size := self.connection.recv_into(self._buffer)):
            raise ConnectionResetError("the other process has closed the link")
        unread, messages = self._unread, []
        unread += self._buffer[:size]
        while len(unread) >= (end := _LENGTH_BYTES + int.from_bytes(unread[:_LENGTH_BYTES])):
            messages.append(pickle.loads(memoryview(unread)[_LENGTH_BYTES:end]))
            del unread[:end]
        return messages
