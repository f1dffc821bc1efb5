"""A caller's rows and labels as messages within the wire's limits, and their answers as one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamda.client.records import Prediction, Reply
from streamda.inputs import as_labels, as_named_table, as_refs
from streamda.wire.messages import (
    DTYPES,
    MAX_HEADER_BYTES,
    MAX_PAYLOAD_BYTES,
    MAX_ROWS,
    Message,
    Refusal,
    Request,
    encode,
)

_NAMES = {(dtype.kind, dtype.itemsize): name for name, dtype in DTYPES.items()}
_NAMES["b", 1] = "uint8"


def pack(
    request: Request,
    rows: Any,
    labels: Any,
    refs: Any,
    most_rows: int = MAX_ROWS,
    most_bytes: int = MAX_PAYLOAD_BYTES,
) -> Iterator[Message]:
    """Copies of `request` that carry the rows. Even no rows make one message."""
    table, columns = as_named_table(rows)
    count, width = table.shape
    dtype = _NAMES.get((table.dtype.kind, table.itemsize), "float64")
    step = min(most_rows, most_bytes // max(width * DTYPES[dtype].itemsize, 1))
    notes: dict[str, list[Any]] = {} if labels is None else {"labels": as_labels(labels, count)}
    if refs is not None:
        notes["refs"] = as_refs(refs, count)
    if notes:
        longest = sum(max(map(len, map(encode, set(x))), default=0) + 1 for x in notes.values())
        step = min(step, MAX_HEADER_BYTES // 2 // longest)
    for start in range(0, max(count, 1), step := max(step, 1)):
        span = slice(start, start + step)
        block = np.asarray(table[span], DTYPES[dtype])
        fields = {name: values[span] for name, values in notes.items()}
        header = replace(request, columns=columns, shape=block.shape, dtype=dtype, **fields)
        yield Message(header, block.tobytes())


def pack_answers(request: Request, answers: Any) -> Iterator[Message]:
    """Copies of `request` that carry a mapping from refs to labels."""
    answers = dict(answers)
    refs = [ref or "" for ref in as_refs(list(answers), len(answers))]
    pairs = list(zip(refs, as_labels(list(answers.values()), len(answers)), strict=True))
    step = max(MAX_HEADER_BYTES // 2 // max(map(len, map(encode, pairs)), default=1), 1)
    for start in range(0, max(len(pairs), 1), step):
        yield Message(replace(request, answers=dict(pairs[start : start + step])), b"")


def unpack(replies: list[Reply], probabilities: bool) -> Prediction:
    """One prediction from the replies to all messages of a call."""
    headers = [reply.header for reply in replies]
    labels = [label for header in headers for label in header["labels"]]
    confidence = [value for header in headers for value in header["confidence"]]
    answer = Prediction(labels, confidence, headers[-1]["model"])
    if probabilities:
        if not all("classes" in header for header in headers):
            raise Refusal("not_possible", "this daemon gives no probabilities; upgrade it to 0.3.0")
        answer.classes = classes = headers[0]["classes"]
        if any(header["classes"] != classes for header in headers):
            raise Refusal("busy", "a rollout changed the classes during this call; try again")
        values = np.frombuffer(bytearray().join(reply.payload for reply in replies), "<f4")
        answer.probabilities = values.reshape(len(labels), len(classes))
    return answer
