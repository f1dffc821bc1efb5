"""Converts rows and labels, as Python programs hold them, to the one form that streamda uses.

Data frames, tensors and sparse matrices are known by their methods, so only numpy is imported.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamda.arrays import Matrix

Label = int | str

REF_CHARACTERS = 200
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


class BadRows(ValueError):
    """Rows or labels that cannot be used. `code` is the error code that the wire reports."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def as_rows(
    rows: Any,
    width: int | None = None,
    columns: Sequence[str] | None = None,
    argument: str = "rows",
) -> Matrix:
    """Return a finite float32 table, which may share memory with the input. See `as_table`."""
    with np.errstate(over="ignore"):
        table = as_table(rows, columns, argument).astype(np.float32, copy=False)
    if table.shape == (0, 0):
        return table.reshape(0, width or 0)
    if width is not None and table.shape[1] != width:
        raise BadRows(
            "wrong_width", f"{argument} have {table.shape[1]} values; the model takes {width}"
        )
    finite = np.isfinite(table)
    if not finite.all():
        row, column = np.argwhere(~finite)[0] + 1
        cause = "is missing, NaN, infinite or too large for float32"
        raise BadRows("not_finite", f"{argument}: row {row}, value {column} {cause}")
    return table


def as_table(
    rows: Any, columns: Sequence[str] | None = None, argument: str = "rows"
) -> NDArray[Any]:
    """Return a table of real numbers in the type that they came in, with NaN for a missing one.

    A single vector is one row, and an empty list has the shape (0, 0). Where rows name their
    columns, as a data frame does, they are put in the order of `columns`.
    """
    if names := column_names(rows):
        numbered = [str(number) for number in range(len(names))]
        if columns is None and set(names) == set(numbered):  # a frame without a header, reordered
            columns = numbered
        if columns is not None:
            rows = _by_name(rows, names, columns, argument)
    try:
        table = _numbers(rows)
    except (TypeError, ValueError, OverflowError) as error:
        raise BadRows("bad_shape", f"{argument} must be a table of numbers: {error}") from None
    if table.ndim == 1:
        return table[None] if table.size else table.reshape(0, 0)
    if table.ndim != 2:
        raise BadRows("bad_shape", f"{argument} must be a table, but their shape is {table.shape}")
    return table


def as_named_table(rows: Any) -> tuple[NDArray[Any], list[int | str] | None]:
    """Return a table and its columns' names, which the daemon matches with its model's."""
    if not (names := column_names(rows)):
        return as_table(rows), None
    keys = [key if type(key) is int else str(key) for key in _column_keys(rows)]
    try:
        return as_table(rows, names), keys
    except BadRows:  # A column of text is no feature, so the model cannot miss it.
        first = np.atleast_2d(np.asarray(rows, object))[0]
        keys = [key for key, cell in zip(keys, first, strict=True) if isinstance(cell, Real)]
        if not keys:
            raise
        return as_table(rows, list(map(str, keys))), keys


class NamedTable:
    """As much of a data frame as `as_table` needs to match its columns by name."""

    def __init__(self, table: NDArray[Any], columns: Sequence[int | str]) -> None:
        self.table, self.columns = table, columns

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        return self.table

    def __getitem__(self, columns: Sequence[int | str]) -> NDArray[Any]:
        places = {name: place for place, name in enumerate(self.columns)}
        return self.table[:, [places[name] for name in columns]]


def column_names(rows: Any) -> tuple[str, ...] | None:
    """Return the column names of a data frame or of one row. The numbers 0, 1, 2... give None."""
    names = _column_keys(rows)
    return None if names == list(range(len(names))) else tuple(map(str, names))


def as_labels(labels: Any, rows: int, argument: str = "labels") -> list[Label | None]:
    """Return a list of `rows` labels, with None for a row without one.

    Booleans and whole floats are integers: a table with gaps holds its integers as floats.
    """
    plain: list[Label | None] = []
    for row, value in enumerate(as_values(labels, rows, argument), 1):
        if value is None or isinstance(value, str):
            plain.append(value)
        elif _is_int64(value):
            plain.append(int(value))
        else:
            raise BadRows(
                "bad_labels",
                f"row {row} has the label {value!r:.80}; {argument} must be integers or strings",
            )
    return plain


def spellings(classes: Iterable[Label]) -> dict[Any, Label]:
    """Map each label to its class. 0 and 1 also mean classes that are called False and True."""
    meant: dict[Any, Label] = {name: name for name in classes}
    words = {str(name).lower(): name for name in meant}
    truths = {truth: words[word] for truth, word in enumerate(("false", "true")) if word in words}
    return truths | meant


