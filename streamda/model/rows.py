"""The one check that rows pass before anything is predicted or learned from them."""

import numpy as np
from numpy.typing import ArrayLike

from streamda.arrays import Matrix


class BadRows(ValueError):
    """Rows that cannot be used. `code` is the error code that the wire reports."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def as_rows(rows: ArrayLike, width: int | None = None) -> Matrix:
    """Rows as a finite float32 table, which may share memory with the input.

    A single vector counts as one row.
    """
    try:
        with np.errstate(over="ignore"):
            table = np.asarray(rows, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise BadRows("bad_shape", f"rows must be a table of numbers: {error}") from None
    if table.ndim == 1:
        table = table[None] if table.size else table.reshape(0, width or 0)
    if table.ndim != 2:
        raise BadRows("bad_shape", f"rows must be a table, but their shape is {table.shape}")
    if width is not None and table.shape[1] != width:
        raise BadRows("wrong_width", f"rows have {table.shape[1]} values; the model takes {width}")
    finite = np.isfinite(table)
    if not finite.all():
        row, column = np.argwhere(~finite)[0] + 1
        raise BadRows(
            "not_finite", f"row {row}, value {column} is NaN, infinite or too large for float32"
        )
    return table
