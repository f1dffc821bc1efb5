"""A caller's rows and labels as messages within the wire's limits."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamda.inputs import as_labels, as_named_table
from streamda.wire.messages import (
    DTYPES,
    MAX_HEADER_BYTES,
    MAX_PAYLOAD_BYTES,
    MAX_ROWS,
    Message,
    Request,
    encode,
)

_NAMES = {(dtype.kind, dtype.itemsize): name for name, dtype in DTYPES.items()}
_NAMES["b", 1] = "uint8"


def pack(request: Request, rows: Any, labels: Any) -> Iterator[Message]:
    """Copies of `request` that carry the rows. Even no rows make one message."""
    table, columns = as_named_table(rows)
    count, width = table.shape
    dtype = _NAMES.get((table.dtype.kind, table.itemsize), "float64")
    step = min(MAX_ROWS, MAX_PAYLOAD_BYTES // max(width * DTYPES[dtype].itemsize, 1))
    if labels is not None:
        labels = as_labels(labels, count)
        longest = max(map(len, map(encode, set(labels))), default=0) + 1
        step = min(step, MAX_HEADER_BYTES // 2 // longest)
    for start in range(0, max(count, 1), step := max(step, 1)):
        span = slice(start, start + step)
        block = np.asarray(table[span], DTYPES[dtype])
        fields = {"shape": block.shape, "dtype": dtype, "labels": labels and labels[span]}
        yield Message(replace(request, columns=columns, **fields), block.tobytes())