def as_refs(refs: Any, rows: int) -> list[str | None]:
    """Return the sender's name for each row, or None. Numbers and paths become text."""
    if refs is None:
        return [None] * rows
    values = as_values(refs, rows, "refs")
    texts = [None if value in (None, "") else str(value) for value in values]
    for row, text in enumerate(texts, 1):
        if text and (len(text) > REF_CHARACTERS or _NO_TEXT.search(text)):
            problem = f"refs are text of at most {REF_CHARACTERS} characters, without NUL"
            raise BadRows("bad_labels", f"row {row} has the ref {text!r:.80}; {problem}")
    return texts


def as_values(values: Any, rows: int, argument: str) -> list[Any]:
    """Return a list of `rows` plain Python values, with None for a missing one."""
    if isinstance(values, Iterator | ValuesView):
        values = list(values)
    values = _plain(values)
    if isinstance(values, list | tuple):
        values = [_plain(value) for value in values]
    given = np.asarray(values, dtype=object)
    if given.size != rows or (rows and given.squeeze().ndim > 1):
        found = f"{given.size} came" if given.ndim < 2 else f"their shape is {given.shape}"
        raise BadRows("bad_labels", f"{rows} rows need {rows} {argument}, but {found}")
    return [None if _is_missing(value) else value for value in map(_plain, given.ravel())]


def _plain(value: Any) -> Any:
    """Unwrap a value of numpy, pandas, Arrow, torch or an enumeration into a plain one."""
    if isinstance(value, Enum):
        return value.value
    for method in ("to_pylist", "as_py", "tolist"):
        if hasattr(value, method):
            value = getattr(value, method)()
            break
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _is_missing(value: Any) -> bool:
    # pandas.NA cannot be compared, not even with itself.
    return value is None or type(value).__name__ == "NAType" or (value != value) is True


def _numbers(values: Any) -> NDArray[Any]:
    if isinstance(values, Iterator | ValuesView):
        values = list(values)
    elif hasattr(values, "toarray"):  # scipy's sparse matrices
        values = values.toarray()
    elif hasattr(values, "detach"):  # torch; numpy lacks bfloat16
        values = values.detach().cpu().to_dense()
        values = values.float() if values.is_floating_point() else values
    if isinstance(values, list | tuple) and values and hasattr(values[0], "shape"):
        values = [_numbers(row) for row in values]

    array = np.asarray(values)
    if array.dtype.kind == "O" and array.ndim:  # gaps, mixed columns, or a vector in each cell
        cells = [_cell(value) for value in array.ravel()]
        array = np.array(cells, np.float64).reshape(array.shape + np.shape(cells[:1])[1:])
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "U": "text", "O": type(values).__name__}
        raise TypeError(f"they hold {kind.get(array.dtype.kind, array.dtype)}")
    mask = getattr(values, "recordmask", None)  # only a masked array has one
    return array if mask is None else np.where(mask, np.nan, array)


def _cell(value: Any) -> Any:
    if isinstance(value, Real | Decimal):
        return value
    if isinstance(value, str | Mapping):
        raise TypeError(f"they hold {value!r:.40}")
    return np.nan if _is_missing(value) else _numbers(value)


def _column_keys(rows: Any) -> list[Any]:
    if hasattr(rows, "column_names"):  # Arrow
        return list(rows.column_names)
    if hasattr(rows, "iloc") and rows.ndim == 1:  # the index of a column of vectors names rows
        return list(rows.index) if len(rows) and np.ndim(rows.iloc[0]) == 0 else []
    return list(getattr(rows, "columns", ()))


def _by_name(rows: Any, names: Sequence[str], columns: Sequence[str], argument: str) -> Any:
    if tuple(names) == tuple(columns):
        return rows
    keys = dict(zip(names, _column_keys(rows), strict=True))
    if missing := [name for name in columns if name not in keys]:
        if not any(isinstance(key, str) for key in keys.values()):
            return rows  # numbered, as a slice of a frame without a header is
        problem = f"lack {len(missing)} of the model's columns, such as {missing[0]!r}"
    elif len(keys) < len(names) or len(set(columns)) < len(columns):
        problem = "cannot be matched to the model's columns, since a name occurs twice"
    else:
        order = [keys[name] for name in columns]
        return rows.select(order) if hasattr(rows, "column_names") else rows[order]
    raise BadRows("wrong_width", f"{argument} {problem}; a plain array is taken by position")


def _is_int64(value: Any) -> bool:
    is_number = isinstance(value, Real | Decimal)
    return is_number and -(2**63) <= value < 2**63 and not value % 1
