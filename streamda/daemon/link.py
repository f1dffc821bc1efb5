"""The private link between the server and each other process, and what travels on it.

The learner begins with `Ready` and its restored streams, or with the error that kept it from
starting. From then on the server gives orders. The learner carries out each stream's in order,
though a `status` goes first and an `Answer` may wait for the disk. It sends the `Registry` or a
stream's `Update` whenever that has changed.

The HTTP front sends a sender's public key with the two frames of a wire message, or a refusal of
its own to be counted. It gets the two frames of each reply, and the sources' `Signature`s by name.

Both ends are this program and nobody else can reach the socket pair, so pickle is safe here.
"""

import pickle
import socket
import struct
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from msgspec import Struct

from streamda.daemon.logs import LogFormat
from streamda.wire.messages import Label, Refusal, Request
from streamda.wire.ops import Role

if TYPE_CHECKING:  # The front does without the adapter's libraries.
    from streamda.daemon.registry import Registry

Labels = list[tuple[Label, str | None] | None] | None  # each with the name of the key that sent it
Refs = list[str | int | None] | None  # an integer is the row's number, for a default ref
Receipts = dict[str, int]  # for each client of a stream, the highest `seq` that was accepted


class Open(Struct):
    """A stream has appeared."""

    name: str
    source: str  # its source model's fingerprint
    slot: int  # its place in the counters


class Notice(Struct):
    """A disposable stream has made room, or its sender has sent more rows than have come here."""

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


HandOver = list[Batch]  # for some streams. It is answered with None, once all are learned.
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
    streams: int  # each follows on its own, so that their models are never all in transit
    metrics_url: str
    tuning: str
    registry: "Registry"


class Restored(Struct):
    opened: Open
    receipts: Receipts
    update: Update | None


class Signature(Struct):
    """What a source model takes and answers."""

    width: int
    classes: list[Label]


class FrontOptions(NamedTuple):
    """How the front is started. The first two are file descriptors."""

    listener: int
    link: int
    is_local: bool
    log_format: LogFormat
    keys: Path | None
    certificate: Path | None
    certificate_key: Path | None


_LENGTH = struct.Struct("<Q")
_BUFFERS_A_WRITE = 128
_BUFFER_BYTES = 4 << 20  # room for a hand-over, since fresh memory costs more than the copy into it


class Link:
    """Whole objects over a stream socket. It blocks only if the socket does.

    multiprocessing's Connection would make the server wait for the learner. A ZeroMQ socket would
    not, but it costs more, needs an address that others could reach, and does not say when the
    other process has died.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.unsent: deque[memoryview] = deque()
        self._buffer, self._filled = memoryview(bytearray(_BUFFER_BYTES)), 0

    def send(self, message: object) -> None:
        self.queue(message)
        self.flush()

    def queue(self, message: object) -> None:
        """Add a message for the next `flush`, which wakes the other process once for many."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.unsent += memoryview(_LENGTH.pack(len(data))), memoryview(data)

    def flush(self) -> None:
        """Write as much as the socket takes. Raises ConnectionError if the other end is gone."""
        with suppress(BlockingIOError):
            while self.unsent:
                sent = self.connection.sendmsg(islice(self.unsent, _BUFFERS_A_WRITE))
                while sent:
                    if rest := (first := self.unsent.popleft())[sent:]:
                        self.unsent.appendleft(rest)
                    sent -= len(first) - len(rest)

    def receive(self) -> list[Any]:
        """Read once, and return the messages that are now whole."""
        if not (size := self.connection.recv_into(self._buffer[self._filled :])):
            raise ConnectionResetError("the other process has closed the link")
        unread, messages = self._buffer[: self._filled + size], []
        while len(unread) >= (end := _end_of_first(unread)):
            messages.append(pickle.loads(unread[_LENGTH.size : end]))
            unread = unread[end:]
        if resized := (room := max(end, _BUFFER_BYTES)) != len(self._buffer):
            self._buffer = memoryview(bytearray(room))
        if messages or resized:
            self._buffer[: len(unread)] = unread
        self._filled = len(unread)
        return messages


def _end_of_first(data: memoryview) -> int:
    """Of its message, or of its length if that is not whole yet."""
    return _LENGTH.size + (_LENGTH.unpack_from(data)[0] if len(data) >= _LENGTH.size else 0)
