"""The Python client, and the calls that a camera makes. It loads only zmq, msgspec and numpy.

`Client` inherits its other calls from `operating`, `classes` and `labelling`.
"""

from hashlib import sha256
from typing import Any

from streamda.client.labelling import Labelling
from streamda.client.packing import unpack
from streamda.client.records import Export, Prediction
from streamda.client.session import new_request
from streamda.wire.messages import Format, Message, Refusal, encode


class Client(Labelling):
    """A connection to one daemon, or to several that share the streams between them.

        with Client("tcp://127.0.0.1:5555") as client:
            client.predict("gate-3", rows).labels   # waits, for `timeout` seconds at most
            client.send("gate-3", rows)             # learn only; never waits

    A call that waits raises `TimeoutError` if no daemon answers, and `Refusal` if one says no.
    `key` and `server_key` are files from `streamda keygen`. `extractor` names what made the
    vectors, so that a model fitted on another extractor's refuses them. `source` names the source
    model of new streams, where a daemon serves several.
    """

    def predict(
        self,
        stream: str,
        rows: Any,
        labels: Any = None,
        refs: Any = None,
        *,
        probabilities: bool = False,
    ) -> Prediction:
        """Classify rows, which the stream then learns from. A label of None is unknown.

        A ref is your own name for a row, such as a picture's path, by which to label it later.
        After a time-out, it is safe to call again with the same rows: they are learned once.
        With `probabilities`, the answer also holds each row's probability of every class.
        """
        probabilities = bool(probabilities)
        packed = self._pack("predict", stream, rows, labels, refs, probabilities=probabilities)
        digest, tried = self._unanswered.pop(stream, (None, []))
        if digest and digest == _digest(packed):
            for (request, _), earlier in zip(packed, tried, strict=True):
                request.seq, request.first_row = earlier.seq, earlier.first_row
        try:
            replies = [self._failover.ask(message).accepted() for message in packed]
        except TimeoutError:
            self._unanswered[stream] = _digest(packed), [each.request for each in packed]
            raise
        return unpack(replies, probabilities)

    def predict_with(
        self, fingerprint: str | None, stream: str, rows: Any, *, probabilities: bool = False
    ) -> Prediction:
        """Classify rows without learning from them.

        `fingerprint` names a source model that the stream has left. With None, the stream's
        present model answers.
        """
        fields = {"fingerprint": fingerprint, "learn": False, "probabilities": bool(probabilities)}
        packed = self._pack("predict", stream, rows, **fields)
        return unpack([self._failover.ask(each).accepted() for each in packed], probabilities)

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
        for reply in self._failover.ask_all(new_request("sync", stream), timeout).values():
            reply.accepted()

    def export(self, stream: str, format: Format = "onnx", have: bytes | None = None) -> Export:
        """The stream's current model, as ONNX or as an .npz file of plain arrays.

        `have` is the content of an earlier export. If it is current, it is not sent again.
        """
        digest = None if have is None else sha256(have).hexdigest()
        request = new_request("export", stream, format=format, have=digest)
        holders = self._holders(self._failover.ask_all(request))
        self._failover.sources.check()
        header, content, _ = next(iter(holders.values()))
        return Export(header["model"], header["kind"], content or have or b"")

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _digest(messages: list[Message]) -> bytes:
    digest = sha256()
    for request, payload in messages:
        fields = request.shape, request.dtype, request.columns, request.labels, request.refs
        digest.update(encode(fields) + payload)
    return digest.digest()
