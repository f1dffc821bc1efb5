"""Turns a table's columns into float32 features, or names the cell that prevents it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from streamda.arrays import Matrix
from streamda.files.table import TEXT, Column, Table, Unreadable

# What spreadsheets, databases and `.astype(str)` write for a missing value.
MISSING = {"", "nan", "NaN", "NAN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "?", "\\N"}
MAYBE_MISSING = {"NA", "None", "NULL", "null", "-1"}  # each is also some data set's class
_VOTING_ROWS = 16  # that decide whether a column holds numbers, and with which decimal mark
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
    """Let the first cells vote, so that a bad one is reported and does not hide its column."""
    blank = (MISSING | MAYBE_MISSING) - {"-1"}
    filled = (c for c in column if c is not None and not (isinstance(c, str) and c in blank))
    votes = [test(cell) for cell in islice(filled, _VOTING_ROWS)]
    return 2 * sum(votes) >= len(votes) > 0


def parse(cells: Column, mark: str | None = None) -> Column:
    """Read numbers with this decimal mark, or with either. A cell that holds none becomes NaN."""
    with suppress(ValueError, TypeError):
        if mark != "," or cells.dtype != TEXT:
            return cells.astype(np.float64, copy=False)
        if not np.strings.count(cells, ".").any():
            return np.strings.replace(cells, ",", ".").astype(np.float64)
    if mark is None:
        return np.fmin(parse(cells, "."), parse(cells, ","))
    plain, is_valid = str.maketrans(mark + "−", ".-", _THOUSANDS[mark]), _NUMBER[mark].fullmatch
    texts = (cell.translate(plain) if is_valid(cell) else "nan" for cell in map(str, cells.flat))
    return np.fromiter(map(float, texts), np.float64).reshape(cells.shape)


def from_columns(table: Table, names: list[str], decimal: str | None) -> Matrix:
    """Join columns of numbers. Without `decimal`, the decimal mark is detected."""
    columns = [table.columns[name] for name in names]
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise Unreadable("the features must be one array of vectors, or columns of equal length")
    if decimal or table.semicolons or any(map(_has_commas, columns)):
        return _finite(_read_with_marks(table, names, decimal or ".,"), table, names)
    return _finite(_read(columns, "."), table, names)


def _has_commas(column: Column) -> bool:
    return column.dtype == TEXT and bool(np.strings.count(column, ",").any())


def _read_with_marks(table: Table, names: list[str], marks: str) -> Column:
    """Read columns with the decimal mark that fits most cells, and stop if two marks fit all."""
    columns = table.as_written(*names)
    head = [column[:_VOTING_ROWS] for column in columns]
    fitting = [mark for mark in marks if np.isfinite(_read(head, mark)).all()] or marks
    readings = [_read(columns, mark) for mark in fitting]
    values, other = readings[0], readings[-1]
    if np.isfinite(values + other).all() and (values != other).any():
        index, place = np.argwhere(values != other)[0]
        raise Unreadable(
            f"{columns[place][index]!r} may be {values[index, place]:g} or "
            f"{other[index, place]:g}; say which with --decimal . or --decimal ,",
            table.row_number(index),
        )
    return min(readings, key=lambda each: np.isnan(each).sum())


def _read(columns: list[Column], mark: str) -> Column:
    return np.array([parse(column, mark) for column in columns]).T


def from_vectors(table: Table, name: str, width: int | None) -> Matrix:
    """Read an array that has a vector in each row, or a column that has one in each cell."""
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
    return _finite(cells.reshape(len(cells), np.prod(cells.shape[1:])), table)


def _vector(cell: object, name: str, row: int) -> Column:
    """Read a list, or a list that was printed as text."""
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


def _finite(values: Column, table: Table, names: Sequence[str] = ()) -> Matrix:
    """Convert to float32, or point at the first cell that prevents it."""
    with np.errstate(over="ignore", invalid="ignore"):
        features: Matrix = np.ascontiguousarray(values, dtype=np.float32)
    if np.isfinite(features).all():
        return features
    index, place = divmod(int(np.isfinite(features).argmin()), features.shape[1])
    where = f"column {names[place]}" if names else f"value {place + 1}"
    cell = str(table.as_written(names[place])[0][index] if names else values[index, place])
    kind = "a float32 with the file's decimal mark" if is_number(cell) else "a number"
    problem = f"holds {cell!r:.40}, which is not {kind}" if cell else "is empty"
    raise Unreadable(f"{where} {problem}; correct it or delete the row", table.row_number(index))
