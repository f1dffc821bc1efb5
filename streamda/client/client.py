"""The Python client. It loads only zmq, msgspec and numpy."""

import heapq
import time
import weakref
from collections.abc import Iterable, Mapping
from functools import partial
from hashlib import sha256
from itertools import islice
from math import inf
from operator import index
from pathlib import Path
from typing import Any, SupportsFloat
from uuid import uuid4

import numpy as np

from streamda.client.connection import Reply
from streamda.client.failover import Failover
from streamda.client.packing import pack, pack_answers
from streamda.client.records import (
    Export,
    GivenLabel,
    KeptPicture,
    LabelledRows,
    LabelResult,
    Prediction,
    ReviewItem,
)
from streamda.client.reports import merged
from streamda.client.transfers import move
from streamda.wire import keys
from streamda.wire.messages import (
    DEFAULT_ENDPOINT,
    VERSION,
    Action,
    Format,
    Label,
    Message,
    Refusal,
    Request,
    check_file_size,
    check_stream_name,
    encode,
)
from streamda.wire.routing import rank

FLEET_REVIEW_STREAMS = 64  # the least healthy, whose rows a review of the fleet compares


class Client:
    """A connection to one daemon, or to several that share the streams between them.

        with Client("tcp://127.0.0.1:5555") as client:
            client.predict("gate-3", rows).labels   # waits, for `timeout` seconds at most
            client.send("gate-3", rows)             # learn only; never waits

    A call that waits raises `TimeoutError` if no daemon answers, and `Refusal` if one says no.
    `key` and `server_key` are files from `streamda keygen`. `extractor` names what made the
    vectors, so that a model fitted on another extractor's refuses them. `source` names the source
    model of new streams, where a daemon serves several.
    """

    def __init__(
        self,
        endpoints: str | Iterable[str] = DEFAULT_ENDPOINT,
        timeout: float = 5.0,
        *,
        key: Path | str | None = None,
        server_key: Path | str | None = None,
        extractor: str | None = None,
        source: str | None = None,
    ) -> None:
        given = [endpoints] if isinstance(endpoints, str) else endpoints
        self.endpoints, self.extractor = list(dict.fromkeys(map(str, given))), extractor
        self.source = source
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
        self._unanswered: dict[str, tuple[bytes, list[Request]]] = {}  # by stream, with a digest
        self._failover = Failover(self.endpoints, float(timeout), secure)
        # A program that ends without `close` still delivers its last rows.
        self._close = weakref.finalize(self, self._failover.close)

    def predict(self, stream: str, rows: Any, labels: Any = None, refs: Any = None) -> Prediction:
        """Classify rows, which the stream then learns from. A label of None is unknown.

        A ref is your own name for a row, such as a picture's path, by which to label it later.
        After a time-out, it is safe to call again with the same rows: they are learned once.
        """
        packed = self._pack("predict", stream, rows, labels, refs)
        digest, tried = self._unanswered.pop(stream, (None, []))
        if digest and digest == _digest(packed):
            for (request, _), earlier in zip(packed, tried, strict=True):
                request.seq, request.first_row = earlier.seq, earlier.first_row
        try:
            replies = [_accepted(self._failover.ask(message)).header for message in packed]
        except TimeoutError:
            self._unanswered[stream] = _digest(packed), [each.request for each in packed]
            raise
        return _prediction(replies)

    def predict_with(self, fingerprint: str, stream: str, rows: Any) -> Prediction:
        """Classify rows with a source model that the stream has left. Nothing is learned."""
        packed = self._pack("predict", stream, rows, fingerprint=fingerprint, first_row=0)
        return _prediction([_accepted(self._failover.ask(each)).header for each in packed])

    def send(self, stream: str, rows: Any, labels: Any = None, refs: Any = None) -> None:
        """Hand rows over for learning, without waiting. What does not arrive is in `dropped`."""
        for message in self._pack("learn", stream, rows, labels, refs):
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
        """Wait until every whole block sent is learned or skipped, and its labels are on disk."""
        for reply in self._failover.ask_all(_request("sync", stream), timeout).values():
            _accepted(reply)

    def status(self, stream: str | None = None) -> dict[str, Any]:
        """The whole fleet, or one stream with its recent decisions.

        `streams` maps names to records, each from the daemon that saw the stream last. `daemons`
        maps endpoints to what each says of itself, and `daemon` is the first of those.
        `unreachable` maps the endpoints that did not answer to the likely reason.
        """
        replies = self._failover.ask_all(_request("status", stream, source=self.source))
        headers = {endpoint: reply.header for endpoint, reply in self._holders(replies).items()}
        return merged(headers, self._absent(replies))

    def history(self, stream: str) -> dict[str, Any]:
        """The stream's `hours` and `events`, oldest first, from the first daemon that holds it."""
        holders = self._holders(self._failover.ask_all(_request("history", stream)))
        header = next(iter(holders.values())).header
        return {"hours": header["hours"], "events": header["events"]}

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
        request = _request("control", stream, action=action, decided_at=time.time())
        replies = self._failover.ask_all(request)
        holders = self._holders(replies)
        message: str = next(iter(holders.values())).header["message"]
        if action == "forget":
            self._failover.rows_sent[stream] = 0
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

    def rename(self, old: str, new: str) -> str:
        """Give a stream another name, with its labels, decisions, history and model.

        If the camera already sends under the new name, the two merge. A rename that fails halfway
        loses nothing, and can be repeated.
        """
        if check_stream_name(old) == check_stream_name(new):
            raise ValueError(f"the stream is called {new!r} already")
        replies = self._failover.ask_all(_request("status", old))
        if absent := self._absent(replies):
            raise TimeoutError(f"nothing was done, since {', '.join(absent)} did not answer")
        for holder in self._holders(replies):
            move(self.ask, old, holder, rank(self.endpoints, new)[0], new)
        self._failover.rows_sent[old] = 0
        return f"renamed to {new}, with its labels, decisions, history and model"

    def review(self, stream: str | None = None, n: int = 20) -> list[ReviewItem]:
        """Up to n rows that are most worth a label. They are kept until they are answered.

        Without a stream, they come from the least healthy streams of the daemons that answer.
        """
        if (n := index(n)) < 0:
            raise ValueError(f"n is {n}; ask for a number of rows")
        if stream is not None:
            return self._offers(stream, n)
        report = self.status()
        health = {
            name: inf if record["health"] is None else record["health"]
            for name, record in report["streams"].items()
            if record["feed"] == "ok"
            and not record["error"]
            and rank(self.endpoints, name)[0] not in report["unreachable"]
        }
        worst = sorted(health, key=health.__getitem__)[:FLEET_REVIEW_STREAMS]
        # One request a stream, so that a daemon learns in between.
        offers = [self._offers(name, n, keep=False) for name in worst]
        order = [x.stream for x in islice(heapq.merge(*offers, key=lambda x: -x.worth), n)]
        kept = {name: iter(self._offers(name, order.count(name))) for name in set(order)}
        return [item for name in order for item in islice(kept[name], 1)]

    def label(self, stream: str, answers: Mapping[Any, Label | None]) -> LabelResult:
        """Label rows by their refs or ids; None withdraws. It returns once they are on disk."""
        request = _request("label", check_stream_name(stream))
        return self._tell(list(pack_answers(request, answers)))

    def teach(self, stream: str, rows: Any, labels: Any, refs: Any = None) -> LabelResult:
        """Give labelled rows that are not traffic. It returns once they are on disk."""
        return self._tell(self._pack("teach", stream, rows, labels, refs))

    def labelled(self, stream: str, *, set_aside: bool = True) -> LabelledRows:
        """Every label that suits the stream's extractor, with its row and its ref."""
        header, payload, _ = self._ask_holder("labelled", stream, set_aside=set_aside)
        rows = np.frombuffer(payload, "<f4").reshape(header["shape"]).astype(np.float32)
        return LabelledRows(rows, header["labels"], header["refs"])

    def labels(self, stream: str) -> list[GivenLabel]:
        """Every label in the stream's record, oldest first, with when and how it was given."""
        listed = self._ask_holder("labels", stream).header["labels"]
        return [GivenLabel(stream, *(each[x] for x in GivenLabel._fields[1:])) for each in listed]

    def refs(self, stream: str) -> list[str]:
        """Every ref that can still take a label, apart from rows that overload keeps waiting."""
        return list(self._ask_holder("refs", stream).header["refs"])

    def kept(self, stream: str) -> list[KeptPicture]:
        """The rows in the stream's record that have a label or can take one."""
        rows = self._ask_holder("kept", stream).header["rows"]
        return [KeptPicture(*(row[field] for field in KeptPicture._fields)) for row in rows]

    def embed(self, stream: str, rows: Any, keys: list[str], extractor: str) -> None:
        """Give kept rows the vectors that the stream's present extractor has for their pictures."""
        for message in self._pack("embed", stream, rows, refs=keys, extractor=extractor):
            self._at_holder(message)

    def ask_serving(self, op: str, stream: str, **fields: Any) -> tuple[dict[str, Any], bytes]:
        """As `ask`, of the daemon that would answer the stream's rows now."""
        message = Message(_request(op, stream, source=self.source, **fields), b"")
        return _accepted(self._failover.ask(message))[:2]

    def ask(
        self, endpoint: str, op: str, stream: str | None = None, payload: bytes = b"", **fields: Any
    ) -> tuple[dict[str, Any], bytes]:
        """Any request of the wire protocol to one daemon, and its reply's header and payload."""
        check_file_size(len(payload))
        message = Message(_request(op, stream, **fields), payload)
        return _accepted(self._failover.ask_one(endpoint, message))[:2]

    def close(self) -> None:
        """Wait for the rows that are still under way, giving up after a time-out of silence."""
        self._close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _pack(
        self, op: str, stream: str, rows: Any, labels: Any = None, refs: Any = None, **fields: Any
    ) -> list[Message]:
        sender = {"client": self._name, "extractor": self.extractor, "source": self.source} | fields
        return list(pack(_request(op, check_stream_name(stream), **sender), rows, labels, refs))

    def _ask_holder(self, op: str, stream: str, **fields: Any) -> Reply:
        return self._at_holder(Message(_request(op, check_stream_name(stream), **fields), b""))

    def _at_holder(self, message: Message) -> Reply:
        """Ask the first daemon that holds the stream, and never its stand-in.

        There a ref may mean another row, and a label would be left behind.
        """
        for endpoint in rank(self.endpoints, str(message.request.stream)):
            if not (reply := self._failover.ask_one(endpoint, message)).lacks_stream:
                break
        return _accepted(reply)

    def _offers(self, stream: str, n: int, keep: bool = True) -> list[ReviewItem]:
        items = self._ask_holder("review", stream, n=n, keep=keep).header["items"]
        fields = ReviewItem._fields[1:]
        items = [{"id": item["ref"]} | item for item in items]  # 0.2.0 gives no id
        return [ReviewItem(stream, *(item[field] for field in fields)) for item in items]

    def _tell(self, messages: list[Message]) -> LabelResult:
        """The daemon holds all parts of one call back until the last, and takes all or none."""
        call = uuid4().hex
        for part, (request, _) in enumerate(messages):
            request.client, request.part, request.more = call, part, part + 1 < len(messages)
        replies = [self._at_holder(message).header for message in messages]
        return LabelResult(
            accepted=sum(reply["accepted"] for reply in replies),
            unknown_refs=[ref for reply in replies for ref in reply["unknown_refs"]],
            unknown_classes=sorted({x for reply in replies for x in reply["unknown_classes"]}),
            changed=max(reply["changed"] for reply in replies),
        )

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


def _request(op: str, stream: str | None, **fields: Any) -> Request:
    return Request(VERSION, op, stream if stream is None else check_stream_name(stream), **fields)


def _accepted(reply: Reply) -> Reply:
    if reply.refusal:
        raise reply.refusal
    return reply


def _prediction(replies: list[dict[str, Any]]) -> Prediction:
    answers = [label for reply in replies for label in reply["labels"]]
    confidence = [value for reply in replies for value in reply["confidence"]]
    return Prediction(answers, confidence, replies[-1]["model"])


def _digest(messages: list[Message]) -> bytes:
    digest = sha256()
    for request, payload in messages:
        fields = request.shape, request.dtype, request.columns, request.labels, request.refs
        digest.update(encode(fields) + payload)
    return digest.digest()
