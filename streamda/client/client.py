"""The Python client. It loads only zmq, msgspec and numpy."""

import weakref
from collections.abc import Iterable
from functools import partial
from hashlib import sha256
from math import inf
from pathlib import Path
from typing import Any, NamedTuple, Self, SupportsFloat
from uuid import uuid4

from streamda.client.connection import Reply
from streamda.client.failover import Failover
from streamda.client.packing import pack
from streamda.wire import keys
from streamda.wire.messages import (
    DEFAULT_ENDPOINT,
    VERSION,
    Action,
    Format,
    Label,
    Message,
    Op,
    Refusal,
    Request,
    check_stream_name,
    encode,
)
from streamda.wire.routing import rank


class Prediction(NamedTuple):
    """For each row a label and its probability, and the version of the model that answered."""

    labels: list[Label]
    confidence: list[float]
    model: int


class Export(NamedTuple):
    """A stream's model as a file. Its version is `model`."""

    model: int
    kind: str
    content: bytes


class Client:
    """A connection to one daemon, or to several that share the streams between them.

        with Client("tcp://127.0.0.1:5555") as client:
            client.predict("gate-3", rows).labels   # waits, for `timeout` seconds at most
            client.send("gate-3", rows)             # learn only; never waits

    A call that waits raises `TimeoutError` if no daemon answers, and `Refusal` if one says no.
    `key` and `server_key` are files from `streamda keygen`. `extractor` names what made the
    vectors, so that a model fitted on another extractor's refuses them.
    """

    def __init__(
        self,
        endpoints: str | Iterable[str] = DEFAULT_ENDPOINT,
        timeout: float = 5.0,
        *,
        key: Path | str | None = None,
        server_key: Path | str | None = None,
        extractor: str | None = None,
    ) -> None:
        given = [endpoints] if isinstance(endpoints, str) else endpoints
        self.endpoints, self.extractor = list(dict.fromkeys(map(str, given))), extractor
        if not self.endpoints:
            raise ValueError(f"a Client needs at least one endpoint, such as {DEFAULT_ENDPOINT}")
        if not (isinstance(timeout, SupportsFloat) and 0 < float(timeout) < inf):
            raise ValueError(f"the time-out is {timeout!r}; give a positive number of seconds")
        if (key is None) != (server_key is None):
            raise ValueError("give both keys: your own secret key, and the daemon's public one")
        secure = None
        if key is not None and server_key is not None:
            secure = partial(keys.secure_client, key_file=key, server_key_file=server_key)
        self._name = uuid4().hex[:16]
        self._unanswered: dict[str, tuple[bytes, list[int | None]]] = {}  # a digest, and its seqs
        self._failover = Failover(self.endpoints, float(timeout), secure)
        # A program that ends without `close` still delivers its last rows.
        self._close = weakref.finalize(self, self._failover.close)

    def predict(self, stream: str, rows: Any, labels: Any = None) -> Prediction:
        """Classify rows, which the stream then learns from. A label of None is unknown.

        After a time-out, it is safe to call again with the same rows: they are learned once.
        """
        packed = self._pack("predict", stream, rows, labels)
        digest, seqs = self._unanswered.pop(stream, (None, []))
        if digest and digest == _digest(packed):
            for message, seq in zip(packed, seqs, strict=True):
                message.request.seq = seq
        try:
            replies = [_accepted(self._failover.ask(message)).header for message in packed]
        except TimeoutError:
            self._unanswered[stream] = _digest(packed), [each.request.seq for each in packed]
            raise
        answers = [label for reply in replies for label in reply["labels"]]
        confidence = [value for reply in replies for value in reply["confidence"]]
        return Prediction(answers, confidence, replies[-1]["model"])

    def send(self, stream: str, rows: Any, labels: Any = None) -> None:
        """Hand rows over for learning, without waiting. What does not arrive is in `dropped`."""
        for message in self._pack("learn", stream, rows, labels):
            self._failover.post(message)

    @property
    def dropped(self) -> int:
        """Rows given to `send` that were refused, found no room, or were never acknowledged."""
        self._failover.refresh()
        return self._failover.losses.rows

    @property
    def last_refusal(self) -> Refusal | None:
        """Why a daemon last refused rows given to `send`."""
        self._failover.refresh()
        return self._failover.losses.last_refusal

    def sync(self, stream: str | None = None, timeout: float | None = None) -> None:
        """Wait until every whole block sent so far has been learned from or skipped."""
        for reply in self._failover.ask_all(_request("sync", stream), timeout).values():
            _accepted(reply)

    def status(self, stream: str | None = None) -> dict[str, Any]:
        """The whole fleet, or one stream with its recent decisions.

        `streams` maps names to records, each from the daemon that saw the stream last. `daemons`
        maps endpoints to what each says of itself, and `daemon` is the first of those.
        `unreachable` maps the endpoints that did not answer to the likely reason.
        """
        replies = self._failover.ask_all(_request("status", stream))
        holders = self._holders(replies)
        streams: dict[str, dict[str, Any]] = {}
        for endpoint, reply in holders.items():
            for name, record in reply.header["streams"].items():
                if name not in streams or _age(record) < _age(streams[name]):
                    streams[name] = record | {"endpoint": endpoint}
        daemons = {endpoint: reply.header["daemon"] for endpoint, reply in holders.items()}
        return {
            "streams": streams,
            "daemon": next(iter(daemons.values())),
            "daemons": daemons,
            "unreachable": self._absent(replies),
        }

    def export(self, stream: str, format: Format = "onnx", have: bytes | None = None) -> Export:
        """The stream's current model, as ONNX or as an .npz file of plain arrays.

        `have` is the content of an earlier export. If it is current, it is not sent again.
        """
        digest = None if have is None else sha256(have).hexdigest()
        request = _request("export", stream, format=format, have=digest)
        holders = self._holders(self._failover.ask_all(request))
        self._failover.sources.check()
        header, content, _ = next(iter(holders.values()))
        return Export(header["model"], header["kind"], content or have or b"")

    def control(self, stream: str, action: Action) -> str:
        """Act on a stream, on every daemon that holds it, and return what was done in words.

        Raises ConnectionError if it missed the stream's home, to which the stream will return,
        or if `forget` missed any daemon, since each may hold rows.
        """
        request = _request("control", stream, action=action)
        replies = self._failover.ask_all(request)
        holders = self._holders(replies)
        message: str = next(iter(holders.values())).header["message"]
        missed = self._absent(replies) | {
            endpoint: reply.refusal.message
            for endpoint, reply in replies.items()
            if reply.refusal and not reply.lacks_stream
        }
        if not missed:
            return message
        others = ", ".join(f"{endpoint} ({cause})" for endpoint, cause in missed.items())
        message = f"{message}, on {', '.join(holders)} but not on {others}"
        if action == "forget":
            raise ConnectionError(f"{message}, which may still hold rows: repeat this later")
        if (home := rank(self.endpoints, stream)[0]) in missed:
            raise ConnectionError(f"{message}. Repeat this on {home}, the stream's home")
        return message

    def close(self) -> None:
        """Wait for the rows that are still under way, giving up after a time-out of silence."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pack(self, op: Op, stream: str, rows: Any, labels: Any) -> list[Message]:
        sender = {"client": self._name, "extractor": self.extractor}
        return list(pack(_request(op, check_stream_name(stream), **sender), rows, labels))

    def _absent(self, replies: dict[str, Reply]) -> dict[str, str]:
        """The daemons that did not answer, each with the likely reason."""
        return {name: why for name, why in self._failover.troubles().items() if name not in replies}

    def _holders(self, replies: dict[str, Reply]) -> dict[str, Reply]:
        """The successful replies. Of the daemons that know the stream, the first one decides."""
        first = next((reply for reply in replies.values() if not reply.lacks_stream), None)
        if first is None and (absent := self._absent(replies)):
            raise TimeoutError(
                f"no daemon that answered holds this stream, and {', '.join(absent)} did not answer"
            )
        _accepted(first or next(iter(replies.values())))
        return {endpoint: reply for endpoint, reply in replies.items() if not reply.refusal}


def _request(op: Op, stream: str | None, **fields: Any) -> Request:
    return Request(VERSION, op, stream if stream is None else check_stream_name(stream), **fields)


def _accepted(reply: Reply) -> Reply:
    if reply.refusal:
        raise reply.refusal
    return reply


def _age(record: dict[str, Any]) -> float:
    return inf if record["last_seen_seconds"] is None else float(record["last_seen_seconds"])


def _digest(messages: list[Message]) -> bytes:
    digest = sha256()
    for request, payload in messages:
        digest.update(
            encode([request.shape, request.dtype, request.columns, request.labels]) + payload
        )
    return digest.digest()
