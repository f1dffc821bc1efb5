"""Turns a caller's rows and labels into messages within the wire's limits, and back."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any
from uuid import uuid4

import numpy as np
from msgspec.structs import replace

from streamda.client.records import Prediction, Reply
from streamda.inputs import as_labels, as_named_table, as_refs
from streamda.wire import messages
from streamda.wire.messages import DTYPES, Message, Refusal, Request, encode
from streamda.wire.ops import OPS

_NOTES_BYTES = messages.MAX_HEADER_BYTES // 2  # of the labels and refs in one message
_NAMES = {(dtype.kind, dtype.itemsize): name for name, dtype in DTYPES.items()}
_NAMES["b", 1] = "uint8"


def new_request(op: str, stream: str | None, **fields: Any) -> Request:
    if stream is not None or (op in OPS and OPS[op].needs_stream):
        messages.check_stream_name(stream)
    return Request(messages.VERSION, op, stream, **fields)


def pack(
    request: Request,
    rows: Any,
    labels: Any,
    refs: Any,
    most_rows: int = messages.MAX_ROWS,
    most_bytes: int = messages.MAX_PAYLOAD_BYTES,
) -> Iterator[Message]:
    """Yield copies of `request` that carry the rows. Even no rows make one message."""
    table, columns = as_named_table(rows)
    count, width = table.shape
    dtype = _NAMES.get((table.dtype.kind, table.itemsize), "float64")
    step = min(most_rows, most_bytes // max(width * DTYPES[dtype].itemsize, 1))
    notes: dict[str, list[Any]] = {} if labels is None else {"labels": as_labels(labels, count)}
    if refs is not None:
        notes["refs"] = as_refs(refs, count)
    if notes:
        step = min(step, _NOTES_BYTES // sum(_longest(set(each)) for each in notes.values()))
    for start in range(0, max(count, 1), step := max(step, 1)):
        span = slice(start, start + step)
        block = np.asarray(table[span], DTYPES[dtype])
        fields = {name: values[span] for name, values in notes.items()}
        header = replace(request, columns=columns, shape=block.shape, dtype=dtype, **fields)
        yield Message(header, block.tobytes())


def pack_answers(request: Request, answers: dict[Any, Any]) -> Iterator[Message]:
    """Yield copies of `request` that carry a mapping from refs to labels."""
    refs = [ref or "" for ref in as_refs(list(answers), len(answers))]
    pairs = list(zip(refs, as_labels(list(answers.values()), len(answers)), strict=True))
    step = max(_NOTES_BYTES // _longest(pairs), 1)
    for start in range(0, max(len(pairs), 1), step):
        yield Message(replace(request, answers=dict(pairs[start : start + step])))


def _longest(values: Iterable[Any]) -> int:
    return max((len(encode(value)) for value in values), default=0) + 1  # with its comma


def in_parts(parts: Iterable[Message]) -> list[Message]:
    """Mark messages as the parts of one call, which a daemon takes or refuses whole."""
    parts, call = list(parts), uuid4().hex
    for number, (request, _) in enumerate(parts):
        request.client, request.part, request.more = call, number, number + 1 < len(parts)
    return parts


def digest_of(call: Iterable[Message]) -> bytes:
    """Return a digest of a call's rows, labels and refs, by which a retry is recognised."""
    digest = sha256()
    for sent, payload in call:
        digest.update(encode((sent.shape, sent.dtype, sent.columns, sent.labels, sent.refs)))
        digest.update(payload)
    return digest.digest()


def unpack(replies: list[Reply]) -> Prediction:
    """Join the replies to all messages of a call into one prediction."""
    headers = [reply.header for reply in replies]
    labels = [label for header in headers for label in header["labels"]]
    confidence = [value for header in headers for value in header["confidence"]]
    answer = Prediction(labels, confidence, headers[-1]["model"])
    if classes := headers[0].get("classes"):
        if any(header["classes"] != classes for header in headers):
            raise Refusal("busy", "a rollout changed the classes during this call; try again")
        values = np.frombuffer(bytearray().join(reply.payload for reply in replies), "<f4")
        answer.classes, answer.probabilities = classes, values.reshape(-1, len(classes))
    return answer
