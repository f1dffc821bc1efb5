"""Columns as a finite float32 table, or a message that points at the cell which prevents it."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

import numpy as np

from streamda.arrays import Matrix
from streamda.files.table import TEXT, Column, Table, Unreadable

# What spreadsheets, databases and `.astype(str)` write for a missing value.
MISSING = {"", "nan", "NaN", "NAN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "?", "\\N"}
MAYBE_MISSING = {"NA", "None", "NULL", "null", "-1"}  # each is also some data set's class
_THOUSANDS = {".": ", '\u00a0\u202f", ",": ". '\u00a0\u202f"}  # for each decimal mark
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?=[.,]?\d)(\d*|[1-9]\d?\d?([{thousands}]\d\d\d)+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, thousands in _THOUSANDS.items()
}


def is_number(cell: object) -> bool:
    return any(pattern.fullmatch(str(cell)) for pattern in _NUMBER.values())


def is_vector(cell: object) -> bool:
    printed = str(cell[:1] if isinstance(cell, list | np.ndarray) else cell)
    return re.match(r"\[(array\(|[\['\s])*[-+.\d]", printed) is not None


def is_value(cell: str) -> bool:
    return (is_number(cell) and not cell.endswith(",")) or (is_vector(cell) and cell[-1] == "]")


def holds_numbers(column: Column) -> bool:
    return column.ndim == 1 and (column.dtype.kind in "fiu" or _mostly(is_number, column))


def holds_vectors(column: Column) -> bool:
    return column.dtype.kind in "fiub" if column.ndim > 1 else _mostly(is_vector, column)


def _mostly(test: Callable[[object], bool], column: Column) -> bool:
    """A vote, so that one bad cell is reported later and does not hide its column."""
    blank = (MISSING | MAYBE_MISSING) - {"-1"}
    filled = (c for c in column if c is not None and not (isinstance(c, str) and c in blank))
    votes = [test(cell) for cell in islice(filled, 16)]
    return 2 * sum(votes) >= len(votes) > 0


def parse(cells: Column, mark: str | None = None) -> Column:
    """Numbers with this decimal mark, or with either. A cell that holds none becomes NaN."""
    if mark is None:
        return np.fmin(parse(cells, "."), parse(cells, ","))
    if mark == "." or cells.dtype != TEXT:
        with suppress(ValueError, TypeError):
            return cells.astype(np.float64)
    plain = str.maketrans(mark + "−", ".-", _THOUSANDS[mark])
    texts = (
        c.translate(plain) if _NUMBER[mark].fullmatch(c) else "nan" for c in map(str, cells.flat)
    )
    return np.fromiter(map(float, texts), np.float64).reshape(cells.shape)


def from_columns(table: Table, names: list[str], decimal: str | None) -> Matrix:
    columns = [table.columns[name] for name in names]
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise Unreadable("the features must be one array of vectors, or columns of equal length")
    if any(column.dtype.kind not in "fiub" for column in columns):
        columns = [column.astype(TEXT, copy=False) for column in columns]
    cells = np.stack(columns, axis=1)
    values = parse(cells, decimal or ".")
    mark_in_doubt = not decimal and cells.dtype == TEXT
    if mark_in_doubt and (table.semicolons or np.strings.count(cells, ",").any()):
        with_commas = parse(cells, ",")
        if np.isnan(with_commas).sum() < np.isnan(values).sum():
            values = with_commas
        elif np.isfinite(with_commas + values).all() and (with_commas != values).any():
            index, place = np.argwhere(with_commas != values)[0]
            raise Unreadable(
                f"{cells[index, place]!r} may be {values[index, place]:g} or "
                f"{with_commas[index, place]:g}; say which with --decimal . or --decimal ,",
                table.row_number(index),
            )
    return _finite(values, cells, table, names)


def from_vectors(table: Table, name: str, width: int | None) -> Matrix:
    cells = table.columns[name]
    if cells.ndim == 1:
        vectors = [_vector(cell, name, table.row_number(i)) for i, cell in enumerate(cells)]
        for index, vector in enumerate(vectors):
            if vector.size != (width or vectors[0].size):
                expected = "the model takes" if width else "the first vector has"
                problem = f"{vector.size} values, but {expected} {width or vectors[0].size}"
                raise Unreadable(problem, table.row_number(index))
        cells = np.stack(vectors)
    if sum(length > 1 for length in cells.shape[1:]) > 1:
        raise Unreadable(f"{name} has a {cells.shape[1:]} matrix a row; pool or flatten each")
    cells = cells.reshape(len(cells), np.prod(cells.shape[1:]))
    return _finite(cells, cells, table, None)


def _vector(cell: object, name: str, row: int) -> Column:
    """A list, or a list printed as text."""
    if cell is None or (isinstance(cell, str) and cell in MISSING):
        raise Unreadable(f"{name} is missing; fill it in or delete the row", row)
    if isinstance(cell, str):
        if "..." in cell:
            raise Unreadable(f"{name} was cut short with '...'; save it with .tolist()", row)
        cell = re.findall(r"[^\[\]\s,']+", cell)
    try:
        vector = np.array(cell.tolist() if isinstance(cell, np.ndarray) else cell, float).squeeze()
    except (ValueError, TypeError, OverflowError) as error:
        raise Unreadable(f"{name} is not a list of numbers ({error!s:.80})", row) from None
    if vector.ndim > 1:
        raise Unreadable(f"{name} is a matrix of shape {vector.shape}; pool or flatten it", row)
    return vector.ravel()


def _finite(values: Column, cells: Column, table: Table, names: list[str] | None) -> Matrix:
    with np.errstate(over="ignore", invalid="ignore"):
        features: Matrix = np.ascontiguousarray(values, dtype=np.float32)
    if not np.isfinite(features).all():
        index, place = divmod(int(np.isfinite(features).argmin()), features.shape[1])
        where = f"column {names[place]}" if names else f"value {place + 1}"
        cell = str(cells[index, place])
        kind = "a float32 with the file's decimal mark" if is_number(cell) else "a number"
        problem = f"holds {cell!r:.40}, which is not {kind}" if cell else "is empty"
        raise Unreadable(
            f"{where} {problem}; correct it or delete the row", table.row_number(index)
        )
    return features
