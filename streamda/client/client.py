"""The Python client. It loads only zmq, msgspec and numpy."""

import weakref
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from math import inf
from operator import index
from pathlib import Path
from time import time
from typing import Any, SupportsFloat
from uuid import uuid4

import numpy as np

from streamda import labelling
from streamda.client import records, reports, reviews, transfers
from streamda.client.failover import Failover
from streamda.client.packing import digest_of, in_parts, new_request, pack, pack_answers, unpack
from streamda.client.records import Reply, from_fields
from streamda.wire import keys, messages
from streamda.wire.messages import DEFAULT_ENDPOINT, Action, Format, Label, Message, Refusal
from streamda.wire.routing import rank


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
        self.endpoints = list(dict.fromkeys(map(str, given)))
        self.extractor, self.source = extractor, source
        if not self.endpoints:
            raise ValueError(f"a Client needs at least one endpoint, such as {DEFAULT_ENDPOINT}")
        if not (isinstance(timeout, SupportsFloat) and 0 < float(timeout) < inf):
            raise ValueError(f"the time-out is {timeout!r}; give a positive number of seconds")
        if (key is None) != (server_key is None):
            raise ValueError("give both keys: your own secret key, and the daemon's public one")
        secure = None
        if key is not None and server_key is not None:
            secure = partial(keys.secure_client, key_file=key, server_key_file=server_key)
        self._reopen = partial(Client, self.endpoints, timeout, key=key, server_key=server_key)
        self._name = uuid4().hex[:16]
        # This holds the digest and the headers of each stream's last `predict`, if that timed out.
        self._timed_out: dict[str, tuple[bytes, list[messages.Request]]] = {}
        self._daemons = Failover(self.endpoints, float(timeout), secure)
        # A program that ends without `close` still delivers its last rows.
        self._close = weakref.finalize(self, self._daemons.close)

    def close(self) -> None:
        """Wait for the rows that are still under way, giving up after a time-out of silence."""
        self._close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled client becomes a new connection to the same daemons."""
        return partial(self._reopen, extractor=self.extractor, source=self.source), ()

    def predict(
        self,
        stream: str,
        rows: Any,
        labels: Any = None,
        refs: Any = None,
        *,
        probabilities: bool = False,
    ) -> records.Prediction:
        """Classify rows, which the stream then learns from. A label of None is unknown.

        A ref is your own name for a row, such as a picture's path, by which to label it later.
        After a time-out, it is safe to call again with the same rows: they are learned once.
        With `probabilities`, the answer also holds each row's probability of every class.
        """
        probabilities = bool(probabilities)  # The wire takes no other truth value.
        packed = self._pack("predict", stream, rows, labels, refs, probabilities=probabilities)
        digest, earlier = self._timed_out.pop(stream, (None, []))
        if digest and digest == digest_of(packed):
            for (request, _), tried in zip(packed, earlier, strict=True):
                request.seq, request.first_row = tried.seq, tried.first_row
        try:
            replies = [self._daemons.ask(message) for message in packed]
        except TimeoutError:
            self._timed_out[stream] = digest_of(packed), [each.request for each in packed]
            raise
        if probabilities and not all("classes" in reply.header for reply in replies):
            raise ValueError(f"the daemon gave no probabilities, because it {reports.TOO_OLD}")
        return unpack(replies)

    def predict_with(self, fingerprint: str | None, stream: str, rows: Any) -> records.Prediction:
        """Classify rows without learning, with an earlier source model or (None) the present."""
        packed = self._pack("predict", stream, rows, fingerprint=fingerprint, learn=False)
        return unpack([self._daemons.ask(message) for message in packed])

    def send(self, stream: str, rows: Any, labels: Any = None, refs: Any = None) -> None:
        """Hand rows over for learning, without waiting. What does not arrive is in `dropped`."""
        for message in self._pack("learn", stream, rows, labels, refs):
            self._daemons.post(message)

    @property
    def dropped(self) -> int:
        """Rows given to `send` that were refused, found no room, or were never acknowledged."""
        self._daemons.refresh()
        return self._daemons.shared.dropped

    @property
    def last_refusal(self) -> Refusal | None:
        """Why a daemon last refused rows given to `send`."""
        self._daemons.refresh()
        return self._daemons.shared.last_refusal

    def sync(self, stream: str | None = None, timeout: float | None = None) -> None:
        """Wait until every whole block sent is learned or skipped, and its labels are on disk."""
        for reply in self._daemons.ask_all(new_request("sync", stream), timeout).values():
            reply.accepted()

    def export(
        self, stream: str, format: Format = "onnx", have: bytes | None = None
    ) -> records.Export:
        """Fetch the stream's current model, as ONNX or as an .npz file of plain arrays.

        `have` is the content of an earlier export. If it is current, it is not sent again.
        """
        digest = None if have is None else sha256(have).hexdigest()
        holders, _ = self._ask_holders("export", stream, format=format, have=digest)
        self._daemons.sources.check()
        header, content, _ = next(iter(holders.values()))
        return records.Export(header["model"], header["kind"], content or have or b"")

    def status(self, stream: str | None = None) -> dict[str, Any]:
        """Report on the whole fleet, or on one stream with its recent decisions.

        `streams` maps names to records, each from the daemon that saw the stream last. `daemons`
        maps endpoints to what each says of itself, and `daemon` is the first of those.
        `unreachable` maps the endpoints that did not answer to the likely reason.
        """
        holders, missed = self._ask_holders("status", stream, source=self.source)
        return reports.merged({at: reply.header for at, reply in holders.items()}, missed)

    def complete_status(self, stream: str | None = None) -> dict[str, Any]:
        """Return the status, or raise if any daemon is missing from it or is too old."""
        for endpoint, reason in (report := self.status(stream))["unreachable"].items():
            raise TimeoutError(f"nothing was done, since {endpoint} is not available ({reason})")
        return reports.of_current_daemons(report)

    def history(self, stream: str) -> dict[str, Any]:
        """Return the stream's `hours` and `events`, oldest first."""
        header = next(iter(self._ask_holders("history", stream)[0].values())).header
        return {"hours": header["hours"], "events": header["events"]}

    def control(self, stream: str, action: Action) -> str:
        """Act on a stream, on every daemon that holds it, and return what was done in words.

        Raises ConnectionError if it missed the stream's home, to which the stream will return,
        or if `forget` missed any daemon, since each may hold rows.
        """
        holders, missed = self._ask_holders("control", stream, action=action, decided_at=time())
        message: str = next(iter(holders.values())).header["message"]
        if action == "forget":
            self._daemons.rows_sent[stream] = 0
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
        if messages.check_stream_name(old) == messages.check_stream_name(new):
            raise ValueError(f"the stream is called {new!r} already")
        for holder in self.complete_status(old)["daemons"]:
            transfers.move(self.ask, old, holder, rank(self.endpoints, new)[0], new)
        self._daemons.rows_sent[old] = 0
        return f"renamed to {new}, with its labels, decisions, history and model"

    def classes(self, source: str | None = None) -> list[records.ClassInfo]:
        """List the classes that a label may have. A daemon that has missed a change gets it now."""
        headers, labels = self._class_lists(source).values(), Counter[Label]()
        for header in headers:
            labels.update({name: count for name, count, *_ in header["classes"]})
        listed = max(headers, key=lambda header: len(header["changes"]))["classes"]
        return [records.ClassInfo(name, labels[name], *rest) for name, _, *rest in listed]

    def change_classes(
        self, action: str, names: Sequence[Label], source: str | None = None
    ) -> list[records.ClassInfo]:
        """Add, rename, merge or split classes, and list them. Only "add" lets a daemon be down."""
        headers = self._class_lists(source)
        if action != "add" and (absent := [x for x in self.endpoints if x not in headers]):
            raise TimeoutError(f"nothing was done, since {', '.join(absent)} did not answer")
        self.ask(min(headers), "classes", source=source or self.source, action=action, names=names)
        return self.classes(source)

    def review(self, stream: str | None = None, n: int = 20) -> list[labelling.ReviewItem]:
        """Return up to n rows that are most worth a label. They are kept until they are answered.

        Without a stream, they come from the least healthy streams of the daemons that answer.
        """

        def offers(name: str, count: int, keep: bool = True) -> list[labelling.ReviewItem]:
            items = self.ask_holder("review", name, n=count, keep=keep).header["items"]
            return [from_fields(labelling.ReviewItem, item, stream=name) for item in items]

        if stream is None:
            return reviews.fleet_review(self.status(), _row_count(n), offers)
        return offers(stream, _row_count(n))

    def audit(self, stream: str | None = None, n: int = 20) -> list[labelling.AuditItem]:
        """Return up to n rows, drawn at random among those whose answer adapting has changed.

        Their labels measure the gain that `status` shows. Without a stream, they come from the
        whole fleet, and any first part of the list is a fair sample. Unanswered rows come again.
        """

        def draw(name: str, count: int, number: int = 0) -> list[labelling.AuditItem]:
            items = self.ask_holder("audit", name, n=count, number=number).header["items"]
            return [from_fields(labelling.AuditItem, x, choices=tuple(x["choices"])) for x in items]

        if stream is None:
            return reviews.fleet_audit(
                reports.of_current_daemons(self.status()), _row_count(n), draw
            )
        return draw(stream, _row_count(n))

    def label(self, stream: str, answers: Mapping[Any, Label | None]) -> labelling.LabelResult:
        """Label rows by their refs or ids; None withdraws. It returns once they are on disk."""
        return self._tell(pack_answers(new_request("label", stream), dict(answers)))

    def teach(self, stream: str, rows: Any, labels: Any, refs: Any = None) -> labelling.LabelResult:
        """Give labelled rows that are not traffic. It returns once they are on disk."""
        return self._tell(self._pack("teach", stream, rows, labels, refs))

    def labelled(self, stream: str, *, set_aside: bool = True) -> labelling.LabelledRows:
        """Return every label that suits the stream's extractor, with its row and its ref."""
        header, payload, _ = self.ask_holder("labelled", stream, set_aside=set_aside)
        rows = np.frombuffer(payload, "<f4").reshape(header["shape"]).astype(np.float32)
        return labelling.LabelledRows(rows, header["labels"], header["refs"])

    def labels(self, stream: str) -> list[labelling.GivenLabel]:
        """List the labels in the stream's record, oldest first, with when and how each came."""
        listed = self.ask_holder("labels", stream).header["labels"]
        return [from_fields(labelling.GivenLabel, each) for each in listed]

    def refs(self, stream: str) -> list[str]:
        """List the refs that can still take a label, apart from rows that overload holds up."""
        return list(self.ask_holder("refs", stream).header["refs"])

    def kept(self, stream: str, *, withdrawn: bool = False) -> list[records.KeptPicture]:
        """List the record's rows that have a label or can take one, and if asked, withdrawals."""
        header = self.ask_holder("kept", stream).header
        rows = header["rows"] + header["withdrawn"] * withdrawn
        return [from_fields(records.KeptPicture, row) for row in rows]

    def embed(self, stream: str, rows: Any, keys: list[str], extractor: str) -> None:
        """Give kept rows the vectors that the stream's present extractor has for their pictures."""
        for message in self._pack("embed", stream, rows, refs=keys, extractor=extractor):
            self._at_holder(message)

    def ask(
        self, endpoint: str, op: str, stream: str | None = None, payload: bytes = b"", **fields: Any
    ) -> tuple[dict[str, Any], bytes]:
        """Send one daemon any request of the wire, and return its reply's header and payload."""
        messages.check_file_size(len(payload))
        message = Message(new_request(op, stream, **fields), payload)
        return self._daemons.ask_one(endpoint, message).accepted()[:2]

    def ask_serving(self, op: str, stream: str, **fields: Any) -> tuple[dict[str, Any], bytes]:
        """Send any request to the daemon that would answer the stream's rows now."""
        return self._daemons.ask(Message(new_request(op, stream, source=self.source, **fields)))[:2]

    def ask_holder(self, op: str, stream: str, **fields: Any) -> Reply:
        """Send any request to the first daemon that holds the stream."""
        return self._at_holder(Message(new_request(op, stream, **fields)))

    def _at_holder(self, message: Message) -> Reply:
        """Ask the daemon that holds the stream, and never a stand-in, whose refs differ."""
        for endpoint in rank(self.endpoints, str(message.request.stream)):
            if not (reply := self._daemons.ask_one(endpoint, message)).lacks_stream:
                break
        return reply.accepted()

    def _ask_holders(
        self, op: str, stream: str | None, **fields: Any
    ) -> tuple[dict[str, Reply], dict[str, str]]:
        """Ask every daemon. Return the successful replies, and why any other daemon was missed.

        If the first daemon that knows the stream refuses, that is raised.
        """
        replies = self._daemons.ask_all(new_request(op, stream, **fields))
        missed = {x.endpoint: x.trouble for x in self._daemons.all if x.endpoint not in replies}
        known = {at: reply for at, reply in replies.items() if not reply.lacks_stream}
        if missed and not known:
            absent = f"{', '.join(missed)} did not answer"
            raise TimeoutError(f"no daemon that answered holds this stream, and {absent}")
        next(iter((known or replies).values())).accepted()
        missed |= {at: reply.refusal.message for at, reply in known.items() if reply.refusal}
        return {at: reply for at, reply in known.items() if not reply.refusal}, missed

    def _pack(
        self, op: str, stream: str, rows: Any, labels: Any = None, refs: Any = None, **fields: Any
    ) -> list[Message]:
        sender = {"client": self._name, "extractor": self.extractor, "source": self.source} | fields
        return list(pack(new_request(op, stream, **sender), rows, labels, refs))

    def _tell(self, parts: Iterable[Message]) -> labelling.LabelResult:
        replies = [self._at_holder(message) for message in in_parts(parts)]
        return from_fields(labelling.LabelResult, replies[-1].header)

    def _class_lists(self, source: str | None) -> dict[str, dict[str, Any]]:
        """Return the reply of each daemon that answers, once it has the others' changes."""

        def ask_all(changes: Any) -> dict[str, dict[str, Any]]:
            request = new_request("classes", None, source=source or self.source, changes=changes)
            return {at: x.accepted().header for at, x in self._daemons.ask_all(request).items()}

        headers = ask_all(None)
        self._daemons.sources.check()  # Daemons of unrelated models must not share changes.
        union = {tuple(change) for header in headers.values() for change in header["changes"]}
        agree = all(len(header["changes"]) == len(union) for header in headers.values())
        return headers if agree else ask_all(list(union))


def _row_count(n: int) -> int:
    if (n := index(n)) < 0:
        raise ValueError(f"n is {n}; ask for a number of rows")
    return n
